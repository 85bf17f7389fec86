"""The DRM core: ioctl dispatch, GEM, PRIME and mmap offsets."""
