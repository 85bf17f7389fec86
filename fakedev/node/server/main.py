"""The server's life: boot the kernel, serve it until told to stop, and report."""

import dataclasses
import gc
import resource
import sys
from collections.abc import Callable
from typing import NoReturn

import trio

from fakedev.boot import boot
from fakedev.machine import Machine
from fakedev.node.mountpoint import Mount
from fakedev.node.process import Channel
from fakedev.node.seccomp import Traps
from fakedev.node.server.context import Context
from fakedev.node.server.tap import Tap
from fakedev.observe.listeners import close_listeners
from kdrv.core.kernel import Kernel

_SWITCH_INTERVAL = 0.0005
"""The loop needs the interpreter back several times per request, also while hardware computes in a thread."""
_WIND_DOWN = 2.0


def traps_for(machine: Machine, kernel: Kernel) -> Traps:
    """The system calls that the launcher is to stop."""
    requests = sorted({request.number for request in kernel.fd_requests})
    return Traps(requests, every_mmap=machine.faithful, metadata=machine.faithful)


def final_report(machine: Machine, kernel: Kernel, status: int) -> int:
    """Runs once CMD has ended and all that it held is released. Gives the status that fakedev exits with."""
    return status


def serve(
    machine: Machine, mount: Mount, fuse_fd: int, parent: Channel, leave: Callable[[], NoReturn], *, launched: bool
) -> None:
    """Ends by calling `leave`, not by unwinding: a driver or a worker may be in a wait that nothing can cancel."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    kernel = boot(machine)

    async def leave_when_unmounted(tap: Tap) -> None:
        await tap.unmounted.wait()
        close_listeners(kernel.hooks)
        leave()

    async def main() -> None:
        async with kernel.running(), trio.open_nursery() as nursery:
            tap = Tap(Context(kernel, mount, fuse_fd, nursery, launched=launched))
            tap.start()
            nursery.start_soon(leave_when_unmounted, tap)
            try:
                await tap.view.update()
            except OSError as error:
                parent.send(error=f"cannot lay the devices over /dev and /sys: {error}")
                leave()
            parent.send(traps=dataclasses.asdict(traps_for(machine, kernel)))
            await trio.lowlevel.wait_readable(parent.socket)
            status = parent.receive().get("status", 0)
            with trio.move_on_after(_WIND_DOWN):
                await tap.wind_down()
            status = final_report(machine, kernel, status)
            close_listeners(kernel.hooks)
            parent.send(status=status)
            leave()

    gc.freeze()
    gc.enable()
    trio.run(main)
