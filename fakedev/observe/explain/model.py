"""The things that a trace tells of: calls, buffers, tasks and their operations."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fakedev.observe.events import Event


@dataclass(eq=False)
class Call:
    number: int
    name: str
    file: str
    arguments: dict[str, Any]
    process: str
    """Such as "python3 (pid 71)". Empty for a close, which nobody waits for."""
    request: str = ""
    argument: Any = None
    answer: Any = None
    result: Any = None
    """None until it returns."""
    error: str = ""
    copied: dict[str, int] = field(default_factory=dict)
    """The bytes that the driver read from each buffer through a kernel mapping."""


@dataclass(eq=False)
class Buffer:
    id: str
    size: int = 0
    label: str = ""
    """The name that a program gave it."""
    aliases: set[str] = field(default_factory=set)
    """The kernel objects that stand for it, such as "dmabuf#3"."""
    holders: set[str] = field(default_factory=set)
    user: dict[tuple[int, int], None] = field(default_factory=dict)
    """The pid and address of each mapping."""
    kernel: int | None = None
    bus: dict[str, int] = field(default_factory=dict)
    """By device."""
    gone: bool = False

    def __str__(self) -> str:
        return f'{self.id} "{self.label}"' if self.label else self.id


@dataclass(eq=False)
class Wait:
    """One edge of the dependency graph."""

    producer: "Operation"
    event: str


@dataclass(eq=False)
class Operation:
    index: int
    roi: int
    processor: str
    dependency_count: int
    descriptor: dict[str, Any]
    surface: dict[str, Any]
    waits: list[Wait] = field(default_factory=list)
    happened: dict[str, int] = field(default_factory=dict)
    """The position in the trace of each of its events: the scheduler's, and RESERVED and STARTED."""
    group: int | None = None
    follows: "Operation | None" = None
    """The operation that had its register group before."""
    writes: int = 0
    run: int = 0
    """Which of its task's hardware runs computed it, counting from 1."""
    interrupt: int = 0
    """The status bits of its last interrupt."""

    def __str__(self) -> str:
        return f"op {self.index} ({self.processor}{f', ROI {self.roi}' if self.roi else ''})"


RESERVED = "RESERVED"
PROGRAMMED = "OP_PROGRAMMED"
ENABLED = "OP_ENABLED"
STARTED = "STARTED"
COMPLETED = "OP_COMPLETED"


@dataclass(eq=False)
class Task:
    number: int
    call: int
    device: str
    config: str
    addresses: list[dict[str, Any]]
    operations: dict[tuple[int, int], Operation] = field(default_factory=dict)
    """By index and ROI."""
    groups: dict[tuple[str, int], Operation] = field(default_factory=dict)
    """The latest operation in each register group."""
    runs: list[list[Operation]] = field(default_factory=list)
    """Those that the hardware computed together, in order."""
    unclaimed_writes: int = 0
    """Register writes since the last scheduler event, which will say whose they were."""
    ended: bool = False
    error: str = ""


class Step(NamedTuple):
    """An event, with what it is about."""

    position: int
    event: Event
    call: Call | None
    task: Task | None
    operations: list[Operation]
    buffer: Buffer | None
    offset: int = 0
    """Where in the buffer the event's bus address is."""
