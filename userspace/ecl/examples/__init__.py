"""Programs for ElcoreCL. Each takes the ELF file that `fakedev ecl-build` makes of kernels.c or kernels.py."""
