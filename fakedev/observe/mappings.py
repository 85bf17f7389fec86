"""Where a program sees a buffer. No driver knows that, so each transport finds it out for the trace."""

from kdrv.ports.hooks import Tracepoint

USER_MAP = Tracepoint("address", "user_map")
USER_UNMAP = Tracepoint("address", "user_unmap")
