"""What the commands that act as an NVDLA program share: where they run, and how they report the library's errors."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

from fakedev.errors import FakedevError
from fakedev.machine import Machine
from userspace.nvdla import NvdlaError
from userspace.syscalls import Linux, Syscalls


@contextlib.contextmanager
def user_errors() -> Iterator[None]:
    """Turn a bad file or a failed system call into one line."""
    try:
        yield
    except BrokenPipeError:
        raise
    except NvdlaError as error:
        raise FakedevError(str(error)) from None
    except OSError as error:
        cause = error.strerror or str(error)
        raise FakedevError(f"{error.filename}: {cause}" if error.filename else cause) from None


def inside_node() -> bool:
    return "FAKEDEV_ROOT" in os.environ


def rerun_under_node(machine: Machine, arguments: Sequence[str]) -> NoReturn:
    """Start a node and run `fakedev ARGUMENTS` under it. This process must not have imported numpy."""
    from fakedev.node.launcher import launch

    sys.exit(launch(machine, [sys.executable, "-P", "-m", "fakedev", *arguments]))


@contextlib.contextmanager
def kernel(machine: Machine, in_process: bool) -> Iterator[Syscalls]:
    """A board of our own, or the node that this process runs under."""
    if in_process:
        from fakedev.board import Board

        with Board.from_machine(machine) as board:
            yield board
        if board._status:
            sys.exit(board._status)
    elif options := machine.as_arguments():
        raise FakedevError(f"the node is already running, so give {' '.join(options)} to `fakedev run` instead")
    else:
        yield Linux()
