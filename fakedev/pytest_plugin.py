"""Fixtures and markers for pytest; docs/pytest.md is the guide.

pytest loads this in every project on the machine, so the rest of fakedev is imported only by a test that uses it.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fakedev.testing.boards import NodeBoard, TracedBoard

_SWEEP = "fault_sweep"


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "fakedev(*devices, allow=(), faithful=False): the devices of the `board` and `node` fixtures, and the kinds of"
        " finding that do not fail the test",
        f"{_SWEEP}(*points, sample=None, seed=0): run the test once for each occurrence of each fault point",
    ):
        config.addinivalue_line("markers", marker)


@pytest.fixture
def board(request: pytest.FixtureRequest, _fakedev_fault: str | None) -> Iterator[TracedBoard]:
    """A fresh fakedev board in this process. A leak or any other finding fails the test."""
    from fakedev.testing.fixtures import provide_board

    yield from provide_board(request, _fakedev_fault)


@pytest.fixture
def node(request: pytest.FixtureRequest, _fakedev_fault: str | None) -> Iterator[NodeBoard]:
    """`node.run(argv)` runs a program under `fakedev run`. A leak or any other finding fails the test."""
    from fakedev.testing.fixtures import provide_node

    yield from provide_node(request, _fakedev_fault)


@pytest.fixture
def _fakedev_fault(request: pytest.FixtureRequest) -> str | None:
    return getattr(request, "param", None)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker(_SWEEP):
        from fakedev.testing.sweeps import parametrize

        parametrize(metafunc)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> Generator[None, Any, Any]:
    made = yield
    if isinstance(made, list) and any(item.get_closest_marker(_SWEEP) for item in made):
        from fakedev.testing.sweeps import expand

        return expand(collector, name, obj, made)
    return made


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if item.get_closest_marker(_SWEEP):
        from fakedev.testing.sweeps import check_counted

        check_counted(item)
