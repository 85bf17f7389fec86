"""A timeline for ui.perfetto.dev, in the JSON Trace Event format. Its time is the host's, and every track says so."""

import itertools
import json
from typing import IO, Any

from fakedev.observe.explain import words, work
from fakedev.observe.explain.listing import is_routine
from fakedev.observe.explain.model import COMPLETED, ENABLED, PROGRAMMED, RESERVED, Operation, Step
from fakedev.observe.explain.world import View, World

_PROCESSES = (
    "driver (host time)",
    "register groups (host time)",
    "hardware model (host time spent simulating, not a chip's time)",
)
_DRIVER, _GROUPS, _HARDWARE = range(1, 4)
_STATES = {RESERVED: "being programmed", PROGRAMMED: "waiting", ENABLED: "enabled"}

Track = tuple[int, str]


class Perfetto(View):
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._separator = ""
        self._now = 0
        self._threads: dict[Track, int] = {}
        self._depths: dict[Track, int] = {}
        """How many slices are open on each track."""
        self._lanes: dict[int, int] = {}
        """Calls that overlap need a track each."""
        self._named: set[int] = set()
        file.write('{"otherData":{"clock":"host time, which says nothing of a chip"},"traceEvents":[\n')
        for pid, name in enumerate(_PROCESSES, 1):
            self._write(ph="M", name="process_name", pid=pid, args={"name": name})

    def step(self, step: Step) -> None:
        event = step.event
        self._now = event.time
        if event.category in ("hardware", "dma", "irq"):
            self._hardware(step)
        else:
            self._driver(step)
        if step.task and event.name in ("dla_get_free_group", "dla_event"):
            self._group(step.task.device, step.operations[0], event.fields.get("event", RESERVED))
        elif step.task and event.name == "dla_task_end":
            for track in self._depths:
                if track[0] != _DRIVER and track[1].startswith(step.task.device):
                    self._end_all(track)

    def finish(self, world: World) -> None:
        for track in self._depths:
            self._end_all(track)
        self._file.write("\n]}\n")

    def _driver(self, step: Step) -> None:
        event, call = step.event, step.call
        if call and call.number not in self._lanes:
            self._lanes[call.number] = next(lane for lane in itertools.count(1) if lane not in self._lanes.values())
        track = _DRIVER, f"system calls {self._lanes[call.number]}" if call else "outside any call"
        if call and event.name == "sys_enter":
            self._begin(track, call.name, {"call": call.number, "process": call.process})
        elif call and event.name == "ioctl_argument":
            if call.number not in self._named:  # a handler that does its own copying gives its argument again
                self._named.add(call.number)
                self._begin(track, words.short_name(call), {})
        elif call and event.name == "sys_exit":
            self._end_all(track, {"call": words.signature(call), "result": words.outcome(call)})
            del self._lanes[call.number]
            self._named.discard(call.number)
        elif event.name == "enter":
            self._begin(track, str(event.fields["function"]), {})
        elif event.name == "leave":
            self._end(track, {name: it for name, it in event.fields.items() if name != "function"})
        elif not is_routine(step):
            self._instant(track, step)

    def _hardware(self, step: Step) -> None:
        track = _HARDWARE, step.task.device if step.task else "devices"
        if step.event.name in ("nvdla_run", "irq"):
            self._end_all(track)
        if step.event.name == "nvdla_run":
            name = " + ".join(map(str, step.operations)) or words.sentence(step)
            self._begin(track, f"simulating {name}", {str(each): work.details(each) for each in step.operations})
        else:
            self._instant(track, step)

    def _group(self, device: str, operation: Operation, event: str) -> None:
        track = _GROUPS, f"{device} {operation.processor} group {operation.group}"
        if event == RESERVED:
            self._begin(track, str(operation), {"work": work.details(operation)})
        elif event in _STATES:
            self._end(track, {})
        if event in _STATES:
            self._begin(track, _STATES[event], {})
        elif event == COMPLETED:
            self._end_all(track)

    def _instant(self, track: Track, step: Step) -> None:
        event = step.event
        name = words.register(event.fields) if event.name.startswith("dla_reg_") else event.name
        self._put(track, ph="i", s="t", cat=event.category, name=name, args={"what": words.sentence(step)})

    def _begin(self, track: Track, name: str, args: dict[str, Any]) -> None:
        self._depths[track] = self._depths.get(track, 0) + 1
        self._put(track, ph="B", name=name, args=args)

    def _end(self, track: Track, args: dict[str, Any]) -> None:
        if self._depths.get(track):
            self._depths[track] -= 1
            self._put(track, ph="E", args=args)

    def _end_all(self, track: Track, args: dict[str, Any] | None = None) -> None:
        for _ in range(self._depths.get(track, 0)):
            self._end(track, args or {})

    def _put(self, track: Track, **record: Any) -> None:
        pid, name = track
        if track not in self._threads:
            self._threads[track] = len(self._threads) + 10
            self._write(ph="M", name="thread_name", pid=pid, tid=self._threads[track], args={"name": name})
        self._write(pid=pid, tid=self._threads[track], ts=self._now, **record)

    def _write(self, **record: Any) -> None:
        self._file.write(self._separator + json.dumps(record, separators=(",", ":")))
        self._separator = ",\n"
