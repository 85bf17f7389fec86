"""Run a command on a render node that umockdev mocks with a Python handler: the rival for ioctl speed.

It needs the system's Python, for gi, and must itself run under umockdev-wrapper.
"""

import struct
import subprocess
import sys
from typing import Any

_GET_CAP = 0xC010640C
_VERSION = 0xC0406400
_NAME_POINTER = 24
_DEVICE = "P: /devices/nvdla\nN: dri/renderD128\nE: SUBSYSTEM=drm\nE: DEVNAME=/dev/dri/renderD128\nA: dev=226:128\n"


def handle(_handler: Any, client: Any) -> bool:
    request, argument = client.get_request(), client.get_arg()
    if request == _GET_CAP:
        argument.resolve(0, 16).update(8, struct.pack("Q", 3))
    elif request == _VERSION:
        argument.resolve(0, 64).resolve(_NAME_POINTER, 5).update(0, b"nvdla")
    else:
        return False
    client.complete(0, 0)
    return True


def main() -> int:
    import gi

    gi.require_version("UMockdev", "1.0")
    from gi.repository import UMockdev

    testbed, handler = UMockdev.Testbed.new(), UMockdev.IoctlBase()
    testbed.add_from_string(_DEVICE)
    handler.connect("handle-ioctl", handle)
    testbed.attach_ioctl("/dev/dri/renderD128", handler)
    return subprocess.call(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
