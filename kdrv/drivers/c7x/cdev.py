"""What the character devices of remoteproc and rpmsg have in common."""

from errno import EINVAL

from kdrv.core.errors import KernelError
from kdrv.core.file import File


class StrictFile(File):
    """A file for which an unknown ioctl is EINVAL, not ENOTTY."""

    async def ioctl(self, number: int, arg: int) -> int:
        if all(entry.request.number != number for entry in self.ioctls):
            raise KernelError(EINVAL)
        return await super().ioctl(number, arg)
