"""Building a kernel with its devices, for either transport to serve."""

from fakedev.errors import FakedevError
from fakedev.klog import KernelLog
from fakedev.machine import DEFAULT_DEVICE, Machine
from fakedev.observe.attach import attach
from fakedev.plugin import parse_device
from kdrv.core.errors import KernelError
from kdrv.core.kernel import Kernel
from kdrv.core.tree import DEBUGFS, Attribute
from kdrv.dma.dma_buf_file import dma_buf_init
from kdrv.ports.hooks import Hooks


def boot(machine: Machine, log: KernelLog | None = None) -> Kernel:
    """A kernel with the machine's devices probed. Serve it inside `async with kernel.running()`."""
    log = log or KernelLog()
    kernel = Kernel(Hooks(log=log))
    kernel.tree.add(f"{DEBUGFS}/kmsg", Attribute(log.show))
    devices = [(spec, *parse_device(spec)) for spec in machine.devices or (DEFAULT_DEVICE,)]
    attach(machine, kernel.hooks)
    with kernel.hooks.installed():
        dma_buf_init(kernel)
        for spec, device, keywords in devices:
            try:
                device.probe(kernel, **keywords)
            except KernelError as error:
                raise FakedevError(f"cannot add device {spec}: {error.strerror}") from error
    return kernel
