"""Plays NVIDIA's register traces on the hardware model, with no driver in between."""

from fakedev.hw.nvdla.player.bench import Check
from fakedev.hw.nvdla.player.trace import find_script, play

__all__ = ["Check", "find_script", "play"]
