"""The stages as pure functions, and one new stage as every caller meets it."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from geventpush.engine.feeder import Feeder
from geventpush.engine.runtime import Runtime
from geventpush.engine.sender import send_and_settle
from geventpush.model.devices import DeadToken, Page, split_digests
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.run import Plan
from geventpush.model.schedule import Schedule
from geventpush.pipeline import send
from geventpush.pipeline.feed import feed_page
from geventpush.pipeline.look_ups import LookUps
from geventpush.pipeline.stage import Deferred, Split, end_some
from geventpush.providers import TokenCleaners
from geventpush.providers.apns.provider import Apns
from geventpush.providers.fcm.provider import Fcm
from geventpush.settings import Settings
from geventpush.store import feeds, lanes
from tests.support.audiences import token_of

NOW_MS = 1_800_000_000_000
CLEANERS = TokenCleaners({"apns": Apns.clean_token, "fcm": Fcm.clean_token}, {})
APPLE = [token_of(number, "apns") for number in range(4)]


def feed(look_ups=None, timing=None, **columns):
    plan = Plan(Message("Hi"), "sale", list(CLEANERS), 60_000, timing=timing)
    page = Page({"id": list(range(len(columns["token"]))), **columns})
    return feed_page(page, plan, CLEANERS, look_ups or LookUps(), NOW_MS, batch_size=3)


def skipped(fed):
    return {row: ending.reason for ending in fed.endings for row in ending.devices.ids}


@given(
    st.lists(
        st.tuples(
            st.sampled_from([*APPLE, APPLE[0].upper(), token_of(1, "fcm"), "", None, 7, b"\xff"]),
            st.sampled_from(["apns", "iOS", "android", "huawei", "pager", None]),
        ),
        min_size=1,
    )
)
def test_each_row_is_in_one_job_or_one_ending_and_no_token_is_queued_twice(rows):
    fed = feed(token=[token for token, _ in rows], platform=[platform for _, platform in rows])
    queued = [row for each in fed.jobs for row in each.job.devices.ids]
    assert sorted([*queued, *skipped(fed)]) == list(range(len(rows)))
    assert len(set(split_digests(fed.digests))) == len(queued)
    assert all(0 < len(each.job.devices) <= 3 for each in fed.jobs)


def test_a_dead_token_is_skipped_unless_its_row_is_newer_or_its_record_has_run_out():
    def record(until_ms=None):
        return DeadToken("apns", "", 0, None, "Unregistered", "old", NOW_MS - 10**7, until_ms)

    class Known(LookUps):
        def tokens(self, digests):
            return [4], {0: record(), 1: record(), 2: record(NOW_MS + 1), 3: record(NOW_MS)}

    tokens = [APPLE[0], APPLE[0], *APPLE[1:]]
    registered = [None, NOW_MS // 1000 - 60, None, None, None]
    fed = feed(Known(), token=tokens, platform=["apns"] * 5, registered_at=registered)
    assert skipped(fed) == {0: "retired", 2: "recently refused", 4: "duplicate"}
    assert fed.revived == fed.digests


def test_a_local_time_defers_each_zone_to_its_own_instant():
    timing = Schedule(at="2031-01-08T09:00", local=True, timezone="UTC").timing()
    zones = ["Asia/Tokyo", "+09:00", "Europe/Berlin", "Mars"]
    fed = feed(timing=timing, token=APPLE, platform=["apns"] * 4, timezone=zones)
    hours = {tuple(each.job.devices.ids): (each.due_ms - timing.at_ms) / 3.6e6 for each in fed.jobs}
    assert hours == {(0, 1): -9, (2,): -1, (3,): 0}
    assert fed.fallback_zone == 1


def test_a_new_stage_is_one_function_and_every_caller_obeys_it(site, sandbox, monkeypatch):
    def by_row_id(devices, context):
        """Ends row 1, and defers row 2 for an hour, once."""
        kept, ended, _ = end_some(
            devices,
            Outcome.SKIPPED,
            {"unlucky": [at for at, n in enumerate(devices.ids) if n == 1]},
        )
        if len(kept) < 2:
            return Split(kept, ended)
        later = Deferred(context.now_ms + 3_600_000, kept.cut(0, 1), "not yet")
        return Split(kept.cut(1, len(kept)), ended, [later])

    monkeypatch.setattr(send, "SEND_STAGES", [*send.SEND_STAGES, by_row_id])
    rows = [row | {"user_id": 7} for row in sandbox.devices(4, ["apns"])]

    dry_run = site.try_send(rows, "--dry-run", "--json").json
    assert dry_run["reasons"] == {"unlucky": 1}
    assert [wave["devices"] for wave in dry_run["waves"]] == [2, 1]
    assert site.try_send(rows, "--dry-run", "--json", expires_after="30m").json["expired"] == 1

    test = " ".join(site.try_send(rows, "--to-user", 7).out.split())
    assert "Not sent: unlucky." in test
    assert "Not sent now: not yet." in test
    assert sandbox.accepted == Counter(row["token"] for row in rows[2:])

    submitted = site.send(rows)
    assert "1 will be skipped: 1 unlucky" in " ".join((submitted.out + submitted.err).split())
    send_one_slice(site)
    status = site.status()
    assert (status["accepted"], status["pending"], status["reasons"]) == (2, 1, {"unlucky": 1})
    lane = site.redis.client.zrange("geventpush:{shop}:run:sale:lane:apns", 0, -1, withscores=True)
    assert lane[0][1] / 1000 - site.redis.client.time()[0] > 3500


def send_one_slice(site):
    """What a daemon does, in this process, so that it has the test's list of stages."""

    class Permit:
        def is_valid(self):
            return True

    runtime = Runtime(site.link, Settings(site.config))
    app = runtime.apps["shop"]
    feeds.claim(app.shard, [], 30_000, 1)
    Feeder(runtime, "shop", "sale", lambda: None).run()
    claim = lanes.claim(app.shard, lanes.Lane("apns", "sale"), "slice", lease_ms=30_000)
    send_and_settle(app, claim, Permit(), runtime.sender)
    runtime.close()
