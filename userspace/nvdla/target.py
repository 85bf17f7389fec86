"""Which hardware configuration a device has, and which one a loadable was made for."""

from collections import Counter
from collections.abc import Iterator
from posixpath import basename

from kdrv.abi.layout import ceil_div
from kdrv.abi.nvdla.cbuf import entries_per_slice
from kdrv.abi.nvdla.config import CONFIGS, NV_FULL, NV_LARGE, NV_SMALL, Config
from kdrv.abi.nvdla.constants import ConvMode, DataFormat, MemType, OpType, Precision
from userspace.nvdla.dla_task import DlaTask, Operation
from userspace.nvdla.errors import NvdlaError
from userspace.nvdla.loadable import Loadable
from userspace.nvdla.tasks import decode_tasks
from userspace.syscalls import Syscalls
from userspace.sysfs import read_pairs


def device_config(system: Syscalls, node: str) -> Config:
    """By the name that the device tree gives a node's device."""
    compatible = read_pairs(system, f"/sys/class/drm/{basename(node)}/device/uevent", "=").get("OF_COMPATIBLE_0")
    for config in CONFIGS.values():
        if config.compatible == compatible:
            return config
    raise NvdlaError(f"{node} is not an NVDLA")


def guess_config(loadable: Loadable) -> Config:
    """The file does not say, so go by its layouts. Only convolutions tell nv_large from nv_full, the default."""
    if any(tensor.lanes == 8 for tensor in loadable.inputs + loadable.outputs):
        return NV_SMALL
    try:
        tasks = decode_tasks(loadable)
    except NvdlaError:  # the driver will say what is wrong
        return NV_FULL
    operations = [entry for task in tasks if isinstance(task, DlaTask) for entry in task.operations]
    if any(_has_small_atoms(entry) for entry in operations):
        return NV_SMALL
    votes = Counter(name for entry in operations if entry.type is OpType.CONV for name in _fitting(entry))
    return max((NV_FULL, NV_LARGE), key=lambda config: votes[config.name])


def _has_small_atoms(entry: Operation) -> bool:
    if entry.type in (OpType.BDMA, OpType.RUBIK):
        return False
    cube = entry.surface.dst_data
    return bool(cube.type != MemType.HW and cube.width * 8 <= cube.line_stride < cube.width * NV_FULL.atom_size)


def _fitting(conv: Operation) -> Iterator[str]:
    """The configurations whose buffer entries give this convolution its `entry_per_slice` and its weights' size."""
    op, source = conv.op, conv.surface.src_data
    if op.conv_mode != ConvMode.DIRECT or op.weight_format or op.batch > 1:
        yield NV_FULL.name
        return
    row_bytes = source.channel * (1 if op.out_precision == Precision.INT8 else 2)
    for config in CONFIGS.values():
        if op.data_format == DataFormat.FEATURE:
            entries = entries_per_slice(config, source.width, row_bytes)
        else:
            entries = ceil_div((source.width + op.pad_x_left + op.pad_x_right) * row_bytes, config.cbuf_entry_size)
        if entries == op.entry_per_slice and not conv.surface.weight_data.size % config.cbuf_entry_size:
            yield config.name
