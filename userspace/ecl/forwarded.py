"""The system calls that a kernel makes through us. The driver has made its pointers point into this process."""

import ctypes
import errno
import os

from kdrv.abi.elcore50.syscalls import Syscall, stat_compat, tms_compat

_LAST_STANDARD_FD = 2


def make_call(number: int, args: list[int]) -> int:
    """The result, or minus the errno."""
    try:
        return (
            _file_call(number, ctypes.c_int32(args[0]).value, *args[1:]) if number in _ON_FDS else _call(number, *args)
        )
    except OSError as error:
        return -(error.errno or errno.EIO)
    except OverflowError:
        return -errno.EINVAL


_ON_FDS = (Syscall.WRITE, Syscall.READ, Syscall.CLOSE, Syscall.FSTAT, Syscall.LSEEK, Syscall.ISATTY)


def _file_call(number: int, fd: int, second: int, third: int) -> int:
    match number:
        case Syscall.WRITE:
            return os.write(fd, ctypes.string_at(second, third))
        case Syscall.READ:
            return _store(second, os.read(fd, third))
        case Syscall.LSEEK:
            return os.lseek(fd, ctypes.c_int32(second).value, third)
        case Syscall.ISATTY:
            return int(os.isatty(fd))
        case Syscall.FSTAT:
            _store(second, _stat_record(os.fstat(fd)))
        case Syscall.CLOSE if 0 <= fd <= _LAST_STANDARD_FD:
            return -errno.EINVAL
        case Syscall.CLOSE:
            os.close(fd)
    return 0


def _call(number: int, first: int, second: int, third: int) -> int:
    match number:
        case Syscall.OPEN:
            return os.open(ctypes.string_at(first), second, third)
        case Syscall.STAT:
            _store(second, _stat_record(os.stat(ctypes.string_at(first))))
        case Syscall.CHDIR:
            os.chdir(ctypes.string_at(first))
        case Syscall.LINK:
            os.link(ctypes.string_at(first), ctypes.string_at(second))
        case Syscall.UNLINK:
            os.unlink(ctypes.string_at(first))
        case Syscall.TIMES:
            ticks = os.sysconf("SC_CLK_TCK")
            *used, elapsed = (round(seconds * ticks) for seconds in os.times())
            _store(first, bytes(tms_compat(*used)))
            return elapsed & 0x7FFF_FFFF
        case Syscall.GET_ENV:
            _store_environment(first, ctypes.c_uint32.from_address(second))
        case _:
            return -errno.ENOSYS
    return 0


def _store(address: int, data: bytes) -> int:
    ctypes.memmove(address, data, len(data))
    return len(data)


def _store_environment(address: int, size: ctypes.c_uint32) -> None:
    block = b"".join(b"%s\0%s\0" % pair for pair in os.environb.items()) + b"\0"
    if address:
        _store(address, block[: size.value])
    size.value = len(block)


def _stat_record(status: os.stat_result) -> bytes:
    names = [field[0] for field in stat_compat._fields_ if not field[0].startswith("spare")]
    return bytes(stat_compat(**{name: int(getattr(status, f"st_{name}")) for name in names}))
