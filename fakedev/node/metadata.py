"""The broker's part in calls that name a file: finding it as the caller would, and describing it as Linux would."""

import ctypes
import errno
import mmap
import os
import re
import stat
import struct
from contextlib import ExitStack, suppress

from fakedev.node import linux
from fakedev.node.private import Kind, device_number, kind_of, signed
from fakedev.node.seccomp import Architecture, Trapped

_PATH_MAX = 4096
_STATFS_SIZE = 120
_DMA_BUF_MAGIC, _ANON_INODE_FS_MAGIC, _TMPFS_MAGIC = 0x444D4142, 0x09041934, 0x01021994
_STATX = struct.Struct("=28sH10sQ80sII120s")
"""Around stx_mode, stx_size and stx_rdev."""
_OWN_FD = re.compile(rb"/(?:proc/(?:thread-)?self|dev)/fd/(\d{1,9})")


def open_subject(call: Trapped) -> int:
    """Our own fd for the file that a call is about."""
    tid, args = call.tid, call.args
    match call.name:
        case "mmap":
            return linux.copy_fd(tid, signed(args[4], 32))
        case "sendfile":
            return linux.copy_fd(tid, signed(args[1], 32))
        case "stat" | "open":
            return _open_path(tid, linux.AT_FDCWD, args[0], 0)
        case "lstat":
            return _open_path(tid, linux.AT_FDCWD, args[0], linux.AT_SYMLINK_NOFOLLOW)
        case "openat":
            return _open_path(tid, signed(args[0], 32), args[1], 0)
        case "newfstatat" | "statx":
            return _open_path(tid, signed(args[0], 32), args[1], args[2 if call.name == "statx" else 3])
        case _:
            return linux.copy_fd(tid, signed(args[0], 32))


def mapped_device(tid: int, address: int) -> int | None:
    """The device of the file that a thread has mapped at an address."""
    with suppress(OSError), open(f"/proc/{tid}/maps", "rb") as maps:
        for line in maps:
            addresses, _, _, device, _ = line.split(maxsplit=4)
            start, end = (int(word, 16) for word in addresses.split(b"-"))
            if address < end:
                return os.makedev(*(int(word, 16) for word in device.split(b":"))) if address >= start else None
    return None


def _open_path(tid: int, directory: int, address: int, at_flags: int) -> int:
    path = _read_path(tid, address) if address else b""
    follow = not at_flags & linux.AT_SYMLINK_NOFOLLOW
    if not path and at_flags & linux.AT_EMPTY_PATH:
        return linux.copy_fd(tid, directory)
    if follow and (own := _OWN_FD.fullmatch(path)):  # "self" would be us
        return linux.copy_fd(tid, int(own[1]))
    flags = os.O_PATH if follow else os.O_PATH | os.O_NOFOLLOW
    with ExitStack() as stack:
        start = None
        if not path.startswith(b"/"):
            in_cwd = directory == linux.AT_FDCWD
            start = os.open(f"/proc/{tid}/cwd", os.O_PATH) if in_cwd else linux.copy_fd(tid, directory)
            stack.callback(os.close, start)
        return os.open(path, flags, dir_fd=start)


def _read_path(tid: int, address: int) -> bytes:
    path = b""
    while b"\0" not in path:
        if len(path) >= _PATH_MAX:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        at = address + len(path)
        path += linux.read_memory(tid, at, mmap.PAGESIZE - at % mmap.PAGESIZE)
    return path.partition(b"\0")[0]


def describe(arch: Architecture, call: Trapped, fd: int, inode: int) -> int:
    """Answer a stat or statfs call on one of our files: what the host says, with the file's type put right."""
    if call.name == "fstatfs":
        address, data = call.args[1], _statfs(arch, fd, inode)
    elif call.name == "statx":
        address, data = call.args[4], _statx(arch, fd, inode, call.args[3])
    else:
        address, data = call.args[2 if call.name == "newfstatat" else 1], _stat(arch, fd, inode)
    linux.write_memory(call.tid, address, data)
    return 0


def _true_values(inode: int, mode: int, size: int) -> tuple[int, int, int]:
    """Mode, size and device number. A file with no name has no type either."""
    if kind_of(inode) == Kind.NODE:
        return stat.S_IFCHR | stat.S_IMODE(mode), 0, device_number(inode)
    return stat.S_IMODE(mode), size, 0


def _stat(arch: Architecture, fd: int, inode: int) -> bytes:
    buffer = ctypes.create_string_buffer(arch.stat.size)
    linux.syscall(arch.syscalls["fstat"], fd, buffer)
    head, mode, owner, _, padding, size, tail = arch.stat.unpack(buffer)
    mode, size, rdev = _true_values(inode, mode, size)
    return arch.stat.pack(head, mode, owner, rdev, padding, size, tail)


def _statx(arch: Architecture, fd: int, inode: int, mask: int) -> bytes:
    buffer = ctypes.create_string_buffer(linux.STATX_SIZE)
    linux.syscall(arch.syscalls["statx"], fd, "", linux.AT_EMPTY_PATH, mask, buffer)
    head, mode, number, size, times, _, _, tail = _STATX.unpack(buffer)
    mode, size, rdev = _true_values(inode, mode, size)
    return _STATX.pack(head, mode, number, size, times, os.major(rdev), os.minor(rdev), tail)


def _statfs(arch: Architecture, fd: int, inode: int) -> bytes:
    buffer = ctypes.create_string_buffer(_STATFS_SIZE)
    linux.syscall(arch.syscalls["fstatfs"], fd, buffer)
    magic = {Kind.NODE: _TMPFS_MAGIC, Kind.BUFFER: _DMA_BUF_MAGIC}.get(Kind(kind_of(inode)), _ANON_INODE_FS_MAGIC)
    struct.pack_into("=Q", buffer, 0, magic)
    return buffer.raw
