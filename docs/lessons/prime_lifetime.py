"""Lesson 3: export a buffer, let go of everything but the dma-buf, and find it still there."""

import ctypes
import sys

from kdrv.abi import dma_buf, drm
from kdrv.abi.nvdla import uapi
from userspace.syscalls import Linux

linux = Linux()
node = linux.open("/dev/dri/renderD128")
create = uapi.nvdla_gem_create_args(size=4096)
linux.ioctl(node, uapi.DRM_IOCTL_NVDLA_GEM_CREATE, create)

export = drm.drm_prime_handle(handle=create.handle, flags=drm.DRM_RDWR)
try:
    linux.ioctl(node, drm.DRM_IOCTL_PRIME_HANDLE_TO_FD, export)
except OSError as error:
    linux.ioctl(node, drm.DRM_IOCTL_GEM_CLOSE, drm.drm_gem_close(handle=create.handle))
    sys.exit(f"no dma-buf: {error.strerror}")
linux.ioctl(export.fd, dma_buf.DMA_BUF_SET_NAME_B, ctypes.create_string_buffer(b"frame"))

linux.ioctl(node, drm.DRM_IOCTL_GEM_CLOSE, drm.drm_gem_close(handle=create.handle))
linux.close(node)

# Only the fd is left. It could as well have been sent to another process.
node = linux.open("/dev/dri/renderD128")
imported = drm.drm_prime_handle(fd=export.fd)
linux.ioctl(node, drm.DRM_IOCTL_PRIME_FD_TO_HANDLE, imported)
print(f"the buffer outlived its file, and is handle {imported.handle} in a new one")

linux.close(export.fd)
linux.ioctl(node, drm.DRM_IOCTL_GEM_CLOSE, drm.drm_gem_close(handle=imported.handle))
