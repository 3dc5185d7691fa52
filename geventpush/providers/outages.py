"""Detects outages by origin, for a provider whose devices are spread over several servers.

The engine backs a whole provider off. That suits a provider with one server, but with several,
one server's outage would stop the others. So an origin that is down gets one probe at a time from
here, and its other devices get WAIT, which the engine does not count against the provider.
"""

import random
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from geventpush.logs import Outage
from geventpush.model.outcome import Action, Verdict, Verdicts

MIN_SAMPLE = 10
"""How many devices it takes to conclude anything about their origin."""
_TROUBLE = (Action.UNREACHABLE, Action.RETRY, Action.DELAY, Action.DOUBT)
_NO_ANSWER = (Action.UNREACHABLE, Action.DOUBT)
_MAX_BACKOFF_S = 30


class OriginHealth:
    """Whether one origin is down, and when to probe it. Devices are told apart by their paths."""

    def __init__(
        self, provider: str, app: str, origin: str, timeout: float, *, is_listed: bool
    ) -> None:
        """`is_listed` says that the settings name this very origin, without a wildcard."""
        self.detail = f"The push service is {origin}"
        self.cause: Verdict | None = None
        """Why it is down, or None while it is not."""
        self.failures = 0
        """How often it has been backed off since it last worked."""
        self._is_listed, self._has_answered, self._timeout = is_listed, False, timeout
        self._paths_seen: set[str] = set()
        self._blamed: set[str] = set()
        """The paths whose failures began its last outage."""
        self._log = Outage(provider, app=app, origin=origin)
        self._probe_at = self._probing_until = 0.0

    @property
    def is_up(self) -> bool:
        return self._has_answered and self.cause is None

    @property
    def seems_real(self) -> bool:
        """False while it may be a name that a stranger made up under an allowed domain."""
        return self._is_listed or self._has_answered or len(self._paths_seen) >= MIN_SAMPLE

    def admit(self, positions: list[int], paths: Iterable[str]) -> list[int]:
        """Return the positions to send now: all, or while it is down, one when a probe is due."""
        if not self.seems_real:
            self._paths_seen.update(paths)
        if self.cause is None:
            return positions
        if time.monotonic() < max(self._probe_at, self._probing_until):
            return []
        self._probing_until = time.monotonic() + self._timeout
        return [random.choice(positions)]  # A device that always fails must not be every probe.

    def wait_verdict(self) -> Verdict:
        """The verdict for a device that must wait until the next probe."""
        wait_s = max(self._probe_at - time.monotonic(), 0.25)
        return replace(self.cause or Verdict(Action.WAIT), action=Action.WAIT, retry_after_s=wait_s)

    def record(
        self, verdicts: Verdicts, tried: int, paths: Mapping[int, str], *, is_retry: bool
    ) -> None:
        """Begin, prolong or end an outage, by the verdicts on `tried` devices.

        It is down if it cannot be reached, or if more than half of the devices met trouble.
        """
        troubled = {at: each for at, each in verdicts.items() if each.action in _TROUBLE}
        self._has_answered |= tried > sum(each.action in _NO_ANSWER for each in troubled.values())
        self._probing_until = 0
        for at, each in list(troubled.items()):
            # Leave out a device's own trouble: it has failed before while others passed, or the
            # server says that this one device gets too much.
            is_own = is_retry or paths[at] in self._blamed or each.reason == "TooManyRequests"
            if is_own and not self.cause and each.action is not Action.UNREACHABLE:
                del troubled[at]
                tried -= 1
        unreachable = (each for each in troubled.values() if each.action is Action.UNREACHABLE)
        cause = next(unreachable, None)
        if 2 * len(troubled) > tried and (self.cause or tried >= MIN_SAMPLE):
            cause = cause or Counter(troubled.values()).most_common(1)[0][0]
        if cause:
            if not self.cause:
                self._blamed = {paths[at] for at in troubled}
            self._back_off(cause)
        elif tried:
            self.cause, self.failures = None, 0
            self._log.end()

    def isolate_outage(self, verdicts: Verdicts, origins: Collection["OriginHealth"]) -> Verdicts:
        """Rewrite this origin's verdicts, so that the engine does not back off all `origins`."""
        if not self.cause:
            return {
                at: replace(each, action=Action.DELAY) if each.action is Action.RETRY else each
                for at, each in verdicts.items()
            }
        real = [each for each in origins if each.seems_real]
        is_all_down = any(each.cause for each in real) and not any(each.is_up for each in real)
        if not self.seems_real and not is_all_down:
            instead = replace(self.cause, action=Action.DELAY)  # It is the device's own fault.
        elif is_all_down and self.cause.action is Action.UNREACHABLE:
            instead = self.cause  # Our own network is the likely cause, and `status` must show it.
        else:
            instead = self.wait_verdict()
        replacements = {
            **dict.fromkeys([Action.UNREACHABLE, Action.WAIT], instead),
            **dict.fromkeys([Action.RETRY, Action.DELAY], replace(instead, has_left=True)),
        }
        return {at: replacements.get(each.action, each) for at, each in verdicts.items()}

    def _back_off(self, cause: Verdict) -> None:
        wait_s = cause.retry_after_s or 2.0 ** min(self.failures, 10)
        self._probe_at = time.monotonic() + min(wait_s, _MAX_BACKOFF_S)
        self.cause = replace(cause, detail=cause.detail or self.detail)
        self.failures += 1
        self._log.begin(f"{cause.reason}: {self.cause.detail}")
