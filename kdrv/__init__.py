"""What the kernel does: files, dma-buf, DRM and drivers, under Linux's own names."""
