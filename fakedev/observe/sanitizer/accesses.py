"""Who touches a buffer's pages, and when: the CPU's writes against the device's DMA."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from fakedev.observe.sanitizer.findings import Findings
from fakedev.observe.sanitizer.pages import PageTables, Shadow, page_range
from kdrv.core.mm import PAGE_SIZE, Pages

SHADOW_LIMIT = 64 << 10
THOROUGH_SHADOW_LIMIT = 64 << 20
"""Each task compares the shadows of its buffers twice, so that large ones have a shadow only on request."""


@dataclass(eq=False)
class _Task:
    buffers: frozenset[Pages]
    bus: object
    by_device: set[tuple[Pages, int, int]] = field(default_factory=set)
    by_cpu: dict[Pages, set[int]] = field(default_factory=dict)


class Accesses:
    def __init__(self, findings: Findings, *, thorough: bool) -> None:
        self._report = findings.report
        self._shadow_limit = THOROUGH_SHADOW_LIMIT if thorough else SHADOW_LIMIT
        self._page_tables = PageTables()
        self._tasks: tuple[_Task, ...] = ()  # replaced whole, since workers read it
        self._shadows: dict[Pages, Shadow] = {}
        self._unsynced: WeakKeyDictionary[Pages, set[int]] = WeakKeyDictionary()
        self._checked: WeakKeyDictionary[Pages, set[tuple[int, int]]] = WeakKeyDictionary()
        """Reads that `_check_written` has seen. What was written once stays written."""

    def cpu_wrote(self, pages: Pages, written: Collection[int], *, needs_sync: bool) -> None:
        if needs_sync:
            self._unsynced.setdefault(pages, set()).update(written)
        for task in self._tasks:
            if pages in task.buffers:
                task.by_cpu.setdefault(pages, set()).update(written)

    def flushed(self, pages: Pages) -> None:
        self._compare(pages)
        self._unsynced.pop(pages, None)

    def direct_mapping(self, pages: Pages, change: int, *, needs_sync: bool) -> None:
        if pages.size > self._shadow_limit:
            return
        self._compare(pages)
        shadow = self._shadows.get(pages) or self._shadows.setdefault(pages, Shadow(pages.memory))
        shadow.mappings[needs_sync] += change
        if not shadow.mappings.total():
            del self._shadows[pages]

    @contextmanager
    def task(self, buffers: Iterable[Pages], bus: object) -> Iterator[None]:
        task = _Task(frozenset(buffers), bus)
        for pages in self._shadows.keys() & task.buffers:
            self._compare(pages)
        self._tasks += (task,)
        try:
            yield
        finally:
            for pages in self._shadows.keys() & task.buffers:
                self._compare(pages)
            self._tasks = tuple(other for other in self._tasks if other is not task)
            self._finish(task)

    def device_access(self, bus: object, pages: Pages, start: int, end: int, *, write: bool) -> None:
        if write and (shadow := self._shadows.get(pages)):
            shadow.by_device.add(page_range(start, end))
        for task in self._tasks:
            if pages in task.buffers:
                task.by_device.add((pages, start, end))
                if not write and start < end:
                    self._check_synced(pages, start, end, task)
                    self._check_written(pages, start, end, exact=task.bus is bus)
            elif task.bus is bus:
                access = f"{'wrote' if write else 'read'} bytes {start} to {end}"
                self._report("dma_out_of_bounds", f"the device {access}, but the buffer is not its task's", pages)

    def _compare(self, pages: Pages) -> None:
        if (shadow := self._shadows.get(pages)) and (changed := shadow.changes(pages.memory)):
            # With mappings of both kinds there is no telling which was used.
            self.cpu_wrote(pages, changed, needs_sync=not shadow.mappings[False])
        if shadow and shadow.by_device and not any(pages in task.buffers for task in self._tasks):
            shadow.by_device = set()

    def _finish(self, task: _Task) -> None:
        for pages, start, end in sorted(task.by_device, key=lambda access: access[1:]) if task.by_cpu else ():
            if (page := _first_among(task.by_cpu.get(pages), start, end)) is not None:
                self._report("busy_write", f"the CPU wrote {_place(page)} while a task was using it", pages)

    def _check_synced(self, pages: Pages, start: int, end: int, task: _Task) -> None:
        page = _first_among(self._unsynced.get(pages), start, end)
        if page is not None and page not in task.by_cpu.get(pages, ()):  # which would be a busy_write
            cause = "written through the dma-buf's mapping with no DMA_BUF_IOCTL_SYNC (END, WRITE) since"
            self._report("missing_sync", f"the device read {_place(page)}, {cause}", pages)

    def _check_written(self, pages: Pages, start: int, end: int, *, exact: bool) -> None:
        """A stride may skip the pages in between. Unless it is `exact`, a read may also end far beyond its data."""
        checked = self._checked.get(pages) or self._checked.setdefault(pages, set())
        if (start, end) in checked:
            return
        checked.add((start, end))
        span = page_range(start, end)
        unwritten = partial(self._page_tables.never_written, pages.memory)
        if exact:
            page = next(filter(unwritten, (span[0], span[-1])), None)
        else:
            page = span[0] if all(map(unwritten, span)) else None
        if page is not None:
            message = f"the device read bytes {start} to {end}, but nobody has written {_place(page)}"
            self._report("unwritten_read", message, pages)


def _first_among(written: set[int] | None, start: int, end: int) -> int | None:
    return next((page for page in page_range(start, end) if page in written), None) if written else None


def _place(page: int) -> str:
    return f"the page at offset {page * PAGE_SIZE:#x}"
