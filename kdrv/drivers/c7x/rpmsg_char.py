"""Endpoints as files: /dev/rpmsgN, and /dev/rpmsg_ctrlN, which makes them (rpmsg_char.c and rpmsg_ctrl.c).

An endpoint's node stays until RPMSG_DESTROY_EPT_IOCTL or until the processor stops. Its address is bound only while
the node is open, and only one open file may have it.
"""

import itertools
import os
import select
from collections import deque
from errno import EAGAIN, EBUSY, EINVAL, ENETRESET, ENODEV, ENOMEM, ENOSPC, EPIPE
from functools import partial

from kdrv.abi import rpmsg as abi
from kdrv.core.device import device_add, device_del
from kdrv.core.errors import KernelError, fail_point, maybe_fail
from kdrv.core.file import File
from kdrv.core.ioctl import Ioctl
from kdrv.core.tree import Attribute, CharDevice
from kdrv.core.wait import interruptible
from kdrv.drivers.c7x.cdev import StrictFile
from kdrv.drivers.c7x.virtio_rpmsg import Message, VirtprocInfo
from kdrv.ports.hooks import traced
from kdrv.ports.remoteproc import Channel

RPMSG_CREATE_EPT = fail_point("rpmsg_create_ept", "an rpmsg endpoint cannot be made", ENOMEM)

RPMSG_MAJOR = 239  # Linux picks free ones at boot
RPMSG_CTRL_MAJOR = 238
_MAX_ENDPOINTS = 1024


class RpmsgCtrldev:
    """/dev/rpmsg_ctrl0, and all the endpoints of its bus."""

    def __init__(self, vrp: VirtprocInfo, parent: str) -> None:
        self.vrp = vrp
        self.eptdevs: dict[int, RpmsgEptdev] = {}
        self.removed = False
        node = CharDevice(RPMSG_CTRL_MAJOR, 0, partial(RpmsgCtrlFile, self), RpmsgCtrlFile.ioctls)
        self.directory = device_add(vrp.kernel, "rpmsg_ctrl0", node, "rpmsg", parent)

    @traced
    def rpmsg_chrdev_probe(self, channel: Channel, parent: str) -> None:
        """A channel that the firmware announces comes with an endpoint, which keeps its address while closed."""
        eptdev = RpmsgEptdev(self, channel.name, abi.RPMSG_ADDR_ANY, channel.address, parent, default=True)
        eptdev.bind()

    def remove(self) -> None:
        self.removed = True
        for eptdev in list(self.eptdevs.values()):
            eptdev.rpmsg_chrdev_eptdev_destroy()
        device_del(self.vrp.kernel, "rpmsg_ctrl0", "rpmsg")


class RpmsgEptdev:
    def __init__(self, ctrl: RpmsgCtrldev, name: str, src: int, dst: int, parent: str, *, default: bool) -> None:
        self.ctrl = ctrl
        self.src = self._wanted_src = src
        self.dst = dst
        self.default = default
        self.bound = self.is_open = self.destroyed = False
        self.queue: deque[bytes] = deque()
        self._minor = next(minor for minor in itertools.count() if minor not in ctrl.eptdevs)
        ctrl.eptdevs[self._minor] = self

        kernel = ctrl.vrp.kernel
        node = CharDevice(RPMSG_MAJOR, self._minor, self.rpmsg_eptdev_open, RpmsgFile.ioctls)
        directory = device_add(kernel, f"rpmsg{self._minor}", node, "rpmsg", parent)
        kernel.tree.add_text(f"{directory}/name", f"{name}\n")
        kernel.tree.add(f"{directory}/src", Attribute(lambda: _show_address(self.src)))
        kernel.tree.add_text(f"{directory}/dst", _show_address(dst))

    def bind(self) -> None:
        self.src = self.ctrl.vrp.rpmsg_create_ept(self._wanted_src, self.rpmsg_ept_cb)
        self.bound = True

    @traced
    def rpmsg_ept_cb(self, data: bytes) -> None:
        if self.is_open:
            self.queue.append(data)

    @traced
    def rpmsg_eptdev_open(self, flags: int) -> File:
        if self.destroyed or self.is_open:
            raise KernelError(ENETRESET if self.destroyed else EBUSY)
        with RpmsgFile(self, flags) as file:
            if not self.default:
                self.bind()
            self.is_open = True
            return file.get()

    @traced
    def rpmsg_eptdev_release(self) -> None:
        self.is_open = False
        self.queue.clear()
        if not self.default:
            self._unbind()

    @traced
    def rpmsg_chrdev_eptdev_destroy(self) -> None:
        if not self.destroyed:
            self.destroyed = True
            self._unbind()
            del self.ctrl.eptdevs[self._minor]
            device_del(self.ctrl.vrp.kernel, f"rpmsg{self._minor}", "rpmsg")

    def _unbind(self) -> None:
        if self.bound:
            self.bound = False
            self.ctrl.vrp.rpmsg_destroy_ept(self.src)


