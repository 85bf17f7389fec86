"""Lesson 5: three convolutions in a row, which is one more than a processor has register groups."""

import sys

import numpy as np

from userspace import nvdla

net = nvdla.Builder()
x = net.input((1, 1, 1))
for factor in (2, 3, 4):
    x = net.conv(x, np.full((1, 1, 1, 1), factor))

try:
    with nvdla.load(net.build(x)) as model:
        print("5 * 2 * 3 * 4 =", model.run([5]).item())
except OSError as error:
    sys.exit(error.strerror)
