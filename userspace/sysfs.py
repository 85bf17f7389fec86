"""The kernel's small text files."""

import os

from userspace.syscalls import Syscalls


def read_pairs(system: Syscalls, path: str, separator: str) -> dict[str, str]:
    """A file that has a name and a value on each line, such as `uevent`."""
    fd = system.open(path, os.O_RDONLY | os.O_CLOEXEC)
    try:
        text = b"".join(iter(lambda: system.read(fd, 4096), b"")).decode()
    finally:
        system.close(fd)
    return {name: value.strip() for name, _, value in (line.partition(separator) for line in text.splitlines())}
