"""Why a task fails."""

from errno import EINVAL

from kdrv.core.errors import KernelError


class TaskError(KernelError):
    """The task cannot run, or cannot go on. SUBMIT logs the reason and returns the errno."""

    def __init__(self, reason: str, errno: int = EINVAL) -> None:
        super().__init__(errno, reason)
