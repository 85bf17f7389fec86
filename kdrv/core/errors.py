"""How kernel code fails: where C returns -EINVAL, this code raises KernelError(EINVAL)."""

import os
from typing import Any

from kdrv.ports.hooks import FaultPoint


class KernelError(OSError):
    """A call fails with this errno. Any other exception is a bug in a driver."""

    errno: int

    def __init__(self, errno: int, reason: str | None = None) -> None:
        super().__init__(errno, reason or os.strerror(errno))


def fail_point(name: str, effect: str, errno: int, *conditions: str) -> FaultPoint:
    """Declare a fault point whose effect is an errno."""
    return FaultPoint(name, effect, {"errno": errno}, conditions)


def maybe_fail(point: FaultPoint, **context: Any) -> None:
    """Raise the errno of a `fail_point`, if it fires."""
    if (options := point.fires(**context)) is not None:
        raise KernelError(options["errno"])
