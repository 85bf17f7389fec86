"""ELcore-50 DSP cores. Their instruction set is not public, so two engines stand in: Python, and RISC-V in Unicorn."""

from fakedev.hw.elcore.core import Elcore
from fakedev.hw.elcore.python_kernels import PythonKernels

__all__ = ["Elcore", "PythonKernels"]
