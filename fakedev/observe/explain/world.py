"""Following a trace: which calls are in progress, which buffers exist, and how far each task has come."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fakedev.errors import FakedevError
from fakedev.observe.events import Event
from fakedev.observe.explain.memory import Memory
from fakedev.observe.explain.model import COMPLETED, ENABLED, RESERVED, STARTED, Call, Operation, Step, Task, Wait
from fakedev.observe.tracefile import TraceReader

MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""What comes of an event that is good JSON, but lacks a field or has one of the wrong type."""


class View:
    """One way of telling a trace."""

    def step(self, step: Step) -> None:
        raise NotImplementedError

    def skip(self, step: Step) -> None:
        """A step outside the part that was asked for."""

    def finish(self, world: "World") -> None:
        """The trace has ended. What is left in `world` was still going on."""


class Part(View):
    """Shows a view only some of the steps."""

    def __init__(self, view: View, wanted: Callable[[Step], bool]) -> None:
        self._view = view
        self._wanted = wanted

    def step(self, step: Step) -> None:
        if self._wanted(step):
            self._view.step(step)
        else:
            self._view.skip(step)

    def finish(self, world: "World") -> None:
        self._view.finish(world)


class World:
    def __init__(self) -> None:
        self.calls: dict[int, Call] = {}
        self.tasks: dict[int, Task] = {}
        """By the call that is running each."""
        self.memory = Memory()
        self.events = 0
        self.call_count = 0
        self.task_count = 0
        self._links: dict[int, list[tuple[Operation, int, str]]] = {}

    def follow(self, event: Event) -> Step:
        self.events += 1
        self.call_count = max(self.call_count, event.call)
        call = self._call(event) if event.category == "syscall" else self.calls.get(event.call)
        task = self._task(event) if event.category == "scheduler" else self.tasks.get(event.call)
        buffer, offset = self.memory.follow(event), 0
        if call and event.name == "dla_data_access" and not event.fields["write"]:
            name = str(event.fields["buffer"])
            call.copied[name] = call.copied.get(name, 0) + int(event.fields["size"])
        if task and (address := _bus_address(event)) is not None:
            buffer, offset = self.memory.at(task.device, address)
        operations = list(self._operations(task, event)) if task else []
        return Step(self.events, event, call, task, operations, buffer, offset)

    def _call(self, event: Event) -> Call | None:
        fields = event.fields
        if event.name == "sys_enter":
            arguments = {name: value for name, value in fields.items() if name not in ("call", "file", "pid", "comm")}
            process = f"{fields['comm']} (pid {fields['pid']})" if "pid" in fields else ""
            self.calls[event.call] = Call(
                event.call, str(fields["call"]), str(fields["file"] or ""), arguments, process
            )
        if call := self.calls.get(event.call):
            if event.name == "ioctl_argument":
                call.request, call.argument = str(fields["request"]), fields["argument"]
            elif event.name == "ioctl_answer":
                call.answer = fields["argument"]
            elif event.name == "sys_exit":
                call.result, call.error = fields["result"], str(fields.get("error", ""))
                del self.calls[event.call]
        return call

    def _task(self, event: Event) -> Task | None:
        fields = event.fields
        if event.name == "dla_task_start":
            self.task_count += 1
            addresses = [dict(entry) for entry in fields["addresses"]]
            started = Task(self.task_count, event.call, str(fields["device"]), str(fields["config"]), addresses)
            self.tasks[event.call], self._links[event.call] = started, []
        task = self.tasks.get(event.call)
        if task and event.name == "dla_operation":
            self._declare(task, fields)
        elif task and event.name != "dla_task_start":
            self._link(task)
            if event.name == "dla_task_end":
                task.ended, task.error = True, str(fields.get("error", ""))
                del self.tasks[event.call]
        return task

    def _declare(self, task: Task, fields: Mapping[str, Any]) -> None:
        operation = Operation(
            int(fields["op"]),
            int(fields["roi"]),
            fields["processor"].lower(),
            int(fields["dependency_count"]),
            dict(fields["descriptor"]),
            dict(fields["surface"]),
        )
        task.operations[operation.index, operation.roi] = operation
        # A link with no event only names the processor's next operation.
        links = [(operation, int(link["op"]), str(link["event"])) for link in fields["consumers"] if link["event"]]
        self._links[task.call] += links

    def _link(self, task: Task) -> None:
        """Once all operations are known."""
        for producer, index, event in self._links.pop(task.call, ()):
            if consumer := task.operations.get((index, producer.roi)):
                consumer.waits.append(Wait(producer, event))

    def _operations(self, task: Task, event: Event) -> Iterator[Operation]:
        fields = event.fields
        match event.name:
            case "dla_reg_write":
                task.unclaimed_writes += fields["unit"] != "GLB"
            case "dla_operation":
                yield task.operations[fields["op"], fields["roi"]]
            case "dla_get_free_group" | "dla_event":
                yield self._schedule(task, fields)
            case "nvdla_run":
                groups = [(its["processor"].lower(), its["group"]) for its in fields["operations"]]
                task.runs.append([task.groups[group] for group in groups if group in task.groups])
                for operation in task.runs[-1]:
                    operation.happened[STARTED], operation.run = self.events, len(task.runs)
                yield from task.runs[-1]
            case "irq":
                for operation in _interrupting(task, fields["sources"]):
                    operation.interrupt = int(fields["bits"])
                    yield operation
            case "dma_read" | "dma_write" if task.runs:
                yield from (operation for operation in task.runs[-1] if operation.index == fields["op"])

    def _schedule(self, task: Task, fields: Mapping[str, Any]) -> Operation:
        operation = task.operations[fields["op"], fields["roi"]]
        event = str(fields.get("event", RESERVED))
        operation.happened.setdefault(event, self.events)
        operation.writes, task.unclaimed_writes = operation.writes + task.unclaimed_writes, 0
        if event == RESERVED:
            operation.group = int(fields["group"])
            operation.follows = task.groups.get((operation.processor, operation.group))
            task.groups[operation.processor, operation.group] = operation
        return operation


