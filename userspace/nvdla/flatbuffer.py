"""Dataclasses as FlatBuffers tables. Fields are in schema order, and their annotations give the wire types.

Writing is left to the flatbuffers package. Reading is not: its Python side has no verifier, so it follows any offset
that a damaged file holds, and it imports numpy, whose threads would stop the caller from starting a node.
"""

import ctypes
import dataclasses
import struct
from typing import Annotated, Any, TypeVar, get_args, get_origin

from userspace.nvdla.errors import NvdlaError

T = TypeVar("T")

Triple = tuple[int, int, int]
"""A struct of three bytes, stored inside its table."""

_MAX_OBJECTS = 1 << 20


def decode(table: type[T], data: bytes) -> T:
    """The root table of `data`. Absent fields read as zero or empty."""
    reader = _Reader(data)
    root: T = reader.value(table, 0)
    return root


def _scalar_type(hint: Any) -> Any:
    return get_args(hint)[1] if get_origin(hint) is Annotated else None


def _absent(hint: Any) -> Any:
    if _scalar_type(hint):
        return 0
    return (0, 0, 0) if hint == Triple else (get_origin(hint) or hint)()


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        # Many offsets may lead to one object, so a small file can describe a huge tree.
        self._bytes_left = 2 * len(data) + (1 << 20)
        self._objects_left = _MAX_OBJECTS

    def value(self, hint: Any, at: int) -> Any:
        self._objects_left -= 1
        if self._objects_left < 0:
            raise NvdlaError(f"it has more than {_MAX_OBJECTS} fields")
        if scalar := _scalar_type(hint):
            return self._number(scalar._type_, at)
        if hint == Triple:
            return tuple(self._slice(at, 3))
        at += self._number("I", at)
        if dataclasses.is_dataclass(hint):
            return self._table(hint, at)
        count = self._number("I", at)
        if hint is bytes:
            return self._copy(at + 4, count)
        if hint is str:
            return self._copy(at + 4, count).decode(errors="backslashreplace")
        (element,) = get_args(hint)
        step = ctypes.sizeof(_scalar_type(element) or ctypes.c_uint32)
        self._slice(at + 4, count * step)
        return [self.value(element, at + 4 + i * step) for i in range(count)]

    def _table(self, table: Any, at: int) -> Any:
        vtable = at - self._number("i", at)
        slots = (self._number("H", vtable) - 4) // 2
        values = []
        for slot, field in enumerate(dataclasses.fields(table)):
            offset = self._number("H", vtable + 4 + 2 * slot) if slot < slots else 0
            values.append(self.value(field.type, at + offset) if offset else _absent(field.type))
        return table(*values)

    def _number(self, code: str, at: int) -> int:
        number: int = struct.unpack(code, self._slice(at, struct.calcsize(code)))[0]
        return number

    def _copy(self, at: int, size: int) -> bytes:
        piece = self._slice(at, size)
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise NvdlaError("its parts overlap")
        return bytes(piece)

    def _slice(self, at: int, size: int) -> memoryview:
        if at < 0 or at + size > len(self._data):
            raise NvdlaError(f"it has {len(self._data)} bytes but refers to byte {at if at < 0 else at + size}")
        return self._data[at : at + size]


def encode(root: Any, identifier: bytes) -> bytes:
    """The file for a tree of dataclasses. Empty vectors are written too: NVIDIA's runtime expects them all."""
    import flatbuffers

    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, type(root), root), identifier)
    return bytes(builder.Output())


def _write(builder: Any, hint: Any, value: Any) -> Any:
    """Write a string, vector or table, and give its offset."""
    if hint is str:
        return builder.CreateString(value)
    if hint is bytes:
        return builder.CreateByteVector(value)
    if dataclasses.is_dataclass(hint):
        return _write_table(builder, value)
    (element,) = get_args(hint)
    items = [_prepare(builder, element, item) for item in value]
    step = ctypes.sizeof(_scalar_type(element) or ctypes.c_uint32)
    builder.StartVector(step, len(items), step)
    for item in reversed(items):
        _prepend(builder, element, item)
    return builder.EndVector()


def _write_table(builder: Any, table: Any) -> Any:
    fields = dataclasses.fields(table)
    items = [_prepare(builder, field.type, getattr(table, field.name)) for field in fields]
    builder.StartObject(len(fields))
    for slot, (field, item) in enumerate(zip(fields, items, strict=True)):
        _prepend(builder, field.type, item)
        builder.Slot(slot)
    return builder.EndObject()


def _prepare(builder: Any, hint: Any, value: Any) -> Any:
    """What goes into the parent: the value itself if it is stored inline, else the offset of its copy."""
    return value if _scalar_type(hint) or hint == Triple else _write(builder, hint, value)


def _prepend(builder: Any, hint: Any, item: Any) -> None:
    if scalar := _scalar_type(hint):
        kind = "Int" if scalar._type_.islower() else "Uint"
        getattr(builder, f"Prepend{kind}{8 * ctypes.sizeof(scalar)}")(int(item))
    elif hint == Triple:
        for byte in reversed(item):
            builder.PrependUint8(byte)
    else:
        builder.PrependUOffsetTRelative(item)
