"""vgem: a DRM device with no hardware (drivers/gpu/drm/vgem).

The DRM core makes its buffers. All it adds is fences that a program signals by hand, standing in for a busy device.
"""

from dataclasses import dataclass, field
from errno import EBUSY, EINVAL, ENOENT, ENOSPC, ETIMEDOUT
from functools import partial

import trio

from kdrv.abi import vgem as abi
from kdrv.core.device import platform_device_register
from kdrv.core.errors import KernelError
from kdrv.core.kernel import Kernel
from kdrv.core.ranges import MAX_IDS
from kdrv.dma.fence import DmaFence, Timeline, dma_fence_wait_all
from kdrv.dma.mapping import MemoryPool
from kdrv.drm.device import DrmDevice, DrmDriver, DrmIoctl
from kdrv.drm.drv import drm_dev_register
from kdrv.drm.file import DrmFile, drm_gem_object_lookup
from kdrv.ports.hooks import traced


@dataclass(frozen=True)
class VgemDevice:
    fence_timeout: float


@dataclass
class VgemFile:
    fences: dict[int, DmaFence] = field(default_factory=dict)
    last_id: int = 0
    """Unlike handles, fence ids are never reused."""


@traced
def vgem_fence_attach_ioctl(file: DrmFile, args: abi.drm_vgem_fence_attach) -> None:
    if args.flags & ~abi.VGEM_FENCE_WRITE or args.pad:
        raise KernelError(EINVAL)
    vfile: VgemFile = file.driver_priv
    with drm_gem_object_lookup(file, args.handle, ENOENT) as obj:
        if obj.resv.blockers(write=bool(args.flags)):
            raise KernelError(EBUSY)
        if len(vfile.fences) >= MAX_IDS:
            raise KernelError(ENOSPC)
        fence = DmaFence(Timeline("vgem", "unbound", file.kernel.next_id("fence context")), seqno=1)
        obj.resv.add_fence(fence, write=bool(args.flags))
    file.kernel.schedule_work(partial(vgem_fence_timeout, fence, file.dev.private.fence_timeout))
    args.out_fence = vfile.last_id = vfile.last_id + 1
    vfile.fences[args.out_fence] = fence


async def vgem_fence_timeout(fence: DmaFence, seconds: float) -> None:
    """Every fence must signal in the end, even if its program forgets."""
    with trio.move_on_after(seconds):
        await dma_fence_wait_all([fence])
    fence.signal()


@traced
def vgem_fence_signal_ioctl(file: DrmFile, args: abi.drm_vgem_fence_signal) -> None:
    if args.flags:
        raise KernelError(EINVAL)
    fence = file.driver_priv.fences.pop(args.fence, None)
    if fence is None:
        raise KernelError(ENOENT)
    if fence.signalled:
        raise KernelError(ETIMEDOUT)
    fence.signal()


def vgem_open(file: DrmFile) -> None:
    file.driver_priv = VgemFile()


def vgem_postclose(file: DrmFile) -> None:
    for fence in file.driver_priv.fences.values():
        fence.signal()


VGEM_DRIVER = DrmDriver(
    name="vgem",
    desc="Virtual GEM provider",
    version=(1, 0, 0),
    shmem=True,
    open=vgem_open,
    postclose=vgem_postclose,
    ioctls=(
        DrmIoctl(abi.DRM_IOCTL_VGEM_FENCE_ATTACH, vgem_fence_attach_ioctl, render_allow=True),
        DrmIoctl(abi.DRM_IOCTL_VGEM_FENCE_SIGNAL, vgem_fence_signal_ioctl, render_allow=True),
    ),
)


def vgem_init(kernel: Kernel, size: int = 16 << 30, fence_timeout: float = 10) -> None:
    instance = kernel.next_id("vgem") - 1
    name = f"vgem.{instance}" if instance else "vgem"
    dev = DrmDevice(kernel, VGEM_DRIVER, MemoryPool(kernel, name, size), private=VgemDevice(fence_timeout))
    drm_dev_register(dev, platform_device_register(kernel, name, driver=""))
