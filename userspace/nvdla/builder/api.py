"""The builder's public face: one method for each kind of layer."""

import contextlib
import math
import operator
from collections.abc import Iterator, Sequence
from types import MappingProxyType

from numpy.typing import ArrayLike

from kdrv.abi.nvdla.config import CONFIGS
from kdrv.abi.nvdla.constants import PoolMode, Precision
from kdrv.abi.nvdla.emu import EmuOp, emu_op_desc
from userspace.nvdla.builder import sdp
from userspace.nvdla.builder.assemble import assemble
from userspace.nvdla.builder.conv import Options, convolve
from userspace.nvdla.builder.plan import CpuStep, Feature, Plan
from userspace.nvdla.builder.pool import pool
from userspace.nvdla.builder.window import Pair
from userspace.nvdla.errors import NvdlaError
from userspace.nvdla.limits import MAX_OPERATIONS
from userspace.nvdla.loadable import Loadable

_PRECISIONS = MappingProxyType({"int8": Precision.INT8, "int16": Precision.INT16, "float16": Precision.FP16})


class Builder:
    """Makes a loadable for one configuration and one element type: "int8", "int16" or "float16".

    Integer layers add exactly, then multiply by `scale`, round half away from zero and saturate. Sizes, strides and
    paddings are one number or (height, width). A layer that is refused leaves the builder as it was.
    """

    def __init__(self, config: str = "nv_full", dtype: str = "int8") -> None:
        if config not in CONFIGS:
            raise NvdlaError(f"there is no configuration {config!r}; choose from {', '.join(CONFIGS)}")
        offered = [name for name, precision in _PRECISIONS.items() if precision in CONFIGS[config].precisions]
        if dtype not in offered:
            raise NvdlaError(f"{config} has no type {dtype!r}; choose from {', '.join(offered)}")
        self._plan = Plan(CONFIGS[config], _PRECISIONS[dtype], dtype)
        self._inputs: list[Feature] = []

    def input(self, shape: Sequence[int], name: str | None = None) -> Feature:
        """An input of (channels, height, width). `Model.run` takes them in the order of these calls."""
        with self._layer("input"):
            if len(shape) != 3:
                raise NvdlaError(f"the shape is {tuple(shape)}; expected (channels, height, width)")
            channels, height, width = map(operator.index, shape)
            self._inputs.append(self._plan.feature((channels, height, width), name or f"input{len(self._inputs)}"))
            return self._inputs[-1]

    def conv(
        self,
        x: Feature,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        relu: bool = False,
        scale: float = 1,
        compress: bool = False,
    ) -> Feature:
        """Convolve with (kernels, channels, height, width) weights. `compress` stores them without their zeros."""
        with self._layer("conv", x):
            options = Options(stride, padding, dilation, relu, scale, compress)
            return convolve(self._plan, x, self._plan.elements(weights, "the weights"), bias, options)

    def fully_connected(
        self,
        x: Feature,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        relu: bool = False,
        scale: float = 1,
        compress: bool = False,
    ) -> Feature:
        """Multiply by (outputs, inputs) weights, with `x` flattened in C, H, W order. The result is (outputs, 1, 1)."""
        with self._layer("fully_connected", x):
            matrix = self._plan.elements(weights, "the weights")
            if matrix.shape[1:] != (math.prod(x.shape),):
                raise NvdlaError(f"the weights have shape {matrix.shape}; expected (outputs, {math.prod(x.shape)})")
            options = Options(relu=relu, scale=scale, compress=compress)
            return convolve(self._plan, x, matrix.reshape(len(matrix), *x.shape), bias, options)

    def max_pool(self, x: Feature, size: Pair, *, stride: Pair | None = None, padding: Pair = 0) -> Feature:
        """The stride is the window's size unless given. Padding never wins."""
        with self._layer("max_pool", x):
            return pool(self._plan, PoolMode.MAX, x, size, stride, padding)

    def average_pool(self, x: Feature, size: Pair, *, stride: Pair | None = None, padding: Pair = 0) -> Feature:
        """The stride is the window's size unless given. Padding counts as zeros."""
        with self._layer("average_pool", x):
            return pool(self._plan, PoolMode.AVG, x, size, stride, padding)

    def add(self, a: Feature, b: Feature, *, relu: bool = False, scale: float = 1) -> Feature:
        """The element-wise sum of two features of one shape."""
        with self._layer("add", a, b):
            return sdp.add(self._plan, a, b, relu, scale)

    def relu(self, x: Feature) -> Feature:
        """A ReLU by itself. After a layer that has a `relu` argument, that is cheaper."""
        with self._layer("relu", x):
            return sdp.rectify(self._plan, x)

    def softmax(self, x: Feature, *, scale: float = 1) -> Feature:
        """Softmax of a (channels, 1, 1) feature, on the CPU. In int8 it reads `x * scale`, and 127 stands for 1."""
        with self._layer("softmax", x):
            if x.shape[1:] != (1, 1) or self._plan.precision is Precision.INT16:
                raise NvdlaError(f"it takes int8 or float16 of shape (channels, 1, 1), not {x._tensor}")
            sdp.converter(self._plan, scale)  # the same scales are allowed
            op = emu_op_desc(op_type=EmuOp.SOFTMAX, input_scale_factor=scale, output_scale_factor=1 / 127)
            result = self._plan.feature(x.shape)
            self._plan.steps.append(CpuStep(op, x, result))
            return result

    def build(self, *outputs: Feature) -> Loadable:
        """A loadable that runs every layer so far and gives these results, named output0, output1..."""
        with self._layer("build", *outputs):
            if len(set(outputs) - set(self._inputs)) != len(outputs):
                raise NvdlaError("each output must be the result of a different layer")
            if len(self._plan.steps) > MAX_OPERATIONS:
                raise NvdlaError(f"the network has {len(self._plan.steps)} operations; the limit is {MAX_OPERATIONS}")
            loadable = assemble(self._plan, self._inputs, {f"output{i}": x for i, x in enumerate(outputs)})
            loadable.check()
            return loadable

    @contextlib.contextmanager
    def _layer(self, name: str, *sources: Feature) -> Iterator[None]:
        plan = self._plan
        buffers, steps = len(plan.buffers), len(plan.steps)
        try:
            if not all(isinstance(source, Feature) and source in plan.buffers for source in sources):
                raise NvdlaError("it takes only features that this builder returned")
            yield
        except NvdlaError as error:
            del plan.buffers[buffers:], plan.steps[steps:]
            raise NvdlaError(f"{name}: {error}") from None
