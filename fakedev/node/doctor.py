"""What the node needs of this machine. Each need is tested by trying it, in a child process."""

import os
import signal
import struct
from collections.abc import Callable, Iterator
from ctypes import addressof, create_string_buffer
from dataclasses import dataclass
from shutil import which

from fakedev.errors import FakedevError
from fakedev.node import linux, namespace
from fakedev.node.command import seccomp_problem
from fakedev.node.launcher import refuse_nesting
from fakedev.node.mountpoint import mount_directly, open_fuse_device
from fakedev.node.process import require_pyfuse3
from fakedev.node.seccomp import Traps, install_filter
from fakedev.node.server.fuse import DIRECT_IO_ALLOW_MMAP

_TIME_LIMIT = 10
_INIT_FLAGS = struct.Struct("=52xQ")


@dataclass(frozen=True)
class Finding:
    subject: str
    required: bool
    problem: str | None
    """With its fix. None if all is well."""


def why_unavailable() -> str | None:
    """One line on why `fakedev run` cannot work here, or None if it can."""
    return _attempt(require_pyfuse3, refuse_nesting, namespace.enter_namespaces, _mount, _seccomp, _ptrace)


def examine() -> Iterator[Finding]:
    yield Finding("pyfuse3", True, _attempt(require_pyfuse3, _load_pyfuse3))
    no_device = _attempt(open_fuse_device)
    yield Finding("/dev/fuse", True, no_device)
    no_namespaces = _attempt(refuse_nesting, namespace.enter_namespaces)
    yield Finding("user and mount namespaces", True, no_namespaces)
    if not no_namespaces:  # the rest is tried where the launcher would do it
        yield Finding("seccomp notification", True, _attempt(namespace.enter_namespaces, _seccomp))
        yield Finding("ptrace rights", True, _attempt(namespace.enter_namespaces, _ptrace))
        if not no_device:
            no_mount = _attempt(namespace.enter_namespaces, _mount)
            yield Finding("FUSE mount", True, no_mount)
            if not no_mount:
                yield Finding("DIRECT_IO_ALLOW_MMAP", False, _attempt(namespace.enter_namespaces, _direct_mmap))
    yield Finding("PIDFD_THREAD", False, _attempt(_pidfd_thread))
    yield Finding("fusermount3", False, _attempt(_fusermount))
    yield Finding("ptrace rights for `mount`", False, _attempt(_ptrace_stranger))


def _attempt(*steps: Callable[[], object]) -> str | None:
    """The first failure among steps that may change the process for good."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_TIME_LIMIT)
            for step in steps:
                step()
            os._exit(0)
        except Exception as error:
            os.write(writer, str(error).encode(errors="replace"))
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, encoding="utf-8") as pipe:
        problem = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return problem or (f"the test was killed: {signal.strsignal(-status)}" if status < 0 else None)


def _load_pyfuse3() -> None:
    try:
        import pyfuse3  # noqa: F401
    except ImportError as error:
        raise FakedevError(f"pyfuse3 does not load: {error} (apt install fuse3)") from None


def _mount() -> int:
    try:
        namespace.make_private_dev()
        return mount_directly(namespace.ROOT)[1]
    except OSError as error:
        raise FakedevError(f"cannot mount in our own namespace: {error.strerror} ({namespace.USERNS_FIX})") from None


def _direct_mmap() -> None:
    if not _INIT_FLAGS.unpack_from(os.read(_mount(), 1 << 16).ljust(_INIT_FLAGS.size, b"\0"))[0] & DIRECT_IO_ALLOW_MMAP:
        raise FakedevError("needs Linux 6.6; without it, `read` on a dma-buf or a node gives a buffer's bytes")


def _seccomp() -> None:
    try:
        os.close(install_filter(Traps()))
    except OSError as error:
        raise FakedevError(seccomp_problem(error)) from None


def _look_at_parent() -> None:
    """A client is no descendant of the server, and nor is a parent of its child."""
    sample = create_string_buffer(1)

    def look() -> None:
        linux.read_memory(os.getppid(), addressof(sample), 1)
        with linux.closing(linux.pidfd_open(os.getppid())) as pidfd:
            linux.pidfd_getfd(pidfd, shared)

    with linux.closing(os.open(os.devnull, os.O_RDONLY)) as shared:
        if problem := _attempt(look):
            raise FakedevError(problem)


def _ptrace() -> None:
    try:
        _look_at_parent()
    except FakedevError as error:
        fix = "as root: sysctl kernel.yama.ptrace_scope=1; in Docker: --cap-add SYS_PTRACE"
        raise FakedevError(f"cannot reach a client's memory and fds: {error} ({fix})") from None


def _ptrace_stranger() -> None:
    try:
        _look_at_parent()
    except FakedevError:
        fix = "as root: sysctl kernel.yama.ptrace_scope=0"
        raise FakedevError(f"under `fakedev mount`, requests that hold pointers fail ({fix})") from None


def _pidfd_thread() -> None:
    try:
        os.pidfd_open(os.getpid(), linux.PIDFD_THREAD)
    except OSError:
        raise FakedevError("needs Linux 6.9; without it, a client's main thread must outlive its others") from None


def _fusermount() -> None:
    if not which("fusermount3"):
        raise FakedevError("`fakedev mount` needs it for users other than root (apt install fuse3)")
