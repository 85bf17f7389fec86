"""The probe that binds remoteproc to one C7x, and its files in sysfs (ti_k3_dsp_remoteproc.c, remoteproc_sysfs.c)."""

from errno import EBUSY, EINVAL
from functools import partial

from kdrv.core.device import device_add, platform_device_register
from kdrv.core.errors import KernelError
from kdrv.core.kernel import Kernel
from kdrv.core.tree import DEBUGFS, Attribute, CharDevice
from kdrv.dma.mapping import BusAddressSpace
from kdrv.drivers.c7x.remoteproc import Rproc
from kdrv.drivers.c7x.remoteproc_cdev import RprocFile, rproc_command
from kdrv.ports.remoteproc import RemoteProcessor

RPROC_MAJOR = 240  # Linux picks a free one at boot
_NAME = "remoteproc0"


class _FirmwareName:
    """Kept for programs that switch firmware. No file is ever loaded."""

    def __init__(self, rproc: Rproc) -> None:
        self._rproc = rproc
        self._name = "am62d-c71_0-fw"

    def show(self) -> str:
        return f"{self._name}\n"

    def store(self, text: str) -> None:
        if self._rproc.state != "offline":
            raise KernelError(EBUSY)
        if not (name := text.partition("\n")[0]):
            raise KernelError(EINVAL)
        self._name = name


def k3_dsp_rproc_probe(kernel: Kernel, core: RemoteProcessor, bus: BusAddressSpace) -> None:
    """The platform device takes its name from `bus`. The processor boots at once, as on TI's boards."""
    tree = kernel.tree
    parent = platform_device_register(kernel, bus.name, "k3-dsp-rproc", "ti,am62a-c7xv-dsp")
    rproc = Rproc(kernel, core, bus, f"{parent}/remoteproc/{_NAME}")
    node = CharDevice(RPROC_MAJOR, 0, partial(RprocFile, rproc), RprocFile.ioctls)
    device_add(kernel, _NAME, node, "remoteproc", parent)
    firmware = _FirmwareName(rproc)
    tree.add_text(f"{rproc.directory}/name", f"{bus.name}\n")
    tree.add_text(f"{rproc.directory}/recovery", "enabled\n")
    tree.add(f"{rproc.directory}/firmware", Attribute(firmware.show, firmware.store))
    tree.add(f"{rproc.directory}/state", Attribute(lambda: f"{rproc.state}\n", partial(rproc_command, rproc)))
    tree.add(f"{DEBUGFS}/remoteproc/{_NAME}/trace0", Attribute(core.trace))
    tree.add_text("/sys/devices/soc0/family", "AM62AX\n")  # TI's library finds the DSP's name from this
    rproc.rproc_auto_boot()
