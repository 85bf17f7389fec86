"""dla_engine: moves a task's operations through the processors' register groups (scheduler.c and engine_isr.c).

An operation is given a group, programmed, enabled once its dependencies are met, and completed by an interrupt. Each
step is an event that other operations may be waiting for.
"""

import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from kdrv.abi.nvdla.config import Config
from kdrv.abi.nvdla.constants import DLA_NUM_GROUPS, Event, OpType
from kdrv.abi.nvdla.descriptors import dla_stat_container
from kdrv.abi.nvdla.registers import register_map
from kdrv.drivers.nvdla.dependencies import Dependencies
from kdrv.drivers.nvdla.errors import TaskError
from kdrv.drivers.nvdla.job import Job
from kdrv.drivers.nvdla.network import Operation
from kdrv.drivers.nvdla.processors import PROCESSORS
from kdrv.drivers.nvdla.processors.base import Group, Processor, State
from kdrv.drivers.nvdla.regs import REG_WRITE, Mmio, Unit
from kdrv.drivers.nvdla.task import TRANSLATED
from kdrv.ports.hardware import Hardware
from kdrv.ports.hooks import FUNCTION_CATEGORY, Retelling, Tracepoint, traced

OP_EVENT = Tracepoint("scheduler", "dla_event")
GROUP_TAKEN = Tracepoint("scheduler", "dla_get_free_group")

_SHOWING_PROGRAMMING = (REG_WRITE, TRANSLATED, Tracepoint(FUNCTION_CATEGORY, "enter"))
_EVENT_ORDER = (Event.CDMA_WT_DONE, Event.CDMA_DT_DONE, Event.OP_COMPLETED)


class NvdlaHardware(Hardware, Protocol):
    def label(self, op_type: OpType, group: int, operation: int) -> None:
        """Tell the hardware model an operation's number, for its messages and fault conditions only."""


