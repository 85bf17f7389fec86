"""Both ends of a call to the C7x: `kernels=` loads this file into the DSP, and Python runs it as the program."""

import numpy as np

from fakedev.hw.c7x import Dsp, SaTemplate, SeTemplate, kernel
from userspace import c7x

DOUBLE, COUNT = 0x200, 35


@kernel(DOUBLE)
def double(dsp: Dsp) -> None:
    se, sa = dsp.se[0], dsp.sa[0]
    se.open(dsp.inputs[0], SeTemplate([COUNT], veclen=16, element=4))
    sa.open(SaTemplate([COUNT], veclen=16))
    while not sa.ended:
        result = 2 * se.adv("int16")  # 16 ints
        vpred = sa.vpred("int16")  # before adv, which moves on
        pointer = sa.adv("int16", dsp.outputs[0])
        if dsp.params == b"careless":
            dsp.vstore(pointer, result)
        else:
            dsp.vstore_pred(vpred, pointer, result)
    se.close()
    sa.close()


if __name__ == "__main__":
    with c7x.connect(timeout=2) as client:
        source, target = client.allocate(4 * COUNT), client.allocate(4 * COUNT)
        source.write(np.arange(COUNT, dtype=np.int32))
        for manner in ("careless", "careful"):
            try:
                client.call(DOUBLE, [source], [target], manner.encode())
                outcome = "done"
            except OSError as error:
                outcome = f"errno {error.errno}"
            print(f"{manner}: {outcome}; the result ends with {target.read(np.int32)[-5:].tolist()}", flush=True)
