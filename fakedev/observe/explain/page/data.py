"""What the page's scripts are given. Everything refers to everything else by its position in a list."""

from dataclasses import dataclass, field
from typing import Any

from fakedev.observe.explain import words, work
from fakedev.observe.explain.buffers import use_of
from fakedev.observe.explain.listing import is_bad_news, is_routine
from fakedev.observe.explain.memory import BIRTHS
from fakedev.observe.explain.model import (
    COMPLETED,
    ENABLED,
    PROGRAMMED,
    RESERVED,
    STARTED,
    Buffer,
    Call,
    Operation,
    Step,
    Task,
)

NONE = -1
_MAX_REASONED = 2000
"""Saying why each operation waited takes time in the square of their number."""
_PLAIN_KINDS = frozenset({"refcount", "address", "scheduler", "irq", "fence", "log", "hardware"})


@dataclass
class Row:
    """One line of the sequence diagram. core.js unpacks these in the same order."""

    kind: str
    label: str
    call: int
    depth: int
    time: int
    parent: int
    op: int = NONE
    buffer: int = NONE
    text: str = ""
    fields: Any = None


@dataclass
class _Life:
    number: int
    born: int
    died: int | None = None
    spans: list[list[Any]] = field(default_factory=list)
    """Each is a kind of address, the address, whose it is, and its first and last step."""
    open: dict[tuple[str, int, str], list[Any]] = field(default_factory=dict)
    uses: dict[str, None] = field(default_factory=dict)


class PageData:
    def __init__(self) -> None:
        self.steps: list[Row] = []
        self._registers: dict[tuple[str, int], dict[str, Any]] = {}
        self._lives: dict[Buffer, _Life] = {}
        self._operations: dict[Operation, dict[str, Any]] = {}
        self._tasks: dict[Task, dict[str, Any]] = {}
        self._calls: dict[Call, Row] = {}
        self._stacks: dict[int, list[int]] = {}
        self._unclaimed: dict[int, list[Row]] = {}

    def add(self, step: Step) -> None:
        event, here = step.event, len(self.steps)
        stack = self._stacks.setdefault(event.call, [])
        if event.name == "leave" and stack:
            stack.pop()
        if step.task:
            self._schedule(step.task, step, here)
        if is_routine(step) and event.name != "sys_enter":
            return
        row = Row(_kind(step), "", event.call, min(event.depth, 40), event.time, stack[-1] if stack else NONE)
        self._describe(row, step)
        if step.operations:
            row.op = self._operations[step.operations[0]]["number"]
        if step.buffer:
            row.buffer = self._follow(step.buffer, step, here)
        if event.name in ("enter", "sys_enter"):
            stack.append(here)
        self._claim(row, step)
        self.steps.append(row)

    def finish(self) -> dict[str, Any]:
        for call, row in self._calls.items():
            row.label, row.text = words.short_name(call), f"{words.signature(call)} {words.outcome(call)}"
            row.fields = call.argument if isinstance(call.argument, dict) else call.arguments
        return {
            "steps": [list(vars(row).values()) for row in self.steps],
            "registers": list(self._registers.values()),
            "tasks": list(self._tasks.values()),
            "operations": [self._operation(task, each) for task in self._tasks for each in self._known(task)],
            "buffers": [_buffer(buffer, life) for buffer, life in self._lives.items()],
        }

    def _describe(self, row: Row, step: Step) -> None:
        event, call = step.event, step.call
        if call and row.kind == "call":
            self._calls[call] = row  # its arguments come later
        elif call and row.kind in ("return", "refusal"):
            row.label, row.fields = words.outcome(call), call.answer
            row.text = f"{words.short_name(call)} {row.label}"
        elif row.kind in ("write", "read"):
            row.label = f"{words.register(event.fields)} = {event.fields['value']:#x}"
            row.fields = [self._register(event.fields), event.fields["value"], step.offset]
        elif row.kind == "function":
            row.label = words.sentence(step)
        else:
            row.text, row.fields = words.sentence(step), event.fields
            row.label = _short_label(row.kind, step) or row.text
            if step.buffer and row.kind.startswith("dma"):
                row.fields = {**event.fields, "offset": step.offset}
            if row.label == row.text:
                row.text = ""

    def _register(self, fields: dict[str, Any]) -> int:
        fresh = {"number": len(self._registers), "name": words.register(fields), "offset": fields["offset"]}
        known = self._registers.setdefault((fresh["name"], fields["offset"]), {**fresh, "layout": {}, "names": {}})
        for name, (shift, bits) in fields.get("layout", {}).items():
            known["layout"][name] = int(shift), int(bits)
        for name, (shift, bits) in known["layout"].items():
            if isinstance(meaning := fields["fields"][name], str):
                known["names"][f"{name}={fields['value'] >> shift & (1 << min(bits, 32)) - 1}"] = meaning
        return int(known["number"])

    def learn_register(self, step: Step) -> None:
        """A register's layout is in its first access alone, which may lie outside the part that is shown."""
        if step.event.category == "register" and "layout" in step.event.fields:
            self._register(step.event.fields)

    def _claim(self, row: Row, step: Step) -> None:
        """Register accesses belong to the operation of the scheduler event that follows them."""
        event = step.event
        if event.name == "dla_get_dma_address" or (row.kind in ("write", "read") and event.fields["unit"] != "GLB"):
            if step.task:
                self._unclaimed.setdefault(event.call, []).append(row)
        elif event.category == "scheduler":
            for earlier in self._unclaimed.pop(event.call, ()):
                earlier.op = row.op

    def _schedule(self, task: Task, step: Step, here: int) -> None:
        fresh = {"number": task.number, "config": task.config, "call": task.call, "start": here}
        self._tasks.setdefault(task, fresh)["end"] = here
        for operation in step.operations:
            known = self._operations.setdefault(operation, {"number": len(self._operations), "at": {}})
            stages = {"dla_get_free_group": RESERVED, "nvdla_run": STARTED, "dla_event": step.event.fields.get("event")}
            if stage := stages.get(step.event.name):
                known["at"].setdefault(stage, here)
            elif step.event.name == "irq":
                known["at"]["INTERRUPTED"] = here

    def _known(self, task: Task) -> list[Operation]:
        return [operation for operation in task.operations.values() if operation in self._operations]

    def _operation(self, task: Task, operation: Operation) -> dict[str, Any]:
        waits = [wait for wait in operation.waits if wait.producer in self._operations]
        return self._operations[operation] | {
            "task": task.number,
            "name": str(operation),
            "index": operation.index,
            "processor": operation.processor,
            "group": operation.group,
            "run": operation.run,
            "input": work.shape(operation, "src_data"),
            "output": work.shape(operation, "dst_data"),
            "work": work.details(operation),
            "waits": [[self._operations[wait.producer]["number"], wait.event] for wait in waits],
            "reasons": list(work.reasons(task, operation)) if len(task.operations) <= _MAX_REASONED else [],
            "descriptor": dict(work.settings(operation.descriptor)),
            "data": list(work.data(task, operation)),
        }

    def _follow(self, buffer: Buffer, step: Step, here: int) -> int:
        life = self._lives.get(buffer)
        since = here
        if life is None:
            since = here if step.event.name in BIRTHS else 0
            life = self._lives[buffer] = _Life(len(self._lives), since)
        now = {("bus", address, device) for device, address in buffer.bus.items()}
        now |= {("user", address, f"pid {pid}") for pid, address in buffer.user}
        now |= {("kernel", buffer.kernel, "")} if buffer.kernel else set()
        for key in sorted(now - life.open.keys()):
            life.open[key] = [key[0], hex(key[1]), key[2], since, None]
            life.spans.append(life.open[key])
        for key in life.open.keys() - now:
            life.open.pop(key)[-1] = here
        if use := use_of(step):
            life.uses[use] = None
        if buffer.gone:
            life.died = here
        return life.number


