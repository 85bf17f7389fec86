"""The built-in devices: each wires a driver to its hardware."""
