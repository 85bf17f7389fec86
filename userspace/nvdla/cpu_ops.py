"""Power and softmax, which the hardware lacks, with the roundings of NVIDIA's runtime.

Its C library rounds `expf` and `powf` correctly, and numpy's float32 routines do not; hence the detours by float64.
"""

import numpy as np

from kdrv.abi.nvdla.emu import EmuOp, emu_op_desc
from userspace.nvdla.arrays import Array, round_to_half


def compute(op: emu_op_desc, values: Array) -> Array:
    """The result has the shape and the type of `values`."""
    quantized = values.dtype == np.int8
    with np.errstate(all="ignore"):
        x = values.astype(np.float32)
        if quantized:
            x *= np.float32(op.input_scale_factor)
        y = _power(op, x) if op.op_type == EmuOp.POWER else _softmax(x)
        if not quantized:
            return round_to_half(y)
        scaled = np.nan_to_num(y / np.float32(op.output_scale_factor))
        truncated: Array = np.clip(scaled, -128, 127).astype(np.int8)
        return truncated


def _power(op: emu_op_desc, x: Array) -> Array:
    base = np.float32(op.shift) + np.float32(op.scale) * x
    result: Array = np.power(base.astype(np.float64), op.power).astype(np.float32)
    return result


def _softmax(x: Array) -> Array:
    x = round_to_half(x).astype(np.float32)
    exponentials = np.exp((x - np.fmax.reduce(x, axis=None)).astype(np.float64)).astype(np.float32)
    total = np.cumsum(exponentials)[-1]  # in order: `sum` adds in pairs
    return round_to_half(exponentials / total).astype(np.float32)
