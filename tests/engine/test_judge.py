import pytest
from hypothesis import given
from hypothesis import strategies as st

from geventpush.engine.judge import Judge
from geventpush.model.campaign import OnDoubt
from geventpush.model.devices import Devices, Job
from geventpush.model.outcome import Action, Outcome, Verdict
from geventpush.model.slices import LaneCounts, Lease
from geventpush.providers import provider_type
from geventpush.settings import SenderSettings

BUSY = Verdict(Action.RETRY, "UNAVAILABLE")
GONE = Verdict(Action.DEAD, "Unregistered")
REFUSED = Verdict(Action.SUSPECT, "BadDeviceToken")
NO_KEY = Verdict(Action.FAIL, "THIRD_PARTY_AUTH_ERROR", if_common=Action.HOLD)
OVER_QUOTA = Verdict(Action.DELAY, "QUOTA_EXCEEDED", retry_after_s=60, if_common=Action.THROTTLE)


def judge(count, job=None, on_doubt=OnDoubt.RESEND, retry_delay=None, tokens=None, **lease):
    digests = b"".join(n.to_bytes(8) for n in range(count))
    devices = Devices(list(range(count)), [], digests, tokens or list(map(str, range(count))))
    lease = {"run": "sale", "provider": "fcm", "devices_expire_at": 86_400_000, **lease}
    lease = Lease("token", offset=0, count=count, claimed_at=5000, **lease)
    settings = SenderSettings(retry_delay=retry_delay)
    return Judge(
        lease, Job(devices, **(job or {})), on_doubt, settings, provider_type(lease.provider)
    )


def settle(count, verdicts, *arguments, **options):
    return judge(count, *arguments, **options).settle(verdicts)


@given(
    actions=st.lists(st.none() | st.sampled_from(Action), min_size=1, max_size=30),
    on_doubt=st.sampled_from(OnDoubt),
    attempts=st.integers(0, 4),
    forced=st.booleans(),
    provider_failures=st.integers(0, 6),
    proving=st.none()
    | st.builds(LaneCounts, st.integers(0, 3), st.integers(0, 150), st.integers(0, 150)),
)
def test_every_device_is_placed_once_and_only_dead_retires(actions, on_doubt, attempts, **lease):
    verdicts = {at: Verdict(action, action.name) for at, action in enumerate(actions) if action}
    result = settle(len(actions), verdicts, {"attempts": attempts}, on_doubt, **lease)
    ended = {row: ending.outcome for ending in result.endings for row in ending.devices.ids}
    again = [row for requeue in result.requeues for row in requeue.job.devices.ids]
    assert sorted([*ended, *again]) == list(range(len(actions)))
    assert sum(len(ending.devices) for ending in result.endings) == len(ended)
    assert all(
        (ended.get(at) is Outcome.ACCEPTED) == (action is None) for at, action in enumerate(actions)
    )
    assert all(actions[dead.id] is Action.DEAD for dead in result.retired.values())
    assert not (result.hold and result.retired)
    assert on_doubt is OnDoubt.RESEND or all(actions[at] is not Action.DOUBT for at in again)


def test_retries_double_with_jitter_and_retry_after_wins():
    for attempts in range(4):
        (requeue,) = settle(100, {3: BUSY}, {"attempts": attempts}).requeues
        assert 10 * 2**attempts <= requeue.delay_s <= 12.5 * 2**attempts
    assert settle(100, {3: Verdict(Action.RETRY, "x", retry_after_s=7)}).requeues[0].delay_s == 7


def test_an_hour_of_probes_costs_no_attempt():
    for failures in range(1, 200):
        result = settle(1, {0: BUSY}, {"attempts": 4}, provider_failures=failures)
        assert (result.endings, result.requeues[0].job.attempts) == ([], 4)
        assert result.backoff.delay_ms <= 37_500


def test_an_outage_that_begins_late_in_a_slice_is_an_outage():
    assert settle(1000, dict.fromkeys(range(900, 1000), BUSY)).backoff
    assert not settle(1000, dict.fromkeys(range(0, 1000, 10), BUSY)).backoff


