"""What a driver sees of its hardware, and what hardware sees of the machine."""

from collections.abc import Callable
from typing import NewType, Protocol

BusAddress = NewType("BusAddress", int)
"""An address as a device sees it (dma_addr_t). It means nothing to the CPU."""


class HardwareError(Exception):
    """The hardware cannot go on until it is reset. The message says why."""


class DmaFault(HardwareError):
    """A device reached for bus addresses that are not all inside one mapped buffer."""


class DmaBus(Protocol):
    """Memory, as a device reaches it. Safe to call from a worker thread."""

    def dma_view(self, address: int, size: int, *, write: bool = False) -> memoryview:
        """The bytes at a bus address, without a copy; writable only with `write`. Raises DmaFault.

        A view is good until the device's current step ends.
        """

    def buffer_at(self, address: int) -> object:
        """What is mapped there, if anything, for `report_finding` to name."""


class IrqLine:
    """An interrupt line. The driver connects a handler, and the hardware raises the line."""

    def __init__(self) -> None:
        self._handler: Callable[[], None] | None = None

    def request_irq(self, handler: Callable[[], None]) -> None:
        self._handler = handler

    def raise_irq(self) -> None:
        """Run the handler now. Call it from the event loop, never from a worker thread."""
        if self._handler is not None:
            self._handler()


class Hardware(Protocol):
    """A device's registers, interrupt line and clock.

    Hardware works only inside `advance`, which a driver calls while it waits for an interrupt. So runs repeat
    exactly, and a wait that nothing can end is noticed at once.
    """

    @property
    def irq(self) -> IrqLine: ...

    def readl(self, offset: int) -> int: ...

    def writel(self, offset: int, value: int) -> None: ...

    async def advance(self) -> bool:
        """Finish one piece of work and raise its interrupt. False if there is none. Raises HardwareError."""

    def reset(self) -> None:
        """Return to the state after power-on."""
