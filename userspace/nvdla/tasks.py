"""All the tasks of a loadable, decoded."""

from userspace.nvdla.cpu_task import CpuTask, read_cpu_task
from userspace.nvdla.dla_task import DlaTask, read_dla_task
from userspace.nvdla.limits import MAX_OPERATIONS
from userspace.nvdla.loadable import Loadable
from userspace.nvdla.memory import AddressList
from userspace.nvdla.schema import Interface


def decode_tasks(loadable: Loadable) -> list[DlaTask | CpuTask]:
    """In the order in which they run."""
    tasks: list[DlaTask | CpuTask] = []
    limit = MAX_OPERATIONS
    for entry in loadable.schedule():
        read = read_dla_task if entry.interface == Interface.DLA1 else read_cpu_task
        tasks.append(read(AddressList(loadable, entry), limit))
        limit -= len(tasks[-1].operations)
    return tasks