def _bus_address(event: Event) -> int | None:
    fields = event.fields
    if event.category == "dma" and "bus" in fields:
        return int(fields["bus"])
    if event.name == "dla_reg_write" and "ADDR" in fields["register"] and "HIGH" not in fields["register"]:
        return int(fields["value"])
    return None


def _interrupting(task: Task, sources: list[str]) -> list[Operation]:
    """The operations that bits such as "cdma_wt_done_status1" speak of."""
    found: dict[Operation, None] = {}
    for source in sources:
        unit, _, group = source.partition("_done_status")
        operation = task.groups.get(("conv" if unit.startswith(("cdma", "cacc")) else unit, int(group or 0)))
        if operation and ENABLED in operation.happened and COMPLETED not in operation.happened:
            found[operation] = None
    return sorted(found, key=lambda operation: operation.index)


def _echoes(event: Event, previous: str) -> bool:
    """Only the first findings of a kind are logged, so the line after one may be news."""
    if event.name != "printk" or previous not in ("fault", "finding"):
        return False
    return str(event.fields.get("message")).startswith(f"{previous} ")


def tell(trace: TraceReader, *views: View) -> World:
    """Take a trace through some views. Afterwards `trace.notes` says what could not be read."""
    world, malformed, previous = World(), 0, ""
    for event in trace:
        is_echo, previous = _echoes(event, previous), event.name
        if is_echo:  # the log says the same again
            continue
        try:
            step = world.follow(event)
            for view in views:
                view.step(step)
        except MALFORMED:
            malformed += 1
    if malformed:
        trace.notes.insert(0, f"{malformed} event(s) made no sense, and were skipped")
    try:
        for view in views:
            view.finish(world)
    except MALFORMED:
        raise FakedevError(f"{trace.path} is damaged: some of its events have the wrong fields") from None
    return world
