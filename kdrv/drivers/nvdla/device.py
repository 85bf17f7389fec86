"""One NVDLA: its engine, its queue of tasks, and the loop that runs one of them (nvdla_core_callbacks.c)."""

from collections import Counter
from dataclasses import dataclass
from errno import EINTR, EIO, ETIMEDOUT
from functools import partial

import trio

from kdrv.abi.nvdla.config import Config
from kdrv.abi.nvdla.constants import Destination
from kdrv.core.errors import KernelError
from kdrv.core.wait import Completion
from kdrv.dma.mapping import BusAddressSpace
from kdrv.drivers.nvdla.errors import TaskError
from kdrv.drivers.nvdla.job import Job
from kdrv.drivers.nvdla.network_cache import NetworkCache
from kdrv.drivers.nvdla.scheduler import DlaEngine, NvdlaHardware
from kdrv.drivers.nvdla.task import dla_data_write, dla_get_dma_address
from kdrv.drivers.nvdla.trace import trace_task_end, trace_task_start
from kdrv.drivers.nvdla.validate import dla_validate_task
from kdrv.ports.hardware import HardwareError
from kdrv.ports.hooks import traced


@dataclass(frozen=True)
class Parameters:
    """The driver's module parameters."""

    validate: bool = True
    cube_size: int | None = None
    """The descriptor generation, if it is not to be detected."""


class NvdlaDevice:
    def __init__(
        self, config: Config, hardware: NvdlaHardware, bus: BusAddressSpace, parameters: Parameters, stats: Counter[str]
    ) -> None:
        self.config = config
        self.hardware = hardware
        self.bus = bus
        check = partial(dla_validate_task, config) if parameters.validate else None
        self.networks = NetworkCache(parameters.cube_size, check)
        self.engine = DlaEngine(config, hardware, stats)
        self.queue = trio.StrictFIFOLock()
        """Held by the submit whose task is on the engine."""
        self._event_notifier = Completion()
        hardware.irq.request_irq(self.nvdla_engine_isr)

    @traced
    def nvdla_engine_isr(self) -> None:
        self.engine.dla_isr_handler()
        self._event_notifier.complete()

    @traced
    async def nvdla_task_submit(self, job: Job) -> None:
        """Run one task to its end. The caller holds `queue`. After any failure the device is as good as new."""
        engine = self.engine
        trace_task_start(self.bus.name, self.config, job)
        try:
            self._event_notifier.reinit()
            engine.dla_execute_task(job)
            while not engine.dla_process_events():
                await self._wait_for_interrupt()
            if engine.stat_records:
                await self._write_statistics(job)
        except BaseException as error:
            trace_task_end(error.errno if isinstance(error, KernelError) else EINTR)
            self.hardware.reset()
            engine.stats["resets"] += 1
            raise
        finally:
            engine.dla_clear_task()
        trace_task_end(0)
        engine.stats["tasks"] += 1

    async def _wait_for_interrupt(self) -> None:
        try:
            await self._event_notifier.wait_for_completion(self.hardware)
        except HardwareError as error:
            raise TaskError(f"hardware error: {error}", EIO) from None
        except KernelError:
            waits = "; ".join(self.engine.describe())
            raise TaskError(f"the task is stuck, with the hardware idle: {waits}", ETIMEDOUT) from None

    async def _write_statistics(self, job: Job) -> None:
        records = b"".join(self.engine.stat_records[operation] for operation in job.network.operations)
        try:
            stat_list = dla_get_dma_address(job.task, job.network.desc.stat_list_index, Destination.PROCESSOR)
            await dla_data_write(job.task, stat_list, records)
        except TaskError as error:
            raise TaskError(f"network descriptor: stat_list_index: {error.strerror}") from None

    def show_state(self) -> str:
        """For debugfs."""
        lines = [
            f"configuration: {self.config.name}",
            f"state: {'running' if self.queue.locked() else 'idle'}",
            f"tasks waiting: {self.queue.statistics().tasks_waiting}",
            f"operations left: {len(self.engine.unfinished)}",
            *self.engine.describe(),
        ]
        return "".join(f"{line}\n" for line in lines)
