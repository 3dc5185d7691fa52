"""Gives each device of a slice an outcome or a retry, by its verdict.

`outages` says whether the provider is down, `proving` whether the settings are wrong, and
`retry_policy` how long a retry waits. Nothing here reads or writes Redis.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from geventpush.engine import outages, proving, retry_policy
from geventpush.engine.verdicts import REFUSED, TROUBLE, SliceVerdicts
from geventpush.model.campaign import OnDoubt
from geventpush.model.devices import DeadToken, Ending, Job
from geventpush.model.outcome import Action, Outcome, Verdict, Verdicts
from geventpush.model.slices import Lease, QuotaWait, Requeue, Settlement
from geventpush.model.timestamps import registered_after, utc
from geventpush.providers.base import Provider
from geventpush.settings import SenderSettings

_SECOND_LOOK_S = 1.0
_REFUSED_WAIT_S = 1.0
_SKIP_REFUSED_FOR_MS = 30 * 86_400_000
_USUAL_ADVICE = "Check the message and this provider's settings."


class Judge:
    """Judges one slice, once. `provider` is None if this daemon's settings lack it."""

    def __init__(
        self,
        lease: Lease,
        job: Job,
        on_doubt: OnDoubt,
        settings: SenderSettings,
        provider: Provider | None,
    ) -> None:
        self._lease, self._job, self._on_doubt, self._settings = lease, job, on_doubt, settings
        self._provider = provider or Provider
        self._result = Settlement()

    def settle(self, by_position: Verdicts) -> Settlement:
        """Return the settlement of a slice that was sent. An absent position was accepted."""
        lease, job, result = self._lease, self._job, self._result
        verdicts = SliceVerdicts(lease, job, retry_policy.with_few_delays(by_position))
        self._verdicts = verdicts
        if proving.are_settings_blamed(verdicts):
            verdicts.escalate(Action.HOLD)
        if outages.is_over_project_quota(verdicts):
            verdicts.escalate(Action.THROTTLE)

        result.requested = verdicts.size - verdicts.count_unsent()
        result.backoff = outages.backoff_for(verdicts, self._provider.devices_per_request)
        answers = verdicts.count(Action.DEAD, Action.DELAY, Action.UNCLEAR, Action.QUOTA, *REFUSED)
        result.provider_answered = bool(verdicts.accepted or answers)
        result.lane_counts = counts = proving.counts_after(verdicts)
        result.opens_lane = counts is not None and proving.is_proof(counts)
        cause, evidence = proving.cause_of_hold(verdicts, counts)
        result.hold = self._explain(cause, evidence) if cause else None
        result.quota_wait = self._wait_for_quota()
        self._add_alerts()

        if verdicts.accepted:
            devices = job.devices.without_tokens().without(by_position)
            result.endings = [
                Ending(lease.provider, Outcome.ACCEPTED, devices, None, job.attempts + 1)
            ]
        alike: dict[tuple[Action, str, float | None], list[int]] = defaultdict(list)
        for position, verdict in sorted(verdicts.by_position.items()):
            alike[verdict.action, verdict.reason, verdict.retry_after_s].append(position)
        for positions in alike.values():
            self._place(verdicts.by_position[positions[0]], positions)
        result.moved |= bool(result.endings)
        return result

    def refused_earlier(self) -> Settlement:
        """Return the settlement, without a request, of devices refused while the lane was proving.

        They fail once the lane is open, or once no hold can come. First tries go before them in
        the lane, so after the feed has ended there is no device left that could cause one.
        """
        job, lease = self._job, self._lease
        if lease.proving and not lease.fed:
            return Settlement(requeues=[Requeue(job, _REFUSED_WAIT_S)])
        ending = Ending(lease.provider, Outcome.FAILED, job.devices, job.reason, job.attempts + 1)
        retired = {} if lease.proving else self._skip_later(job.reason, range(len(job.devices)))
        return Settlement([ending], retired=retired, moved=True)

    def _add_alerts(self) -> None:
        """Note what a person should hear of, although it holds no lane."""
        verdicts, result = self._verdicts, self._result
        if self._lease.is_urgent and (cause := verdicts.commonest(Action.HOLD)):
            result.alerts["provider.refuses"] = self._explain(cause)
        elif not result.hold and (refused := verdicts.positions_that_may(Action.HOLD)):
            result.alerts["provider.refuses"] = self._explain(verdicts.by_position[refused[0]])
        if cause := verdicts.commonest(Action.UNCLEAR):
            result.alerts["reply.unreadable"] = self._explain(cause)
        if (cause := verdicts.commonest(Action.WAIT)) and cause.reason:
            result.waits_for = f"{cause.reason}: {cause.detail}"

    def _wait_for_quota(self) -> QuotaWait | None:
        if not (cause := self._verdicts.commonest(Action.QUOTA)):
            return None
        until_ms = self._lease.claimed_at + round((cause.retry_after_s or 0) * 1000)
        words = f"The daily quota is used up, so campaigns wait until {utc(until_ms)}"
        return QuotaWait(until_ms, self._explain(cause, words))

    def _explain(self, verdict: Verdict, evidence: str = "") -> str:
        facts = [f"{fact}." for fact in (evidence, verdict.detail) if fact]
        advice = self._provider.advice.get(verdict.code, _USUAL_ADVICE)
        return " ".join([f"{verdict.reason}:", *facts, advice])

    def _place(self, verdict: Verdict, positions: list[int]) -> None:
        """Give devices with the same verdict an outcome, or a place in the lane."""
        action, result = verdict.action, self._result
        is_proven = self._lease.proving is None or result.opens_lane
        is_near_hold = not is_proven and proving.is_near_hold(self._verdicts)
        if action is Action.UNCLEAR or (action is Action.DOUBT and self._on_doubt is OnDoubt.SKIP):
            self._end(Outcome.UNKNOWN, verdict, positions)
        elif action is Action.WAIT or (action is Action.QUOTA and self._lease.is_urgent):
            self._requeue(verdict, positions, verdict.retry_after_s or 0)
        elif action is Action.DEAD and not (result.hold or is_near_hold):
            self._retire(verdict, positions)
        elif action in REFUSED and not is_proven:
            # They stay pending until the lane shows whether they or the settings are at fault.
            self._requeue(verdict, positions, refused_in_round=self._lease.round)
        elif action in REFUSED or (action is Action.HOLD and self._lease.forced):
            self._end(Outcome.FAILED, verdict, positions)
            if action is Action.SUSPECT:
                result.suspects.update(self._job.devices.tokens[at] for at in positions)
                result.retired |= self._skip_later(verdict.reason, positions)
        elif action in TROUBLE:
            self._place_troubled(verdict, positions)
        elif action is Action.DELAY:
            self._spend_attempt(verdict, positions)
        elif action is Action.HOLD and self._lease.is_urgent:
            self._place_urgent_instead_of_holding(verdict, positions)
        elif action is Action.QUOTA:
            self._requeue(verdict, positions)  # The whole lane waits, which a person may cut short.
        else:
            self._requeue(verdict, positions, self._wait_beyond_backoff(verdict))

    def _wait_beyond_backoff(self, verdict: Verdict) -> float:
        """The devices' own `Retry-After`, if the provider's back-off ends before it."""
        asked_s, backoff = verdict.retry_after_s or 0, self._result.backoff
        return asked_s if backoff and round(asked_s * 1000) > backoff.delay_ms else 0

    def _place_urgent_instead_of_holding(self, verdict: Verdict, positions: list[int]) -> None:
        """Retry them, since nobody would resume a hold. Fail at once those that a caller awaits."""
        pushes, numbers = self._job.pushes, self._job.devices.push_numbers
        self._end(
            Outcome.FAILED, verdict, [at for at in positions if pushes[numbers[at]].is_awaited]
        )
        if others := [at for at in positions if not pushes[numbers[at]].is_awaited]:
            self._spend_attempt(verdict, others)

    def _place_troubled(self, verdict: Verdict, positions: list[int]) -> None:
        verdicts, now_ms = self._verdicts, self._lease.claimed_at
        if self._result.backoff:
            # Charge an attempt here. Otherwise a hundred devices that always fail would back the
            # provider off until they expire.
            if outages.have_others_passed(verdicts) and verdicts.size >= outages.SURELY_AN_OUTAGE:
                self._spend_attempt(verdict, positions, troubled_at=now_ms)
            else:
                delay_s = self._wait_beyond_backoff(verdict)
                self._requeue(verdict, positions, delay_s, troubled_at=now_ms)
        elif outages.needs_second_look(verdicts):
            delay_s = verdict.retry_after_s or retry_policy.jittered(_SECOND_LOOK_S)
            self._requeue(verdict, positions, delay_s, troubled_at=now_ms)
        else:
            self._spend_attempt(verdict, positions)

    def _spend_attempt(self, verdict: Verdict, positions: list[int], **history: int) -> None:
        spent, settings = self._job.attempts, self._settings
        if spent + 1 >= settings.max_attempts:
            self._end(Outcome.FAILED, verdict, positions)
        else:
            delay_s = retry_policy.delay_after(verdict, self._lease, spent, settings.retry_delay)
            self._requeue(verdict, positions, delay_s, attempts=spent + 1, **history)
            self._result.moved = True

    def _skip_later(self, reason: str | None, positions: Iterable[int]) -> dict[bytes, DeadToken]:
        """Return records that make campaigns skip these refused tokens, if the provider asks so.

        The lane must have proved its settings. An urgent or a forced one is open without proof.
        """
        lease, devices = self._lease, self._job.devices
        is_in_doubt = lease.is_urgent or lease.forced or self._result.hold
        if is_in_doubt or not reason or reason not in self._provider.skip_tokens_after:
            return {}
        return {
            devices.digest(at): replace(
                devices.dead_token(at, lease.provider, reason, lease.run, lease.claimed_at),
                until_ms=lease.claimed_at + _SKIP_REFUSED_FOR_MS,
            )
            for at in positions
        }

    def _retire(self, verdict: Verdict, positions: list[int]) -> None:
        """Record the tokens as dead. One that was registered again since then only fails."""
        lease, devices = self._lease, self._job.devices
        dead, came_back = [], []
        for at in positions:
            since = self._verdicts.by_position[at].dead_since_ms or lease.claimed_at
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
