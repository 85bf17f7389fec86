from pathlib import Path

import pytest

from fakedev import Board
from userspace import c7x

KERNELS = Path(__file__).with_name("kernels.py")


@pytest.fixture
def board():
    with Board(f"c7x,kernels={KERNELS}") as board:
        yield board
    assert board.live_objects == []
    assert not [line for line in board.log if "BUG" in line]


@pytest.fixture
def dsp(board):
    with c7x.connect(board) as client:
        yield client
