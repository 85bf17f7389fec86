"""sync_file: a fixed set of fences as a file, so that programs can wait for them and pass them on (sync_file.c)."""

import os
import select
from collections.abc import Iterable, Sequence
from errno import EINVAL, ENOENT

from kdrv.abi import sync_file as abi
from kdrv.core.errors import KernelError
from kdrv.core.file import File, fd_install
from kdrv.core.ioctl import Ioctl
from kdrv.core.kernel import Kernel
from kdrv.core.task import current
from kdrv.core.uaccess import copy_to_user
from kdrv.dma.fence import DmaFence, dma_fence_get_stub
from kdrv.ports.hooks import traced


class SyncFile(File):
    kind = "sync_file"

    def __init__(self, kernel: Kernel, fences: Sequence[DmaFence], name: bytes = b"") -> None:
        super().__init__(kernel, os.O_RDONLY)
        self.ioctls = SYNC_FILE_IOCTLS
        self.fences = fences or [dma_fence_get_stub()]
        self.name = name or _default_name(kernel, self.fences).encode()
        for fence in self.fences:
            fence.callbacks.add(self._on_signal)

    @property
    def signalled(self) -> bool:
        return all(fence.signalled for fence in self.fences)

    def poll(self) -> int:
        return select.POLLIN if self.signalled else 0

    def release(self) -> None:
        for fence in self.fences:
            fence.callbacks.remove(self._on_signal)

    def _on_signal(self) -> None:
        if self.signalled:
            self.poll_wait.wake_up()


def _default_name(kernel: Kernel, fences: Sequence[DmaFence]) -> str:
    if len(fences) > 1:
        return f"dma_fence_array-unbound{kernel.next_id('fence context')}-1"
    timeline = fences[0].timeline
    return f"{timeline.driver}-{timeline.name}{timeline.context}-{fences[0].seqno}"


@traced
async def sync_file_install(kernel: Kernel, fences: Sequence[DmaFence], name: bytes = b"") -> int:
    """A new close-on-exec fd that is ready once all the fences have signalled."""
    with SyncFile(kernel, fences, name) as file:
        return await fd_install(file, cloexec=True)


async def sync_file_get_fences(fd: int, errno: int) -> Sequence[DmaFence]:
    """The fences behind one of the caller's fds. Callers differ in the errno for an fd that is no sync_file."""
    file = await current().fdget(fd)
    if not isinstance(file, SyncFile):
        raise KernelError(errno)
    return file.fences


def dma_fence_unwrap_merge(fences: Sequence[DmaFence]) -> list[DmaFence]:
    """The fewest fences that signal when all of these have: the last pending one of each timeline."""
    pending = sorted((each for each in fences if not each.signalled), key=lambda f: (f.timeline.context, f.seqno))
    latest = {fence.timeline.context: fence for fence in pending}
    return list(latest.values()) or [dma_fence_get_stub(max(fence.timestamp_ns for fence in fences))]


@traced
async def sync_file_ioctl_merge(file: SyncFile, data: abi.sync_merge_data) -> None:
    if data.flags or data.pad:
        raise KernelError(EINVAL)
    fences = dma_fence_unwrap_merge([*file.fences, *await sync_file_get_fences(data.fd2, ENOENT)])
    data.name = _cut(data.name)
    data.fence = await sync_file_install(file.kernel, fences, data.name)


@traced
async def sync_file_ioctl_fence_info(file: SyncFile, info: abi.sync_file_info) -> None:
    if info.flags or info.pad or 0 < info.num_fences < len(file.fences):
        raise KernelError(EINVAL)
    info.status = _first_status(file.fences) if info.num_fences or file.signalled else 0
    if info.num_fences:
        await copy_to_user(info.sync_fence_info, b"".join(map(_fence_info, file.fences)))
    info.name = _cut(file.name)
    info.num_fences = len(file.fences)


@traced
def sync_file_ioctl_set_deadline(file: SyncFile, deadline: abi.sync_set_deadline) -> None:
    """A hint that the work is urgent. None of our devices can go faster."""
    if deadline.pad:
        raise KernelError(EINVAL)


def _first_status(fences: Iterable[DmaFence]) -> int:
    return next((fence.status for fence in fences if fence.status <= 0), 1)


def _fence_info(fence: DmaFence) -> bytes:
    names = _cut(fence.timeline.name.encode()), _cut(fence.timeline.driver.encode())
    return bytes(abi.sync_fence_info(*names, status=fence.status, timestamp_ns=fence.timestamp_ns))


def _cut(name: bytes) -> bytes:
    return name[: abi.SYNC_NAME_LEN - 1]


SYNC_FILE_IOCTLS = (
    Ioctl(abi.SYNC_IOC_MERGE, sync_file_ioctl_merge),
    Ioctl(abi.SYNC_IOC_FILE_INFO, sync_file_ioctl_fence_info),
    Ioctl(abi.SYNC_IOC_SET_DEADLINE, sync_file_ioctl_set_deadline),
)
