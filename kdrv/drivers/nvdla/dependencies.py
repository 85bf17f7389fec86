"""The dependency graph in motion: counting down each operation's events, and saying which ones never came."""

from types import MappingProxyType

from kdrv.abi.nvdla.constants import Event
from kdrv.drivers.nvdla.network import Network, Operation

_WAITS_FOR = MappingProxyType(
    {
        Event.OP_COMPLETED: "to complete",
        Event.OP_PROGRAMMED: "to be programmed",
        Event.OP_ENABLED: "to be enabled",
        Event.CDMA_WT_DONE: "to fetch its weights",
        Event.CDMA_DT_DONE: "to fetch its input",
    }
)


class Dependencies:
    """Upstream counts down in the program's buffer. These counts are the driver's own, so a task can run again."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.counts = {operation: operation.common.dependency_count for operation in network.operations}
        self._happened: set[tuple[Operation, int]] = set()

    def are_met(self, operation: Operation) -> bool:
        return self.counts[operation] <= 0

    def post(self, operation: Operation, event: Event) -> list[Operation]:
        """Record an event. Gives the consumers for which it was the last one awaited."""
        if (operation, event) in self._happened:
            return []
        self._happened.add((operation, event))
        released = []
        for awaited, consumer in self._network.consumers[operation]:
            if awaited == event:
                self.counts[consumer] -= 1
                if self.counts[consumer] == 0:
                    released.append(consumer)
        return released

    def explain(self, waiter: Operation) -> str:
        """Why an operation's count is not yet zero."""
        links = [
            (producer, event)
            for producer, consumers in self._network.consumers.items()
            for event, consumer in consumers
            if consumer is waiter
        ]
        if waiter.common.dependency_count > len(links):
            count = waiter.common.dependency_count
            return f"{waiter}: dependency_count is {count}; expected {len(links)}, the number of links to it"
        lacking = [
            f"{producer} {_describe(event)}" for producer, event in links if (producer, event) not in self._happened
        ]
        return f"{waiter} waits for {' and '.join(lacking)}"


def _describe(event: int) -> str:
    for known, words in _WAITS_FOR.items():
        if known == event:
            return f"{words} ({known.name})"
    return f"to send event {event}, which does not exist"
