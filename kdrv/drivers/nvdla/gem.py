"""The driver's three buffer ioctls (nvdla_gem.c)."""

from errno import EINVAL

from kdrv.abi.nvdla import uapi
from kdrv.drm.file import DrmFile, drm_gem_handle_create, drm_gem_handle_delete, drm_gem_object_lookup
from kdrv.drm.gem import drm_gem_create_mmap_offset, drm_gem_object_create
from kdrv.ports.hooks import traced


@traced
async def nvdla_gem_create(file: DrmFile, args: uapi.nvdla_gem_create_args) -> None:
    with await drm_gem_object_create(file.dev, args.size) as obj:
        args.handle = drm_gem_handle_create(file, obj)
    file.dev.stats["buffers created"] += 1


@traced
def nvdla_gem_map_offset(file: DrmFile, args: uapi.nvdla_gem_map_offset_args) -> None:
    with drm_gem_object_lookup(file, args.handle, EINVAL) as obj:
        args.offset = drm_gem_create_mmap_offset(obj)


@traced
def nvdla_gem_destroy(file: DrmFile, args: uapi.nvdla_gem_destroy_args) -> None:
    drm_gem_handle_delete(file, args.handle)
