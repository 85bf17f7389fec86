"""One operation, from its descriptor through its registers to its interrupt."""

import textwrap
from collections.abc import Iterator
from itertools import groupby

from fakedev.observe.explain import words, work
from fakedev.observe.explain.listing import Output, is_bad_news
from fakedev.observe.explain.model import Operation, Step, Task
from fakedev.observe.explain.table import columns
from fakedev.observe.explain.world import View, World

_WIDTH = 110
_DATA_HEADING = ("", "CxHxW", "bytes", "offset", "where")


class OperationStory(View):
    def __init__(self, out: Output, task: int, index: int) -> None:
        self._out = out
        self._number = task
        self._index = index
        self.task: Task | None = None
        self._unclaimed: list[Step] = []
        self._steps: dict[Operation, list[Step]] = {}
        """For each of its ROIs."""

    @property
    def found(self) -> bool:
        return bool(self._steps)

    def step(self, step: Step) -> None:
        if not step.task or step.task.number != self._number:
            return
        self.task, event = step.task, step.event
        if event.name == "dla_get_dma_address" or (event.category == "register" and event.fields["unit"] != "GLB"):
            self._unclaimed.append(step)  # the next scheduler event says whose it is
            return
        claimed: list[Step] = []
        if event.category == "scheduler":
            claimed, self._unclaimed = self._unclaimed, []
        about = step.task.runs[-1] if is_bad_news(step) and step.task.runs else step.operations
        for operation in about:
            if operation.index == self._index:
                self._steps.setdefault(operation, []).extend([*claimed, step])

    def finish(self, world: World) -> None:
        for operation, steps in self._steps.items():
            assert self.task
            self._tell(self.task, operation, steps[1:])

    def _tell(self, task: Task, operation: Operation, steps: list[Step]) -> None:
        shapes = f"{work.shape(operation, 'src_data')} -> {work.shape(operation, 'dst_data')}"
        what = ", ".join(filter(None, [shapes * (operation.processor != "bdma"), work.details(operation)]))
        self._out(f"{operation} of task {task.number}: {what}", "strong")
        self._section("Why it waited", list(work.reasons(task, operation)))
        settings = "  ".join(f"{name}={words.value(name, it)}" for name, it in work.settings(operation.descriptor))
        self._section("Its descriptor, but for the zeros", textwrap.wrap(settings, _WIDTH))
        self._section("Its data", list(columns([_DATA_HEADING, *work.data(task, operation)], "<<>><")))
        self._section("What happened", list(_folded(steps)))

    def _section(self, title: str, lines: list[str]) -> None:
        if lines:
            self._out("")
            self._out(title, "strong")
            for line in lines:
                self._out(f"  {line}")


def _folded(steps: list[Step]) -> Iterator[str]:
    """A table is loaded by hundreds of writes to one register, which make one line."""
    for _, alike in groupby(steps, lambda step: _register(step) or step.position):
        first, *rest = alike
        indent = "  " * (first.event.category in ("register", "address", "dma"))
        if len(rest) > 3:
            yield f"{indent}{words.sentence(first)}, and {len(rest)} more values"
        else:
            yield from (indent + words.sentence(step) for step in (first, *rest))


def _register(step: Step) -> str:
    return words.register(step.event.fields) if step.event.name == "dla_reg_write" else ""
