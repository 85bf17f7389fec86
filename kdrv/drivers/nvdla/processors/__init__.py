"""From descriptors to registers, one module for each processor. Sizes and strides are mostly stored minus one."""

from kdrv.drivers.nvdla.processors.base import Processor
from kdrv.drivers.nvdla.processors.bdma import Bdma
from kdrv.drivers.nvdla.processors.cdp import Cdp
from kdrv.drivers.nvdla.processors.conv import Conv
from kdrv.drivers.nvdla.processors.pdp import Pdp
from kdrv.drivers.nvdla.processors.rubik import Rubik
from kdrv.drivers.nvdla.processors.sdp import Sdp

PROCESSORS: tuple[type[Processor], ...] = (Bdma, Conv, Sdp, Pdp, Cdp, Rubik)
