"""Hand freed memory back to the system during a long run."""

import ctypes
import sys
import time

PAUSE_SECONDS = 0.5


class HeapTrimmer:
    """glibc keeps the freed buffers of past blocks wherever a model's arrays lie beyond them.

    In a fleet of 1,000 keys that is over 40 MB. Other C libraries have no such call.
    """

    def __init__(self) -> None:
        library = ctypes.CDLL(None) if sys.platform == "linux" else None
        self._trim = getattr(library, "malloc_trim", None)
        self._due = 0.0

    def trim_if_due(self) -> None:
        if self._trim and time.monotonic() >= self._due:
            self._trim(ctypes.c_size_t(0))
            self._due = time.monotonic() + PAUSE_SECONDS
