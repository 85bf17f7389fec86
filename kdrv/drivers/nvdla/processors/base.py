"""What the six processors have in common: two register groups, programmed in turn (struct dla_processor).

While the hardware runs one group, the driver fills the other. S_POINTER's producer bit picks the group that
register accesses reach; its consumer bit is the group that the hardware runs next.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from errno import EBUSY
from typing import ClassVar

from kdrv.abi.layout import Struct
from kdrv.abi.nvdla.constants import Event, OpType
from kdrv.drivers.nvdla.errors import TaskError
from kdrv.drivers.nvdla.job import Job
from kdrv.drivers.nvdla.network import Operation
from kdrv.drivers.nvdla.regs import Unit
from kdrv.ports.hooks import FaultPoint

GROUP_BUSY = FaultPoint("group_busy", "an NVDLA register group is not idle when its turn comes", conditions=("op",))


class State(Enum):
    PENDING = auto()  # the group is reserved, but something that it shares with the other is still in use
    PROGRAMMED = auto()
    ACTIVE = auto()


@dataclass(eq=False)
class Group:
    """A register group while an operation has it (struct dla_processor_group)."""

    id: int
    rdma_id: int | None
    """The group of the processor's read DMA unit, if it is needed. That unit takes turns of its own."""
    operation: Operation
    state: State = State.PENDING
    events: set[Event] = field(default_factory=set)
    """Raised by the hardware and not yet handled."""
    start_ns: int = 0


class Processor(ABC):
    op_type: ClassVar[OpType]
    core_units: ClassVar[tuple[str, ...]]
    """The units that work on every operation, from the output back to the input: the order for enabling them."""
    rdma_unit: ClassVar[str | None] = None
    interrupts: ClassVar[Mapping[str, Event]]
    """Each interrupt source, by its name in GLB's registers, and the event that it stands for."""
    stat_desc: ClassVar[type[Struct]]
    counters: ClassVar[Mapping[str, tuple[str, str]]]
    """The unit and register behind each field of `stat_desc`."""
    perf_enable: ClassVar[tuple[str, str]]
    """The unit and register that switch those counters on."""

    def __init__(self, units: Mapping[str, Unit], atom_size: int) -> None:
        self.units = units
        self.atom_size = atom_size
        self.cores = [units[name] for name in self.core_units]
        self.rdma = units[self.rdma_unit] if self.rdma_unit else None
        self.groups: list[Group] = []
        """The groups in use, oldest first."""

    @abstractmethod
    def program(self, job: Job, operation: Operation) -> None:
        """Write an operation into the producer group. Only descriptors and addresses may decide the writes."""

    def is_rdma_needed(self, operation: Operation) -> bool:
        return self.rdma is not None

    def is_ready(self, group: Group, other: Group) -> bool:
        """Whether `group` may be programmed while `other`, the older one, is in use."""
        return True

    def get_free_group(self, operation: Operation) -> Group:
        """Reserve the group whose turn it is. At most one may be in use."""
        other = self.groups[0] if self.groups else None
        rdma_id = None
        if self.rdma and self.is_rdma_needed(operation):
            rdma_id = 1 - other.rdma_id if other and other.rdma_id is not None else self.consumer(self.rdma)
        self.groups.append(Group(1 - other.id if other else self.consumer(self.cores[0]), rdma_id, operation))
        return self.groups[-1]

    def consumer(self, unit: Unit) -> int:
        return unit.read("S_POINTER", "consumer")

    def _in_use(self, group: Group) -> list[tuple[Unit, int]]:
        reader = [(self.rdma, group.rdma_id)] if self.rdma and group.rdma_id is not None else []
        return reader + [(unit, group.id) for unit in self.cores]

    def set_producer(self, group: Group) -> None:
        for unit, group_id in self._in_use(group):
            unit.write("S_POINTER", producer=group_id)

    def check_idle(self, group: Group) -> None:
        stuck = GROUP_BUSY.fires(op=group.operation.index) is not None
        for unit, group_id in self._in_use(group):
            if unit.read("S_STATUS", f"status_{group_id}") or stuck:
                raise TaskError(f"register group {group_id} of {unit.name} is not idle", EBUSY)

    def enable(self, group: Group) -> None:
        for unit, _ in self._in_use(group):
            unit.write("D_OP_ENABLE", op_en=1)

    def start_counters(self) -> None:
        unit, name = self.perf_enable
        self.units[unit].write(name, self.units[unit].registers[name].mask)

    def get_stat_data(self, group: Group, runtime: int) -> Struct:
        self.set_producer(group)
        counts = {stat: self.units[unit].read(name.format(group.id)) for stat, (unit, name) in self.counters.items()}
        record: Struct = self.stat_desc(**counts, runtime=runtime)
        return record
