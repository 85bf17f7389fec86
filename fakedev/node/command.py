"""Starting CMD under the seccomp filter, with all else as the user had it."""

import errno
import os
import signal
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from fakedev.errors import FakedevError
from fakedev.node import linux
from fakedev.node.namespace import ROOT
from fakedev.node.seccomp import Traps, install_filter

_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def start_command(argv: Sequence[str], traps: Traps, signal_mask: Iterable[int]) -> tuple[int, int]:
    """CMD's pid, and the fd of its seccomp listener."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    launcher = os.getpid()
    pid = os.fork()
    if not pid:
        try:
            linux.signal_on_parent_death(signal.SIGKILL)
            if os.getppid() == launcher:
                environment = _environment()
                _reenter_directory()
                _hand_over_listener(traps, theirs)
                _execute(argv, environment, signal_mask)
        finally:
            os._exit(1)
    theirs.close()
    with ours:
        problem, fds, _, _ = socket.recv_fds(ours, 4096, 1)
    if not fds:
        os.waitpid(pid, 0)
        raise FakedevError(problem.decode() or "the command was killed before it could start")
    return pid, fds[0]


def seccomp_problem(error: OSError) -> str:
    causes = {
        errno.EBUSY: "this process is already under `fakedev run`, or under another seccomp listener",
        errno.EINVAL: "it needs Linux 5.19 or later, built with CONFIG_SECCOMP_FILTER",
    }
    return f"cannot install the seccomp filter: {causes.get(error.errno or 0, error.strerror)}"


def _hand_over_listener(traps: Traps, channel: socket.socket) -> None:
    try:
        listener = install_filter(traps)
    except OSError as error:
        channel.send(seccomp_problem(error).encode())
        raise
    # Until the launcher has the listener, nothing here may make a call that is trapped; nor, so, import anything.
    channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, "little"))])
    os.close(listener)


def _reenter_directory() -> None:
    """A working directory in /dev or /sys is still the host's, which lies under ours."""
    with suppress(OSError):
        if Path.cwd().parts[1:2] in (("dev",), ("sys",)):
            os.chdir(Path.cwd())


def _environment() -> dict[bytes, bytes]:
    environment = {**os.environb, b"FAKEDEV_ROOT": os.fsencode(ROOT)}
    # In the C locale Python sets LC_CTYPE for itself (PEP 538).
    if environment.pop(b"LC_CTYPE", None) is not None:
        for entry in Path("/proc/self/environ").read_bytes().split(b"\0"):
            name, _, value = entry.partition(b"=")
            if name == b"LC_CTYPE":
                environment[name] = value
    return environment


def _execute(argv: Sequence[str], environment: dict[bytes, bytes], signal_mask: Iterable[int]) -> NoReturn:
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(signum, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
    try:
        _execvpe(argv, environment)
    except OSError as error:
        os.write(2, f"fakedev: cannot run {argv[0]!r}: {error.strerror}\n".encode())
        os._exit(_NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_EXECUTE)


def _execvpe(argv: Sequence[str], environment: dict[bytes, bytes]) -> NoReturn:
    """As C's, which hands a script with no #! line to the shell."""
    if not argv[0]:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
    try:
        os.execvpe(argv[0], list(argv), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    os.execve("/bin/sh", ["sh", "-c", '"$0" "$@"', *argv], environment)
