"""Copying a task's descriptors out of the program's buffers.

Upstream fetches each descriptor when its turn comes. Here all are copied first, so that what is checked is what runs.
"""

from dataclasses import dataclass

from kdrv.abi.nvdla import descriptors as abi
from kdrv.abi.nvdla.constants import Destination
from kdrv.drivers.nvdla.errors import TaskError
from kdrv.drivers.nvdla.task import NvdlaTask, dla_data_read, dla_get_dma_address
from kdrv.ports.hooks import traced

MAX_OPERATIONS = 32767
"""In one task, counting each ROI's copy. Operations are numbered in 16 signed bits."""
MAX_ROIS = 127


@dataclass(frozen=True)
class DescriptorLists:
    """The raw bytes. Tasks with equal lists are the same network."""

    network: bytes
    num_rois: int = 1
    graph: bytes = b""
    operations: bytes = b""
    surfaces: bytes = b""
    luts: bytes = b""
    rois: bytes = b""


@traced
async def dla_read_network_config(task: NvdlaTask) -> DescriptorLists:
    raw = await _read(task, "the network descriptor", 0, abi.dla_network_desc.SIZE)
    network = abi.dla_network_desc.decode(raw)
    if not network.num_operations:
        return DescriptorLists(raw)

    num_rois = await _read_roi_count(task, network) if network.dynamic_roi else network.num_rois
    if not 1 <= num_rois <= MAX_ROIS:
        raise TaskError(f"network descriptor: num_rois is {num_rois}; expected 1 to {MAX_ROIS}")
    count = network.num_operations * num_rois
    if count > MAX_OPERATIONS:
        raise TaskError(f"network descriptor: num_operations x num_rois is {count}; expected at most {MAX_OPERATIONS}")

    async def read_list(field: str, size: int, offset: int = 0) -> bytes:
        return await _read(task, f"network descriptor: {field}", getattr(network, field), size, offset) if size else b""

    return DescriptorLists(
        raw,
        num_rois,
        graph=await read_list("dependency_graph_index", count * abi.dla_common_op_desc.SIZE),
        operations=await read_list("operation_desc_index", count * abi.dla_operation_container.SIZE),
        surfaces=await read_list("surface_desc_index", count * abi.dla_surface_container.SIZE),
        luts=await read_list("lut_data_index", network.num_luts * abi.dla_lut_param.SIZE),
        rois=await read_list(
            "roi_array_index", num_rois * abi.dla_roi_desc.SIZE * bool(network.dynamic_roi), abi.dla_roi_array_desc.SIZE
        ),
    )


async def _read_roi_count(task: NvdlaTask, network: abi.dla_network_desc) -> int:
    raw = await _read(task, "network descriptor: roi_array_index", network.roi_array_index, abi.dla_roi_array_desc.SIZE)
    count = abi.dla_roi_array_desc.decode(raw).array_length
    if not 1 <= count <= network.num_rois:
        raise TaskError(f"ROI array: array_length is {count}; expected 1 to num_rois, which is {network.num_rois}")
    return count


async def _read(task: NvdlaTask, what: str, index: int, size: int, offset: int = 0) -> bytes:
    try:
        return await dla_data_read(task, dla_get_dma_address(task, index, Destination.PROCESSOR), size, offset)
    except TaskError as error:
        raise TaskError(f"{what}: {error.strerror}", error.errno) from None
