"""The fake machine: boards, hardware models, the FUSE node and the command line.

`kdrv` is the kernel that runs on it, and `userspace` holds programs for it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fakedev.errors import FakedevError

if TYPE_CHECKING:
    from fakedev.board import Board

__all__ = ["Board", "FakedevError"]


def __getattr__(name: str) -> Any:
    # The command line starts faster without trio, and its launcher never needs it.
    if name == "Board":
        return importlib.import_module("fakedev.board").Board
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
