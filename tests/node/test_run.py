"""`fakedev run`: the command is as it would be without us, but for the devices."""

import ast
import os
import pty
import select
import signal
import sys
import time

import pytest

from tests.node.support import FAKEDEV, Session, complete, run, wait_for


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["sh", "-c", "exit 7"], 7, ""),
        (["--", "sh", "-c", "kill -SEGV $$"], 128 + signal.SIGSEGV, ""),
        (["--", "/no/such"], 127, "fakedev: cannot run '/no/such': No such file or directory\n"),
        (["--faithful", "--", "/"], 126, "fakedev: cannot run '/': Permission denied\n"),
        (["--device=nvlda", "--", "true"], 125, "did you mean nvdla?"),
        (["--nonsense", "--", "true"], 125, "--nonsense"),
        ([], 125, "Missing argument"),
        (["--", "env", "-u", "FAKEDEV_ROOT", *FAKEDEV, "run", "true"], 125, "cannot be nested"),
    ],
)
def test_exit_status(arguments, status, message):
    result = complete([*FAKEDEV, "run", *arguments])
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr and bool(message) == bool(result.stderr) and "Traceback" not in result.stderr


def test_the_devices_show_from_a_working_directory_in_dev():
    assert run("ls", "dri", cwd="/dev").stdout.split() == ["card0", "renderD128"]


def test_the_command_keeps_its_surroundings(tmp_path):
    script = tmp_path / "script"  # with no #! line
    script.write_text(
        """id -u; id -g; pwd; umask; ulimit -n; env | grep -v ^FAKEDEV_ | sort; ls /proc/self/fd
        grep -E '^Sig(Blk|Ign)' /proc/self/status; head -c 2 /dev/zero | od; ls -d /dev/shm/ /dev/pts/ptmx
        stat -c '%F %t:%T' /dev/null; cat /sys/class/mem/null/dev /sys/dev/char/1:3/dev; realpath /sys/class/mem/null
        cat; printf '%s\\n' "$@"
        """
    )
    script.chmod(0o755)
    keywords = {"cwd": tmp_path, "input": "typed\n", "env": {"PATH": os.environ["PATH"], "ODD": "a b\udcff"}}
    keywords["errors"] = "surrogateescape"
    outside, inside = complete(["env", script, "--device", "--"], **keywords), run(script, "--device", "--", **keywords)
    assert (inside.stdout, inside.stderr) == (outside.stdout, outside.stderr)
    assert "typed\n--device\n--\n" in inside.stdout


def test_the_hosts_entries_stay_beside_ours():
    folders = "/dev", "/sys/class", "/sys/dev/char", "/sys/devices/platform"
    result = run(sys.executable, "-c", f"import os; print([os.listdir(folder) for folder in {folders}])")
    ours = {"dri"}, {"drm"}, {"226:0", "226:128"}, {"10200000.nvdla"}
    for folder, inside, added in zip(folders, ast.literal_eval(result.stdout), ours, strict=True):
        assert {name for name in inside if name[0] != "."} == {n for n in os.listdir(folder) if n[0] != "."} | added


def test_closed_standard_streams_stay_closed():
    result = complete(["sh", "-c", '"$@" <&- >&-', "sh", *FAKEDEV, "run", "sh", "-c", "ls /proc/$$/fd/0 || exit 3"])
    assert result.returncode == 3


COUNT_SIGNALS = """
import os, pty, signal, sys, time
os.open("/dev/dri/renderD128", os.O_RDWR)
pty.openpty()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
print("ready", os.isatty(0) and os.ttyname(0), flush=True)
first = signal.sigwait([signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
again = signal.sigtimedwait([first], 0.2)
open("/sys/kernel/debug/kmsg").read()
sys.exit(99 if again else first)
"""


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_reach_the_command_while_its_devices_still_work(signum):
    with Session([*FAKEDEV, "run", "--", sys.executable, "-c", COUNT_SIGNALS]) as session:
        assert session.stdout.readline() == "ready False\n"
        session.send_signal(signum)
        assert session.wait(10) == signum


LIST_SIGNALS = """
import signal
wanted = {signal.SIGINT, signal.SIGWINCH, signal.SIGRTMIN, signal.SIGRTMAX}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(flush=True)
while (signum := signal.sigwait(wanted)) != signal.SIGRTMAX:
    print(int(signum), flush=True)
"""


def test_a_signal_arrives_once_whether_sent_to_fakedev_or_to_its_process_group():
    with Session([*FAKEDEV, "run", "--", sys.executable, "-c", LIST_SIGNALS], start_new_session=True) as session:
        session.stdout.readline()
        for signum in (signal.SIGRTMIN, signal.SIGINT, signal.SIGWINCH):
            for send in (os.killpg, os.kill):
                send(session.pid, signum)
                assert session.stdout.readline() == f"{signum:d}\n"
                time.sleep(0.05)  # two of a kind that are pending together would count as one
        session.send_signal(signal.SIGRTMAX)
        assert (session.stdout.read(), session.wait(10)) == ("", 0)


def test_ctrl_c_reaches_the_command_once():
    keyboard, terminal = pty.openpty()
    argv = ["setsid", "--ctty", *FAKEDEV, "run", "--", sys.executable, "-c", COUNT_SIGNALS]
    with Session(argv, stdin=terminal) as session:
        assert session.stdout.readline() == f"ready {os.ttyname(terminal)}\n"
        os.write(keyboard, b"\x03")
        assert session.wait(10) == signal.SIGINT
    os.close(keyboard), os.close(terminal)


def test_killing_the_launcher_leaves_nothing():
    with Session([*FAKEDEV, "run", "--", "sh", "-c", "echo; exec cat /dev/dri/renderD128"]) as session:
        session.stdout.readline()
        session.kill()
        wait_for(lambda: not session.processes())


def test_a_child_that_outlives_the_command_is_not_left_hanging():
    with Session([*FAKEDEV, "run", "--", "sh", "-c", "cat /dev/dri/renderD128 & sleep 0.1"]) as session:
        assert session.wait(10) == 0
        assert select.select([session.stderr], [], [], 10)[0] and "cat: " in session.stderr.read()
