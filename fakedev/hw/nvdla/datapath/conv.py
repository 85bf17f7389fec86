"""The convolution pipeline after its buffer: CSC picks the operands, CMAC multiplies, and CACC accumulates."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fakedev.hw.nvdla.datapath import fixed, floats, mac_fp16, winograd
from fakedev.hw.nvdla.datapath.cbuf import ConvolutionBuffer
from fakedev.hw.nvdla.datapath.cdma import pad_value
from fakedev.hw.nvdla.datapath.layer import Array, Layer, require, require_equal
from fakedev.hw.nvdla.datapath.memory import DTYPES, check_size
from fakedev.hw.nvdla.datapath.weights import Decoder, Kernels, Layout, Mode
from fakedev.hw.nvdla.fields import Fields
from kdrv.abi.nvdla.constants import Precision

MAX_MACS = 1 << 37
"""In one layer: a few seconds of BLAS, and 70 times the whole of ResNet-18."""

_PATCH_BLOCK = 1 << 20
"""Elements of the unrolled input that go into one matrix product."""


class Convolution:
    def __init__(self, exact_fp16: bool) -> None:
        self._decoder = Decoder(exact_fp16)
        self._buffer = ConvolutionBuffer()

    def reset(self) -> None:
        self._buffer = ConvolutionBuffer()

    def run(self, layer: Layer) -> Array:
        """What CACC hands to SDP: whole numbers within int32, or fp32."""
        csc, layout = layer.units["CSC"], _layout(layer)
        size = (csc.count("batches"), csc.count("dataout_height"), csc.count("dataout_width"))
        macs = math.prod(size) * layout.kernels * layout.depth
        require(macs <= MAX_MACS, f"the layer has {macs} MACs; the model's limit is {MAX_MACS}")
        data, kernels = self._buffer.load(layer, layout, self._decoder)
        data = _expected_input(csc, data, layout)
        if layout.mode is Mode.WINOGRAD:
            sums = winograd.convolve(layer, data, kernels, size)
        else:
            sums = _convolve(layer, _windows(csc, data, kernels, size), kernels)
        if spare := layer.lanes(layout.kernels, layout.precision) - layout.kernels:
            sums = np.concatenate([sums, np.zeros((*size, spare), sums.dtype)], axis=3)
        output = sums if layout.precision is Precision.FP16 else _truncate(layer.units["CACC"], sums)
        layer.show_output(output, layout.kernels)
        return output


def _layout(layer: Layer) -> Layout:
    """The kernels' shape, once it is clear that the five units agree."""
    cdma, csc, cacc = (layer.units[name] for name in ("CDMA", "CSC", "CACC"))
    units = [layer.units[name] for name in ("CDMA", "CSC", "CMAC_A", "CMAC_B", "CACC")]
    for name in ("conv_mode", "proc_precision"):
        require_equal(name, **{unit.unit: unit[name] for unit in units})
    for name in ("datain_format", "weight_format", "weight_kernel", "batches"):
        require_equal(name, CDMA=cdma[name], CSC=csc[name])
    for name in ("dataout_width", "dataout_height"):
        require_equal(name, CSC=csc.count(name), CACC=cacc.count(name))
    mode = Mode.WINOGRAD if csc["conv_mode"] else Mode.IMAGE if csc["datain_format"] else Mode.DIRECT
    precision, config = layer.precision(csc, "proc_precision"), layer.config
    shape = (csc.count(f"weight_{name}") for name in ("kernel", "height_ext", "width_ext", "channel_ext"))
    kernels, height, width, channels = shape
    group = config.kernel_group(precision)
    layout = Layout(mode, precision, kernels, height, width, channels, group, config.atomic_c, extension=1)
    if mode is Mode.WINOGRAD:
        require(config.winograd, f"{config.name} has no Winograd")
        require(channels % 4 == 0, f"Winograd needs a multiple of 4 channels, not {channels}")
        return replace(layout, height=4, width=4)
    if mode is Mode.IMAGE:
        extension = 1 << csc["y_extension"]
        require(width == 1, f"image kernels have their columns folded into channels, but weight_width_ext is {width}")
        require(
            extension == 1 or (extension <= 4 and extension * channels <= config.atomic_c),
            f"{extension} kernel rows of {channels} channels do not fit in one MAC step",
        )
        return replace(layout, extension=extension)
    return layout


