"""Runs one chain: each processor in turn, handing on its output."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from fakedev.hw.nvdla.chains import Chain
from fakedev.hw.nvdla.datapath import cdp, copies, pdp, sdp
from fakedev.hw.nvdla.datapath.conv import Convolution
from fakedev.hw.nvdla.datapath.layer import Array, Layer
from fakedev.hw.nvdla.datapath.memory import Dma
from kdrv.abi.nvdla.config import Config
from kdrv.abi.nvdla.constants import OpType
from kdrv.ports.hardware import DmaBus, HardwareError


class Datapath:
    def __init__(self, config: Config, bus: DmaBus, exact_fp16: bool) -> None:
        self._config = config
        self._bus = bus
        self._convolution = Convolution(exact_fp16)

    def reset(self) -> None:
        self._convolution.reset()

    def run(self, chain: Chain, operations: Mapping[OpType, int | None], poll: Callable[[], None]) -> None:
        """`poll` is called now and then, and raises if the work is no longer wanted."""
        layers = [
            Layer(self._config, op_type, operation, chain.units, Dma(self._bus, op_type, operation), poll)
            for op_type, operation in operations.items()
        ]
        for layer in layers:
            with _blamed(layer):
                self._check(layer)
        stream = None
        with np.errstate(all="ignore"):
            for layer in layers:
                with _blamed(layer):
                    stream = self._process(chain, layer, stream)

    def _check(self, layer: Layer) -> None:
        """What can be refused before the first processor spends time."""
        if layer.op_type not in self._config.processors:
            raise HardwareError(f"{self._config.name} has no {layer.op_type.name}")
        if layer.op_type is OpType.SDP:
            sdp.check_feed(layer)
        elif layer.op_type is OpType.PDP:
            pdp.check_feed(layer)

    def _process(self, chain: Chain, layer: Layer, stream: Array | None) -> Array | None:
        match layer.op_type:
            case OpType.CONV:
                return self._convolution.run(layer)
            case OpType.SDP:
                return sdp.run(layer, stream)
            case OpType.PDP:
                pdp.run(layer, stream)
            case OpType.CDP:
                cdp.run(layer)
            case OpType.RUBIK:
                copies.run_rubik(layer)
            case OpType.BDMA:
                assert chain.launch
                copies.run_bdma(layer, chain.launch.transfers)
        return None


@contextmanager
def _blamed(layer: Layer) -> Iterator[None]:
    """Make errors name the operation."""
    try:
        yield
    except HardwareError as error:
        error.args = (f"{layer}: {error}",)
        raise
    except MemoryError:
        raise HardwareError(f"{layer}: the host has too little memory to run it") from None
