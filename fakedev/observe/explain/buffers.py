"""Buffers and their three kinds of address: one through its life, or all in a table."""

from dataclasses import dataclass, field

from fakedev.observe.explain import words
from fakedev.observe.explain.listing import Output, is_bad_news
from fakedev.observe.explain.model import Buffer, Step
from fakedev.observe.explain.world import View, World

_HEADINGS = ("user", "kernel", "bus")


def addresses(buffer: Buffer) -> tuple[str, str, str]:
    """Its user, kernel and bus address at this moment; the latest, where it has several."""
    _, user = next(reversed(buffer.user), (0, 0))
    bus = next(reversed(buffer.bus.values()), 0)
    return hex(user) if user else "", hex(buffer.kernel) if buffer.kernel else "", hex(bus) if bus else ""


def _side_by_side(user: str, kernel: str, bus: str) -> str:
    return f"{user or '-':<14}  {kernel or '-':<18}  {bus or '-':<11}"


class BufferSearch(View):
    """A program names a buffer only after it has made it, so finding one takes a pass of its own."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.found: Buffer | None = None
        self.ambiguous = False

    def step(self, step: Step) -> None:
        if (buffer := step.buffer) and (self._name in (buffer.id, buffer.label) or self._name in buffer.aliases):
            self.found = self.found or buffer
            self.ambiguous |= buffer is not self.found


class BufferLife(View):
    """Unless `every_reference` is asked for, only the counts that each call leaves behind are told."""

    def __init__(self, out: Output, buffer: Buffer, *, every_reference: bool) -> None:
        self._out = out
        self._id = buffer.id
        self._every_reference = every_reference
        self._counts: dict[str, int] = {}
        self._told_counts: dict[str, int] = {}
        self._call = 0
        self._where = _side_by_side("", "", "")
        out(f"{buffer}: {buffer.size:,} bytes", "strong")
        out(f" call  {_side_by_side(*_HEADINGS)}  what happens", "faint")

    def step(self, step: Step) -> None:
        event, fields = step.event, step.event.fields
        if not step.buffer or step.buffer.id != self._id or event.name == "sys_enter":
            return
        if event.name == "dla_get_dma_address" and not step.task:
            return  # the driver is only checking the task
        quiet = event.name == "kref" and not self._every_reference
        # A call lets go of the files that it borrowed just after it returns.
        if event.call != self._call and not (quiet and not event.call and fields["count"]):
            self._next_call(step)
        if event.name == "kref":
            self._counts[fields["object"]] = fields["count"]
        if not quiet:
            self._where = _side_by_side(*addresses(step.buffer))
            text = words.sentence(step).removeprefix(f"{self._id}: ").removeprefix(f"{self._id} ")
            self._row(text, "bad" if is_bad_news(step) else "")
        if step.buffer.gone:
            self._counts.clear()

    def finish(self, world: World) -> None:
        self._tell_counts()
        if self._id in world.memory.buffers:
            self._out("It is still there when the trace ends.")

    def _next_call(self, step: Step) -> None:
        self._tell_counts()
        self._call = step.event.call
        if call := step.call:
            self._out(f"{call.number:>5}  {'':{len(self._where)}}  {words.short_name(call)} on {call.file}", "strong")

    def _row(self, text: str, style: str) -> None:
        self._out(f"{'':5}  {self._where}  {'  ' * bool(self._call)}{text}", style)

    def _tell_counts(self) -> None:
        self._counts = {name: count for name, count in self._counts.items() if count}
        if self._counts and self._counts != self._told_counts and not self._every_reference:
            self._row("references: " + ", ".join(f"{n} to {name}" for name, n in self._counts.items()), "faint")
        self._told_counts = dict(self._counts)


@dataclass
class _Summary:
    born: int
    addresses: tuple[str, ...] = ("", "", "")
    uses: dict[str, None] = field(default_factory=dict)


def use_of(step: Step) -> str | None:
    """What an event shows its buffer to be for."""
    if step.event.name == "dla_data_access":
        return "statistics" if step.event.fields["write"] else "descriptors"
    return str(step.event.fields["what"]) if step.event.name in ("dma_read", "dma_write") else None


class BufferTable(View):
    """A line for each buffer, printed when it is freed."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._alive: dict[Buffer, _Summary] = {}
        self._call = 0
        out(f"{'buffer':<10} {'size':>10}  {'calls':<11}  {_side_by_side(*_HEADINGS)}  use", "faint")

    def step(self, step: Step) -> None:
        self._call = step.event.call or self._call
        if not (buffer := step.buffer):
            return
        summary = self._alive.setdefault(buffer, _Summary(self._call))
        if step.event.category == "address":
            summary.addresses = tuple(old or new for old, new in zip(summary.addresses, addresses(buffer), strict=True))
        if use := use_of(step):
            summary.uses[use] = None
        if buffer.gone:
            self._print(buffer, str(self._call))

    def finish(self, world: World) -> None:
        for buffer in list(self._alive):
            self._print(buffer, "")

    def _print(self, buffer: Buffer, freed: str) -> None:
        summary = self._alive.pop(buffer)
        uses = ", ".join([*[f'"{buffer.label}"'] * bool(buffer.label), *summary.uses])
        life, where = f"{summary.born}-{freed}", _side_by_side(*summary.addresses)
        self._out(f"{buffer.id:<10} {words.size(buffer.size):>10}  {life:<11}  {where}  {uses}".rstrip())
