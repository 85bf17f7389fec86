"""Lesson 7: NVDLA reads a buffer that another device, played by vgem, is still writing."""

import sys
import threading
import time
from pathlib import Path

from kdrv.abi import dma_buf, drm, vgem
from userspace import nvdla
from userspace.syscalls import Linux

linux = Linux()
camera = linux.open("/dev/dri/card1")
frame = drm.drm_mode_create_dumb(width=32, height=1, bpp=8)
linux.ioctl(camera, drm.DRM_IOCTL_MODE_CREATE_DUMB, frame)
shared = drm.drm_prime_handle(handle=frame.handle, flags=drm.DRM_RDWR)
linux.ioctl(camera, drm.DRM_IOCTL_PRIME_HANDLE_TO_FD, shared)


def sync(edge):
    if "forget" not in sys.argv:
        linux.ioctl(shared.fd, dma_buf.DMA_BUF_IOCTL_SYNC, dma_buf.dma_buf_sync(edge | dma_buf.DMA_BUF_SYNC_WRITE))


# The cache: the CPU's writes go between START and END.
view = linux.mmap(shared.fd, frame.size)
sync(dma_buf.DMA_BUF_SYNC_START)
view[:4] = bytes([1, 2, 3, 4])
sync(dma_buf.DMA_BUF_SYNC_END)
linux.munmap(view)

# The fence: a promise that a write is under way, and will end.
promise = vgem.drm_vgem_fence_attach(handle=frame.handle, flags=vgem.VGEM_FENCE_WRITE)
linux.ioctl(camera, vgem.DRM_IOCTL_VGEM_FENCE_ATTACH, promise)


def finish_once_awaited():
    while "nvdla task" not in Path("/sys/kernel/debug/dma_buf/bufinfo").read_text():
        time.sleep(0.01)
    print("the task is waiting; the camera finishes its frame", flush=True)
    linux.ioctl(camera, vgem.DRM_IOCTL_VGEM_FENCE_SIGNAL, vgem.drm_vgem_fence_signal(fence=promise.out_fence))


threading.Thread(target=finish_once_awaited, daemon=True).start()
net = nvdla.Builder()
with nvdla.load(net.build(net.relu(net.input((4, 1, 1))))) as model:
    print("NVDLA read", model.run(nvdla.SharedInput(shared.fd)).ravel())

linux.close(shared.fd)
linux.ioctl(camera, drm.DRM_IOCTL_GEM_CLOSE, drm.drm_gem_close(handle=frame.handle))
