"""A dma-buf as programs see it: how one is exported, and the ioctls on its fd."""

from collections.abc import Callable
from errno import EINVAL

from kdrv.abi import dma_buf as abi
from kdrv.core.errors import KernelError
from kdrv.core.ioctl import Ioctl
from kdrv.core.kernel import Kernel
from kdrv.core.mm import Pages, UserAddress
from kdrv.core.uaccess import strndup_user
from kdrv.dma.dma_buf import DmaBuf, dma_buf_begin_cpu_access, dma_buf_end_cpu_access
from kdrv.dma.fence import DmaResv
from kdrv.ports.hooks import traced


@traced
async def dma_buf_sync(dmabuf: DmaBuf, sync: abi.dma_buf_sync) -> None:
    if sync.flags & ~(abi.DMA_BUF_SYNC_RW | abi.DMA_BUF_SYNC_END) or not sync.flags & abi.DMA_BUF_SYNC_RW:
        raise KernelError(EINVAL)
    access = dma_buf_end_cpu_access if sync.flags & abi.DMA_BUF_SYNC_END else dma_buf_begin_cpu_access
    await access(dmabuf, write=bool(sync.flags & abi.DMA_BUF_SYNC_WRITE))


@traced
async def dma_buf_set_name(dmabuf: DmaBuf, name: UserAddress) -> None:
    dmabuf.name = (await strndup_user(name, abi.DMA_BUF_NAME_LEN)).decode(errors="surrogateescape")


DMA_BUF_IOCTLS = (
    Ioctl(abi.DMA_BUF_IOCTL_SYNC, dma_buf_sync),
    Ioctl(abi.DMA_BUF_SET_NAME_A, dma_buf_set_name, raw=True),
    Ioctl(abi.DMA_BUF_SET_NAME_B, dma_buf_set_name, raw=True),
)


@traced
def dma_buf_export(
    kernel: Kernel,
    pages: Pages,
    exp_name: str,
    flags: int,
    on_release: Callable[[], None],
    *,
    resv: DmaResv | None = None,
    priv: object = None,
) -> DmaBuf:
    """Wrap pages as a dma-buf, with one reference. `flags` has the access mode of all its fds.

    The exporter keeps the pages until `on_release`. If this fails, `on_release` is not called.
    """
    dmabuf = DmaBuf(kernel, flags, exp_name, pages, on_release, resv, priv)
    dmabuf.ioctls = DMA_BUF_IOCTLS
    return dmabuf


def dma_buf_init(kernel: Kernel) -> None:
    kernel.declare_ioctls(DMA_BUF_IOCTLS)
