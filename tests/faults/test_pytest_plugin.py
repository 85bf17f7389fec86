"""The pytest plugin, as another project meets it: by entry point, in a pytest of its own."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.node.support import complete, require_node
from userspace.nvdla.device import Buffer, Device

HEADER = """
import contextlib
import pytest
from userspace.nvdla.device import Buffer, Device

def allocate(board, count):
    with contextlib.closing(Device(board)) as device, contextlib.suppress(OSError):
        for _ in range(count):
            Buffer(device, 4096)
"""

SWEEPS = """
@pytest.mark.fault_sweep("dma_alloc", "fd_install")
@pytest.mark.parametrize("count", [1, 2])
def test_plain(board, tmp_path, count):
    allocate(board, count)
    assert all(fault.fired for fault in board.faults if "nth" in str(fault))

class TestClass:
    @pytest.mark.fault_sweep("dma_alloc", sample=2)
    async def test_trio(self, board, nursery):
        allocate(board, 5)

@pytest.mark.fault_sweep("dma_alloc")
def test_leaks_on_failure(board):
    device = Device(board)
    with contextlib.suppress(OSError):
        Buffer(device, 4096), Buffer(device, 4096)
        device.close()

@pytest.mark.fault_sweep()
def test_broken_anyway(board):
    allocate(board, 1)
    assert False
"""


def run_pytest(folder, source, *options):
    (folder / "pytest.ini").write_text("[pytest]\ntrio_mode = true\n")
    (folder / "test_it.py").write_text(source)
    result = complete(
        [sys.executable, "-m", "pytest", "-rA", "--strict-markers", "-p", "no:hypothesispytest", *options], cwd=folder
    )
    return result, sorted(re.findall(r"^(PASSED|FAILED|ERROR) test_it.py::(\S+)", result.stdout, re.M))


def test_a_sweep_is_one_case_for_each_occurrence_and_xdist_spreads_them(tmp_path):
    result, outcomes = run_pytest(tmp_path, HEADER + SWEEPS, "-n2")
    passed = [
        *(f"test_plain[{count}-clean]" for count in (1, 2)),
        *(
            f"test_plain[{n}-{point}:nth={nth}]"
            for point in ("dma_alloc", "fd_install")
            for n, nth in [(1, 1), (2, 1), (2, 2)]
        ),
        *(f"TestClass::test_trio[{case}]" for case in ("clean", "dma_alloc:nth=1", "dma_alloc:nth=5")),
        *(f"test_leaks_on_failure[{case}]" for case in ("clean", "dma_alloc:nth=1", "dma_alloc:nth=2")),
    ]
    others = [("ERROR", "test_leaks_on_failure[dma_alloc:nth=2]"), ("FAILED", "test_broken_anyway[clean]")]
    assert outcomes == sorted([*(("PASSED", name) for name in passed), *others]), result.stdout
    assert re.search(r"leak: gem#1: .*; created by \S+ \(pid \d+\) in DRM_IOCTL_NVDLA_GEM_CREATE", result.stdout)


def test_one_case_can_be_run_by_its_id(tmp_path):
    result, outcomes = run_pytest(tmp_path, HEADER + SWEEPS, "test_it.py::test_plain[2-fd_install:nth=2]")
    assert outcomes == [("PASSED", "test_plain[2-fd_install:nth=2]")]
    assert result.stdout.count("fault fd_install fired at occurrence 2") == 1


def test_a_misspelt_point_is_refused_at_collection(tmp_path):
    result, _ = run_pytest(tmp_path, HEADER + '@pytest.mark.fault_sweep("kmaloc")\ndef test_it(board): pass')
    assert result.returncode == 2 and "test_it: unknown fault point 'kmaloc': did you mean kmalloc?" in result.stdout


def test_a_sweep_that_could_not_count_does_not_pass(tmp_path):
    source = """
built = []

def test_build():
    built.append(1)

@pytest.mark.fault_sweep("dma_alloc")
def test_it(board):
    assert built, "not built yet"
    allocate(board, 1)

@pytest.mark.fakedev(["nvdla"])
def test_list(board): pass
"""
    result, outcomes = run_pytest(tmp_path, HEADER + source)
    assert outcomes == [("ERROR", "test_list"), ("FAILED", "test_it[clean]"), ("PASSED", "test_build")]
    for words in ("fault_sweep tried no fault", "AssertionError: not built yet", "takes each device as a string"):
        assert words in result.stdout


def test_it_imports_next_to_nothing_when_unused():
    code = (
        "import sys, pytest; before = set(sys.modules); import fakedev.pytest_plugin; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(loaded) == ["fakedev", "fakedev.errors", "fakedev.pytest_plugin"]


def test_assertions_on_the_trace(board):
    trace, device = board.record(), Device(board)
    Buffer(device, 8192)
    device.close()
    trace.assert_seen("ioctl_argument", request="DRM_IOCTL_NVDLA_GEM_CREATE", argument={"size": 8192}, times=1)
    trace.assert_seen("dma_buf_vmap", times=0)
    trace.assert_order("drm_gem_object_create", "dma_buf_export", "drm_gem_handle_delete")
    with pytest.raises(AssertionError, match=r"expected dma_map size=4096 at least once, but saw it 0.*\n.*8192"):
        trace.assert_seen("dma_map", size=4096)
    with pytest.raises(AssertionError, match="no drm_gem_object_create in the trace after dma_buf_export"):
        trace.assert_order("dma_buf_export", "drm_gem_object_create")


@pytest.mark.fakedev("nvdla:nv_small", allow="leak")
def test_a_board_for_a_subprocess(node, sloppy):
    require_node()
    trace = node.record()
    with node.faults.inject("dma_alloc", nth=5) as fault:
        assert node.run([sloppy]).returncode == 3
    assert (fault.reached, fault.fired) == (5, 1)
    assert [finding.kind for finding in node.findings] == ["leak"] * 4
    trace.assert_seen("sys_exit", error="ENOMEM", times=1)
    assert "nv_small" in node.run(["cat", "/sys/kernel/debug/dri/128/engine"], check=True).stdout


@pytest.mark.fault_sweep("open")
def test_a_sweep_of_a_subprocess(node):
    require_node()
    result = node.run(["sh", "-c", ": < /dev/dri/renderD128"])
    assert bool(result.returncode) == any(fault.fired for fault in node.faults)


def test_shell_commands_that_run_at_once_each_add_their_counts(node):
    require_node()
    trace, first, same = node.record(), node.faults.inject("open"), node.faults.inject("open")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: node.run("head -c0 /dev/dri/card0 || exit 7", shell=True), range(3)))
    assert [result.returncode for result in results] == [7] * 3
    assert (first.reached, first.fired, same.reached, same.fired) == (3, 3, 3, 0)
    trace.assert_seen("fault", times=3)