class DlaEngine:
    def __init__(self, config: Config, hardware: NvdlaHardware, stats: Counter[str]) -> None:
        self.config = config
        self.hardware = hardware
        self.stats = stats
        registers = register_map(config.register_map).units
        self._mmio = Mmio(hardware, stats)
        units = {name: Unit(self._mmio, name, its_registers) for name, its_registers in registers.items()}
        self._glb = units["GLB"]
        self.processors: Mapping[OpType, Processor] = {
            kind.op_type: kind(units, config.atom_size) for kind in PROCESSORS if kind.op_type in config.processors
        }
        status = self._glb.registers["S_INTR_STATUS"].fields
        self._interrupts = [
            (status[f"{source}_done_status{group_id}"].mask, processor, group_id, event)
            for processor in self.processors.values()
            for source, event in processor.interrupts.items()
            for group_id in range(DLA_NUM_GROUPS)
        ]
        self.dla_clear_task()

    def dla_clear_task(self) -> None:
        self.unfinished: dict[Operation, None] = {}
        self.stat_records: dict[Operation, bytes] = {}
        self._queues: dict[OpType, deque[Operation]] = {}
        for processor in self.processors.values():
            processor.groups.clear()

    @traced
    def dla_execute_task(self, job: Job) -> None:
        """Start a task: give every processor its first two operations."""
        self._job = job
        self._sequences = job.network.sequences([(it.dma_addr + it.offset, it.fd, it.dmabuf.id) for it in job.task])
        self._dependencies = Dependencies(job.network)
        self.unfinished = dict.fromkeys(job.network.operations)
        self._queues = {op_type: deque(queue) for op_type, queue in job.network.queues.items() if queue}
        for op_type, queue in self._queues.items():
            if op_type not in self.processors:
                raise TaskError(f"{queue[0]} cannot run: {self.config.name} has no {op_type.name.lower()}")
        self._glb.write("S_INTR_MASK", 0)
        for op_type in self._queues:
            self.dla_dequeue_operation(self.processors[op_type])

    @traced
    def dla_isr_handler(self) -> None:
        """Turn interrupt bits into events of the groups that they belong to."""
        status = self._glb.read("S_INTR_STATUS")
        self.stats["interrupts"] += 1
        for mask, processor, group_id, event in self._interrupts:
            if status & mask:
                for group in processor.groups:
                    if group.id == group_id and group.state is State.ACTIVE:
                        group.events.add(event)
        self._glb.write("S_INTR_STATUS", status)

    @traced
    def dla_process_events(self) -> bool:
        """Handle what the interrupts reported. True once every operation is complete."""
        while eventful := [(p, group) for p in self.processors.values() for group in p.groups if group.events]:
            for processor, group in eventful:
                events, group.events = group.events, set()
                for event in (event for event in _EVENT_ORDER if event in events):
                    if event is Event.OP_COMPLETED:
                        self.dla_op_completion(processor, group)
                    else:
                        self.dla_update_consumers(group, event)
        return not self.unfinished

    @traced
    def dla_dequeue_operation(self, processor: Processor) -> None:
        """Program a group that had to wait, and fill the free ones from the processor's queue."""
        queue = self._queues[processor.op_type]
        for group in processor.groups:
            self._start(processor, group)
        while queue and len(processor.groups) < DLA_NUM_GROUPS:
            group = processor.get_free_group(operation := queue.popleft())
            GROUP_TAKEN.emit(op=operation.index, roi=operation.roi, processor=operation.type, group=group.id)
            self._start(processor, group)

    def _start(self, processor: Processor, group: Group) -> None:
        oldest = processor.groups[0]
        if group.state is State.PENDING and (group is oldest or processor.is_ready(group, oldest)):
            self.dla_program_operation(processor, group)
            self._enable_if_ready(group.operation)

    def _enable_if_ready(self, operation: Operation) -> None:
        processor = self.processors.get(operation.type)
        if processor and self._dependencies.are_met(operation):
            for group in processor.groups:
                if group.operation is operation and group.state is State.PROGRAMMED:
                    self.dla_enable_operation(processor, group)

    @traced
    def dla_program_operation(self, processor: Processor, group: Group) -> None:
        with _naming(group.operation):
            processor.set_producer(group)
            processor.check_idle(group)
            self._program(processor, group.operation)
        group.state = State.PROGRAMMED
        self.dla_update_consumers(group, Event.OP_PROGRAMMED)

    def _program(self, processor: Processor, operation: Operation) -> None:
        """An operation's writes are worked out once and then repeated."""
        if (known := self._sequences.get(operation)) and known[1].retell():
            self._mmio.replay(known[0])
        else:
            working = Retelling(*_SHOWING_PROGRAMMING)
            writes = self._mmio.record(lambda: working.record(lambda: processor.program(self._job, operation)))
            self._sequences[operation] = writes, working

    @traced
    def dla_enable_operation(self, processor: Processor, group: Group) -> None:
        self.hardware.label(processor.op_type, group.id, group.operation.index)
        processor.set_producer(group)
        if self._job.stat_enable:
            processor.start_counters()
            group.start_ns = time.monotonic_ns()
        with _naming(group.operation):
            processor.enable(group)
        group.state = State.ACTIVE
        self.dla_update_consumers(group, Event.OP_ENABLED)

    @traced
    def dla_op_completion(self, processor: Processor, group: Group) -> None:
        if self._job.stat_enable:
            record = processor.get_stat_data(group, (time.monotonic_ns() - group.start_ns) // 1000)
            self.stat_records[group.operation] = bytes(record).ljust(dla_stat_container.SIZE, b"\0")
        self.stats[f"{processor.op_type.name.lower()} operations"] += 1
        del self.unfinished[group.operation]
        processor.groups.remove(group)
        self.dla_update_consumers(group, Event.OP_COMPLETED)
        self.dla_dequeue_operation(processor)

    def dla_update_consumers(self, group: Group, event: Event) -> None:
        """Post an event, and enable the programmed operations that waited only for it."""
        operation = group.operation
        OP_EVENT.emit(op=operation.index, roi=operation.roi, processor=operation.type, group=group.id, event=event)
        for consumer in self._dependencies.post(operation, event):
            self._enable_if_ready(consumer)

    def describe(self) -> list[str]:
        """What each operation that has a group is waiting for, in the order of the task."""
        groups = [(processor, group) for processor in self.processors.values() for group in processor.groups]
        groups.sort(key=lambda entry: (entry[1].operation.roi, entry[1].operation.index))
        if self.unfinished and not groups:
            return [f"{next(iter(self.unfinished))} is never reached from op_head through consumers of its own type"]
        return [self._describe(processor, group) for processor, group in groups]

    def _describe(self, processor: Processor, group: Group) -> str:
        operation = group.operation
        if group.state is State.ACTIVE:
            partners = ["its producer"] * operation.is_fed + ["its consumer"] * operation.feeds
            fused = f", which needs {' and '.join(partners)} to run with it" if partners else ""
            return f"{operation} is enabled and waits for its interrupt (OP_COMPLETED){fused}"
        if group.state is State.PENDING:
            return f"{operation} cannot be programmed until {processor.groups[0].operation} completes"
        return self._dependencies.explain(operation)


@contextmanager
def _naming(operation: Operation) -> Iterator[None]:
    try:
        yield
    except TaskError as error:
        raise TaskError(f"{operation}: {error.strerror}", error.errno) from None
