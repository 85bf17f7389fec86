"""The brief story: routine calls folded into a few lines, and tasks and trouble told in full."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from fakedev.observe.explain import words, work
from fakedev.observe.explain.listing import Output, call_line, is_bad_news, numbered
from fakedev.observe.explain.model import COMPLETED, RESERVED, Call, Operation, Step, Task
from fakedev.observe.explain.table import columns
from fakedev.observe.explain.world import View, World

_SHORT_STRETCH = 10
"""So many routine calls in a row are still shown one by one."""
_NOTES_PER_CALL = 8
_ROWS = 16
_LONGEST = 300
_KNOWN_TASKS = 64
_PLUMBING = frozenset({"syscall", "function", "refcount", "address", "scheduler", "register", "hardware", "dma", "irq"})
_DSP_RUN = frozenset(
    {"elcore_job_enqueue", "elcore_core_start", "elcore_job_done", "c7x_kernel_start", "c7x_call_done"}
)
"""The first few of these are told in full."""
_EFFECTS = (
    ("dma_buf_export", "exports", "dma-buf"),
    ("user_map", "maps", "buffer"),
    ("dla_task_end", "repeats", "task"),
    ("dma_free", "frees", "buffer"),
)

Line = tuple[str, str]


@dataclass
class _Episode:
    """What there is to say about one call, or about one event outside any."""

    lines: list[Line] = field(default_factory=list)
    left_out: int = 0
    notable: bool = False
    events: Counter[str] = field(default_factory=Counter)
    others: Counter[str] = field(default_factory=Counter)
    """The events of other devices."""
    allocated: int = 0

    def note(self, text: str, style: str = "") -> None:
        if len(self.lines) < _NOTES_PER_CALL * (8 if style else 1):
            self.lines.append((text, style))
        else:
            self.left_out += 1


@dataclass
class _Stretch:
    """Routine calls in a row."""

    lines: list[Line] = field(default_factory=list)
    length: int = 0
    first: int = 0
    calls: Counter[str] = field(default_factory=Counter)
    total: _Episode = field(default_factory=_Episode)

    def add(self, call: Call | None, episode: _Episode, lines: list[Line]) -> None:
        self.length += bool(lines)
        if self.length <= _SHORT_STRETCH:
            self.lines += lines
        if call:
            self.first = self.first or call.number
            self.calls[words.short_name(call)] += 1
        self.total.events += episode.events
        self.total.others += episode.others
        self.total.allocated += episode.allocated

    def told(self) -> list[Line]:
        if self.length <= _SHORT_STRETCH:
            return self.lines
        events = self.total.events
        deeds = [f"{verb} {words.count(events[name], noun)}" for name, verb, noun in _EFFECTS if events[name]]
        if made := events["dma_alloc"]:
            deeds.insert(0, f"allocates {words.count(made, 'buffer')} ({words.size(self.total.allocated)})")
        head = words.count(self.calls.total(), "call") if self.calls else "meanwhile"
        lines = [(numbered(self.first, head + f": the program {words.listed(deeds, 5)}" * bool(deeds)), "")]
        for tally in filter(None, (self.calls, self.total.others)):
            most = [f"{times:,} {name}" for name, times in tally.most_common(4)] + ["..."] * (len(tally) > 4)
            lines.append((numbered(0, f"  {', '.join(most)}"), "faint"))
        return lines


class Story(View):
    def __init__(self, out: Output) -> None:
        self._out = out
        self._episodes: dict[int, _Episode] = {}
        self._stretch = _Stretch()
        self._process = ""
        self._seen: dict[int, int] = {}
        """The first task with each digest of its operations."""
        self._totals: Counter[str] = Counter()

    def step(self, step: Step) -> None:
        event, call = step.event, step.call
        self._totals[event.name] += 1
        episode = (self._episodes.get(call.number) if call else None) or _Episode()
        if call:
            self._episodes[call.number] = episode
        self._observe(step, episode)
        if call and event.name == "sys_exit":
            self._totals["failed"] += bool(call.error)
            self._tell(call, self._episodes.pop(call.number))
        elif not call and (episode.lines or episode.events):
            self._tell(None, episode)

    def finish(self, world: World) -> None:
        for number in sorted(world.calls.keys() | world.tasks.keys()):
            episode = self._episodes.get(number) or _Episode()
            if task := world.tasks.get(number):
                episode.lines += task_lines(task, world.calls.get(number), _ROWS)
            episode.notable = True
            self._tell(world.calls.get(number), episode)
        self._flush()
        self._out("")
        self._out(f"In all: {words.listed(self._sums(), 10) or words.count(world.events, 'event')}.", "strong")
        if alive := world.memory.buffers.values():
            self._out(f"Still there when the trace ends: {words.listed(alive)}.")

    def _observe(self, step: Step, episode: _Episode) -> None:
        event = step.event
        if event.category in ("address", "scheduler"):
            episode.events[event.name] += 1
        if event.name == "dma_alloc":
            episode.allocated += event.fields["size"]
        elif event.name == "dla_task_end" and step.task:
            self._task(step.task, step.call, episode)
        elif event.category == "fence":
            if event.name == "dma_fence_wait" and event.call:
                episode.notable = True
                episode.note(words.sentence(step))
        elif is_bad_news(step):
            episode.notable = True
            episode.note(textwrap.shorten(words.sentence(step), _LONGEST, placeholder=" ..."), "bad")
        elif event.category not in _PLUMBING and event.category != "log":
            episode.notable |= event.name in _DSP_RUN and self._totals[event.name] <= _ROWS
            episode.others[event.name] += 1
            episode.note(words.sentence(step))

    def _task(self, task: Task, call: Call | None, episode: _Episode) -> None:
        digest = hash(repr([(each.processor, each.descriptor, each.surface) for each in task.operations.values()]))
        if digest in self._seen and not task.error:
            episode.note(f"task {task.number} is the same as task {self._seen[digest]}")
            return
        if len(self._seen) < _KNOWN_TASKS and not task.error:
            self._seen[digest] = task.number
        episode.notable = True
        episode.lines += task_lines(task, call, _ROWS)

    def _tell(self, call: Call | None, episode: _Episode) -> None:
        notable = episode.notable or bool(call and call.error)
        if call and not notable and any(str(it).startswith("attribute#") for it in (call.file, call.result)):
            return  # reading sysfs or debugfs
        if call and call.process and call.process != self._process:
            self._introduce(call.process, notable)
        lines = [(call_line(call), "bad" if call.error else "strong" * notable)] if call else []
        more = [(f"and {episode.left_out:,} more", "faint")] * bool(episode.left_out)
        lines += [(numbered(0, "  " * bool(call) + text), style) for text, style in episode.lines + more]
        if notable:
            self._flush()
            for line in lines:
                self._out(*line)
        else:
            self._stretch.add(call, episode, lines)

    def _introduce(self, process: str, notable: bool) -> None:
        """Processes that take turns all the time would break up every stretch, so a long one is left whole."""
        if notable or not self._process or 0 < self._stretch.length <= _SHORT_STRETCH:
            self._flush()
        elif self._stretch.length:
            return
        self._process = process
        self._out(f"{process}:", "faint")

    def _flush(self) -> None:
        for line in self._stretch.told():
            self._out(*line)
        self._stretch = _Stretch()

    def _sums(self) -> Iterator[str]:
        totals = self._totals
        if calls := totals["sys_enter"]:
            yield words.count(calls, "call") + f" ({totals['failed']:,} failed)" * bool(totals["failed"])
        for name, noun in (
            ("dla_task_start", "task"),
            ("dla_reg_write", "register write"),
            ("irq", "interrupt"),
            ("fault", "injected fault"),
            ("finding", "finding"),
        ):
            if totals[name]:
                yield words.count(totals[name], noun)


def task_lines(task: Task, call: Call | None, most: int | None) -> Iterator[Line]:
    """A task as a table of at most so many operations, in the order in which they ran."""
    operations = sorted(task.operations.values(), key=lambda each: (each.run or len(task.runs) + 1, each.index))
    yield f"task {task.number}: {words.count(len(operations), 'operation')} on {task.config}", ""
    if call and call.copied:
        copied, sources = words.size(sum(call.copied.values())), words.count(len(call.copied), "buffer")
        yield f"the driver reads {copied} of descriptors from {sources}, with dma_buf_vmap", ""
    stuck = next((each for each in operations if COMPLETED not in each.happened), None)
    shown = range(len(operations))
    if most and len(operations) > most:
        end = operations.index(stuck) + 4 if stuck else 0
        shown = range(max(end - most + 4, 0), min(max(end, most - 4), len(operations)))
    heading = ("op", "unit", "group", "writes", "output", "work", "waited for", "interrupt")
    table = columns([heading, *(_row(operations[at]) for at in shown)], "><>><<<>")
    if operations:
        yield from ((line, "" if number else "faint") for number, line in enumerate(table))
    if hidden := len(operations) - len(shown):
        yield f"and {hidden:,} more operations: --task {task.number} lists them", "faint"
    if stuck:
        how = f"fails with {task.error}" if task.error else "is still running"
        yield f"the task {how} at {stuck}. {list(work.reasons(task, stuck))[-1]}", "bad"


def _row(operation: Operation) -> tuple[object, ...]:
    last = work.last_wait(operation)
    waited = f"op {last.producer.index} {last.event.removeprefix('OP_').lower()}" if last else ""
    return (
        f"{operation.index}/{operation.roi}" if operation.roi else operation.index,
        operation.processor,
        operation.group if RESERVED in operation.happened else "-",
        operation.writes or "",
        work.shape(operation, "dst_data"),
        work.details(operation),
        waited,
        hex(operation.interrupt) if operation.interrupt else "",
    )


class TaskTable(View):
    """One task, with all of its operations."""

    def __init__(self, out: Output, number: int) -> None:
        self._out = out
        self._number = number
        self._found: tuple[Task, Call | None] | None = None

    def step(self, step: Step) -> None:
        if step.task and step.task.number == self._number:
            self._found = step.task, step.call

    def finish(self, world: World) -> None:
        if self._found:
            task, call = self._found
            if call:
                self._out(call_line(call), "strong")
            for text, style in task_lines(task, call, None):
                self._out(numbered(0, f"  {text}"), style)
