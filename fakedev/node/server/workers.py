"""Threads for whatever may have to wait for the event loop. A hand-off costs a fraction of trio.to_thread's."""

import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import trio

_T = TypeVar("_T")
_BRIEF_WAIT_MS = 1


class _Job(Generic[_T]):
    result: _T

    def __init__(self, function: Callable[[], _T]) -> None:
        self.function = function
        self.error: Exception | None = None
        self.done = False
        self.on_done: Callable[[], object] | None = None


class Workers:
    """There is a thread for each job in progress, since one job may be what another is waiting for."""

    def __init__(self, fuse_fd: int) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._idle: list[SimpleQueue[_Job[Any]]] = []
        self._finished = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._poller = select.poll()
        self._poller.register(self._finished, select.POLLIN)
        self._poller.register(fuse_fd, select.POLLIN)

    async def run(self, function: Callable[..., _T], *args: object) -> _T:
        """Cannot be cancelled."""
        job = _Job(partial(function, *args))
        job.on_done = self._ring
        self._start(job)
        # Most jobs take microseconds. Wait for those right here, unless a request comes that the job may depend on.
        while not job.done and self._poller.poll(_BRIEF_WAIT_MS) == [(self._finished, select.POLLIN)]:
            os.eventfd_read(self._finished)
        if not job.done:
            finished = trio.Event()
            job.on_done = partial(self._token.run_sync_soon, finished.set)
            if not job.done:
                with trio.CancelScope(shield=True):
                    await finished.wait()
        if job.error:
            raise job.error
        return job.result

    def _ring(self) -> None:
        os.eventfd_write(self._finished, 1)

    def _start(self, job: _Job[Any]) -> None:
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="worker", daemon=True).start()
        inbox.put(job)

    def _work(self, inbox: "SimpleQueue[_Job[Any]]") -> None:
        while True:
            self._do(inbox.get(), inbox)

    def _do(self, job: _Job[Any], inbox: "SimpleQueue[_Job[Any]]") -> None:
        try:
            job.result = job.function()
        except Exception as error:
            job.error = error
        self._idle.append(inbox)
        job.done = True
        if job.on_done:
            with suppress(trio.RunFinishedError):
                job.on_done()
