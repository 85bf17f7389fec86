"""From tracepoints to Events: plain values, a time, and a place in a system call."""

import ctypes
import enum
import errno
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from fakedev.observe.events import EVERYTHING, Event, Selection, only
from fakedev.observe.listeners import ENTER, LEAVE, Listener
from kdrv.abi import layout
from kdrv.abi.registers import Register
from kdrv.core.syscalls import SYS_ENTER, SYS_EXIT
from kdrv.core.task import current_or_none
from kdrv.ports.hooks import Tracepoint

_MAX_BYTES = 256


class _Frame(NamedTuple):
    call: int
    depth: int
    outer: "_Frame | None"


_OUTSIDE = _Frame(0, 0, None)


class Recorder(Listener):
    """Gives `sink` the chosen events, one at a time and in order. `on_close` runs when the board stops."""

    def __init__(
        self,
        sink: Callable[[Event], None],
        chosen: Selection = EVERYTHING,
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self.categories = chosen | only(SYS_ENTER.category)  # to number the calls
        self._chosen = chosen
        self._sink = sink
        self._on_close = on_close
        self._start = time.monotonic_ns()
        self._calls = 0
        # Calls overlap, so each keeps its own stack. A worker thread inherits that of the call it works for.
        self._frame = ContextVar("frame", default=_OUTSIDE)
        self._described: set[Register] = set()
        self._lock = threading.RLock()

    def event(self, point: Tracepoint, fields: Mapping[str, Any]) -> None:
        frame = self._frame.get()
        if point is ENTER:
            self._frame.set(_Frame(frame.call, frame.depth + 1, frame))
        elif point is LEAVE:
            self._frame.set(frame := frame.outer or _OUTSIDE)
        elif point is SYS_ENTER:
            self._calls += 1
            self._frame.set(frame := _Frame(self._calls, 0, frame))
            if point.category in self._chosen and (task := current_or_none()):
                fields = {**fields, "pid": task.pid, "comm": task.comm}
        elif point is SYS_EXIT:
            self._frame.set(frame.outer or _OUTSIDE)
        if point.category in self._chosen:
            with self._lock:
                now = (time.monotonic_ns() - self._start) // 1000
                self._sink(Event(now, point.category, point.name, frame.call, frame.depth, self._encode(fields)))

    def close(self) -> None:
        with self._lock:
            self._on_close()

    def _encode(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        register = fields.get("register")
        if isinstance(register, Register) and len(fields) == 2 and "value" in fields:
            return self._access(register, fields["value"])
        encoded = {name: plain(value) for name, value in fields.items()}
        if isinstance(number := fields.get("errno"), int) and number:
            encoded["error"] = errno.errorcode.get(number, f"errno {number}")
        return encoded

    def _access(self, register: Register, word: int) -> dict[str, Any]:
        decoded: dict[str, int | str] = {}
        for name, field in register.fields.items():
            value = field.get(word)
            decoded[name] = next((key for key, its in field.values.items() if its == value), value)
        access = {"unit": register.unit, "register": register.name, "offset": register.offset, "value": int(word)}
        if register not in self._described:
            self._described.add(register)
            access["layout"] = {name: [field.shift, field.bits] for name, field in register.fields.items()}
        return access | {"fields": decoded}


def plain(value: Any) -> Any:
    """Any value as JSON can hold it. Structs become objects, and members of enumerations their names."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, enum.Enum):
        return value.name or value.value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value[:_MAX_BYTES]).decode(errors="backslashreplace")
    if isinstance(value, layout.Struct | layout.Union):
        value = dict(layout.fields(value))
    if isinstance(value, Mapping):
        return {str(name): plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset | ctypes.Array):
        members: Iterable[Any] = value
        return [plain(member) for member in members]
    return value.__index__() if hasattr(value, "__index__") else str(value)
