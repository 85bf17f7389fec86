"""Headless Chromium, driven through its DevTools pipe, so that the tests need the browser and nothing else."""

import base64
import contextlib
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile

from tests.support import unavailable

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --disable-dev-shm-usage --remote-debugging-pipe"
)
_TIMEOUT = 60


@contextlib.contextmanager
def chromium(width=1440, height=900):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("chromium is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*_FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # It takes commands on fd 3 and answers on fd 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(command, start_new_session=True, **pipes) as process:
            try:
                yield Browser(process, width, height)
            finally:
                os.killpg(process.pid, signal.SIGKILL)


class Browser:
    def __init__(self, process, width, height):
        self._process = process
        self._ids = itertools.count(1)
        self._received = b""
        self._session = {}
        self._loaded = False
        self.errors = []
        self.requests = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def send(self, method, **params):
        number = next(self._ids)
        message = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != number:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path, fragment=""):
        for url in ("about:blank", path.as_uri() + fragment):
            self._loaded = False
            self.errors, self.requests = [], []
            self.send("Page.navigate", url=url)
            while not self._loaded:
                self._receive()

    def run(self, script):
        answer = self.send("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => it.textContent)")

    def text(self, selector):
        return self.texts(selector)[0]

    def press(self, *keys):
        for key in keys:
            self.send("Input.dispatchKeyEvent", type="keyDown", key=key, **({"text": key} if len(key) == 1 else {}))
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)

    def click(self, selector, containing=""):
        """With the mouse, so that it fails if something else is in the way."""
        x, y = self.run(f"""(async () => {{
            const find = () => [...document.querySelectorAll({json.dumps(selector)})]
                .find((it) => it.textContent.includes({json.dumps(containing)}));
            find().scrollIntoView({{block: "nearest", inline: "nearest"}});
            await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
            const box = find().getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})()""")
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], _TIMEOUT)[0], "the browser does not answer"
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "the browser has ended"
            self._received += chunk
        text, _, self._received = self._received.partition(b"\0")
        message = json.loads(text)
        match message.get("method"):
            case "Page.loadEventFired":
                self._loaded = True
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            case "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded":
                self.errors.append(message["params"])
        return message
