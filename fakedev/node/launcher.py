"""`fakedev run`: set the node up around a command, pass signals on to it, and give its exit status.

This process never imports trio or numpy: it must enter its namespaces before any thread exists, and start quickly.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import closing

from fakedev.errors import FakedevError
from fakedev.machine import Machine
from fakedev.node import namespace
from fakedev.node.broker import Broker
from fakedev.node.command import start_command
from fakedev.node.mountpoint import mount_directly
from fakedev.node.process import ServerProcess, require_pyfuse3, reserve_standard_fds
from fakedev.node.witness import Witness

OWN_FAILURE = 125

_PASSED_ON = frozenset(
    {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
    | {signal.SIGWINCH, signal.SIGPWR, *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)}
)
_AWAITED = _PASSED_ON | {signal.SIGCHLD}
_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
_SI_KERNEL = 0x80
_LAST_WORDS = ((0.7, signal.SIGTERM), (0.3, signal.SIGKILL))
"""Without its server, CMD has so many seconds to end by itself before it gets each signal."""


def launch(machine: Machine, argv: Sequence[str]) -> int:
    """Run a command with the machine's devices in its /dev, and give its exit status: 128 + N for signal N.

    The calling process moves into the command's namespaces, so it should exit afterwards. Raises FakedevError.
    """
    try:
        return _launch(machine, argv)
    except FakedevError as error:
        raise FakedevError(str(error), OWN_FAILURE) from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise FakedevError(
            f"cannot set up the node: {where}{error.strerror}; try `fakedev doctor`", OWN_FAILURE
        ) from None
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def refuse_nesting() -> None:
    if os.path.lexists(namespace.ROOT):
        raise FakedevError(
            "this is already under `fakedev run`, which cannot be nested: give the outer one every device"
        )


def _launch(machine: Machine, argv: Sequence[str]) -> int:
    require_pyfuse3()
    refuse_nesting()
    reserve_standard_fds()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    namespace.enter_namespaces()
    namespace.make_private_dev()
    mount, fuse_fd = mount_directly(namespace.ROOT)
    with closing(ServerProcess(machine, mount, fuse_fd, launched=True)) as server:
        traps = server.wait_until_ready()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        pid, listener = start_command(argv, traps, mask)
        with closing(Witness()) as witness:
            Broker(listener, mount, traps).start()
            status = _supervise(pid, server, witness)
        return server.finish(status)


def _supervise(pid: int, server: ServerProcess, witness: Witness) -> int:
    while (status := _exit_status(pid)) is None:
        if server.has_ended():
            _end_command(pid, _LAST_WORDS)
            raise FakedevError(server.obituary())
        received = signal.sigwaitinfo(_AWAITED)
        if received.si_signo in _PASSED_ON and not _has_reached(pid, received, witness):
            os.kill(pid, received.si_signo)
    return status


def _has_reached(pid: int, received: signal.struct_siginfo, witness: Witness) -> bool:
    """Whether CMD knows of a signal without our help."""
    to_its_group = witness.also_got(received.si_signo) and os.getpgid(pid) == os.getpgrp()
    # The terminal sends Ctrl-C to CMD as well, but a hang-up only to the leader of the session.
    from_terminal = received.si_code == _SI_KERNEL and received.si_signo in _FROM_TERMINAL
    return to_its_group or from_terminal or received.si_pid == pid


def _exit_status(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    if not ended:
        return None
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _end_command(pid: int, steps: Iterable[tuple[float, int]]) -> None:
    for patience, signum in steps:
        deadline = time.monotonic() + patience
        while (left := deadline - time.monotonic()) > 0:
            if _exit_status(pid) is not None:
                return
            signal.sigtimedwait([signal.SIGCHLD], left)
        os.kill(pid, signum)
    os.waitpid(pid, 0)
