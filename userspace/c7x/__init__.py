"""A client for TI's C7x that uses only system calls: dma-heap buffers, remoteproc attach, and calls over rpmsg.

with c7x.connect() as dsp:
    corner = dsp.rearrange(image, c7x.crop(image, x=0, y=0, width=28, height=28))
"""

from kdrv.abi.c7x.templates import Limit, SaTemplate, SeTemplate, TemplateError
from userspace.c7x.buffer import Buffer
from userspace.c7x.client import Client, connect
from userspace.c7x.copies import Copy, crop, flip, pad, tile, transpose
from userspace.c7x.endpoint import C7xError

__all__ = [
    "Buffer",
    "C7xError",
    "Client",
    "Copy",
    "Limit",
    "SaTemplate",
    "SeTemplate",
    "TemplateError",
    "connect",
    "crop",
    "flip",
    "pad",
    "tile",
    "transpose",
]
