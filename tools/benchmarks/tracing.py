"""What a full trace costs ResNet-18, and how `explain` grows with the length of a trace."""

from collections.abc import Iterator
from statistics import median

from tools.benchmarks.harness import Result, run, scratch
from tools.benchmarks.networks import infer

_CASE = "networks/resnet18_full_int8"
_ROUNDS = 7


def measure() -> Iterator[Result]:
    with scratch() as folder:
        short, long = folder / "short.jsonl", folder / "long.jsonl"
        rounds = [(infer(_CASE, 8, "--trace", short)[0], infer(_CASE, 8)[0]) for _ in range(_ROUNDS)]
        sides = list(zip(*rounds, strict=True))
        for title, runs in ("first", slice(1)), ("repeated", slice(1, None)):
            traced, plain = (median(median(each.json["submit_seconds"][runs]) for each in side) for side in sides)
            yield Result(f"ResNet-18's {title} SUBMIT, traced", 1000 * traced, "ms", 1.5, 1000 * plain, "not tracing")
        traced, plain = (median(each.seconds for each in side) for side in sides)
        yield Result("ResNet-18 eight times, start to exit, traced", traced, "s", 1.5, plain, "not tracing")

        infer(_CASE, 10, "--trace", short)
        infer(_CASE, 100, "--trace", long)
        for title, *options in ("explain",), ("explain --perfetto", "--perfetto", folder / "timeline.json"):
            more, less = (run("fakedev", "explain", trace, *options) for trace in (long, short))
            yield Result(f"{title}, 100 runs of ResNet-18", more.seconds, "s", 11, less.seconds, "10 runs")
            yield Result(f"{title}, its peak memory", more.peak_megabytes, "MB", 1.2, less.peak_megabytes, "10 runs")
