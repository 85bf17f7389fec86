"""Counted objects, as OpenCL has them."""

import contextlib
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

from userspace.ecl import constants as c
from userspace.ecl.errors import EclError, require


class Handle:
    """It lives until its last reference is released. Its creator holds the first, and each object that uses it one."""

    INVALID: ClassVar[int]
    """The error for something that is not a live object of this class."""

    def __init__(self) -> None:
        self.refcount = 1
        self.cleanup = contextlib.ExitStack()
        self._count_lock = threading.Lock()

    @classmethod
    def valid(cls, handle: object) -> Self:
        if not isinstance(handle, cls) or not handle.refcount:
            raise EclError(cls.INVALID, f"{handle!r} is not a live {cls.__name__}")
        return handle

    def retain(self) -> Self:
        with self._count_lock:
            self.valid(self).refcount += 1
        return self

    def release(self) -> None:
        with self._count_lock:
            self.valid(self).refcount -= 1
            last = not self.refcount
        if last:
            with contextlib.suppress(OSError):  # a close that fails has closed all the same
                self.cleanup.close()

    def hold(self, other: "Handle") -> None:
        self.cleanup.callback(other.retain().release)

    @contextlib.contextmanager
    def constructing(self) -> Iterator[None]:
        """If the block fails, give back what it has acquired."""
        try:
            yield
        except BaseException:
            self.release()
            raise

    def info(self) -> dict[int, Any]:
        return {}

    def query(self, name: int) -> Any:
        info = self.info()
        require(name in info, c.ECL_INVALID_VALUE, f"{type(self).__name__} has no property {name!r}")
        return info[name]


class Destructible(Handle):
    """A handle that tells the program when its memory is no longer in use."""

    def __init__(self) -> None:
        super().__init__()
        self._destructors = self.cleanup.enter_context(contextlib.ExitStack())

    def on_release(self, callback: Callable[[Any, Any], object], user_data: Any) -> None:
        require(callable(callback), c.ECL_INVALID_VALUE, "the callback is not callable")
        self._destructors.callback(notify, callback, self, user_data)


class Owned:
    """One reference to each of some handles, on behalf of Python objects."""

    def __init__(self) -> None:
        self._handles: dict[Handle, weakref.ref[Any]] = {}
        self._orphans: deque[Handle] = deque()

    def __contains__(self, handle: Handle) -> bool:
        return handle in self._handles

    def adopt(self, handle: Handle, user: object) -> None:
        """The garbage collector runs on any thread, even a board's own. So it only notes what is to be released."""
        self._handles[handle] = weakref.ref(user, lambda _: self._orphans.append(handle))
        with contextlib.suppress(IndexError):
            while True:
                self.release(self._orphans.popleft())

    def release(self, handle: Handle) -> None:
        if self._handles.pop(handle, None) is not None:
            handle.release()

    def release_all(self) -> None:
        for handle in reversed(list(self._handles)):
            self.release(handle)


def notify(callback: Callable[..., object], *arguments: Any) -> None:
    """A callback's exception has no caller to go to, and must not stop a queue."""
    try:
        callback(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException:  # sys.exit() too
        sys.excepthook(*sys.exc_info())
