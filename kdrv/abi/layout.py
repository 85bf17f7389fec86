"""C structs declared as annotated classes, so that ctypes and the type checker read the same declaration."""

import ctypes
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin

u8 = Annotated[int, ctypes.c_uint8]
i8 = Annotated[int, ctypes.c_int8]
u16 = Annotated[int, ctypes.c_uint16]
i16 = Annotated[int, ctypes.c_int16]
u32 = Annotated[int, ctypes.c_uint32]
i32 = Annotated[int, ctypes.c_int32]
u64 = Annotated[int, ctypes.c_uint64]
i64 = Annotated[int, ctypes.c_int64]
f32 = Annotated[float, ctypes.c_float]


class Struct(ctypes.Structure):
    """A packed C struct. Padding is spelled out as fields; `bytes(x)` encodes and `decode` decodes."""

    _pack_ = 1
    _layout_ = "ms"  # what `_pack_` implies; Python 3.14 wants it said
    SIZE: ClassVar[int]

    @classmethod
    def decode(cls, data: bytes | bytearray | memoryview, offset: int = 0) -> Self:
        """A copy of the struct at `offset`. Raises ValueError if `data` is too short."""
        return cls.from_buffer_copy(data, offset)


class Union(ctypes.Union):
    """A C union."""

    SIZE: ClassVar[int]


_T = TypeVar("_T", bound=Struct | Union)


def c_layout(cls: type[_T]) -> type[_T]:
    """Class decorator: turn the annotations into ctypes fields."""
    cls._fields_ = [(name, _ctype(hint)) for name, hint in cls.__annotations__.items()]
    cls.SIZE = ctypes.sizeof(cls)
    return cls


def array(element: Any, length: int) -> Any:
    """The ctypes array for use in an annotation: `Annotated[list[int], array(i16, 6)]`."""
    return _ctype(element) * length


def ceil_div(value: int, step: int) -> int:
    return -(-value // step)


def _ctype(hint: Any) -> Any:
    return get_args(hint)[1] if get_origin(hint) is Annotated else hint


def fields(value: Struct | Union) -> Iterator[tuple[str, Any]]:
    """Each field's name and value, in order."""
    return ((field[0], getattr(value, field[0])) for field in value._fields_)


def as_plain(value: Any) -> Any:
    """A struct as nested dicts, lists and numbers, ready for JSON."""
    if isinstance(value, Struct | Union):
        return {name: as_plain(member) for name, member in fields(value)}
    if isinstance(value, ctypes.Array):
        return [as_plain(member) for member in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value
