"""A runtime for NVDLA loadables that uses only system calls, and a builder that makes loadables from numpy weights.

with nvdla.load("model.nvdla") as model:
    scores = model.run(nvdla.read_image("digit.png", model.inputs[0]))
"""

import importlib
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from userspace.nvdla.errors import NvdlaError
from userspace.nvdla.loadable import Loadable
from userspace.nvdla.tensor import Tensor

if TYPE_CHECKING:
    from userspace.nvdla.builder.api import Builder
    from userspace.nvdla.builder.plan import Feature
    from userspace.nvdla.images import read_image
    from userspace.nvdla.runtime import Model, SharedInput, load, pack
    from userspace.nvdla.tensor_files import read_tensor, write_tensor

__all__ = [
    "Builder",
    "Feature",
    "Loadable",
    "Model",
    "NvdlaError",
    "SharedInput",
    "Tensor",
    "load",
    "pack",
    "read_image",
    "read_tensor",
    "write_tensor",
]

# These need numpy, whose threads would stop a program that has only read a loadable from starting a node.
_ON_DEMAND = MappingProxyType(
    {
        "Builder": "builder.api",
        "Feature": "builder.plan",
        "Model": "runtime",
        "SharedInput": "runtime",
        "load": "runtime",
        "pack": "runtime",
        "read_image": "images",
        "read_tensor": "tensor_files",
        "write_tensor": "tensor_files",
    }
)


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