def test_a_lone_device_spends_attempts_once_others_have_passed_it():
    assert settle(1, {0: BUSY}, {"troubled_at": 2000}, provider_ok_at=1000).backoff
    assert (
        settle(1, {0: BUSY}, {"troubled_at": 2000}, provider_ok_at=3000).requeues[0].job.attempts
        == 1
    )


def test_a_bare_404_is_retried_briefly_and_then_held():
    lost = {0: Verdict(Action.RETRY_THEN_HOLD, "HTTP_404")}
    assert [bool(settle(1, lost, provider_failures=n).hold) for n in (0, 3, 4)] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(("refused_before", "is_held"), [(0, False), (90, True)])
def test_dead_tokens_among_refusals_that_lead_to_a_hold_stay_pending(refused_before, is_held):
    verdicts = {at: GONE if at < 10 else REFUSED for at in range(100)}
    result = settle(100, verdicts, proving=LaneCounts(refused=refused_before))
    assert bool(result.hold) == is_held
    assert (result.retired, result.endings, result.retrying) == ({}, [], 100)


def test_dead_tokens_are_retired_when_no_hold_is_near():
    mostly_dead = {at: GONE if at < 90 else REFUSED for at in range(100)}
    assert len(settle(100, mostly_dead, proving=LaneCounts()).retired) == 90
    mostly_refused = {at: GONE if at < 10 else REFUSED for at in range(100)}
    assert len(settle(100, mostly_refused, proving=None).retired) == 10


def test_a_hundred_that_always_fail_spend_an_attempt_each_time_others_have_passed():
    all_busy = dict.fromkeys(range(100), BUSY)

    def judged(attempts, provider_ok_at):
        job = {"attempts": attempts, "troubled_at": 2000}
        return settle(100, all_busy, job, provider_ok_at=provider_ok_at)

    for attempts in range(4):
        (requeue,) = judged(attempts, provider_ok_at=3000).requeues
        # The same passing of others must not count against them twice.
        assert (requeue.job.attempts, requeue.job.troubled_at) == (attempts + 1, 5000)
    (ending,) = judged(4, provider_ok_at=3000).endings
    assert (ending.outcome, len(ending.devices), ending.attempts) == (Outcome.FAILED, 100, 5)

    outage = judged(4, provider_ok_at=1000)
    assert (outage.endings, outage.requeues[0].job.attempts) == ([], 4)


def test_a_request_counts_as_made_unless_it_surely_never_left():
    never = [Action.UNSENT, Action.UNREACHABLE, Action.WAIT]
    maybe = [Verdict(Action.DOUBT), BUSY, REFUSED, Verdict(Action.WAIT, has_left=True)]
    assert settle(10, dict(enumerate([*map(Verdict, never), *maybe]))).requested == 7


@given(
    waits=st.lists(st.floats(0, 3600) | st.integers(0, 3600), min_size=1, max_size=200),
    action=st.sampled_from([Action.DELAY, Action.RETRY, Action.THROTTLE, Action.WAIT]),
)
def test_any_mix_of_delays_gives_a_few_jobs_and_nobody_goes_early(waits, action):
    verdicts = {at: Verdict(action, "Busy", retry_after_s=wait) for at, wait in enumerate(waits)}
    result = settle(len(waits), verdicts)
    assert len(result.requeues) <= 4
    backoff_s = result.backoff.delay_ms / 1000 if result.backoff else 0
    for requeue in result.requeues:
        asked_s = max(waits[at] for at in requeue.job.devices.ids)
        assert max(requeue.delay_s, backoff_s) >= asked_s - 0.001


def test_one_date_gives_one_job_and_far_delays_stay_apart():
    waits = [120 - at / 5000 for at in range(999)] + [2]
    verdicts = {at: Verdict(Action.DELAY, "Busy", retry_after_s=s) for at, s in enumerate(waits)}
    jobs = [(each.delay_s, len(each.job.devices)) for each in settle(1000, verdicts).requeues]
    assert jobs == [(120, 999), (2, 1)]


