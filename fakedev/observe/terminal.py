"""Writing to standard error from inside a driver, where a closed stream must not become a failure."""

import contextlib
import os
import sys


def write(text: str) -> None:
    if sys.stderr:
        with contextlib.suppress(OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()


def say(message: str) -> None:
    write(f"fakedev: {message}\n")


def is_interactive() -> bool:
    with contextlib.suppress(ValueError):
        return bool(sys.stderr) and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return False