def _expected_input(csc: Fields, data: Array, layout: Layout) -> Array:
    """The part of the buffer that CSC reads."""
    batch, height, width, lanes = data.shape
    rows, channels = csc.count("datain_height_ext"), csc.count("datain_channel_ext")
    require(data.dtype == DTYPES[layout.precision], "the data kept for data_reuse has another precision")
    require_equal("the batch", CBUF=batch, CSC=csc.count("batches"))
    require(rows <= height, f"CSC waits for {rows} rows of input, but the buffer gets {height}")
    if layout.mode is Mode.IMAGE:
        return data[:, :rows]
    require_equal("the input's width", CBUF=width, CSC=csc.count("datain_width_ext"))
    require(channels <= lanes, f"CSC reads {channels} channels, but the buffer gets {lanes}")
    if layout.channels != channels:
        steps = [math.ceil(count / layout.atomic_c) for count in (channels, layout.channels)]
        require(
            layout.mode is Mode.DIRECT and steps[0] == steps[1],
            f"the input has {channels} channels, but the kernels have {layout.channels}",
        )
    return data[:, :rows, :, : min(channels, layout.channels)]


def _as_operands(data: Array, kernels: Kernels) -> Array:
    """In a form that converts to the type of the kernels' matrix by assignment."""
    widens = kernels.layout.precision is Precision.FP16 and kernels.matrix.dtype.kind == "f"
    return floats.widen(data, floats.MAC_INFINITY) if widens else data


def _windows(csc: Fields, data: Array, kernels: Kernels, size: tuple[int, int, int]) -> Array:
    """A view of the padded input as (batch, height, width, kernel row, kernel column, channel)."""
    layout = kernels.layout
    batch, height, width = size
    down, across = csc.count("conv_y_stride_ext"), csc.count("conv_x_stride_ext")
    if layout.mode is Mode.IMAGE:
        # A line is a run of samples that CDMA has padded, and a kernel row is a stretch of it.
        data = data.reshape(batch, data.shape[1], -1, 1)
        across *= csc.count("datain_channel_ext")
        left, row_gap, column_gap, reach, lanes = 0, 1, 1, layout.channels, 1
    else:
        left, row_gap, column_gap = csc["pad_left"], csc.count("y_dilation_ext"), csc.count("x_dilation_ext")
        reach, lanes = (layout.width - 1) * column_gap + 1, layout.channels
    shape = (batch, (height - 1) * down + (layout.height - 1) * row_gap + 1, (width - 1) * across + reach, lanes)
    padded = _pad(csc, data, kernels, shape, left)
    image, row, column, lane = padded.strides
    strides = (image, row * down, column * across, row * row_gap, column * column_gap, lane)
    return as_strided(padded, (*size, layout.height, layout.width, layout.channels), strides, writeable=False)


def _pad(csc: Fields, data: Array, kernels: Kernels, shape: tuple[int, ...], left: int) -> Array:
    """Only the top and left padding are given: whatever else lies outside the input is padding too."""
    check_size("padded input", shape)
    precision, top, channels = kernels.layout.precision, csc["pad_top"], data.shape[3]
    padded = np.empty(shape, kernels.matrix.dtype)
    inside = padded[:, top : top + data.shape[1], left : left + data.shape[2], :channels]
    if inside.size != padded.size:
        padded[...] = _as_operands(np.array(pad_value(csc, precision), DTYPES[precision]), kernels)
        padded[..., channels:] = 0
    inside[...] = _as_operands(data[:, : inside.shape[1], : inside.shape[2]], kernels)
    return padded


def _convolve(layer: Layer, windows: Array, kernels: Kernels) -> Array:
    matrix, parts = kernels.matrix, kernels.parts
    exact = matrix.dtype.kind != "f"
    dtype = np.float32 if exact else np.float64 if len(parts) > 1 else matrix.dtype
    sums = np.empty((*windows.shape[:3], len(matrix)), dtype)
    for block in layer.blocks(windows.shape, _PATCH_BLOCK):
        patches = np.ascontiguousarray(windows[block]).reshape(-1, matrix.shape[1])
        out = sums[block].reshape(len(patches), -1)  # a view: a block is whole rows, or part of one
        if exact:
            out[...] = mac_fp16.multiply(patches, matrix, kernels.layout.steps(), layer.poll)[..., 0]
        elif len(parts) == 1:
            np.matmul(patches, matrix.T, out=out)
        else:
            out[...] = 0
            for part in parts:
                out += patches[:, part] @ matrix[:, part].T
    return sums


def _truncate(cacc: Fields, sums: Array) -> Array:
    shift = cacc["clip_truncate"]
    if sums.dtype == np.float32 and not shift:
        return sums  # float32 is used only below 2^24
    sums = fixed.rescale(fixed.saturate(sums.astype(np.float64, copy=False), 48), fixed.multiplier(1, shift))
    low, high = fixed.limits(32)
    cacc.results["sat_count"] = int(np.count_nonzero((sums < low) | (sums > high)))
    return fixed.saturate(sums, 32)
