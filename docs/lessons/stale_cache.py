"""A DSP kernel that adds one to 32 numbers, and a program that is careless with the CPU's cache."""

import sys

import numpy as np
from numpy.typing import NDArray

from userspace import ecl


def add_one(target: NDArray[np.int32], source: NDArray[np.int32]) -> None:
    target[:] = source + 1


def _main() -> None:
    with ecl.Context([0]) as ctx:
        queue, program = ecl.CommandQueue(ctx), ecl.Program(ctx, sys.argv[1])
        source, target = (ecl.Buffer.zeros(ctx, 32, np.int32) for _ in range(2))
        inputs, outputs = (
            np.frombuffer(ecl.eclGetMemObjectInfo(each.handle, ecl.ECL_MEM_HOST_PTR)[0], np.int32)
            for each in (source, target)
        )

        inputs[:] = 41
        ecl.eclCachesFlush(source.handle, 0, 32)  # the mistake: 32 numbers are 128 bytes
        program.add_one(queue, target, source).wait()
        print("after the kernel:    ", outputs[14:18])
        ecl.eclCachesInvalidate(target.handle, 0, 128)
        print("after an invalidate: ", outputs[14:18])


if __name__ == "__main__":
    try:
        _main()
    except ecl.EclError as error:
        sys.exit(str(error))
