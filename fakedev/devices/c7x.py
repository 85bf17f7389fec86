"""TI's C7x: remoteproc and rpmsg, the DSP with its Python firmware, and the bus between them."""

from errno import EEXIST
from pathlib import Path

from fakedev.hw.c7x.device import C7x
from fakedev.hw.kernel_files import kernel_file
from fakedev.plugin import BusAddressSpace, Device, Kernel, KernelError
from kdrv.abi.c7x.rpc import DSP_NAME
from kdrv.drivers.c7x.k3_dsp import k3_dsp_rproc_probe

_BUS_BASE = 0x8000_0000  # where TI's boards have their memory


def _probe(kernel: Kernel, kernels: Path | None = None) -> None:
    if kernel.next_id("c7x") > 1:
        raise KernelError(EEXIST, "the board has one C7x")
    bus = BusAddressSpace(kernel, DSP_NAME, _BUS_BASE)
    k3_dsp_rproc_probe(kernel, C7x(bus, kernels), bus)


C7X = Device(_probe, options={"kernels": kernel_file}, needs={"/dev/dma_heap/linux,cma": "dma_heap"})
