"""Input files of bounded size, and output files that are written whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

StrPath = str | os.PathLike[str]


def read_up_to(path: StrPath, limit: int) -> bytes:
    """The contents of a file or a pipe, or EFBIG if there are more than `limit` bytes."""
    pieces, size = [], 0
    with open(path, "rb") as file:
        known = os.fstat(file.fileno()).st_size
        while max(known, size) <= limit and (piece := file.read(max(known - size, 1 << 20))):
            pieces.append(piece)
            size += len(piece)
    if max(known, size) > limit:
        raise OSError(errno.EFBIG, f"File too large; the limit is {limit >> 20} MiB", os.fspath(path))
    return b"".join(pieces)


def write_whole(path: StrPath, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A file to write, which takes the place of `path` when the block ends. If anything fails, what was there stays."""
    target = Path(path)
    if os.fspath(path).endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if _is_special(target):  # a pipe or a device cannot be replaced
        with _blaming(path, target):
            yield target
        return
    target = target.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with _blaming(path, draft):
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


@contextlib.contextmanager
def _blaming(path: StrPath, written: Path) -> Iterator[None]:
    """Errors name the file as the user did."""
    try:
        yield
    except OSError as error:
        if error.filename not in (None, os.fspath(written)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _is_special(path: Path) -> bool:
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False
