"""Watching a board: traces, their narration, layer outputs, faults and findings."""
