"""Making the ELF file of a program: from C, for the RISC-V engine, or from the names of Python kernels."""

from collections.abc import Sequence
from pathlib import Path

from userspace.ecl.builder.compile import compile_kernels
from userspace.ecl.builder.stub import python_kernel_names, stub_elf
from userspace.ecl.builder.toolchain import BuildError

__all__ = ["BuildError", "build"]


def build(sources: Sequence[Path], options: Sequence[str] = (), compiler: str | None = None) -> bytes:
    """`sources` are all C and C++, or all Python. `options` go to the compiler."""
    python = [source for source in sources if source.suffix.lower() == ".py"]
    if not python:
        return compile_kernels(sources, options, compiler)
    if len(python) < len(sources):
        raise BuildError("a program is built from C files or from Python files, not from both")
    return stub_elf([name for source in python for name in python_kernel_names(source)])
