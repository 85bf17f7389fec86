"""A task's descriptors, decoded: its operations, and the order in which each processor takes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kdrv.abi.nvdla import descriptors as abi
from kdrv.abi.nvdla.constants import MemType, OpType
from kdrv.abi.nvdla.generations import NEW_CUBE, OLD_CUBE, decode_surface, likely_cube_sizes
from kdrv.drivers.nvdla.descriptor_lists import DescriptorLists
from kdrv.drivers.nvdla.errors import TaskError
from kdrv.ports.hooks import Retelling, Tracepoint, pr_warn

NO_INDEX = -1
OPERATION = Tracepoint("scheduler", "dla_operation")

RegSequence = list[tuple[int, int]]
"""Register writes, as offsets and words (struct reg_sequence)."""


@dataclass(eq=False)
class Operation:
    """One operation, for one ROI. Nothing here changes while it runs."""

    index: int
    roi: int
    type: OpType
    common: abi.dla_common_op_desc
    desc: Any
    """Its member of dla_operation_container, such as a dla_conv_op_desc."""
    surface: Any
    """Its member of dla_surface_container."""

    def __str__(self) -> str:
        return f"op {self.index} ({self.type.name.lower()}{f', ROI {self.roi}' if self.roi else ''})"

    @property
    def feeds(self) -> bool:
        """Its output goes straight to the next processor: a convolution's to SDP, and SDP's perhaps to PDP."""
        return self.type is OpType.CONV or (self.type is OpType.SDP and self.surface.dst_data.type == MemType.HW)

    @property
    def is_fed(self) -> bool:
        return self.type in (OpType.SDP, OpType.PDP) and self.surface.src_data.type == MemType.HW

    def outputs(self) -> list[int]:
        """The entries of the address list that it writes."""
        if self.type is OpType.BDMA:
            return [transfer.destination_address for transfer in self.surface.transfers[: self.surface.num_transfers]]
        return [] if self.feeds else [self.surface.dst_data.address]

    def links(self) -> Iterator[tuple[str, abi.dla_consumer, int]]:
        """Those who wait for an event of this operation: the field, the link, and the type that it must lead to."""
        for op_type, consumer in enumerate(self.common.consumers):
            if consumer.index != NO_INDEX:
                yield f"consumers[{op_type}]", consumer, op_type
        if self.common.fused_parent.index != NO_INDEX:
            yield "fused_parent", self.common.fused_parent, self.type - 1


Sequences = dict[Operation, tuple[RegSequence, Retelling]]


class Network:
    """Raises TaskError for descriptors that cannot even be scheduled. `cube_size` forces a descriptor generation."""

    def __init__(self, lists: DescriptorLists, cube_size: int | None = None) -> None:
        self.desc = abi.dla_network_desc.decode(lists.network)
        self.num_rois = lists.num_rois
        self.luts = [abi.dla_lut_param.decode(raw) for raw in _split(lists.luts, abi.dla_lut_param.SIZE)]
        self.rois = [abi.dla_roi_desc.decode(raw) for raw in _split(lists.rois, abi.dla_roi_desc.SIZE)]
        self.operations = self._decode(lists, cube_size)
        self.consumers = {operation: self._consumers(operation) for operation in self.operations}
        """For each operation, the event that each of its consumers waits for."""
        self.queues = {op_type: self._queue(op_type) for op_type in OpType}
        outputs = {index for operation in self.operations for index in operation.outputs()}
        self.written = (outputs | {self.desc.stat_list_index}) - {NO_INDEX}
        """The entries of the address list that the task writes."""
        self._sequences: tuple[object, Sequences] = None, {}
        self.declaration = Retelling(OPERATION)
        """Its operations, as the trace is told of them."""

    def sequences(self, addresses: object) -> Sequences:
        """The writes that have programmed each operation, kept for as long as the address list stays the same."""
        if addresses != self._sequences[0]:
            self._sequences = addresses, {}
        return self._sequences[1]

    def operation(self, index: int, roi: int) -> Operation:
        return self.operations[roi * self.desc.num_operations + index]

    def reads_roi(self, operation: Operation) -> bool:
        """Whether its input is a window on a surface, chosen when the task is submitted."""
        return bool(self.desc.dynamic_roi) and self.desc.input_layer == operation.index

    def _decode(self, lists: DescriptorLists, cube_size: int | None) -> list[Operation]:
        commons = [abi.dla_common_op_desc.decode(raw) for raw in _split(lists.graph, abi.dla_common_op_desc.SIZE)]
        for position, common in enumerate(commons):
            if common.op_type > max(OpType):
                raise TaskError(f"op {position}: op_type is {common.op_type}; expected 0 to {max(OpType):d}")
        types = [OpType(common.op_type) for common in commons]
        descs = _split(lists.operations, abi.dla_operation_container.SIZE)
        surfaces = _split(lists.surfaces, abi.dla_surface_container.SIZE)
        self.cube_size = cube_size or _detect_cube_size(types, surfaces)

        operations = []
        for position, (op_type, common, desc, surface) in enumerate(zip(types, commons, descs, surfaces, strict=True)):
            roi, index = divmod(position, self.desc.num_operations)
            name = op_type.name.lower()
            member = getattr(abi.dla_operation_container.from_buffer_copy(desc), f"{name}_op")
            cubes = getattr(decode_surface(surface, op_type, self.cube_size), f"{name}_surface")
            operations.append(Operation(index, roi, op_type, common, member, cubes))
        return operations

    def _linked(self, where: str, index: int, roi: int, op_type: int) -> Operation:
        if not 0 <= index < self.desc.num_operations:
            raise TaskError(f"{where} is {index}; expected -1, or 0 to {self.desc.num_operations - 1}")
        target = self.operation(index, roi)
        if target.type != op_type:
            expected = f"a {OpType(op_type).name.lower()} operation" if op_type >= 0 else "-1"
            raise TaskError(f"{where} is {index}, which is {target}; expected {expected}")
        return target

    def _consumers(self, operation: Operation) -> list[tuple[int, Operation]]:
        return [
            (link.event, self._linked(f"{operation}: {field}.index", link.index, operation.roi, op_type))
            for field, link, op_type in operation.links()
        ]

    def _queue(self, op_type: OpType) -> list[Operation]:
        """op_head names the first operation, and each names the next. All ROIs of one come before the next."""
        queue: dict[Operation, None] = {}
        where = f"network descriptor: op_head[{op_type:d}]"
        index = self.desc.op_head[op_type] if self.operations else NO_INDEX
        while index != NO_INDEX:
            copies = [self._linked(where, index, roi, op_type) for roi in range(self.num_rois)]
            if copies[0] in queue:
                raise TaskError(f"{where} is {index}, which leads back to {copies[0]}; expected a later one or -1")
            queue.update(dict.fromkeys(copies))
            where, index = f"{copies[-1]}: consumers[{op_type:d}].index", copies[-1].common.consumers[op_type].index
        return list(queue)


def _split(data: bytes, size: int) -> list[bytes]:
    return [data[at : at + size] for at in range(0, len(data), size)]


def _detect_cube_size(types: list[OpType], surfaces: list[bytes]) -> int:
    likely = likely_cube_sizes(zip(types, surfaces, strict=True))
    if len(likely) > 1:
        pr_warn(
            f"nvdla: it is ambiguous whether this task has {OLD_CUBE}-byte or {NEW_CUBE}-byte data cubes;"
            f" taking {NEW_CUBE}. The device option layout={OLD_CUBE} or layout={NEW_CUBE} settles it"
        )
    return likely[0]
