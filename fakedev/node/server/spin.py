"""Waiting awake. Requests come in bursts, and going to sleep between two costs as much as answering one."""

import os
import time

import trio

from fakedev.node.server.fuse import Connection, Request

_PATIENCE = 0.0001
_CROWDED = 0.001
"""If giving way takes this long, others want the CPU, and a sleeper would get it back sooner."""
_REST = 0.1


class Spinner:
    def __init__(self, connection: Connection) -> None:
        self._fuse = connection
        self._resting_until = 0.0

    def receive(self) -> Request | None:
        """The next request, if it comes at once and the event loop has nothing else to do."""
        start = now = time.monotonic()
        while (request := self._fuse.receive()) is None:
            if now > start + _PATIENCE or now < self._resting_until or _loop_has_work():
                break
            os.sched_yield()  # the client may be waiting for this very CPU
            now = time.monotonic()
            if now > start + _CROWDED:
                self._resting_until = now + _REST
        return request


def _loop_has_work() -> bool:
    statistics = trio.lowlevel.current_statistics()
    return bool(statistics.tasks_runnable or statistics.run_sync_soon_queue_size)
