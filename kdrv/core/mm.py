"""Memory: the pages of a buffer, mappings of them, and the cache between them and a program."""

import mmap
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from errno import ENOMEM
from typing import TYPE_CHECKING, NewType

from kdrv.core.errors import KernelError
from kdrv.core.kref import Kref
from kdrv.core.task import current_origin

if TYPE_CHECKING:
    from kdrv.core.file import File

PAGE_SIZE = mmap.PAGESIZE
_MAP_NORESERVE = 0x4000

UserAddress = NewType("UserAddress", int)
"""A pointer in the calling program. The kernel follows it only with copy_from_user and copy_to_user."""

KernelAddress = NewType("KernelAddress", int)
"""A kernel virtual address, as dma_buf_vmap gives. It means nothing to a device or to a program."""


def page_align(size: int) -> int:
    return -(-size // PAGE_SIZE) * PAGE_SIZE


class Pages:
    """The bytes of one buffer. They start as zeros, and use memory only once touched."""

    def __init__(self, size: int, name: str, memory: memoryview | None = None) -> None:
        self.size = size
        self.name = name
        """What messages call the buffer."""
        self.label = ""
        """What a program has called it."""
        self.origin = current_origin()
        self.memory = _anonymous(size) if memory is None else memory
        self.foreign = memory is not None
        """The memory is a program's own, which it can change without going through a mapping of ours."""

    @property
    def names(self) -> tuple[str, str]:
        return self.name, self.label

    def expect_dense(self, start: int, size: int) -> None:
        """A hint that all of a range is about to be used. Huge pages then save the host a fault on each small one."""
        if not self.foreign and isinstance(self.memory.obj, mmap.mmap) and start < self.size:
            with suppress(OSError):
                self.memory.obj.madvise(mmap.MADV_HUGEPAGE, start, size)


def _anonymous(size: int) -> memoryview:
    try:
        return memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE))
    except (OSError, OverflowError) as error:
        raise KernelError(ENOMEM) from error


@dataclass(frozen=True)
class Vma:
    """One mapping (struct vm_area_struct). It holds one reference to `owner`, which keeps the pages."""

    owner: Kref
    pages: Pages
    start: int
    """Where in the pages it starts."""
    length: int

    def close(self) -> None:
        self.owner.put()


class PageCache:
    """Whatever keeps copies of pages on a program's behalf.

    This one keeps none: an in-process program maps the pages themselves. The FUSE node replaces it, because there
    the host's page cache stands between program and buffer, as a CPU's cache does on a board.
    """

    async def reclaim(self, buffers: Iterable[Pages]) -> None:
        """Bring in what programs have written so far, and make them see what the pages hold from now on."""

    def forget(self, pages: Pages) -> None:
        """The buffer is being freed."""

    def may_stay_mapped(self, file: "File", offset: int, owner: Kref, pages: Pages) -> None:
        """`file` is losing its right to map `pages` at `offset`, but a mapping made earlier may remain.

        A cache that cannot see munmap takes a reference to `owner`, and holds it until it knows better.
        """

    async def collect(self) -> None:
        """Drop the references of `may_stay_mapped` whose mappings are gone."""
