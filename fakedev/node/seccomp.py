"""The seccomp filter that stops a few of CMD's system calls, and the listener through which the broker answers them."""

import ctypes
import fcntl
import mmap
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from fakedev.errors import FakedevError
from fakedev.node import linux
from kdrv.abi.dma_heap import DMA_HEAP_IOCTL_ALLOC


@dataclass(frozen=True)
class Architecture:
    audit: int
    syscalls: Mapping[str, int]
    stat: struct.Struct
    """struct stat, cut into: what precedes st_mode, st_mode, what follows, st_rdev, what follows, st_size, the rest."""


def architecture() -> Architecture:
    machine = os.uname().machine
    if machine == "x86_64":
        numbers = {"open": 2, "stat": 4, "fstat": 5, "lstat": 6, "lseek": 8, "mmap": 9, "ioctl": 16, "fstatfs": 138}
        numbers |= {"openat": 257, "newfstatat": 262, "seccomp": 317, "statx": 332}
        numbers |= {"mremap": 25, "sendfile": 40, "remap_file_pages": 216, "splice": 275}
        return Architecture(0xC000003E, numbers, struct.Struct("=24sI12sQ0sq88s"))
    if audit := {"aarch64": 0xC00000B7, "riscv64": 0xC00000F3}.get(machine):
        numbers = {"ioctl": 29, "fstatfs": 44, "openat": 56, "lseek": 62, "newfstatat": 79, "fstat": 80, "mmap": 222}
        numbers |= {"seccomp": 277, "statx": 291, "mremap": 216, "sendfile": 71, "remap_file_pages": 234, "splice": 76}
        return Architecture(audit, numbers, struct.Struct("=16sI12sQ8sq72s"))
    raise FakedevError(f"the node needs x86_64, aarch64 or riscv64, and this machine is {machine}")


@dataclass(frozen=True)
class Traps:
    """What the server wants to have stopped."""

    requests: Sequence[int] = ()
    """The ioctls that return an fd."""
    every_mmap: bool = False
    """All mappings of files, and not only those that can reach a node's buffers."""
    metadata: bool = False
    """The stat calls and lseek."""
    struct_sizes: Sequence[tuple[int, int]] = ()
    """Each request whose struct is larger than its number says, with the true size."""


class _Test(NamedTuple):
    """Holds if a 32-bit word of struct seccomp_data, masked, equals `value`; or, if not `equal`, differs from it."""

    offset: int
    mask: int
    value: int
    equal: bool = True


_NR, _ARCH, _ALL = 0, 4, 0xFFFFFFFF
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_INSTRUCTION = struct.Struct("=HBBI")
_SET_MODE_FILTER = 1
_FLAG_SPEC_ALLOW, _FLAG_NEW_LISTENER, _FLAG_WAIT_KILLABLE_RECV = 4, 8, 32
_APERTURE_GAP = 16 << 20
"""The least distance between two of a node's buffers."""
_METADATA_CALLS = ("stat", "lstat", "fstat", "newfstatat", "statx", "fstatfs", "lseek")


def _low(argument: int) -> int:
    return 16 + 8 * argument


def _rules(traps: Traps) -> Iterator[tuple[str, list[_Test]]]:
    """A call is stopped if all the tests of one of its rules hold."""
    for request in traps.requests:
        # DRM ignores a request's size and direction, and a dma-heap its type. Only the low 32 bits ever count.
        for mask in (0x0000FFFF, 0xFFFF00FF) if request == DMA_HEAP_IOCTL_ALLOC.number else (0x0000FFFF,):
            yield "ioctl", [_Test(_low(1), mask, request & mask)]
    of_file = _Test(_low(3), mmap.MAP_ANONYMOUS, 0)
    if traps.every_mmap:
        yield "mmap", [of_file]
    for argument in (1, 5):  # a node's buffers start at 4 GiB, which takes an offset or a length of half that
        yield "mmap", [of_file, _Test(_low(argument) + 4, _ALL, 0, equal=False)]
        yield "mmap", [of_file, _Test(_low(argument), 1 << 31, 1 << 31)]
    # The other ways to a neighbour's pages, which a node's open files all share in the host's cache.
    yield from ((name, []) for name in ("sendfile", "splice", "remap_file_pages"))
    yield "mremap", [_Test(_low(2) + 4, _ALL, 0, equal=False)]
    yield "mremap", [_Test(_low(2), _ALL & -_APERTURE_GAP, 0, equal=False)]
    for name, argument in (("open", 1), ("openat", 2)):  # FUSE hides O_EXCL; without O_CREAT it is meant for a device
        yield name, [_Test(_low(argument), os.O_EXCL | os.O_CREAT | os.O_DIRECTORY, os.O_EXCL)]
    if traps.metadata:
        yield from ((name, []) for name in _METADATA_CALLS)


