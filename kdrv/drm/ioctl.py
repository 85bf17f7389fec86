"""The ioctls that every DRM device answers (drm_ioctl.c)."""

from errno import EOPNOTSUPP
from types import MappingProxyType

from kdrv.abi import drm as abi
from kdrv.core.errors import KernelError
from kdrv.core.uaccess import copy_to_user
from kdrv.drm.device import DrmIoctl
from kdrv.drm.file import DrmFile, drm_gem_handle_delete
from kdrv.drm.prime import drm_prime_fd_to_handle_ioctl, drm_prime_handle_to_fd_ioctl
from kdrv.ports.hooks import traced

_CAPABILITIES = MappingProxyType(
    {
        abi.DRM_CAP_PRIME: abi.DRM_PRIME_CAP_IMPORT | abi.DRM_PRIME_CAP_EXPORT,
        abi.DRM_CAP_TIMESTAMP_MONOTONIC: 1,
        abi.DRM_CAP_SYNCOBJ: 0,
        abi.DRM_CAP_SYNCOBJ_TIMELINE: 0,
    }
)


@traced
async def drm_version(file: DrmFile, version: abi.drm_version) -> None:
    driver = file.dev.driver
    version.version_major, version.version_minor, version.version_patchlevel = driver.version
    # Linux 6.13 dropped the drivers' dates.
    for field, text in (("name", driver.name), ("date", "0"), ("desc", driver.desc)):
        address, room = getattr(version, field), getattr(version, f"{field}_len")
        setattr(version, f"{field}_len", len(text.encode()))
        if address:
            await copy_to_user(address, text.encode()[:room])


@traced
def drm_getcap(file: DrmFile, cap: abi.drm_get_cap) -> None:
    cap.value = _CAPABILITIES.get(cap.capability, 0)
    if cap.capability not in _CAPABILITIES:
        raise KernelError(EOPNOTSUPP)  # the rest are for displays


@traced
def drm_gem_close_ioctl(file: DrmFile, args: abi.drm_gem_close) -> None:
    drm_gem_handle_delete(file, args.handle)


DRM_IOCTLS = (
    DrmIoctl(abi.DRM_IOCTL_VERSION, drm_version, render_allow=True),
    DrmIoctl(abi.DRM_IOCTL_GET_CAP, drm_getcap, render_allow=True),
    DrmIoctl(abi.DRM_IOCTL_GEM_CLOSE, drm_gem_close_ioctl, render_allow=True),
    DrmIoctl(abi.DRM_IOCTL_PRIME_HANDLE_TO_FD, drm_prime_handle_to_fd_ioctl, render_allow=True),
    DrmIoctl(abi.DRM_IOCTL_PRIME_FD_TO_HANDLE, drm_prime_fd_to_handle_ioctl, render_allow=True),
)
