"""Lesson 1: ask a driver one question, with nothing but the standard library."""

import fcntl
import os
import struct
import sys

GET_CAP = struct.Struct("QQ")  # struct drm_get_cap: capability, value
DRM_CAP_PRIME = 5

READ_AND_WRITE = 3
DRM_IOCTL_GET_CAP = READ_AND_WRITE << 30 | GET_CAP.size << 16 | ord("d") << 8 | 0x0C

node = os.open("/dev/dri/renderD128", os.O_RDWR)
try:
    answer = fcntl.ioctl(node, DRM_IOCTL_GET_CAP, GET_CAP.pack(DRM_CAP_PRIME, 0))
except OSError as error:
    sys.exit(f"request {DRM_IOCTL_GET_CAP:#x} failed: {error.strerror}")
print(f"request {DRM_IOCTL_GET_CAP:#x}: the PRIME capability is {GET_CAP.unpack(answer)[1]}")
