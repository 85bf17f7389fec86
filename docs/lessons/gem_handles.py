"""Lesson 2: make a buffer and map it; then try its handle and its offset through another open file."""

import sys

from kdrv.abi.nvdla import uapi
from userspace.syscalls import Linux

linux = Linux()
mine, other = linux.open("/dev/dri/renderD128"), linux.open("/dev/dri/renderD128")

create = uapi.nvdla_gem_create_args(size=100)
try:
    linux.ioctl(mine, uapi.DRM_IOCTL_NVDLA_GEM_CREATE, create)
except OSError as error:
    sys.exit(f"no buffer: {error.strerror}")

place = uapi.nvdla_gem_map_offset_args(handle=create.handle)
linux.ioctl(mine, uapi.DRM_IOCTL_NVDLA_GEM_MMAP, place)
view = linux.mmap(mine, 100, place.offset)
view[:5] = b"hello"
print(f"handle {create.handle} is mapped through offset {place.offset:#x}")

try:
    linux.ioctl(other, uapi.DRM_IOCTL_NVDLA_GEM_MMAP, uapi.nvdla_gem_map_offset_args(handle=create.handle))
except OSError as error:
    print(f"the handle, in another file: {error.strerror}")
try:
    linux.mmap(other, 100, place.offset)
except OSError as error:
    print(f"the offset, in another file: {error.strerror}")

linux.munmap(view)
linux.ioctl(mine, uapi.DRM_IOCTL_NVDLA_GEM_DESTROY, uapi.nvdla_gem_destroy_args(handle=create.handle))
