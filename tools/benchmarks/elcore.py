"""ElcoreCL through the node: what a launch costs, whether cores overlap, and what a sparse buffer costs."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tools.benchmarks.harness import ROOT, Result, call, median_seconds, run, scratch

_EXAMPLES = ROOT / "userspace/ecl/examples"
_BUSY = 'void busy(unsigned turns) { while (turns--) __asm__ volatile(""); }\n'
_TURNS = 100_000_000


def empty_launch(elf: str) -> float:
    """From the call of a kernel to the end of the wait for its event."""
    from userspace import ecl

    with ecl.Context([0]) as ctx:
        queue, nothing = ecl.CommandQueue(ctx), ecl.Program(ctx, Path(elf)).nothing
        return median_seconds(lambda: nothing(queue).wait(), 500)


def two_kernels(elf: str) -> list[float]:
    """On two cores, and on one."""
    from userspace import ecl

    with ecl.Context([0, 1]) as ctx:
        first, second, busy = ecl.CommandQueue(ctx, 0), ecl.CommandQueue(ctx, 1), ecl.Program(ctx, Path(elf)).busy

        def both(other: ecl.CommandQueue) -> float:
            return median_seconds(lambda: [each.wait() for each in [busy(first, _TURNS), busy(other, _TURNS)]], 3)

        return [both(second), both(first)]


def measure() -> Iterator[Result]:
    with scratch() as folder:
        (folder / "busy.c").write_text(_BUSY)
        c_elf, python_elf = folder / "c.elf", folder / "python.elf"
        run("fakedev", "ecl-build", _EXAMPLES / "kernels.c", folder / "busy.c", "-o", c_elf)
        run("fakedev", "ecl-build", _EXAMPLES / "kernels.py", "-o", python_elf)
        device = "--device=elcore50"
        for engine, elf, option in (
            ("C", c_elf, device),
            ("Python", python_elf, f"{device},kernels={_EXAMPLES}/kernels.py"),
        ):
            seconds = median(call(empty_launch, str(elf), under=[option]) for _ in range(5))
            yield Result(f"An empty DSP launch, {engine} kernel", 1000 * seconds, "ms", 2)
        two, one = call(two_kernels, str(c_elf), under=[device])
        yield Result("Two busy DSP kernels on two cores", 1000 * two, "ms", 0.75, 1000 * one, "on one core")
        sparse = run("fakedev", "run", device, "--", sys.executable, _EXAMPLES / "sparse_dma.py", c_elf)
        yield Result("A sparse 5 GiB DMA buffer, largest process", sparse.peak_megabytes, "MB", 200)
