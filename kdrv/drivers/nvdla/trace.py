"""What the trace is told of a task as a whole: enough to explain it without the loadable."""

from kdrv.abi.nvdla.config import Config
from kdrv.abi.nvdla.constants import Event
from kdrv.drivers.nvdla.job import Job
from kdrv.drivers.nvdla.network import OPERATION, Network
from kdrv.ports.hooks import Tracepoint

TASK_START = Tracepoint("scheduler", "dla_task_start")
TASK_END = Tracepoint("scheduler", "dla_task_end")
JOB_START = Tracepoint("layer", "job_start")
JOB_END = Tracepoint("layer", "job_end")


def trace_task_start(device: str, config: Config, job: Job) -> None:
    network = job.network
    if TASK_START.enabled:
        addresses = [
            {"fd": entry.fd, "dmabuf": repr(entry.dmabuf), "buffer": entry.dmabuf.pages.name, "offset": entry.offset}
            for entry in job.task
        ]
        count = len(network.operations)
        TASK_START.emit(device=device, config=config.name, operations=count, network=network.desc, addresses=addresses)
        if not network.declaration.retell():
            network.declaration.record(lambda: _declare(network))
    JOB_START.emit(config=config, job=job)


def trace_task_end(errno: int) -> None:
    JOB_END.emit(errno=errno)
    TASK_END.emit(errno=errno)


def _declare(network: Network) -> None:
    for operation in network.operations:
        OPERATION.emit(
            op=operation.index,
            roi=operation.roi,
            processor=operation.type,
            dependency_count=operation.common.dependency_count,
            consumers=[{"op": its.index, "event": _event(event)} for event, its in network.consumers[operation]],
            descriptor=operation.desc,
            surface=operation.surface,
        )


def _event(number: int) -> int:
    """An unchecked task may wait for an event that does not exist."""
    return next((event for event in Event if event == number), number)
