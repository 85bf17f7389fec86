"""Bus address spaces, dma-buf and fences."""
