"""What a processor works with while it runs one layer."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from fakedev.hw.nvdla.datapath.memory import Array, Dma
from fakedev.hw.nvdla.fields import Fields
from kdrv.abi.nvdla.config import Config
from kdrv.abi.nvdla.constants import OpType, Precision
from kdrv.ports.hardware import HardwareError
from kdrv.ports.hooks import Tracepoint

__all__ = ["Array", "Block", "Layer", "require", "require_equal"]

OUTPUT = Tracepoint("layer", "output")

Block = tuple[int, slice, slice]
"""Part of a cube: one image of the batch, some rows, some columns."""


@dataclass(frozen=True)
class Layer:
    config: Config
    op_type: OpType
    operation: int | None
    units: Mapping[str, Fields]
    """The registers of the whole chain."""
    dma: Dma
    poll: Callable[[], None]

    def __str__(self) -> str:
        name = self.op_type.name.lower()
        return name if self.operation is None else f"op {self.operation} ({name})"

    def precision(self, fields: Fields, name: str) -> Precision:
        precision = fields.choice(name, Precision)
        if precision not in self.config.precisions:
            raise HardwareError(f"{fields.unit} {name} is {precision.name.lower()}; {self.config.name} is int8 only")
        return precision

    def atom(self, precision: Precision) -> int:
        """Elements in one memory atom."""
        return self.config.atom_size // precision.size

    def lanes(self, channels: int, precision: Precision) -> int:
        return channels + -channels % self.atom(precision)

    def show_output(self, values: Array, channels: int) -> None:
        """For those who watch layers. `values` is (batch, height, width, lanes), and fp16 is given as its bits."""
        if OUTPUT.enabled:
            cube = (values.view("<f2") if values.dtype == "<u2" else values)[..., :channels]
            OUTPUT.emit(op=self.operation, processor=self.op_type, values=cube)

    def blocks(self, shape: tuple[int, ...], budget: int) -> Iterator[Block]:
        """Cut (batch, height, width, ...) into even blocks of about `budget` elements, polling before each."""
        batch, height, width = shape[:3]
        pixels = max(budget // math.prod(shape[3:]), 1)
        rows = math.ceil(height / math.ceil(height / max(pixels // width, 1)))
        for image in range(batch):
            for top in range(0, height, rows):
                for left in range(0, width, pixels):
                    self.poll()
                    yield image, slice(top, top + rows), slice(left, left + pixels)


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise HardwareError(complaint)


def require_equal(what: str, **by_unit: object) -> None:
    """Units that work together must be told the same, or one waits for ever for the other."""
    if len(set(by_unit.values())) > 1:
        told = ", ".join(f"{unit} has {getattr(value, 'name', value)}" for unit, value in by_unit.items())
        raise HardwareError(f"the units disagree about {what}: {told}")
