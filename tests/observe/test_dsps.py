"""Traces of the ELcore-50 and the C7x."""

import json

import numpy as np
import pytest

from fakedev import Board
from tests.observe.support import crop_on_a_c7x, fakedev
from userspace import ecl


@pytest.fixture
def elcore_trace(tmp_path):
    with Board("elcore50", trace=tmp_path / "t") as board, ecl.Context(system=board) as context:
        ecl.Buffer(context, np.arange(4))
    return tmp_path / "t"


def test_a_struct_that_the_handler_fetches_is_decoded(elcore_trace):
    listing = fakedev("explain", elcore_trace, "-vv").splitlines()
    at = next(number for number, line in enumerate(listing) if "ELCORE50_IOC_CREATE_BUFFER," in line)
    assert "{dmabuf_fd=0, " in listing[at]
    assert [line.strip() for line in listing[at + 1 : at + 3]] == ["copy_from_user()", "copy_to_user()"]


def test_a_request_is_one_slice_of_the_timeline(elcore_trace, tmp_path):
    fakedev("explain", elcore_trace, "--perfetto", tmp_path / "timeline")
    names = [record.get("name") for record in json.loads((tmp_path / "timeline").read_text())["traceEvents"]]
    assert names.count("ELCORE50_IOC_CREATE_BUFFER") == names.count("elcore50_create_buffer") > 0


def test_the_story_tells_of_a_c7x_kernel(tmp_path):
    crop_on_a_c7x(tmp_path / "t")
    story = fakedev("explain", tmp_path / "t")
    assert story.index("the DSP starts template_copy") < story.index("with status=0")
    assert "{da=0x80000000}" in fakedev("explain", tmp_path / "t", "-v")
