"""The server's life: boot the kernel, serve it until told to stop, and report."""

import dataclasses
import gc
import importlib
import os
import resource
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import trio

from fakedev.boot import MachineKernel, boot
from fakedev.halt import halt, verdict
from fakedev.machine import Machine
from fakedev.node.mountpoint import Mount
from fakedev.node.process import Channel
from fakedev.node.seccomp import Traps
from fakedev.node.server.context import Context
from fakedev.node.server.tap import Tap
from fakedev.observe.listeners import close_listeners
from kdrv.abi.ioctl import ioc_size
from kdrv.core.syscalls import MMAP

_SWITCH_INTERVAL = 0.0005
"""The loop needs the interpreter back several times per request, also while hardware computes in a thread."""
_WIND_DOWN = 2.0


def traps_for(machine: Machine, kernel: MachineKernel) -> Traps:
    """The system calls that the launcher is to stop."""
    sizes: dict[int, int] = {}
    for request in kernel.fd_requests:  # if drivers share a number, only the smaller struct is sure to be there
        sizes[request.number] = min(request.struct.SIZE, sizes.get(request.number, request.struct.SIZE))
    larger = [(number, size) for number, size in sizes.items() if size > ioc_size(number)]
    fails_mmap = any(fault.point == MMAP.name for fault in kernel.faults)
    return Traps(sorted(sizes), machine.faithful or fails_mmap, machine.faithful, larger)


def serve(
    machine: Machine, mount: Mount, fuse_fd: int, parent: Channel, leave: Callable[[], NoReturn], *, launched: bool
) -> None:
    """Ends by calling `leave`, not by unwinding: a driver or a worker may be in a wait that nothing can cancel."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # hardware has threads of its own, and these would spin as they start
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    kernel = boot(machine)

    async def leave_when_unmounted(tap: Tap) -> None:
        await tap.unmounted.wait()
        if not launched:
            parent.send(status=verdict(machine, kernel, 0))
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
            for module in machine.preload:  # a failure will show when the module is needed
                trio.lowlevel.start_thread_soon(partial(importlib.import_module, module), lambda _: None)
            await trio.lowlevel.wait_readable(parent.socket)
            status = parent.receive().get("status", 0)
            with trio.move_on_after(_WIND_DOWN):
                await tap.wind_down()
            await halt(kernel, all_closed=tap.all_closed)
            status = verdict(machine, kernel, status)
            close_listeners(kernel.hooks)
            parent.send(status=status)
            leave()

    gc.freeze()
    gc.enable()
    trio.run(main)
