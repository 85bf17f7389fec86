"""Plays NVIDIA's register traces on the hardware model, with no driver in between."""

from fakedev.hw.nvdla.player.bench import Check, Outcome
from fakedev.hw.nvdla.player.trace import find_script, play

__all__ = ["Check", "Outcome", "find_script", "play"]
