"""Runs a slice that was in flight at several crashes by itself, to find out if it is the cause.

Such a slice is a suspect. Two suspects never run together, so only the guilty one can crash often
enough to be parked. Campaigns also make way for a campaign's suspect, so that one more crash
repeats few pushes. They wait for at most `patience_s` before it starts, and as long again while it
runs. Other urgent pushes never wait.
"""

import time


class Quarantine:
    def __init__(self) -> None:
        self._has_suspect = False
        self._is_awaited = False
        self._closed_until = 0.0

    def admits_campaigns(self, campaign_slices: int) -> bool:
        """Whether a campaign's slice may start while `campaign_slices` others are in flight."""
        return not campaign_slices or time.monotonic() > self._closed_until

    def admits_suspect(self, campaign_slices: int, *, is_urgent: bool) -> bool:
        is_overdue = self._is_awaited and time.monotonic() > self._closed_until
        return not self._has_suspect and (is_urgent or is_overdue or not campaign_slices)

    def make_way(self, patience_s: float) -> None:
        """Let the campaigns' slices in flight run out, because a campaign's suspect is waiting."""
        if not self._is_awaited:
            self._is_awaited, self._closed_until = True, time.monotonic() + patience_s

    def begin(self, patience_s: float, *, is_suspect: bool, is_urgent: bool) -> None:
        """Note that a slice starts.

        Any campaign's slice ends the wait for a suspect, which another daemon may have taken by
        now.
        """
        self._has_suspect |= is_suspect
        if not is_urgent:
            self._is_awaited = False
            self._closed_until = time.monotonic() + patience_s if is_suspect else 0

    def end(self) -> None:
        """Note that the suspect has ended."""
        self._has_suspect = False
        if not self._is_awaited:
            self._closed_until = 0
