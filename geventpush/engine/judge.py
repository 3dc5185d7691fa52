"""Turns a slice's verdicts into outcomes and retries, telling one bad device from a bad day."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from geventpush.engine.verdicts import (
    HOLD_AFTER_REFUSALS,
    REFUSALS_PER_ACCEPTANCE,
    escalated,
    with_few_delays,
)
from geventpush.model.campaign import OnDoubt
from geventpush.model.devices import DeadToken, Ending, Job
from geventpush.model.outcome import Action, Outcome, Verdict, Verdicts
from geventpush.model.slices import Backoff, LaneCounts, Lease, Requeue, Settlement
from geventpush.model.timestamps import registered_after
from geventpush.settings import SenderSettings

MAX_BACKOFF_S = 30
MAX_RETRY_DELAY_S = 3600
HOLD_AFTER_FAILED_PROBES = 4
_USUAL_RETRY_DELAY_S = 10
_OUTAGE_TAIL = 10
_ALWAYS_AN_OUTAGE = 100
"""Requests that fail."""
_SECOND_LOOK_S = 1.0
_LAST_TRY_S = 60
_REFUSED_WAIT_S = 1.0
_NOT_TO_BE_REPEATED = ("apns", "BadDeviceToken")
"""Apple asks not to get such a token again, and slows down a sender who draws many 4xx replies."""
_NOT_REPEATED_FOR_MS = 30 * 86_400_000

_TROUBLE = (Action.RETRY, Action.RETRY_THEN_HOLD, Action.DOUBT)
_REFUSED = (Action.SUSPECT, Action.FAIL)
_NOT_SENT = (Action.UNSENT, Action.UNREACHABLE, Action.WAIT)


class Judge:
    def __init__(
        self,
        lease: Lease,
        job: Job,
        on_doubt: OnDoubt,
        settings: SenderSettings,
        advice: Mapping[str, str],
        devices_per_request: int = 1,
    ) -> None:
        self._lease = lease
        self._job = job
        self._size = len(job.devices)
        self._on_doubt = on_doubt
        self._settings = settings
        self._advice = advice
        self._surely_an_outage = _ALWAYS_AN_OUTAGE * devices_per_request
        self._result = Settlement()
        self._verdicts: Verdicts = {}
        self._actions: Counter[Action] = Counter()

    def settle(self, verdicts: Verdicts) -> Settlement:
        result = self._result
        accepted = self._size - len(verdicts)
        self._verdicts = verdicts = escalated(with_few_delays(verdicts), self._lease, self._job)
        self._actions.update(verdict.action for verdict in verdicts.values())
        result.requested = self._size - sum(
            each.action in _NOT_SENT and not each.has_left for each in verdicts.values()
        )
        result.backoff = self._backoff()
        result.provider_answered = bool(
            accepted or self._count(Action.DEAD, Action.DELAY, Action.UNCLEAR, *_REFUSED)
        )
        self._prove_lane(accepted)
        result.hold = result.hold or self._settings_fault()
        self._tell_people()

        if accepted:
            devices = self._job.devices.without_tokens().without(verdicts)
            attempts = self._job.attempts + 1
            result.endings.append(
                Ending(self._lease.provider, Outcome.ACCEPTED, devices, None, attempts)
            )
        alike: dict[tuple[Action, str, float | None], list[int]] = defaultdict(list)
        for position, verdict in sorted(verdicts.items()):
            alike[verdict.action, verdict.reason, verdict.retry_after_s].append(position)
        for positions in alike.values():
            self._place(verdicts[positions[0]], positions)
        result.moved = result.moved or bool(result.endings)
        return result

    def refused_earlier(self) -> Settlement:
        """They fail once it is plain that the settings are not to blame, or that no hold will come.

        First tries go before them in the lane, so with the feed ended nobody is left to ask.
        """
        job, lease = self._job, self._lease
        if lease.proving and not lease.fed:
            return Settlement(requeues=[Requeue(job, _REFUSED_WAIT_S)])
        ending = Ending(lease.provider, Outcome.FAILED, job.devices, job.reason, job.attempts + 1)
        retired = {} if lease.proving else self._set_aside(job.reason, range(self._size))
        return Settlement([ending], retired=retired, moved=True)

    def _count(self, *actions: Action) -> int:
        return sum(self._actions[action] for action in actions)

    def _commonest(self, *actions: Action) -> Verdict:
        chosen = (verdict for verdict in self._verdicts.values() if verdict.action in actions)
        return Counter(chosen).most_common(1)[0][0]

    def _backoff(self) -> Backoff | None:
        """Whether the whole provider should wait, which costs no device an attempt."""
        if self._count(Action.THROTTLE):
            cause = self._commonest(Action.THROTTLE)
        elif self._count(Action.UNREACHABLE):
            cause = self._commonest(Action.UNREACHABLE)
        elif self._is_outage():
            cause = self._commonest(*_TROUBLE)
        else:
            return None
        usual = _jittered(min(2.0 ** min(self._lease.provider_failures, 10), MAX_BACKOFF_S))
        delay_s = cause.retry_after_s or usual
        reason = f"{cause.reason}: {cause.detail}" if cause.detail else cause.reason
        return Backoff(round(delay_s * 1000), reason, restart_ramp=cause.action is Action.THROTTLE)

    def _is_outage(self) -> bool:
        lease, job, troubled = self._lease, self._job, self._count(*_TROUBLE)
        if not troubled:
            return False
        is_most = 2 * troubled > self._size - self._count(*_NOT_SENT)
        if lease.provider_failures or (is_most and troubled >= self._surely_an_outage):
            return is_most
        if job.attempts or self._have_others_passed() or self._needs_second_look():
            return False
        # An outage that begins in mid-slice shows only in the last requests.
        tail = [self._verdicts.get(at) for at in range(self._size)[-_OUTAGE_TAIL:]]
        return is_most or all(verdict and verdict.action in _TROUBLE for verdict in tail)

    def _have_others_passed(self) -> bool:
        """Since these devices last met trouble, which makes it likely to be their own."""
        troubled_at = self._job.troubled_at
        return troubled_at is not None and troubled_at < self._lease.provider_ok_at

    def _needs_second_look(self) -> bool:
        """One urgent push that fails once must not back every campaign off."""
        is_first_try = not self._job.attempts and self._job.troubled_at is None
        return self._lease.is_urgent and is_first_try and self._size < _OUTAGE_TAIL

    def _prove_lane(self, accepted: int) -> None:
        if (before := self._lease.proving) is None:
            return
        seen = self._result.lane_counts = LaneCounts(
            before.accepted + accepted,
            before.dead + self._count(Action.DEAD),
            before.refused + self._count(*_REFUSED),
        )
        if seen.accepted and seen.refused <= seen.accepted * REFUSALS_PER_ACCEPTANCE:
            self._result.opens_lane = True
        # Mostly dead tokens are an old audience, which is no fault of the settings.
        elif (
            seen.refused >= HOLD_AFTER_REFUSALS
            and seen.refused > seen.dead
            and self._count(*_REFUSED)
        ):
            verdict = self._commonest(*_REFUSED)
            tried = seen.accepted + seen.dead + seen.refused
            self._result.hold = self._explain(
                verdict, f"{seen.refused} of the first {tried} were refused"
            )

    def _settings_fault(self) -> str | None:
        if self._lease.forced or self._lease.is_urgent:
            return None
        if self._count(Action.HOLD):
            return self._explain(self._commonest(Action.HOLD))
        has_lasted = self._lease.provider_failures >= HOLD_AFTER_FAILED_PROBES
        if has_lasted and self._count(Action.RETRY_THEN_HOLD):
            return self._explain(self._commonest(Action.RETRY_THEN_HOLD))
        return None

    def _tell_people(self) -> None:
        result = self._result
        if self._lease.is_urgent and self._count(Action.HOLD):
            result.alerts["provider.refuses"] = self._explain(self._commonest(Action.HOLD))
        elif not result.hold:
            for verdict in self._verdicts.values():
                if verdict.if_common is Action.HOLD:
                    result.alerts["provider.refuses"] = self._explain(verdict)
                    break
        if self._count(Action.UNCLEAR):
            result.alerts["reply.unreadable"] = self._explain(self._commonest(Action.UNCLEAR))
        if self._count(Action.WAIT):
            cause = self._commonest(Action.WAIT)
            result.waits_for = f"{cause.reason}: {cause.detail}" if cause.reason else None

    def _explain(self, verdict: Verdict, evidence: str = "") -> str:
        facts = [f"{fact}." for fact in (evidence, verdict.detail) if fact]
        advice = self._advice.get(verdict.code, "Check the message and this provider's settings.")
        return " ".join([f"{verdict.reason}:", *facts, advice])

    def _place(self, verdict: Verdict, positions: list[int]) -> None:
        """Give devices with the same verdict an outcome, or a place in the lane."""
        action, result = verdict.action, self._result
        is_proven = self._lease.proving is None or result.opens_lane
        is_near_hold = not is_proven and 2 * self._count(*_REFUSED) > HOLD_AFTER_REFUSALS
        if action is Action.UNCLEAR or (action is Action.DOUBT and self._on_doubt is OnDoubt.SKIP):
            self._end(Outcome.UNKNOWN, verdict, positions)
        elif action is Action.WAIT:
            self._requeue(verdict, positions, verdict.retry_after_s or 0)
        elif action is Action.DEAD and not (result.hold or is_near_hold):
            self._retire(verdict, positions)
        elif action in _REFUSED and not is_proven:
            # Their fault or ours? Until the lane knows, they stay pending.
            self._requeue(verdict, positions, refused_in_round=self._lease.round)
        elif action in _REFUSED or (action is Action.HOLD and self._lease.forced):
            self._end(Outcome.FAILED, verdict, positions)
            if action is Action.SUSPECT:
                result.suspects.update(self._job.devices.tokens[at] for at in positions)
                result.retired |= self._set_aside(verdict.reason, positions)
        elif action in _TROUBLE:
            self._place_troubled(verdict, positions)
        elif action is Action.DELAY:
            self._spend_attempt(verdict, positions)
        elif action is Action.HOLD and self._lease.is_urgent:
            self._place_unheld(verdict, positions)
        else:
            self._requeue(verdict, positions, self._wait_beyond_backoff(verdict))

    def _wait_beyond_backoff(self, verdict: Verdict) -> float:
        """The devices' own `Retry-After`, if the provider's back-off ends before it."""
        asked_s, backoff = verdict.retry_after_s or 0, self._result.backoff
        return asked_s if backoff and round(asked_s * 1000) > backoff.delay_ms else 0

    def _place_unheld(self, verdict: Verdict, positions: list[int]) -> None:
        """Nobody would come to resume an urgent push, and a caller who waits is told at once."""
        job = self._job
        awaited: list[int] = []
        others: list[int] = []
        for at in positions:
            push = job.pushes[job.devices.push_numbers[at]]
            (awaited if push.is_awaited else others).append(at)
        self._end(Outcome.FAILED, verdict, awaited)
        if others:
            self._spend_attempt(verdict, others)

    def _place_troubled(self, verdict: Verdict, positions: list[int]) -> None:
        now_ms = self._lease.claimed_at
        if self._result.backoff:
            # Or a hundred devices that always fail would back the provider off until they expire.
            if self._have_others_passed() and self._size >= _ALWAYS_AN_OUTAGE:
                self._spend_attempt(verdict, positions, troubled_at=now_ms)
            else:
                delay_s = self._wait_beyond_backoff(verdict)
                self._requeue(verdict, positions, delay_s, troubled_at=now_ms)
        elif self._needs_second_look():
            delay_s = verdict.retry_after_s or _jittered(_SECOND_LOOK_S)
            self._requeue(verdict, positions, delay_s, troubled_at=now_ms)
        else:
            self._spend_attempt(verdict, positions)

    def _spend_attempt(self, verdict: Verdict, positions: list[int], **history: int) -> None:
        attempts = self._job.attempts + 1
        if attempts >= self._settings.max_attempts:
            self._end(Outcome.FAILED, verdict, positions)
            return
        delay_s = verdict.retry_after_s
        if delay_s is None:
            delay_s = self._retry_delay(verdict)
        self._requeue(verdict, positions, delay_s, attempts=attempts, **history)
        self._result.moved = True

    def _retry_delay(self, verdict: Verdict) -> float:
        lease, chosen = self._lease, self._settings.retry_delay
        first_s = _USUAL_RETRY_DELAY_S if chosen is None else chosen
        delay_s = _jittered(min(first_s * 2**self._job.attempts, MAX_RETRY_DELAY_S))
        if chosen is not None or lease.is_urgent:  # a login code is useless 15 minutes later
            return delay_s
        advised_s = _jittered(verdict.advised_delay_s)
        left_s = (lease.ends - lease.claimed_at) / 1000
        if advised_s + _LAST_TRY_S > left_s:  # the run would expire before the retry
            advised_s = min(advised_s, left_s / 2)
        return max(delay_s, advised_s)

    def _set_aside(self, reason: str | None, positions: Iterable[int]) -> dict[bytes, DeadToken]:
        """Records that make later campaigns skip refused tokens for a while. The lane is open.

        An urgent or a forced lane is open without an acceptance, so its settings may be wrong.
        """
        lease, devices = self._lease, self._job.devices
        is_in_doubt = lease.is_urgent or lease.forced or self._result.hold
        if is_in_doubt or not reason or (lease.provider, reason) != _NOT_TO_BE_REPEATED:
            return {}
        return {
            devices.digest(at): replace(
                devices.dead_token(at, lease.provider, reason, lease.run, lease.claimed_at),
                until_ms=lease.claimed_at + _NOT_REPEATED_FOR_MS,
            )
            for at in positions
        }

    def _retire(self, verdict: Verdict, positions: list[int]) -> None:
        lease, devices = self._lease, self._job.devices
        dead, came_back = [], []
        for at in positions:
            since = self._verdicts[at].dead_since_ms or lease.claimed_at
            registered = devices.registered_at[at] if devices.registered_at else None
            if registered_after(registered, since, lease.claimed_at):
                came_back.append(at)
                continue
            dead.append(at)
            self._result.retired[devices.digest(at)] = devices.dead_token(
                at, lease.provider, verdict.reason, lease.run, since
            )
        self._end(Outcome.DEAD, verdict, dead)
        self._end(Outcome.FAILED, verdict, came_back)

    def _end(self, outcome: Outcome, verdict: Verdict, positions: list[int]) -> None:
        if positions:
            devices, attempts = self._job.devices.pick(positions), self._job.attempts + 1
            self._result.endings.append(
                Ending(self._lease.provider, outcome, devices, verdict.reason, attempts)
            )

    def _requeue(
        self, verdict: Verdict, positions: list[int], delay_s: float = 0, **history: int
    ) -> None:
        job = self._job.with_devices(
            self._job.devices.pick(positions),
            reason=verdict.reason or self._job.reason,
            **{"refused_in_round": None, **history},
        )
        self._result.requeues.append(Requeue(job, delay_s))


def _jittered(seconds: float) -> float:
    """Never shorter, since Google asks for ten seconds at least before a first retry."""
    return seconds * random.uniform(1, 1.25)
