"""Fences, and the reservation object that keeps a buffer's fences (dma-fence.c and dma-resv.c)."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from errno import EIO
from functools import partial

from kdrv.core.errors import fail_point
from kdrv.core.task import Task
from kdrv.core.wait import WaitQueue
from kdrv.ports.hooks import Tracepoint

FENCE_ERROR = fail_point("fence_error", "a fence signals an error, though its work is done", EIO, "driver")
FENCE_SIGNALLED = Tracepoint("fence", "dma_fence_signal")
FENCE_AWAITED = Tracepoint("fence", "dma_fence_wait")


@dataclass(frozen=True)
class Timeline:
    """A fence context: its fences signal in order. `context` comes from `kernel.next_id("fence context")`."""

    driver: str
    name: str
    context: int


class DmaFence:
    """A promise that some work will end. It signals once, and stays signalled."""

    def __init__(self, timeline: Timeline, seqno: int, owner: Task | None = None) -> None:
        self.timeline = timeline
        self.seqno = seqno
        self.owner = owner
        """The system call that will signal it before returning, and so must not wait for it."""
        self.signalled = False
        self.error = 0
        """The errno that the work ended with."""
        self.timestamp_ns = 0
        self.callbacks = WaitQueue()

    def __repr__(self) -> str:
        return f"{self.timeline.driver} {self.timeline.name} {self.timeline.context}:{self.seqno}"

    @property
    def status(self) -> int:
        """0 while pending, then 1, or the negated errno."""
        return -self.error or int(self.signalled)

    def signal(self, error: int = 0) -> None:
        if self.signalled:
            return
        if not error and (options := FENCE_ERROR.fires(driver=self.timeline.driver)) is not None:
            error = options["errno"]
        self.signalled, self.error, self.timestamp_ns, self.owner = True, error, time.monotonic_ns(), None
        FENCE_SIGNALLED.emit(fence=repr(self), errno=error)
        self.callbacks.wake_up()


def dma_fence_get_stub(timestamp_ns: int = 0) -> DmaFence:
    """A fence that has signalled already, for when there is nothing to wait for."""
    stub = DmaFence(Timeline("stub", "stub", 0), 0)
    stub.signalled, stub.timestamp_ns = True, timestamp_ns or time.monotonic_ns()
    return stub


class DmaResv:
    """The unsignalled fences of one buffer. A reader waits for writers; a writer waits for everyone."""

    def __init__(self) -> None:
        self.fences: dict[DmaFence, bool] = {}
        """Each fence, and whether its work writes the buffer."""
        self.changed = WaitQueue()

    def add_fence(self, fence: DmaFence, *, write: bool) -> None:
        if fence.signalled:
            return
        if fence not in self.fences:
            fence.callbacks.add(partial(self._drop, fence))
        self.fences[fence] = write or self.fences.get(fence, False)

    def blockers(self, *, write: bool, ignoring: Task | None = None) -> list[DmaFence]:
        """The fences that an access has to wait for.

        Left out are those that the call `ignoring` owns, and later ones whose work is itself waiting for those.
        """
        found, own_uses = [], set()
        for fence, writes in self.fences.items():
            if ignoring is not None and fence.owner is ignoring:
                own_uses.add(writes)
            elif (write or writes) and not fence.signalled and not any(own or writes for own in own_uses):
                found.append(fence)
        return found

    def _drop(self, fence: DmaFence) -> None:
        del self.fences[fence]
        self.changed.wake_up()


async def dma_fence_wait_all(fences: Iterable[DmaFence]) -> None:
    """Sleep until each has signalled. Use it inside `interruptible()` or `killable()`."""
    for fence in fences:
        if not fence.signalled:
            FENCE_AWAITED.emit(fence=repr(fence))
        await fence.callbacks.wait_event(partial(getattr, fence, "signalled"))