@pytest.mark.parametrize(
    ("count", "refused", "lease", "is_held"),
    [
        (1000, 1, {}, False),
        (1000, 500, {}, False),
        (10, 10, {}, False),
        (1000, 990, {}, True),
        (100, 1, {"proving": LaneCounts()}, False),
        (100, 100, {"proving": LaneCounts()}, True),
        (1000, 1000, {"forced": True}, False),
    ],
)
def test_a_key_that_some_devices_lack_holds_only_as_a_rule(count, refused, lease, is_held):
    result = settle(count, dict.fromkeys(range(refused), NO_KEY), **lease)
    failed = sum(len(each.devices) for each in result.endings if each.outcome is Outcome.FAILED)
    assert (bool(result.hold), failed) == (is_held, 0 if is_held else refused)
    assert NO_KEY.reason in (result.hold or result.alerts["provider.refuses"])


@pytest.mark.parametrize(
    ("count", "delayed", "more", "backs_off"),
    [
        (1000, 1, {}, False),
        (1000, 50, {}, False),
        (1, 1, {}, False),
        (8, 8, {}, True),
        (1000, 200, {}, True),
        (1, 1, {"provider_failures": 1}, True),
        (20, 20, {"job": {"attempts": 1}}, False),
        (20, 20, {"tokens": ["one busy phone"] * 20}, False),
    ],
)
def test_a_bare_429_backs_off_only_when_many_get_it(count, delayed, more, backs_off):
    result = settle(count, dict.fromkeys(range(delayed), OVER_QUOTA), **more)
    (requeue,) = result.requeues
    assert (result.backoff and (result.backoff.delay_ms, result.backoff.restart_ramp)) == (
        (60_000, True) if backs_off else None
    )
    assert (requeue.delay_s, bool(requeue.job.attempts)) == (
        (0, False) if backs_off else (60, True)
    )


@pytest.mark.parametrize(
    ("more", "least_s"),
    [
        ({}, 900),
        ({"job": {"attempts": 3}}, 900),
        ({"retry_delay": 2}, 2),
        ({"run": "@urgent"}, 10),
        ({"devices_expire_at": 605_000}, 300),
    ],
)
def test_the_advised_delay_yields_to_the_setting_to_urgency_and_to_expiry(more, least_s):
    busy = Verdict(Action.RETRY, "InternalServerError", advised_delay_s=900)
    (requeue,) = settle(100, {3: busy}, **more).requeues
    assert least_s <= requeue.delay_s <= least_s * 1.25


@pytest.mark.parametrize(
    ("more", "is_set_aside"),
    [
        ({}, True),
        ({"proving": LaneCounts()}, True),  # this slice opens the lane
        ({"proving": LaneCounts(refused=99)}, False),
        ({"forced": True}, False),
        ({"run": "@urgent"}, False),
        ({"provider": "fcm"}, False),  # Android's acceptances prove nothing of Apple's settings
    ],
)
def test_a_bad_token_is_set_aside_once_the_lane_has_accepted_others(more, is_set_aside):
    verdicts = {0: REFUSED, 1: Verdict(Action.SUSPECT, "DeviceTokenNotForTopic")}
    result = settle(3, verdicts, **{"provider": "apns", **more})
    records = [(each.id, each.reason, each.until_ms) for each in result.retired.values()]
    assert records == [(0, "BadDeviceToken", 5000 + 30 * 86_400_000)] * is_set_aside
    assert Outcome.DEAD not in {ending.outcome for ending in result.endings}


@pytest.mark.parametrize(
    ("more", "count"), [({}, 3), ({"proving": LaneCounts(refused=3)}, 0), ({"forced": True}, 0)]
)
def test_so_are_those_refused_while_the_lane_was_proving(more, count):
    job = {"reason": "BadDeviceToken", "refused_in_round": 0}
    result = judge(3, job, provider="apns", fed=True, **more).refused_earlier()
    assert (result.endings[0].outcome, len(result.retired)) == (Outcome.FAILED, count)
