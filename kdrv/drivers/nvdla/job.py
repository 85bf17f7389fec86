"""One run of a network on an address list: where each operation's data is on the bus."""

from dataclasses import dataclass

from kdrv.abi.nvdla.constants import DataFormat, Destination, MemType, OpType
from kdrv.abi.nvdla.descriptors import dla_data_cube, dla_lut_param
from kdrv.abi.nvdla.pixels import pixel_format
from kdrv.drivers.nvdla.errors import TaskError
from kdrv.drivers.nvdla.network import NO_INDEX, Network, Operation
from kdrv.drivers.nvdla.task import NvdlaTask, dla_get_dma_address


@dataclass(frozen=True)
class Job:
    task: NvdlaTask
    network: Network

    @property
    def stat_enable(self) -> bool:
        return self.network.desc.stat_list_index != NO_INDEX

    def dla_get_dma_cube_address(self, cube: dla_data_cube) -> int:
        return dla_get_dma_address(self.task, cube.address, Destination.DMA) + cube.offset

    def optional_cube_address(self, cube: dla_data_cube) -> int:
        """Zero for a cube that names no memory."""
        return 0 if cube.address == NO_INDEX else self.dla_get_dma_cube_address(cube)

    def dla_read_input_address(self, operation: Operation) -> int:
        """An input comes from the unit before, from the address list, or from a region of the ROI surface."""
        source = operation.surface.src_data
        if source.type == MemType.HW:
            return 0
        if not self.network.reads_roi(operation):
            return self.dla_get_dma_cube_address(source)
        if source.address != NO_INDEX:
            raise TaskError(f"src_data.address is {source.address}; expected -1 in the input layer of a dynamic ROI")
        surface = dla_get_dma_address(self.task, self.network.desc.surface_index, Destination.DMA)
        return surface + roi_offset(self.network, operation)

    def dla_read_lut(self, index: int) -> dla_lut_param:
        if not 0 <= index < len(self.network.luts):
            raise TaskError(f"lut_index is {index}; expected -1, or below num_luts, which is {len(self.network.luts)}")
        return self.network.luts[index]


def roi_offset(network: Network, operation: Operation) -> int:
    """Where an operation's region starts in the surface. `left` counts pixels only for pixel input."""
    step = 1
    if operation.type is OpType.CONV:
        data_format = operation.desc.data_format
        step = pixel_format(DataFormat(data_format)).planes[0].size if data_format < DataFormat.FEATURE else 2
    roi = network.rois[operation.roi]
    return int(roi.top * operation.surface.src_data.line_stride + roi.left * step)
