"""Giving a new board the listeners that its Machine asks for."""

from collections.abc import Callable

from fakedev.machine import DEFAULT_DEVICE, Machine
from fakedev.observe.events import parse_categories
from fakedev.observe.listeners import listen
from fakedev.observe.recorder import Recorder
from fakedev.observe.tracefile import TraceWriter
from kdrv.ports.hooks import Hooks, LogLevel, Tracepoint

PRINTK = Tracepoint("log", "printk")


def attach(machine: Machine, hooks: Hooks) -> None:
    """Raises FakedevError, before any file is replaced, if an option is wrong."""
    chosen = parse_categories(machine.trace_categories)
    if machine.trace is not None:
        writer = TraceWriter(machine.trace, devices=machine.devices or (DEFAULT_DEVICE,), categories=str(chosen))
        listen(hooks, Recorder(writer.write, chosen, writer.close))
    if hooks.log:
        hooks.log = _traced_log(hooks.log)


def _traced_log(log: Callable[[LogLevel, str], None]) -> Callable[[LogLevel, str], None]:
    def both(level: LogLevel, message: str) -> None:
        PRINTK.emit(level=level, message=message)
        log(level, message)

    return both
