"""NVDLA's interfaces: ioctls, task descriptors, registers and hardware configurations."""
