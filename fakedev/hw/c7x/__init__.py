"""TI's C7x DSP: its streaming address generator, and all that a file of kernels needs. docs/c7x.md is the guide."""

import importlib
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from kdrv.abi.c7x.templates import Limit, SaTemplate, SeTemplate, TemplateError

if TYPE_CHECKING:
    from fakedev.hw.c7x.dsp import Dsp, kernel
    from fakedev.hw.c7x.expansion import expand
    from fakedev.hw.c7x.extent import footprint
    from fakedev.hw.c7x.streams import AddressGenerator, StreamError

__all__ = [
    "AddressGenerator",
    "Dsp",
    "Limit",
    "SaTemplate",
    "SeTemplate",
    "StreamError",
    "TemplateError",
    "expand",
    "footprint",
    "kernel",
]

# These need numpy, which a launcher that has only read the device's options must not import.
_MODULES = MappingProxyType(
    {"AddressGenerator": "streams", "StreamError": "streams", "Dsp": "dsp", "kernel": "dsp"}
    | {"expand": "expansion", "footprint": "extent"}
)


def __getattr__(name: str) -> Any:
    if module := _MODULES.get(name):
        return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
