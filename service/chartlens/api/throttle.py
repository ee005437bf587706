"""Failed sign-ins by address, so that guessing is slow and cannot fill the audit log."""

import time
from collections import Counter

FAILURES, SECONDS = 20, 60


class Throttle:
    """Counts in fixed windows, in this process. A valid token is never held up."""

    def __init__(self) -> None:
        self._counts, self._window = Counter[str](), 0

    def excess(self, address: str) -> int:
        """Counts one more failure. Above zero: how far this address is past the limit."""
        if (window := int(time.monotonic() // SECONDS)) != self._window:
            self._counts, self._window = Counter(), window
        self._counts[address] += 1
        return self._counts[address] - FAILURES
