"""The tap: reads /dev/fuse, answers all that concerns open files itself, and relays the rest to pyfuse3."""

import errno
import time
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any

import trio

from fakedev.node.private import Kind, kind_of
from fakedev.node.server import fuse, procfs
from fakedev.node.server.calls import Calls, Pending
from fakedev.node.server.context import Context
from fakedev.node.server.files import Files, Handle
from fakedev.node.server.fuse import Opcode, Request, Unmounted
from fakedev.node.server.names import Names, Relay
from fakedev.node.server.pages import HostPageCache
from fakedev.node.server.tickets import Tickets
from fakedev.node.server.view import View
from kdrv.core.errors import KernelError
from kdrv.core.oops import oops

_RELAYED = (Opcode.READLINK, Opcode.STATFS, Opcode.OPENDIR, Opcode.READDIRPLUS, Opcode.RELEASEDIR)
_CHANGING = (
    *(Opcode.SYMLINK, Opcode.MKNOD, Opcode.MKDIR, Opcode.CREATE),
    *(Opcode.UNLINK, Opcode.RMDIR, Opcode.RENAME, Opcode.LINK),
)
_TURN = 0.001
"""How long the tap may answer requests back to back before other tasks get to run."""


class Tap:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._fuse = context.fuse
        self._spinner = context.spinner
        names = Names(context.kernel.tree)
        self._relay = Relay(names)
        self._tickets = Tickets(context)
        self._cache = context.kernel.page_cache = HostPageCache(context, self._tickets)
        self._files = Files(context, names, self._tickets, self._cache)
        self.view = View(context, names)
        self._calls = Calls(context, names, self._files, self._cache, self.view)
        self.unmounted = trio.Event()
        self._handlers: dict[int, Callable[[Request], Pending]] = {
            **dict.fromkeys(_RELAYED, self._pass_on),
            **dict.fromkeys(_CHANGING, self._refuse),
            **dict.fromkeys((Opcode.FORGET, Opcode.BATCH_FORGET), lambda _: None),
            **dict.fromkeys((Opcode.GETATTR, Opcode.SETATTR, Opcode.ACCESS), self._attributes),
            Opcode.INIT: self._init,
            Opcode.FSYNC: self._fsync,
            Opcode.COPY_FILE_RANGE: self._no_copy,
            Opcode.LOOKUP: self._lookup,
            Opcode.OPEN: self._open,
            Opcode.FLUSH: self._flush,
            Opcode.RELEASE: self._release,
            Opcode.READ: self._read,
            Opcode.WRITE: self._write,
            Opcode.IOCTL: self._calls.ioctl,
            Opcode.POLL: self._calls.poll,
            Opcode.INTERRUPT: self._interrupt,
        }

    @property
    def all_closed(self) -> bool:
        return not self._files.handles

    def start(self) -> None:
        self._context.spawn(self._relay.serve)
        self._start_reader()

    async def wind_down(self) -> None:
        """Hear out the programs that have ended, and end the calls of those that have not."""
        calls = self._calls.signals.in_progress
        for task in calls:
            task.signal(fatal=True)
        while calls or self._fuse.has_request():
            await trio.sleep(_TURN)
            calls &= self._calls.signals.in_progress
        await self._cache.collect()

    def _start_reader(self) -> None:
        self._context.spawn(self._read_requests)

    async def _read_requests(self) -> None:
        """Answer requests in order. Most never wait; the first that does keeps this task, and a new one reads on."""
        turn_ends = time.monotonic() + _TURN
        while True:
            try:
                request = self._spinner.receive()
            except Unmounted:
                self.unmounted.set()
                return
            if request and await _did_wait(self._answer(request), self._start_reader):
                return
            if request is None or time.monotonic() > turn_ends:
                await trio.lowlevel.wait_readable(self._fuse.fd)
                turn_ends = time.monotonic() + _TURN

    async def _answer(self, request: Request) -> None:
        try:
            handler = self._handlers.get(request.opcode)
            if handler is None:
                self._fuse.decline(request.unique)
            elif rest := handler(request):
                await rest
        except KernelError as error:
            self._fuse.fail(request.unique, error.errno)
        except Exception as error:
            oops("the node", error)
            self._fuse.fail(request.unique, errno.EIO)

    def _pass_on(self, request: Request) -> Pending:
        return self._relay_message(self._fuse.last_message())

    async def _relay_message(self, message: bytes) -> None:
        self._fuse.send(await self._relay.ask(message))

    def _refuse(self, request: Request) -> None:
        raise KernelError(errno.EACCES)

    async def _init(self, request: Request) -> None:
        message = self._fuse.last_message()
        self._fuse.accept_init(request)
        await self._relay.ask(message)  # pyfuse3 must hear it too, but the terms are ours

    def _lookup(self, request: Request) -> Pending:
        ticket = self._tickets.look_up(bytes(request.body[:-1]), request.tid)
        if ticket is None or (size := self._files.size_of(ticket.inode)) is None:
            return self._pass_on(request)
        self._fuse.reply(request.unique, fuse.entry_out(ticket.inode, size))
        return None

    def _attributes(self, request: Request) -> Pending:
        if kind_of(request.inode) <= Kind.NODE:
            return self._pass_on(request)
        if (size := self._files.size_of(request.inode)) is None:
            raise KernelError(errno.ENOENT)
        if request.opcode != Opcode.GETATTR:
            raise KernelError(errno.EINVAL if request.opcode == Opcode.SETATTR else errno.EACCES)
        self._fuse.reply(request.unique, fuse.attr_out(request.inode, size))
        return None

    def _open(self, request: Request) -> Pending:
        if ticket := self._tickets.redeem(request.inode, request.tid):
            self._fuse.reply(request.unique, self._files.open(Handle(request.inode, ticket.file, ticket.name)))
            return None
        if kind_of(request.inode) > Kind.NODE:
            raise KernelError(errno.ENXIO)  # through /proc/PID/fd; Linux says the same
        return self._calls.open(request, fuse.U32.unpack_from(request.body)[0])

    async def _flush(self, request: Request) -> None:
        """Comes with each close of a buffer's fd, if the sanitizer wants to know which were left to the exit."""
        file = self._files.handles[fuse.U64.unpack_from(request.body)[0]].file
        if file and file.pages and (pid := await self._context.workers.run(procfs.exiting_process, request.tid)):
            self._context.kernel.sanitizer.held_at_exit(file, file.pages, pid)
        self._fuse.reply(request.unique)

    def _release(self, request: Request) -> None:
        self._files.release(fuse.U64.unpack_from(request.body)[0])
        self._fuse.reply(request.unique)

    def _read(self, request: Request) -> Pending:
        handle, offset, size, read_flags, flags = fuse.IO_IN.unpack_from(request.body)
        if read_flags & fuse.READ_LOCKOWNER:  # read(2), and not a page fault
            return self._calls.read(request, self._calls.file(handle), offset, size, flags)
        file, window = self._files.handles[handle].file, self._files.window(request.inode, offset, size)
        if window and file is None:
            self._cache.read_ahead(request.unique, window, offset, size)
        elif window and file and (file.pages or self._cache.lingering.may_have_mapped(file, window.pages)):
            self._cache.read(request.unique, window, offset, size)
        else:
            raise KernelError(errno.EINVAL)
        return None

    def _write(self, request: Request) -> Pending:
        handle, offset, size, write_flags, flags = fuse.IO_IN.unpack_from(request.body)
        data = request.body[fuse.IO_IN.size :]
        if not write_flags & fuse.WRITE_CACHE:  # write(2), and not a dirty page
            return self._calls.write(request, self._calls.file(handle), bytes(data), flags)
        if window := self._files.window(request.inode, offset, size):
            self._cache.write(window, offset, data)
        self._fuse.reply(request.unique, fuse.U32_OUT.pack(size))
        return None

    def _fsync(self, request: Request) -> None:
        if kind_of(request.inode) != Kind.TREE:
            raise KernelError(errno.EINVAL)
        self._fuse.reply(request.unique)

    def _no_copy(self, request: Request) -> None:
        raise KernelError(errno.EINVAL)  # if we declined, the host would copy from its cache instead

    def _interrupt(self, request: Request) -> None:
        self._calls.signals.interrupt(fuse.U64.unpack_from(request.body)[0])


@types.coroutine
def _did_wait(work: Coroutine[Any, Any, None], before_waiting: Callable[[], None]) -> Generator[Any, Any, bool]:
    """`await work`, and tell whether it ever waited. Starting a task for each request would double its cost."""
    waited, outcome = False, None
    try:
        while True:
            trap = work.send(outcome)
            if not waited:
                waited = True
                before_waiting()
            outcome = yield trap  # trio sends its exceptions in as values too
    except StopIteration:
        return waited
