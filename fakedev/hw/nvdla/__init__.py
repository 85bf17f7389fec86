"""NVDLA, the hardware: registers and interrupts here, arithmetic in `datapath`, register traces in `player`."""

from fakedev.hw.nvdla.device import Nvdla

__all__ = ["Nvdla"]
