"""Ten times the operations, buffers or bytes, against one time."""

from collections.abc import Iterator
from statistics import median

from tools.benchmarks.calls import MIB, c_client
from tools.benchmarks.harness import Result, call, run, scratch

_LIMIT = 12
_ROUNDS = 3

Cost = tuple[float, float]
"""Seconds and megabytes."""


def write_chain(path: str, layers: int) -> None:
    import numpy as np

    from userspace import nvdla

    net = nvdla.Builder()
    x = net.input((32, 8, 8))
    for _ in range(layers):
        x = net.conv(x, np.eye(32).reshape(32, 32, 1, 1))
    net.build(x).write(path)
    np.save(f"{path}.npy", np.ones((32, 8, 8)))


def operations(count: int) -> Cost:
    """A first and a second SUBMIT together, so that checking the task counts too."""
    with scratch() as folder:
        model = folder / "chain.nvdla"
        call(write_chain, str(model), count // 2)
        finished = run("fakedev", "infer", model, f"--input={model}.npy", "--json", "--repeat=2")
    return sum(finished.json["submit_seconds"]), finished.peak_megabytes


def compare(work: str, rounds: list[tuple[Cost, Cost]]) -> Iterator[Result]:
    few, many = ([median(values) for values in zip(*side, strict=True)] for side in zip(*rounds, strict=True))
    yield Result(f"{work}: time", 1000 * many[0], "ms", _LIMIT, 1000 * few[0], "a tenth as many")
    yield Result(f"{work}: memory", many[1], "MB", _LIMIT, few[1], "a tenth as many")


def measure() -> Iterator[Result]:
    yield from compare("4000 operations", [(operations(400), operations(4000)) for _ in range(_ROUNDS)])
    with c_client() as client:

        def cost(work: str, amount: int) -> Cost:
            finished = run("fakedev", "run", "--", client, work, amount)
            return finished.json, finished.peak_megabytes

        for title, work, tenth in (("4000 buffers", "many_buffers", 400), ("320 MiB", "fill_buffer", 32 * MIB)):
            yield from compare(title, [(cost(work, tenth), cost(work, 10 * tenth)) for _ in range(_ROUNDS)])
