"""What an operation does, and why it waited."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from fakedev.observe.explain import words
from fakedev.observe.explain.model import COMPLETED, ENABLED, PROGRAMMED, RESERVED, STARTED, Operation, Task, Wait
from kdrv.abi.nvdla.constants import MemType, OpType
from userspace.nvdla.describe import DETAILS

_NEVER = 1 << 62
_AWAITED = {"is": "to be", "has": "to have"}


def details(operation: Operation) -> str:
    """In the words of `fakedev inspect`."""
    describe = DETAILS.get(OpType[operation.processor.upper()])
    if describe is None:
        return words.count(operation.surface["num_transfers"], "transfer")
    return ", ".join(filter(None, describe(_as_struct(operation.descriptor))))


def _as_struct(fields: Mapping[str, Any]) -> SimpleNamespace:
    return SimpleNamespace(**{name: _as_struct(it) if isinstance(it, dict) else it for name, it in fields.items()})


def shape(operation: Operation, cube: str) -> str:
    """Of "src_data" or "dst_data": channels x height x width."""
    data = operation.surface.get(cube)
    return f"{data['channel']}x{data['height']}x{data['width']}" if data else "-"


def settings(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of a descriptor that are not zero, and not in a part that is switched off."""
    for name, it in struct.items():
        if isinstance(it, dict):
            yield from settings(it, f"{prefix}{name}.") if it.get("enable", True) else ()
        elif any(it) if isinstance(it, list) else it:
            yield prefix + name, it


def data(task: Task, operation: Operation) -> Iterator[tuple[str, str, str, str, str]]:
    """The name, shape, size, offset and place of each thing that it reads or writes."""

    def entry(index: int) -> str:
        if not 0 <= index < len(task.addresses):
            return f"address {index}"
        found = task.addresses[index]
        return f"address {index} -> fd {found['fd']} -> {found['dmabuf']} -> {found['buffer']}"

    surface = operation.surface
    for each in surface.get("transfers", [])[: surface.get("num_transfers")]:
        size = f"{each['line_size'] * each['line_repeat'] * each['surface_repeat']:,}"
        yield from ((side, "", size, "", entry(each[f"{side}_address"])) for side in ("source", "destination"))
    for name, cube in surface.items():
        if isinstance(cube, dict) and (cube["size"] or cube["width"]):
            where = "on the fly, not in memory" if cube["type"] == MemType.HW else entry(cube["address"])
            yield name, shape(operation, name), f"{cube['size']:,}", hex(cube["offset"]) * bool(cube["offset"]), where


def when(wait: Wait) -> int:
    return wait.producer.happened.get(wait.event, _NEVER)


def awaited(wait: Wait) -> str:
    """Such as "op 1 (sdp) to be complete"."""
    verb, _, rest = words.VERBS.get(wait.event, f"has sent event {wait.event}").partition(" ")
    return f"{wait.producer} {_AWAITED[verb]} {rest}"


def last_wait(operation: Operation) -> Wait | None:
    """The event that kept it from being enabled for longest, if any came after it was programmed."""
    last = max(operation.waits, key=when, default=None)
    return last if last and when(last) > operation.happened.get(PROGRAMMED, _NEVER) else None


def reasons(task: Task, operation: Operation) -> Iterator[str]:
    """Each thing that held it up, in order; the last may be why it never finished."""
    happened = operation.happened
    peers = [other for other in task.operations.values() if other.processor == operation.processor]
    if RESERVED not in happened:
        holders = [other for other in peers if RESERVED in other.happened and COMPLETED not in other.happened]
        yield "It never got a register group" + f": {words.listed(holders)} still had theirs" * bool(holders) + "."
        return
    if operation.follows:
        yield f"It waited for a register group, until {operation.follows} completed and left group {operation.group}."
    for other in peers:
        if happened[RESERVED] < other.happened.get(COMPLETED, 0) < happened.get(PROGRAMMED, 0):
            yield f"It could not be programmed until {other} was complete, as both groups share one look-up table."
    if PROGRAMMED not in happened:
        yield "It was never programmed."
        return
    yield from _dependencies(operation)
    if ENABLED in happened:
        yield from _hardware(task, operation)


def _dependencies(operation: Operation) -> Iterator[str]:
    last = last_wait(operation)
    for wait in sorted(operation.waits, key=when):
        if when(wait) == _NEVER:
            yield f"It needed {awaited(wait)}, which never happened."
        elif when(wait) < operation.happened[PROGRAMMED]:
            yield f"It needed {awaited(wait)}, which had already happened."
        else:
            yield f"It waited for {awaited(wait)}" + (
                ", the last thing it needed." if wait is last and len(operation.waits) > 1 else "."
            )
    if operation.dependency_count > len(operation.waits):
        links = words.count(len(operation.waits), "link")
        yield f"Its dependency_count is {operation.dependency_count}, but the graph has only {links} to it."
    elif not operation.waits:
        yield "It depends on no other operation."


def _hardware(task: Task, operation: Operation) -> Iterator[str]:
    enabled = operation.happened[ENABLED]
    if operation.run:
        for partner in task.runs[operation.run - 1]:
            if partner.happened.get(ENABLED, 0) > enabled:
                yield f"Once enabled, it waited for {partner} to be enabled too: data passes between them on the fly."
        earlier = [
            other for run in task.runs[: operation.run - 1] for other in run if other.happened[STARTED] > enabled
        ]
        if earlier:
            yield f"The hardware ran {words.listed(earlier)} first."
    if COMPLETED not in operation.happened:
        yield f"It {'ran' if operation.run else 'was enabled'}, but the driver never got its interrupt."
