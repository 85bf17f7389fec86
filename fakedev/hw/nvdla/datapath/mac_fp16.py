"""The chip's fp16 multiply-accumulate, bit for bit.

It is block floating point. One step multiplies up to 64 pairs, and shifts each product right, in fours, to line it up
with the step's largest. The shift is applied to the two words that the Booth multiplier has not yet added together, so
a product comes out as its floor or one less. No matrix product can reproduce that; this models the multiplier's gates.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fakedev.hw.nvdla.datapath import floats
from fakedev.hw.nvdla.datapath.memory import Array

_PAIRS = 256
"""Pairs of a pixel and a kernel that take a step together, so that their products stay in the CPU's cache."""

_ROWS = 8
_ROW_BIAS = 0x10000
_ALL_BIASES = 0x55550000
_ABSENT = -64
"""The coarse exponent of a zero: so low that its products are shifted out altogether."""
_ACCUMULATOR_BITS = 39
_FP32_BITS = 24


@dataclass(frozen=True)
class _Operands:
    """fp16 values, taken apart."""

    significand: Array
    """Shifted left by the exponent's two low bits."""
    coarse: Array
    """The exponent's other bits."""
    sign: Array
    """All ones if negative."""

    @classmethod
    def of(cls, bits: Array) -> "_Operands":
        bits = bits.astype(np.uint32, order="C")
        exponent, fraction = bits >> 10 & 31, bits & 0x3FF
        significand = np.where(exponent, (fraction | 0x400) << (exponent & 3), fraction << 1)
        return cls(significand, np.where(significand, (exponent >> 2).astype(np.int32), _ABSENT), -(bits >> 15))


@dataclass(frozen=True)
class _BoothRow:
    """One radix-4 digit of each weight, shifted to its place."""

    magnitude: Array
    pattern: Array
    """XORed onto digit * data: the bias, or ones that negate it."""
    flip: Array
    """XORed on too, where the data is negative."""


def multiply(
    patches: Array, kernels: Array, steps: list[slice], poll: Callable[[], None], fold: Array | None = None
) -> Array:
    """(pixels, depth) by (kernels, depth), both fp16 bits, to fp32 (pixels, kernels, outputs).

    A step's products are summed to one output, or combined into several by the matrix `fold`.
    """
    total = np.zeros((len(patches), len(kernels), 1 if fold is None else fold.shape[1]))
    kernel_count = min(len(kernels), max(_PAIRS // len(patches), 16))
    pixel_count = max(_PAIRS // kernel_count, 1)
    for step in steps:
        for first in range(0, len(kernels), kernel_count):
            poll()
            some = slice(first, first + kernel_count)
            weights = _Operands.of(kernels[some, step])
            rows = _recode(weights)
            for top in range(0, len(patches), pixel_count):
                pixels = slice(top, top + pixel_count)
                total[pixels, some] += _step(_Operands.of(patches[pixels, None, step]), weights, rows, fold)
        total += (_first_nan(kernels[:, step]) + _first_nan(patches[:, step])[:, None])[..., None]
        _round_away(total, _ACCUMULATOR_BITS)
    _round_away(total, _FP32_BITS)
    return total.astype(np.float32)


def _recode(weights: _Operands) -> list[_BoothRow]:
    rows = []
    for place in range(0, 2 * _ROWS, 2):
        code = weights.significand << 1 >> place & 7
        magnitude = np.array([0, 1, 1, 2, 2, 1, 1, 0], np.uint32).take(code)
        flip = np.minimum(magnitude, 1) * (2 * _ROW_BIAS - 1)
        pattern = (-(code >> 2) ^ weights.sign) & flip ^ _ROW_BIAS
        rows.append(_BoothRow(magnitude << place, pattern << place, flip << place))
    return rows


def _step(data: _Operands, weights: _Operands, rows: list[_BoothRow], fold: Array | None) -> Array:
    coarse = data.coarse + weights.coarse
    largest = coarse.max(axis=-1, keepdims=True, initial=0)
    shift = (largest - coarse << 2).view(np.uint32)
    total, carry = _booth(data, rows)
    products = ((total >> shift) + (carry >> shift) - (np.uint32(_ALL_BIASES) >> shift)).view(np.int32)
    sums = products.sum(axis=-1, keepdims=True, dtype=np.int64) if fold is None else products @ fold
    scaled: Array = np.ldexp(sums, 4 * largest - 50)
    return scaled


def _booth(data: _Operands, rows: list[_BoothRow]) -> tuple[Array, Array]:
    """Each product plus `_ALL_BIASES`, as a sum word and a carry word."""
    shape = (len(data.sign), *rows[0].flip.shape)
    significand, sign = (np.broadcast_to(each, shape).copy() for each in (data.significand, data.sign))
    halves = []
    for half in (range(4), range(4, 8)):
        words: list[Array] = []
        for number in half:
            pattern = sign & rows[number].flip
            pattern ^= rows[number].pattern
            word = significand * rows[number].magnitude
            word ^= pattern
            if words:
                word |= words.pop()
            # A negated row is inverted, and its +1 goes in the next word.
            pattern &= 1 << 2 * number
            words += word, pattern
        halves.append(_compress(*_compress(*_compress(*words[:3]), words[3]), words[4]))
    low, high = halves
    return _compress(*_compress(*low, high[0]), high[1])


def _compress(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """A row of full adders: three words to a sum and a carry. It overwrites its arguments."""
    carry = a & b
    a ^= b
    np.bitwise_and(a, c, out=b)
    carry |= b
    carry += carry
    a ^= c
    return a, carry


def _first_nan(bits: Array) -> Array:
    """Each row's first NaN, or 0. A NaN spoils its step even where the other operand is zero."""
    nan = floats.is_nan(bits)
    first = floats.widen(bits[np.arange(len(bits)), nan.argmax(axis=1)], floats.MAC_INFINITY)
    return np.where(nan.any(axis=1), first, 0)


def _round_away(values: Array, bits: int) -> None:
    """Keep so many significant bits of each float64, in place."""
    dropped = 53 - bits
    words = values.view(np.int64)
    words += 1 << dropped - 1
    words &= -1 << dropped
