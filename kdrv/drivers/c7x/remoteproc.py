"""A remote processor's life: boot, stop, crash and recovery (remoteproc_core.c, remoteproc_virtio.c)."""

from collections import Counter
from contextlib import ExitStack
from errno import EINVAL, ENOENT

from kdrv.core.errors import KernelError, fail_point, maybe_fail
from kdrv.core.kernel import Kernel
from kdrv.core.mm import Pages
from kdrv.dma.mapping import BusAddressSpace
from kdrv.drivers.c7x.rpmsg_char import RpmsgCtrldev
from kdrv.drivers.c7x.virtio_rpmsg import Message, VirtprocInfo
from kdrv.ports.hardware import BusAddress, HardwareError
from kdrv.ports.hooks import Tracepoint, pr_err, pr_info, traced
from kdrv.ports.remoteproc import Channel, RemoteProcessor

RPROC_BOOT = fail_point("rproc_boot", "a remote processor's firmware cannot be loaded", ENOENT)
RPROC_STATE = Tracepoint("dsp", "rproc_state")


class Rproc:
    def __init__(self, kernel: Kernel, core: RemoteProcessor, bus: BusAddressSpace, directory: str) -> None:
        self.kernel = kernel
        self.core = core
        self.bus = bus
        self.directory = directory
        self.state = "offline"
        self.attached: Counter[tuple[BusAddress, Pages]] = Counter()
        """The buffers that the processor can reach, with the number of open files that lend it each."""
        self._power = 0
        self._subdevices = ExitStack()

    def rproc_auto_boot(self) -> None:
        """The boot at probe. It has no fault point, since no program is there yet to see it fail."""
        self.rproc_start()
        self._power = 1

    @traced
    def rproc_boot(self) -> None:
        """Counted: the processor runs until it has been shut down as often."""
        if not self._power:
            maybe_fail(RPROC_BOOT)
            self.rproc_start()
        self._power += 1

    @traced
    def rproc_shutdown(self) -> None:
        if not self._power:
            raise KernelError(EINVAL)
        self._power -= 1
        if not self._power:
            self.rproc_stop()

    @traced
    def rproc_start(self) -> None:
        self._add_virtio_device(self.core.start())
        self._set_state("running")

    @traced
    def rproc_stop(self) -> None:
        self._subdevices.close()
        self._set_state("offline")

    @traced
    def rproc_report_crash(self, cause: str) -> None:
        """Recover at once. Buffers stay attached, but programs must make their endpoints again."""
        pr_err(f"remoteproc: crash detected in {self.bus.name} ({cause}); recovering")
        self._set_state("crashed")
        self.rproc_stop()
        self.rproc_start()

    def _set_state(self, state: str) -> None:
        self.state = state
        RPROC_STATE.emit(device=self.bus.name, state=state)
        pr_info(f"remoteproc: {self.bus.name} is {state}")

    async def _deliver(self, message: Message) -> bytes | None:
        # Nothing adds a fence: as on a board, the reply is the only sign that the processor has finished.
        addresses, cache = self.core.addresses(message.data), self.kernel.page_cache
        buffers = self._buffers_at(addresses)
        await cache.reclaim(buffers)
        with self.kernel.sanitizer.task(buffers):
            try:
                reply = await self.core.deliver(*message)
            except HardwareError as error:
                self.rproc_report_crash(str(error))
                return None
            await cache.reclaim(self._buffers_at(addresses))  # some may have been freed meanwhile
        return reply

    def _buffers_at(self, addresses: list[int]) -> list[Pages]:
        return [pages for start, pages in self.attached if any(0 <= each - start < pages.size for each in addresses)]

    def _add_virtio_device(self, channels: list[Channel]) -> None:
        virtio = f"{self.directory}/rproc-virtio.0.auto/virtio0"
        self._add_bus_device(virtio, "virtio", device="0x0007")
        vrp = VirtprocInfo(self.kernel, self._deliver)
        self._subdevices.callback(vrp.rpmsg_remove)
        ctrl = RpmsgCtrldev(vrp, self._add_rpmsg_device(virtio, "rpmsg_ctrl", 0, 0))
        self._subdevices.callback(ctrl.remove)
        for channel in channels:
            ctrl.rpmsg_chrdev_probe(channel, self._add_rpmsg_device(virtio, channel.name, -1, channel.address))

    def _add_rpmsg_device(self, virtio: str, name: str, src: int, dst: int) -> str:
        directory = f"{virtio}/virtio0.{name}.{src}.{dst}"
        self._add_bus_device(directory, "rpmsg", name=name, dst=f"{dst:#x}", modalias=f"rpmsg:{name}")
        return directory

    def _add_bus_device(self, directory: str, bus: str, **attributes: str) -> None:
        tree, link = self.kernel.tree, f"/sys/bus/{bus}/devices/{directory.rpartition('/')[2]}"
        for name, text in attributes.items():
            tree.add_text(f"{directory}/{name}", f"{text}\n")
            self._subdevices.callback(tree.remove, f"{directory}/{name}")
        tree.add_link(link, directory)
        self._subdevices.callback(tree.remove, link)
