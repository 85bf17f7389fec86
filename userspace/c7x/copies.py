"""Templates for the usual rearrangements of an image. Only its type and shape (rows, columns, channels) matter."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from kdrv.abi.c7x.rpc import copy_params
from kdrv.abi.c7x.templates import VECTOR_BYTES, Limit, SaTemplate, SeTemplate


@dataclass(frozen=True)
class Copy:
    """A job for the copy kernel: the engine reads by one template, and the generator stores by the other."""

    se: SeTemplate
    sa: SaTemplate
    source_base: int = 0
    """Elements from the start of the source to the offset 0 of `se`."""
    target_base: int = 0
    shape: tuple[int, ...] = ()
    """Of the result, for `Client.rearrange`."""

    def to_bytes(self) -> bytes:
        """The kernel's parameters."""
        for name, base in (("source_base", self.source_base), ("target_base", self.target_base)):
            if not 0 <= base < 1 << 32:
                raise ValueError(f"{name} is {base}, but must be from 0 to {(1 << 32) - 1}")
        templates = tuple(self.se.to_bytes()), tuple(self.sa.to_bytes())
        return bytes(copy_params(*templates, self.source_base, self.target_base))


class _Image:
    """An array's measures, in the widest element that a pixel is a whole number of."""

    def __init__(self, image: NDArray[Any]) -> None:
        if image.ndim < 2 or not image.size:
            raise ValueError(f"an image has rows and columns, not the shape {image.shape}")
        self.height, self.width = image.shape[:2]
        self.channels = image.shape[2:]
        pixel_bytes = image.itemsize * math.prod(self.channels)
        self.element = math.gcd(pixel_bytes, 8)
        self.veclen = VECTOR_BYTES // self.element
        self.pixel = pixel_bytes // self.element
        self.row = self.width * self.pixel

    def gather(self, icnt: Sequence[int], dim: Sequence[int], base: int, shape: Sequence[int]) -> Copy:
        """Read by these loops, and store one element after another."""
        dense = [math.prod(icnt[:loop]) for loop in range(1, len(icnt))]
        se = SeTemplate(icnt, dim, self.veclen, element=self.element)
        return Copy(se, SaTemplate(icnt, dense, self.veclen), base, shape=(*shape, *self.channels))


def crop(image: NDArray[Any], *, x: int, y: int, width: int, height: int) -> Copy:
    """image[y : y + height, x : x + width]"""
    of = _Image(image)
    x, y, width, height = map(operator.index, (x, y, width, height))  # numpy's integers would wrap round
    if not (0 <= x < x + width <= of.width and 0 <= y < y + height <= of.height):
        raise ValueError(f"{width} x {height} at ({x}, {y}) is not inside an image of {of.width} x {of.height}")
    return of.gather((width * of.pixel, height), (of.row,), y * of.row + x * of.pixel, (height, width))


def flip(image: NDArray[Any], *, axis: int) -> Copy:
    """Axis 0 turns it upside down, and axis 1 mirrors it."""
    of = _Image(image)
    if axis == 0:
        return of.gather((of.row, of.height), (-of.row,), (of.height - 1) * of.row, image.shape[:2])
    if axis == 1:
        return of.gather((of.pixel, of.width, of.height), (-of.pixel, of.row), of.row - of.pixel, image.shape[:2])
    raise ValueError(f"axis is {axis}, but must be 0 or 1")


def transpose(image: NDArray[Any]) -> Copy:
    """Rows become columns."""
    of = _Image(image)
    return of.gather((of.pixel, of.height, of.width), (of.row, of.pixel), 0, (of.width, of.height))


def tile(image: NDArray[Any], *, width: int, height: int) -> Copy:
    """Cut it into tiles, each stored whole. `result[row, column]` is one tile."""
    of = _Image(image)
    width, height = map(operator.index, (width, height))
    if min(width, height) < 1 or of.width % width or of.height % height:
        raise ValueError(f"tiles of {width} x {height} do not divide an image of {of.width} x {of.height}")
    across, down, run = of.width // width, of.height // height, width * of.pixel
    return of.gather((run, height, across, down), (of.row, run, height * of.row), 0, (down, across, height, width))


def pad(image: NDArray[Any], *, width: int, height: int) -> Copy:
    """Grow it to this size with zeros on the right and below, which the engine's limits supply."""
    of = _Image(image)
    width, height = map(operator.index, (width, height))
    if width < of.width or height < of.height:
        raise ValueError(f"an image of {of.width} x {of.height} cannot be padded to {width} x {height}")
    row, veclen = width * of.pixel, of.veclen
    icnt = veclen, -(-row // veclen), height
    se = SeTemplate(
        icnt, (veclen, of.row), veclen, [Limit(of.row, 1), Limit(of.height * of.row, 2)], element=of.element
    )
    return Copy(se, SaTemplate(icnt, (veclen, row), veclen, [Limit(row, 1)]), shape=(height, width, *of.channels))
