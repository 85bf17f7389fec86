"""The system calls that reach a driver: from FUSE's requests and the broker's messages to `kdrv.core.syscalls`."""

import errno
import hmac
import os
from collections.abc import Awaitable, Coroutine
from functools import partial
from typing import Any, TypeVar

from fakedev.node import private
from fakedev.node.private import Answer, Kind, Message, Op, kind_of, signed
from fakedev.node.server import fuse
from fakedev.node.server.client import Argument, ClientTask, TrappedTask
from fakedev.node.server.context import Context
from fakedev.node.server.files import Files, Handle
from fakedev.node.server.fuse import Request
from fakedev.node.server.names import Names
from fakedev.node.server.pages import HostPageCache
from fakedev.node.server.signals import Signals
from fakedev.node.server.user_addresses import UserAddresses
from fakedev.node.server.view import View
from fakedev.observe.mappings import USER_MAP
from kdrv.core import syscalls
from kdrv.core.errors import KernelError
from kdrv.core.file import File
from kdrv.core.tree import Attribute, CharDevice

_T = TypeVar("_T")
Pending = Coroutine[Any, Any, None] | None
"""The rest of the work on a request, if it may have to wait."""


class Calls:
    def __init__(self, context: Context, names: Names, files: Files, cache: HostPageCache, view: View) -> None:
        self._context = context
        self._fuse = context.fuse
        self._names = names
        self._files = files
        self._cache = cache
        self._view = view
        self.signals = Signals(context)
        self._user_addresses = UserAddresses(context, files)
        self._trapped: dict[int, TrappedTask] = {}
        self._exclusive: set[int] = set()

    async def open(self, request: Request, flags: int) -> None:
        if request.tid in self._exclusive:
            self._exclusive.remove(request.tid)
            flags |= os.O_EXCL
        kernel, path = self._context.kernel, self._names.path_of(request.inode)
        node = kernel.tree.entries.get(path)
        if not isinstance(node, CharDevice | Attribute):
            raise KernelError(errno.ENOENT)
        file = syscalls.sys_open(kernel, self._task(request), path, node, flags)
        await self._settle()
        self._fuse.reply(request.unique, self._files.open(Handle(request.inode, file)))

    async def read(self, request: Request, file: File, offset: int, size: int, flags: int) -> None:
        task = self._task(request)
        _follow_flags(file, flags)
        if kind_of(request.inode) == Kind.TREE:
            syscalls.sys_lseek(task, file, offset, os.SEEK_SET)
        data = await self._run(task, syscalls.sys_read(task, file, size))
        self._fuse.reply(request.unique, data[:size])

    async def write(self, request: Request, file: File, data: bytes, flags: int) -> None:
        task = self._task(request)
        _follow_flags(file, flags)
        written = await self._run(task, syscalls.sys_write(task, file, data))
        self._fuse.reply(request.unique, fuse.U32_OUT.pack(written))

    def poll(self, request: Request) -> None:
        number, poll_handle, flags = fuse.POLL_IN.unpack_from(request.body)
        handle, file = self._files.handles[number], self.file(number)
        if flags & fuse.POLL_SCHEDULE_NOTIFY and not handle.on_change:
            handle.on_change = partial(self._fuse.notify_poll, poll_handle)
            file.poll_wait.add(handle.on_change)
        self._fuse.reply(request.unique, fuse.U32_OUT.pack(syscalls.sys_poll(file)))

    def ioctl(self, request: Request) -> Pending:
        handle, number, address, given, room = fuse.IOCTL_IN.unpack_from(request.body)
        data = bytes(request.body[fuse.IOCTL_IN.size : fuse.IOCTL_IN.size + given])
        if number == private.REQUEST and hmac.compare_digest(data[: private.SECRET_SIZE], self._context.mount.secret):
            return self._private(request, handle, Message.decode(data))
        if kind_of(request.inode) == Kind.TREE:
            raise KernelError(errno.ENOTTY)
        return self._ioctl(self._task(request, Argument(address, data, room)), self.file(handle), number, address)

    def file(self, handle: int) -> File:
        if file := self._files.handles[handle].file:
            return file
        raise KernelError(errno.EBADF)

    def _task(self, request: Request, argument: Argument | None = None) -> ClientTask:
        return ClientTask(self._context, self._files, request.unique, request.tid, argument)

    async def _run(self, task: ClientTask, call: Awaitable[_T]) -> _T:
        end = self.signals.begin(task)
        try:
            return await call
        finally:
            end()
            if self._view.outdated or self._cache.stale:
                await self._settle()

    async def _settle(self) -> None:
        """What a call changed must show by the time it returns."""
        if self._view.outdated:
            await self._view.update()
        if self._cache.stale:
            await self._cache.drop_stale()

    async def _ioctl(self, task: ClientTask, file: File, number: int, address: int) -> None:
        if USER_MAP.enabled:
            await self._user_addresses.look(task.pid)
        try:
            result = await self._run(task, syscalls.sys_ioctl(task, file, number, address))
        except KernelError as error:
            result = -error.errno
        task.finish_ioctl(result)

    def _private(self, request: Request, handle: int, message: Message) -> Pending:
        if message.op == Op.RESUME:
            self._trapped[message.call_id].resume(request.unique, signed(message.args[0]))
            return None
        task = TrappedTask(self._context, self._files, request.unique, message.tid)
        if message.op == Op.IDENTIFY:
            task.tell(Answer(handle))
        elif message.op == Op.EXCLUSIVE:
            self._exclusive.add(message.tid)
            task.tell(Answer())
        else:
            return self._trapped_call(task, self.file(handle), message)
        return None

    async def _trapped_call(self, task: TrappedTask, file: File, message: Message) -> None:
        self._trapped[message.call_id] = task
        try:
            if message.op == Op.IOCTL:
                number, address, room, _ = message.args
                task.argument = Argument(address, message.data, room)
                await self._ioctl(task, file, number, address)
            elif message.op == Op.MMAP:
                await self._mmap(task, file, *message.args)
                task.tell(Answer())
            else:
                task.tell(Answer(syscalls.sys_lseek(task, file, signed(message.args[0]), signed(message.args[1], 32))))
        except KernelError as error:
            task.tell(Answer(-error.errno))
        except BaseException:
            task.tell(Answer(-errno.EIO))  # the request that is waiting may no longer be the one that the tap knows
            raise
        finally:
            del self._trapped[message.call_id]

    async def _mmap(self, task: ClientTask, file: File, offset: int, length: int, prot: int, flags: int) -> None:
        """Ask the driver's permission. The host makes the mapping, and keeps the file open for it."""
        if self._cache.lingering.holds_at(offset):
            await self._cache.collect()  # the errno depends on whether the object is really still there
        vma = syscalls.sys_mmap(task, file, signed(offset), length, signed(prot, 32), signed(flags, 32))
        self._cache.lingering.note_mapping(file, vma.pages)
        syscalls.sys_munmap(vma)


def _follow_flags(file: File, flags: int) -> None:
    """FUSE does not report fcntl, but each read and write brings the flags as they are now."""
    file.flags = file.flags & ~os.O_NONBLOCK | flags & os.O_NONBLOCK
