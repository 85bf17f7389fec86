"""NVDLA."""

from fakedev.plugin import Device
from kdrv.abi.nvdla import uapi
from kdrv.core.device import platform_device_register
from kdrv.core.kernel import Kernel
from kdrv.dma.mapping import BusAddressSpace, MemoryPool
from kdrv.drivers.nvdla import gem
from kdrv.drm.device import DrmDevice, DrmDriver, DrmIoctl
from kdrv.drm.drv import drm_dev_register


def _probe(kernel: Kernel, variant: str) -> None:
    ioctls = (
        DrmIoctl(uapi.DRM_IOCTL_NVDLA_GEM_CREATE, gem.nvdla_gem_create, render_allow=True),
        DrmIoctl(uapi.DRM_IOCTL_NVDLA_GEM_MMAP, gem.nvdla_gem_map_offset, render_allow=True),
        DrmIoctl(uapi.DRM_IOCTL_NVDLA_GEM_DESTROY, gem.nvdla_gem_destroy, render_allow=True),
    )
    pool, bus = MemoryPool(kernel, "nvdla", 1 << 30), BusAddressSpace(kernel, "nvdla", 0xC0000000)
    dev = DrmDevice(kernel, DrmDriver("nvdla", "NVDLA driver", ioctls), pool, bus)
    drm_dev_register(dev, platform_device_register(kernel, "10200000.nvdla", "NVDLA", "nvidia,nv_small"))


NVDLA = Device(_probe, ("nv_full", "nv_large", "nv_small"))
