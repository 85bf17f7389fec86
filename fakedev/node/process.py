"""The server as a child process, and the few messages that pass between it and its parent.

The server says once that it is ready, with the calls that it wants trapped, or why it cannot start. The parent says
once that CMD has ended, with its status; the server answers with the status to exit with, and ends.
"""

import gc
import importlib.util
import json
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from fakedev.errors import FakedevError
from fakedev.machine import Machine
from fakedev.node import linux
from fakedev.node.guardian import Guardian
from fakedev.node.mountpoint import Mount
from fakedev.node.seccomp import Traps

_MAX_MESSAGE = 1 << 16


def require_pyfuse3() -> None:
    if importlib.util.find_spec("pyfuse3") is None:
        raise FakedevError("pyfuse3 is not installed (apt install libfuse3-dev pkg-config; pip install pyfuse3)")


def reserve_standard_fds() -> None:
    """Keep our own files away from fds 0 to 2, if any is closed. CMD still finds it closed."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def send(self, **message: Any) -> None:
        with suppress(OSError):  # `receive` will show that the other side has gone
            self.socket.send(json.dumps(message).encode(), socket.MSG_NOSIGNAL)

    def receive(self) -> dict[str, Any]:
        """Empty if the other side has gone."""
        try:
            message: dict[str, Any] = json.loads(self.socket.recv(_MAX_MESSAGE) or "{}")
        except ConnectionError:
            return {}
        return message


class ServerProcess:
    def __init__(self, machine: Machine, mount: Mount, fuse_fd: int, *, launched: bool) -> None:
        """Takes over `fuse_fd`. `launched` says that there is a broker, and a /dev of our own to put the nodes in."""
        self._mount = mount
        self._wait_status: int | None = None
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._pid = os.fork()
        if not self._pid:
            ours.close()
            _be_server(machine, mount, fuse_fd, Channel(theirs), launched)
        os.close(fuse_fd)
        theirs.close()
        self._channel = Channel(ours)

    def wait_until_ready(self) -> Traps:
        message = self._channel.receive()
        if "traps" not in message:
            self._reap(0)
            raise FakedevError(message.get("error") or self.obituary())
        return Traps(**message["traps"])

    def has_ended(self) -> bool:
        self._reap(os.WNOHANG)
        return self._wait_status is not None

    @property
    def failed(self) -> bool:
        return bool(self._wait_status)

    def obituary(self) -> str:
        code = os.waitstatus_to_exitcode(self._wait_status or 0)
        if not code:
            return "the device server ended: its file system was unmounted"
        return f"the device server died: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}"

    def finish(self, status: int) -> int:
        """Let the server make its final report and end. Gives the status to exit with."""
        self._channel.send(status=status)
        answer = self._channel.receive()
        self._reap(0)
        if "status" not in answer:
            raise FakedevError(self.obituary())
        return int(answer["status"])

    def close(self) -> None:
        """Leave neither server nor mount."""
        self._channel.socket.close()
        if not self.has_ended():
            os.kill(self._pid, signal.SIGKILL)
        self._mount.force_unmount()
        self._reap(0)

    def _reap(self, options: int) -> None:
        if self._wait_status is None:
            pid, status = os.waitpid(self._pid, options)
            self._wait_status = status if pid else None


def _be_server(machine: Machine, mount: Mount, fuse_fd: int, channel: Channel, launched: bool) -> NoReturn:
    guardian = None

    def leave(status: int = 0) -> NoReturn:
        try:
            if guardian:
                guardian.unmount()
            sys.stdout.flush()
        finally:
            os._exit(status)

    try:
        _detach()
        guardian = Guardian(mount)
        gc.disable()  # until `serve` has booted: all that is made before then stays
        from fakedev.node.server.main import serve

        serve(machine, mount, fuse_fd, channel, leave, launched=launched)
    except FakedevError as error:
        channel.send(error=str(error))
    except ImportError as error:
        channel.send(error=f"the device server cannot start: {error}")
    except BaseException:
        traceback.print_exc()
    finally:
        leave(1)


def _detach() -> None:
    """The terminal's signals, standard input and standard output belong to CMD."""
    os.setsid()
    linux.set_process_name("fakedev-server")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with linux.closing(os.open(os.devnull, os.O_RDONLY)) as nothing:
        os.dup2(nothing, 0)
    os.dup2(2, 1)
