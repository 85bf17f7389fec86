"""Making a DRM device visible: its two nodes, and its sysfs and debugfs entries (drm_drv.c)."""

from functools import partial

from kdrv.abi.drm import DRM_MAJOR
from kdrv.abi.ioctl import ioc_nr
from kdrv.core.device import device_add
from kdrv.core.tree import DEBUGFS, Attribute, CharDevice
from kdrv.drm.device import DrmDevice
from kdrv.drm.file import DrmFile
from kdrv.drm.ioctl import DRM_IOCTLS

_FIRST_RENDER_MINOR = 128


def drm_dev_register(dev: DrmDevice, parent: str) -> str:
    """Add cardN and renderD(128+N) below the sysfs directory `parent`. Gives the device's debugfs directory."""
    ioctls = (*DRM_IOCTLS, *dev.driver.ioctls)
    dev.ioctls = {ioc_nr(entry.request.number): entry for entry in ioctls}
    render_minor = _FIRST_RENDER_MINOR + dev.index
    for name, minor in ((f"card{dev.index}", dev.index), (f"renderD{render_minor}", render_minor)):
        open_file = partial(DrmFile, dev, render=minor == render_minor)
        device_add(
            dev.kernel, f"dri/{name}", CharDevice(DRM_MAJOR, minor, open_file, ioctls, dev.aperture), "drm", parent
        )

    directory = f"{DEBUGFS}/dri/{render_minor}"
    dev.kernel.tree.add_link(f"{DEBUGFS}/dri/{dev.index}", directory)
    dev.kernel.tree.add(f"{directory}/stats", Attribute(partial(_show_stats, dev)))
    return directory


def _show_stats(dev: DrmDevice) -> str:
    return "".join(f"{name}: {count}\n" for name, count in dev.stats.items())
