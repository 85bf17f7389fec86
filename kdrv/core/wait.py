"""Waiting, and being woken (include/linux/wait.h and completion.h)."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from errno import ETIMEDOUT

import trio

from kdrv.core.errors import KernelError
from kdrv.core.task import current
from kdrv.ports.hardware import Hardware


def interruptible() -> AbstractContextManager[None]:
    """Any signal ends the waits in this block, with EINTR."""
    return current().waiting(only_fatal=False)


def killable() -> AbstractContextManager[None]:
    """Only a signal that kills the program ends the waits in this block."""
    return current().waiting(only_fatal=True)


class WaitQueue:
    """Those who want to know when something changes: sleeping calls, and the transports' pollers."""

    def __init__(self) -> None:
        self._callbacks: dict[Callable[[], object], None] = {}

    def add(self, callback: Callable[[], object]) -> None:
        self._callbacks[callback] = None

    def remove(self, callback: Callable[[], object]) -> None:
        self._callbacks.pop(callback, None)

    def wake_up(self) -> None:
        for callback in list(self._callbacks):
            callback()

    async def wait_event(self, condition: Callable[[], object]) -> None:
        """Sleep until the condition holds. Use it inside `interruptible()` or `killable()`."""
        while not condition():
            woken = trio.Event()
            self.add(woken.set)
            try:
                await woken.wait()
            finally:
                self.remove(woken.set)


class Completion:
    """An interrupt handler's way to wake the call that is waiting for the hardware."""

    def __init__(self) -> None:
        self._done = False

    def complete(self) -> None:
        self._done = True

    def reinit(self) -> None:
        self._done = False

    async def wait_for_completion(self, hardware: Hardware) -> None:
        """Let the hardware work until `complete` is called. ETIMEDOUT as soon as it has nothing left to do."""
        while not self._done:
            if not await hardware.advance() and not self._done:
                raise KernelError(ETIMEDOUT)
        self._done = False
