"""Template-driven copies on the C7x, against the numpy slice copies that do the same."""

import time
from collections.abc import Iterator
from statistics import median

from tools.benchmarks.harness import Result, call, median_seconds, run

SIDE = 4096
_ROUNDS = 15


def copies() -> dict[str, tuple[float, float]]:
    """Under the node: the seconds from the call's write to its reply, and numpy's, taken in turns."""
    import numpy as np

    from userspace import c7x

    large = np.random.default_rng(0).integers(0, 256, (SIDE + 64, SIDE + 64), np.uint8)
    image, result = large[:SIDE, :SIDE].copy(), np.ones((SIDE, SIDE), np.uint8)
    work = {
        "Crop": (large, c7x.crop(large, x=5, y=7, width=SIDE, height=SIDE), large[7 : 7 + SIDE, 5 : 5 + SIDE]),
        "Flip": (image, c7x.flip(image, axis=0), image[::-1]),
        "Transpose": (image, c7x.transpose(image), image.T),
    }
    seconds = {}
    with c7x.connect() as dsp:
        source, target = dsp.allocate(large.nbytes), dsp.allocate(result.nbytes)
        for name, (data, plan, view) in work.items():
            source.write(data)
            rounds = []
            for _ in range(_ROUNDS):
                start = time.perf_counter()
                dsp.copy(source, target, plan)
                middle = time.perf_counter()
                result[...] = view
                rounds.append((middle - start, time.perf_counter() - middle))
            if not np.array_equal(target.read(np.uint8, result.shape), result):
                raise RuntimeError(f"{name} gave the wrong image")
            ours, theirs = map(median, zip(*rounds, strict=True))
            seconds[name] = ours, theirs
    return seconds


def measure() -> Iterator[Result]:
    for name, (ours, theirs) in call(copies, under=("--device=c7x",)).items():
        yield Result(
            f"{name} {SIDE} x {SIDE} bytes on the C7x", 1000 * ours, "ms", 3, 1000 * theirs, "a numpy slice copy"
        )
    explain = ("fakedev", "sa", "--icnt=64,1000000,1000000", "--dim=64,1")
    yield Result("fakedev sa on 10^12 steps", median_seconds(lambda: run(*explain), 3), "s")
