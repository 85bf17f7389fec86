"""The two generations of surface descriptor.

Until April 2019 a data cube was 28 bytes; then a 32-bit `offset` went in after its address index. Nothing in a task
says which it uses, and containers have the same size in both, so the generation is inferred from the contents.
"""

from collections.abc import Iterable
from types import MappingProxyType

from kdrv.abi.nvdla.constants import MemType, OpType
from kdrv.abi.nvdla.descriptors import dla_data_cube, dla_surface_container

OLD_CUBE = 28
NEW_CUBE = 32

_CUBES = MappingProxyType(
    {OpType.BDMA: 0, OpType.CONV: 5, OpType.SDP: 5, OpType.PDP: 2, OpType.CDP: 2, OpType.RUBIK: 2}
)
_OFFSET_FIELD = 4
_MAX_DIMENSION = 8192


def decode_surface(raw: bytes | memoryview, op_type: OpType, cube_size: int) -> dla_surface_container:
    """One surface container in today's layout, whichever generation `raw` has."""
    data = bytearray(raw)
    if cube_size == OLD_CUBE:
        for cube in range(_CUBES[op_type]):
            at = cube * NEW_CUBE + _OFFSET_FIELD
            data[at:at] = bytes(NEW_CUBE - OLD_CUBE)
    return dla_surface_container.from_buffer_copy(data)


def encode_surface(surface: dla_surface_container, op_type: OpType, cube_size: int) -> bytes:
    """The inverse of `decode_surface`. The old generation has no place for offsets, and drops them."""
    data = bytearray(surface)
    if cube_size == OLD_CUBE:
        for cube in range(_CUBES[op_type]):
            at = cube * OLD_CUBE + _OFFSET_FIELD
            del data[at : at + NEW_CUBE - OLD_CUBE]
    return bytes(data).ljust(dla_surface_container.SIZE, b"\0")


def source_and_destination(surface: dla_surface_container, op_type: OpType) -> tuple[dla_data_cube, dla_data_cube]:
    """The input and output cubes of any operation but BDMA."""
    member = getattr(surface, f"{op_type.name.lower()}_surface")
    return member.src_data, member.dst_data


def likely_cube_sizes(surfaces: Iterable[tuple[OpType, bytes | memoryview]]) -> tuple[int, ...]:
    """The generations under which these containers make most sense: one, or both if they cannot be told apart.

    A task with no cubes at all reads the same in both, and counts as new.
    """
    cubed = [(op_type, raw) for op_type, raw in surfaces if _CUBES[op_type]]
    if not cubed:
        return (NEW_CUBE,)
    scores = {
        size: sum(
            _plausibility(cube)
            for op_type, raw in cubed
            for cube in source_and_destination(decode_surface(raw, op_type, size), op_type)
        )
        for size in (NEW_CUBE, OLD_CUBE)
    }
    return tuple(size for size, score in scores.items() if score == max(scores.values()))


def _plausibility(cube: dla_data_cube) -> int:
    sized = all(0 < side <= _MAX_DIMENSION for side in (cube.width, cube.height, cube.channel))
    if not sized:
        return 0
    strided = cube.type == MemType.HW or cube.line_stride >= cube.width
    return 1 + (cube.type <= MemType.HW) + (cube.reserved0 == 0) + strided
