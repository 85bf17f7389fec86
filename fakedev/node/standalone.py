"""`fakedev mount`: serve the tree at a directory, with no broker and no traps."""

import os
import signal
from collections.abc import Callable
from contextlib import closing

from fakedev.errors import FakedevError
from fakedev.machine import Machine
from fakedev.node.mountpoint import mount_as_anyone
from fakedev.node.process import ServerProcess, require_pyfuse3, reserve_standard_fds

_AWAITED = frozenset({signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD})


def serve_at(machine: Machine, directory: str, on_ready: Callable[[], None]) -> int:
    """Serve until a signal comes or the directory is unmounted, and give the status to exit with."""
    require_pyfuse3()
    reserve_standard_fds()
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    awaited = _AWAITED - {signal.SIGHUP} if under_nohup else _AWAITED
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        if os.listdir(directory):
            raise FakedevError(f"cannot mount on {directory}: the directory is not empty")
        mount, fuse_fd = mount_as_anyone(os.path.realpath(directory))
    except OSError as error:
        raise FakedevError(f"cannot mount on {directory}: {error.strerror}") from None
    with closing(ServerProcess(machine, mount, fuse_fd, launched=False)) as server:
        server.wait_until_ready()
        on_ready()
        while not server.has_ended():
            if signal.sigwait(awaited) != signal.SIGCHLD:
                return server.finish(0)
        if server.failed:
            raise FakedevError(server.obituary())
        return server.finish(0)
