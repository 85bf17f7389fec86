"""Decoding and checking a network once, however often it is submitted."""

from collections.abc import Callable, Hashable

import trio

from kdrv.drivers.nvdla.descriptor_lists import DescriptorLists
from kdrv.drivers.nvdla.job import Job
from kdrv.drivers.nvdla.network import Network
from kdrv.drivers.nvdla.task import NvdlaTask
from kdrv.ports.hooks import traced

_KEPT_OPERATIONS = 4096
_KEPT_NETWORKS = 16


class NetworkCache:
    """The key is everything that the verdict depends on: each descriptor byte, and each entry's size and offset."""

    def __init__(self, cube_size: int | None, check: Callable[[Job], None] | None) -> None:
        self._cube_size = cube_size
        self._check = check
        self._accepted: dict[Hashable, Network] = {}

    @traced
    async def decode_and_check(self, lists: DescriptorLists, task: NvdlaTask) -> Network:
        key = lists, tuple((entry.dmabuf.size, entry.offset) for entry in task)
        # In a worker, so that other programs are answered meanwhile.
        network = self._accepted.pop(key, None) or await trio.to_thread.run_sync(self._accept, lists, task)
        self._accepted[key] = network
        while len(self._accepted) > 1 and self._is_full():
            del self._accepted[next(iter(self._accepted))]
        return network

    def _accept(self, lists: DescriptorLists, task: NvdlaTask) -> Network:
        network = Network(lists, self._cube_size)
        if self._check:
            self._check(Job(task, network))
        return network

    def _is_full(self) -> bool:
        operations = sum(len(network.operations) for network in self._accepted.values())
        return operations > _KEPT_OPERATIONS or len(self._accepted) > _KEPT_NETWORKS
