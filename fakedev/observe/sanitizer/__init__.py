"""The sanitizer: mistakes that real hardware lets pass, until the day that it does not."""

from fakedev.observe.sanitizer.checks import BoardSanitizer
from fakedev.observe.sanitizer.findings import Finding

__all__ = ["BoardSanitizer", "Finding"]
