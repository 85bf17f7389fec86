"""NVIDIA's NVDLA driver: a DRM front end and the dla_engine task loop."""