def _program(arch: Architecture, traps: Traps) -> bytes:
    code = [(_LOAD, 0, 0, _ARCH), (_JUMP_IF_EQUAL, 1, 0, arch.audit), (_RETURN, 0, 0, _ALLOW)]
    for name, conditions in _rules(traps):
        if name in arch.syscalls:
            tests = [_Test(_NR, _ALL, arch.syscalls[name]), *conditions]
            for done, test in enumerate(tests, 1):
                to_next_rule = 3 * (len(tests) - done) + 1
                jumps = (0, to_next_rule) if test.equal else (to_next_rule, 0)
                code += [(_LOAD, 0, 0, test.offset), (_AND, 0, 0, test.mask), (_JUMP_IF_EQUAL, *jumps, test.value)]
            code.append((_RETURN, 0, 0, _NOTIFY))
    code.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(_INSTRUCTION.pack(*instruction) for instruction in code)


def install_filter(traps: Traps) -> int:
    """Put this process and all its descendants under the filter, and give the listener's fd."""
    arch = architecture()
    code = _program(arch, traps)
    buffer = ctypes.create_string_buffer(code, len(code))
    program = struct.pack("HP", len(code) // _INSTRUCTION.size, ctypes.addressof(buffer))
    # Without WAIT_KILLABLE_RECV a signal ends the caller's wait while its call is being served.
    flags = _FLAG_NEW_LISTENER | _FLAG_WAIT_KILLABLE_RECV | _FLAG_SPEC_ALLOW
    return linux.syscall(arch.syscalls["seccomp"], _SET_MODE_FILTER, flags, program)


class Trapped(NamedTuple):
    """A system call that is waiting for its answer."""

    id: int
    tid: int
    name: str
    args: Sequence[int]


_RECV, _SEND, _ADDFD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")
_RESPONSE = struct.Struct("=QqiI")
_NEW_FD = struct.Struct("=QIIII")
_FLAG_CONTINUE = _SYNC_WAKE_UP = 1


class Listener:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._names = {number: name for name, number in architecture().syscalls.items()}
        with suppress(OSError):  # Linux 6.6; it only saves time
            fcntl.ioctl(fd, _SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> Trapped:
        """Wait for a call. ENOENT if its caller went away first, or if no process is left under the filter."""
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(self.fd, _RECV, buffer)
        call_id, tid, number, *args = _NOTIFICATION.unpack(buffer)
        return Trapped(call_id, tid, self._names[number], args)

    def answer(self, call: Trapped, result: int | None) -> None:
        """End a call with a value or a negative errno. With None, the host carries it out after all."""
        fields = (0, 0, _FLAG_CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
        with suppress(FileNotFoundError):  # the caller was killed
            fcntl.ioctl(self.fd, _SEND, _RESPONSE.pack(call.id, *fields))

    def install_fd(self, call: Trapped, fd: int, *, cloexec: bool) -> int:
        """Give the caller its lowest free fd for one of our open files."""
        return int(fcntl.ioctl(self.fd, _ADDFD, bytearray(_NEW_FD.pack(call.id, 0, fd, 0, os.O_CLOEXEC * cloexec))))
