"""Requests whose argument nobody looks into: there is none, or the request is always refused."""

from typing import Annotated

from kdrv.abi.ioctl import IOC_NONE, Request, ioc
from kdrv.abi.layout import Struct, array, c_layout, u8


def opaque(size: int) -> type[Struct]:
    """A struct of which only the size is known."""

    @c_layout
    class opaque_bytes(Struct):
        data: Annotated[list[int], array(u8, size)]

    return opaque_bytes


def IO(name: str, kind: str, nr: int) -> Request[Struct]:
    return Request(name, ioc(IOC_NONE, ord(kind), nr, 0), opaque(0))
