"""The dependency graph of a task.

An operation can signal one consumer on each processor, and each processor runs its operations in order. So the slot
for its own processor names the next in line, and of several readers on another processor only the first needs telling.
"""

import copy

from kdrv.abi.nvdla.constants import DLA_OP_NUM, Event, OpType
from kdrv.abi.nvdla.descriptors import dla_consumer
from userspace.nvdla.builder.plan import Step
from userspace.nvdla.dla_task import Operation


def link(steps: list[Step]) -> list[Operation]:
    """Copies of the steps' operations, numbered and linked."""
    operations = [copy.deepcopy(step.operation) for step in steps]
    last_on: dict[OpType, Operation] = {}
    last_writer: dict[int | None, Operation] = {}
    for index, (step, operation) in enumerate(zip(steps, operations, strict=True)):
        common = operation.common
        common.index = index
        common.fused_parent.index = -1
        for slot in range(DLA_OP_NUM):
            common.consumers[slot].index = -1
        writers = [last_writer[address] for address in step.reads if address in last_writer]
        if previous := last_on.get(operation.type):
            reads_it = any(writer.type is operation.type for writer in writers)
            _signal(previous, operation, Event.OP_COMPLETED if reads_it else Event.OP_PROGRAMMED)
        for writer in writers:
            _signal(writer, operation, Event.OP_COMPLETED)
        if index and operations[index - 1].type is OpType.CONV:
            _fuse(operations[index - 1], operation)
        last_on[operation.type] = last_writer[step.writes] = operation
    return operations


def _signal(producer: Operation, consumer: Operation, event: Event) -> None:
    slot = producer.common.consumers[consumer.type]
    if slot.index == -1:
        slot.index, slot.event = consumer.common.index, event
        consumer.common.dependency_count += 1


def _fuse(conv: Operation, sdp: Operation) -> None:
    """SDP is enabled once the convolution is programmed, and the convolution once SDP is ready to take its sums."""
    _signal(conv, sdp, Event.OP_PROGRAMMED)
    sdp.common.fused_parent = dla_consumer(index=conv.common.index, event=Event.OP_ENABLED)
    conv.common.dependency_count += 1
