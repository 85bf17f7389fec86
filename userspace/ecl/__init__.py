"""ElcoreCL, the OpenCL-like library of ELVEES's ELcore-50 DSP, using only system calls.

It has the `ecl*` functions and `ECL_*` constants, and above them a layer of objects:

    with ecl.Context() as ctx:
        queue, data = ecl.CommandQueue(ctx), ecl.Buffer(ctx, np.arange(16, dtype=np.float32))
        ecl.Program(ctx, "kernels.elf").scale(queue, data, 16, np.float32(2)).wait()
        print(data.get(queue))
"""

from typing import TYPE_CHECKING

from userspace.ecl import api, constants, objects
from userspace.ecl.api import *  # noqa: F403
from userspace.ecl.constants import *  # noqa: F403
from userspace.ecl.objects import *  # noqa: F403

if not TYPE_CHECKING:  # a type checker reads a computed list as an empty one
    __all__ = api.__all__ + constants.__all__ + objects.__all__
