"""Where a driver meets hardware (registers, interrupts, DMA) and its observers (trace, fault, log)."""
