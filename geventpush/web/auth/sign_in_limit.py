"""Limits how often one address may try to sign in with a wrong key."""

import math
import time
from collections import Counter

from geventpush.web.problems import RefusalError

MAX_FAILURES = 10
WINDOW_S = 60
_MAX_ADDRESSES = 10_000


class FailedSignIns:
    """Counts the failures of each address. All counts end a minute after the first failure."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._ends = 0.0

    def check(self, address: str) -> None:
        """Refuse an address that is at its limit. Even a right key is, or guessing could go on."""
        wait_s = math.ceil(self._ends - time.monotonic())
        is_over = self._counts[address] >= MAX_FAILURES or len(self._counts) >= _MAX_ADDRESSES
        if is_over and wait_s > 0:
            detail = f"There were too many wrong keys. Try again in {wait_s} s."
            raise RefusalError(429, detail, {"Retry-After": str(wait_s)})

    def add(self, address: str) -> None:
        if time.monotonic() >= self._ends:
            self._counts.clear()
            self._ends = time.monotonic() + WINDOW_S
        self._counts[address] += 1