def _buffer(buffer: Buffer, life: _Life) -> dict[str, Any]:
    return {
        "name": str(buffer),
        "size": buffer.size,
        "sizeText": words.size(buffer.size),
        "aliases": sorted(buffer.aliases - {buffer.id}),
        "uses": list(life.uses),
        "born": life.born,
        "died": life.died,
        "spans": life.spans,
    }


def _kind(step: Step) -> str:
    event = step.event
    if is_bad_news(step) or event.name == "leave":
        return "bad" if event.name != "leave" else "failure"
    match event.name:
        case "sys_enter" if step.call:
            return "call"
        case "sys_exit" if step.call:
            return "refusal" if step.call.error else "return"
        case "enter":
            return "function"
        case "dla_reg_write" | "dla_reg_read":
            return event.name.removeprefix("dla_reg_")
        case "dma_read" | "dma_write" | "fd_install" | "rpmsg_send" | "rpmsg_recv":
            return event.name
        case "elcore_core_start" | "c7x_kernel_start":
            return "dsp"
        case "dla_event" if step.operations and event.fields["event"] in (PROGRAMMED, ENABLED):
            return "program" if event.fields["event"] == PROGRAMMED else "enable"
        case "dla_event" | "dla_get_free_group" if event.fields.get("event") != COMPLETED:
            return "bookkeeping"
    return event.category if event.category in _PLAIN_KINDS else "other"


def _short_label(kind: str, step: Step) -> str | None:
    """For the arrows, which have little room."""
    fields = step.event.fields
    match kind:
        case "program":
            operation = step.operations[0]
            return f"program {operation}, group {operation.group}" + f": {operation.writes} writes" * bool(
                operation.writes
            )
        case "enable":
            return f"enable {step.operations[0]}"
        case "irq" if step.event.name == "irq" and "sources" in fields:
            return f"interrupt: {words.interrupt_sources(fields)}"
        case "rpmsg_send" | "rpmsg_recv" if "size" in fields:
            return f"message, {words.size(fields['size'])}"
        case "hardware" if step.operations:
            return f"runs {' + '.join(map(str, step.operations))}"
        case "dma_read" | "dma_write" if "what" in fields:
            return f"{fields['what']}, {words.size(fields['size'])}" + f", {step.buffer}" * bool(step.buffer)
    return None
