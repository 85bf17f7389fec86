"""The error of the NVDLA client library."""


class NvdlaError(ValueError):
    """A loadable, an input or a layer that cannot be used. The message is one line that names the cause.

    A system call that fails is an OSError instead.
    """
