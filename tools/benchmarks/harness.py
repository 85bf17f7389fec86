"""What the benchmarks share: a result, and ways to run and time things."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
CORPUS = Path(os.environ.get("FAKEDEV_CORPUS", ROOT.parent / "shared"))


class Unavailable(Exception):
    """Something outside the project is missing."""


@dataclass(frozen=True)
class Result:
    """`limit` bounds `value`, or its ratio to `baseline` if there is one: from above, unless `at_least`."""

    work: str
    value: float
    unit: str
    limit: float | None = None
    baseline: float | None = None
    against: str = ""
    at_least: bool = False

    @property
    def figure(self) -> float:
        return self.value / self.baseline if self.baseline else self.value

    @property
    def met(self) -> bool | None:
        if self.limit is None:
            return None
        return self.figure >= self.limit if self.at_least else self.figure <= self.limit

    def cells(self) -> list[str]:
        unit = "x" if self.baseline else self.unit
        target = "" if self.limit is None else f"{'>=' if self.at_least else '<='} {self.limit:.3g} {unit}"
        against = f"{_rounded(self.baseline)} {self.unit}, {self.against}" if self.baseline else ""
        ratio = f"{self.figure:.2f} x" if self.baseline else ""
        return [self.work, f"{_rounded(self.value)} {self.unit}", against, ratio, target]


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_megabytes: float
    """Of the largest process that it was made of."""

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def run(*command: object) -> Finished:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Finished(output, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def call(function: Callable[..., Any], *arguments: Any, under: Sequence[str] | None = None) -> Any:
    """The result of a benchmark's function in a process of its own; under `fakedev run` with options `under`."""
    code = f"import json, {function.__module__} as m; print(json.dumps(m.{function.__name__}(*{arguments!r})))"
    launcher = () if under is None else ("fakedev", "run", *under, "--")
    return run(*launcher, sys.executable, "-c", code).json


def median_seconds(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(times))


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fakedev-bench") as folder:
        yield Path(folder)
