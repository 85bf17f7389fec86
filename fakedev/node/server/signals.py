"""Bringing a client's signals to the call that it is waiting in.

FUSE sends one INTERRUPT for the first signal, does not say which it was, and from then on waits unkillably. Seccomp
tells nothing at all. So for those calls we look in /proc.
"""

import errno
from collections.abc import Callable

import trio

from fakedev.node.server import procfs
from fakedev.node.server.client import ClientTask, TrappedTask
from fakedev.node.server.context import Chore, Context
from fakedev.node.server.procfs import Pending

_INTERVAL = 0.01
_PATIENCE = 1.0
"""A killed client is let go after so many seconds, even if a driver has not noticed."""


class Signals:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._calls: dict[int, ClientTask] = {}
        self._watched: dict[ClientTask, float | None] = {}
        """With the time at which each was found to be dying."""
        self._chore = Chore(context, self._look, _INTERVAL)

    def begin(self, task: ClientTask) -> Callable[[], None]:
        """Gives the function that ends the call's span."""
        unique = task.unique
        if isinstance(task, TrappedTask):
            self._watch(task)
        else:
            self._calls[unique] = task

        def end() -> None:
            self._calls.pop(unique, None)
            self._watched.pop(task, None)

        return end

    def interrupt(self, unique: int) -> None:
        if task := self._calls.get(unique):
            task.interrupted = True
            task.signal(fatal=False)
            self._watch(task)

    @property
    def in_progress(self) -> set[ClientTask]:
        return {*self._calls.values(), *self._watched}

    def _watch(self, task: ClientTask) -> None:
        self._watched.setdefault(task, None)
        self._chore.schedule()

    async def _look(self) -> None:
        if tasks := list(self._watched):
            self._chore.schedule()
            found = await self._context.workers.run(lambda: [procfs.pending_signal(task.tid) for task in tasks])
            for task, pending in zip(tasks, found, strict=True):
                if task in self._watched and pending is not Pending.NOTHING:
                    task.signal(fatal=pending is Pending.DEATH)
                    if pending is Pending.DEATH:
                        self._let_go_in_time(task)

    def _let_go_in_time(self, task: ClientTask) -> None:
        since = self._watched[task] = self._watched[task] or trio.current_time()
        if trio.current_time() - since > _PATIENCE and not isinstance(task, TrappedTask):
            task.abandoned = True
            del self._watched[task]
            self._context.fuse.fail(task.unique, errno.EINTR)