def _show_address(address: int) -> str:
    return f"{address - (address >> 31 << 32)}\n"


@traced
def rpmsg_ctrldev_ioctl(file: "RpmsgCtrlFile", info: abi.rpmsg_endpoint_info) -> None:
    ctrl = file.ctrl
    if ctrl.removed or len(ctrl.eptdevs) >= _MAX_ENDPOINTS:
        raise KernelError(ENODEV if ctrl.removed else ENOSPC)
    maybe_fail(RPMSG_CREATE_EPT)
    name = info.name[: abi.RPMSG_NAME_SIZE - 1].decode(errors="surrogateescape")
    RpmsgEptdev(ctrl, name, info.src, info.dst, ctrl.directory, default=False)


@traced
def rpmsg_eptdev_ioctl(file: "RpmsgFile", _: object) -> None:
    if file.eptdev.default:
        raise KernelError(EINVAL)
    file.eptdev.rpmsg_chrdev_eptdev_destroy()


class RpmsgCtrlFile(StrictFile):
    kind = "rpmsg_ctrl"
    ioctls = (Ioctl(abi.RPMSG_CREATE_EPT_IOCTL, rpmsg_ctrldev_ioctl),)

    def __init__(self, ctrl: RpmsgCtrldev, flags: int) -> None:
        super().__init__(ctrl.vrp.kernel, flags)
        self.ctrl = ctrl


class RpmsgFile(StrictFile):
    """Each write is one message, and each read takes one. EPIPE means that the endpoint is gone."""

    kind = "rpmsg"
    ioctls = (Ioctl(abi.RPMSG_DESTROY_EPT_IOCTL, rpmsg_eptdev_ioctl),)

    def __init__(self, eptdev: RpmsgEptdev, flags: int) -> None:
        self.eptdev = eptdev
        self._vrp = eptdev.ctrl.vrp
        super().__init__(self._vrp.kernel, flags)
        self.poll_wait = self._vrp.changed

    def release(self) -> None:
        self.eptdev.rpmsg_eptdev_release()

    def poll(self) -> int:
        if self.eptdev.destroyed:
            return select.POLLERR
        readable = select.POLLIN | select.POLLRDNORM if self.eptdev.queue else 0
        return readable | (select.POLLOUT if self._vrp.can_send else 0)

    async def read(self, size: int) -> bytes:
        return await self.rpmsg_eptdev_read_iter(size) if size else b""

    async def write(self, data: bytes) -> int:
        await self.rpmsg_eptdev_write_iter(data)
        return len(data)

    @traced
    async def rpmsg_eptdev_read_iter(self, size: int) -> bytes:
        """What does not fit in `size` is lost."""
        await self._wait_for(select.POLLIN)
        return self.eptdev.queue.popleft()[:size]

    @traced
    async def rpmsg_eptdev_write_iter(self, data: bytes) -> None:
        await self._wait_for(select.POLLOUT)
        self._vrp.rpmsg_send(Message(self.eptdev.src, self.eptdev.dst, data))

    async def _wait_for(self, event: int) -> None:
        def ready() -> int:
            return self.poll() & (event | select.POLLERR)

        if not ready():
            if self.flags & os.O_NONBLOCK:
                raise KernelError(EAGAIN)
            with interruptible():
                await self.poll_wait.wait_event(ready)
        if self.eptdev.destroyed:
            raise KernelError(EPIPE)
