"""The process that tells whether a signal was sent to the launcher alone, or to its whole process group.

The launcher passes signals on to CMD. One sent to the group, as by `timeout` or `kill -- -PGID`, has reached CMD
already, but nothing in it says so. It has also reached this member of the group, which holds it until asked.
"""

import os
import signal
import socket

from fakedev.node import linux

_PATIENCE = 1.0


class Witness:
    def __init__(self) -> None:
        """Call this before there are threads."""
        self._socket, theirs = socket.socketpair()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._pid = os.fork()
        if not self._pid:
            try:
                _watch(theirs)
            finally:
                os._exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        self._socket.settimeout(_PATIENCE)

    def also_got(self, signum: int) -> bool:
        """Ask once for each signal received. Linux signals a group's newest members first, so it has come by now."""
        try:
            self._socket.send(bytes([signum]), socket.MSG_NOSIGNAL)
            return self._socket.recv(1) == b"\1"
        except OSError:
            self._socket.close()  # it was stopped or killed, and a late answer would be taken for the next one
            return False

    def close(self) -> None:
        self._socket.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _watch(launcher: socket.socket) -> None:
    os.closerange(0, launcher.fileno())
    os.closerange(launcher.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
    linux.set_process_name("fakedev-witness")
    while question := launcher.recv(1):
        launcher.send(b"\1" if signal.sigtimedwait(question, 0) else b"\0")
