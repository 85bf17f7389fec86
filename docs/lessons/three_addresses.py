"""Lesson 4: the smallest task there is, a ReLU of four numbers."""

import sys

from userspace import nvdla

net = nvdla.Builder()
loadable = net.build(net.relu(net.input((4, 1, 1))))

try:
    with nvdla.load(loadable) as model:
        print(model.run([-2, -1, 1, 2]).ravel())
except OSError as error:
    sys.exit(error.strerror)
