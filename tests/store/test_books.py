"""A state machine drives the store on a real Redis, and the books must balance after every step."""

from collections import Counter

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from geventpush.model.devices import Devices, Ending, Job
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.pages import Queued, SortedPage
from geventpush.model.run import Plan
from geventpush.model.slices import Requeue, Settlement
from geventpush.model.status import DaemonFacts, State
from geventpush.store import daemons, feeds, lanes, ledger, progress, runs, uploads
from geventpush.store.lanes import Lane
from geventpush.store.shard import Shard, new_token

PROVIDERS = ["apns", "fcm"]
RUN = "sale"
DAEMON = DaemonFacts("daemon", "1.0", "2027-01-08T09:00:00Z", 16, 0)


class LossyShard(Shard):
    """When told to, runs each script twice and returns the second reply, as after a lost one."""

    loses_replies = False

    def script(self, name, args, **more):
        if self.loses_replies:
            super().script(name, args, **more)
        return super().script(name, args, **more)


class Books(RuleBasedStateMachine):
    def __init__(self, link):
        super().__init__()
        link.call(lambda client: client.flushall())
        self.shard = LossyShard(link, "shop")
        self.plans = []
        self.canary = None
        """Its size, until the run has paused for it."""
        self.rows = 0
        self.ended = {}
        self.claims = []
        self.taken_back = set()
        self.stale_feed = None

    @property
    def status(self):
        return progress.status_of(self.shard, RUN)

    @initialize(canary=st.sampled_from([None, None, 1, 2, 5]))
    def submit(self, canary):
        plan = Plan(Message(title="Hi"), RUN, PROVIDERS, expires_after_ms=3_600_000, canary=canary)
        runs.create(self.shard, RUN, plan, uploads.upload(self.shard, []))
        self.plans, self.canary = [plan], canary

    @rule(loses=st.booleans())
    def lose_replies(self, loses):
        self.shard.loses_replies = loses

    @rule(
        sizes=st.lists(st.sampled_from([1, 3, 150]), max_size=3),
        skipped=st.integers(0, 2),
        last=st.sampled_from([False, False, True]),
    )
    def feed(self, sizes, skipped, last):
        if not (feed := feeds.open_feed(self.shard, RUN)):
            return
        page = SortedPage(
            [Queued(PROVIDERS[n % 2], Job(self.new_rows(size))) for n, size in enumerate(sizes)]
        )
        if skipped:
            page.endings.append(Ending("apns", Outcome.SKIPPED, self.new_rows(skipped), "invalid"))
        assert feeds.commit(self.shard, feed, page, None if last else b"1")
        self.note(page.endings)
        self.stale_feed = (feed, page)

    @precondition(lambda self: self.stale_feed)
    @rule()
    def commit_the_same_page_from_another_feeder(self):
        assert not feeds.commit(self.shard, *self.stale_feed, b"1")

    @rule(provider=st.sampled_from(PROVIDERS))
    def claim(self, provider):
        before = self.status
        if claim := lanes.claim(self.shard, Lane(provider, RUN), new_token(), lease_ms=3_600_000):
            assert claim.lease.drain or (
                before.state is State.SENDING and provider not in before.holds
            )
            assert msgspec.json.decode(claim.plan, type=Plan) == self.plans[-1]
            assert claim.lease.revision == len(self.plans)
            self.claims.append(claim)

    @precondition(lambda self: self.claims)
    @rule(
        pick=st.integers(0, 9),
        share=st.sampled_from([0, 0.5, 1]),
        hold=st.sampled_from([None, None, None, "Bad key."]),
        opens=st.booleans(),
    )
    def settle(self, pick, share, hold, opens):
        claim = self.claims.pop(pick % len(self.claims))
        lease = claim.lease
        whole = msgspec.msgpack.decode(claim.job, type=Job).devices
        devices = whole.cut(lease.offset, lease.offset + lease.count)
        split = len(devices) if lease.drain else round(len(devices) * share)
        done, again = devices.cut(0, split), devices.cut(split, len(devices))
        outcome, attempts = (lease.drain, 0) if lease.drain else (Outcome.ACCEPTED, 1)
        settlement = Settlement(
            [Ending(lease.provider, outcome, done, None, attempts)] if done.ids else [],
            [Requeue(Job(again), 0)] if again.ids else [],
            hold=hold,
            opens_lane=opens,
        )
        is_ours = lease.token not in self.taken_back
        assert lanes.settle(self.shard, lease, settlement, 1) == is_ours
        if is_ours:
            self.note(settlement.endings)

    @precondition(lambda self: self.claims)
    @rule(pick=st.integers(0, 9), renewed=st.booleans(), rescued=st.booleans())
    def let_a_lease_run_out(self, pick, renewed, rescued):
        lease = self.claims[pick % len(self.claims)].lease
        self.shard.command("zadd", self.shard.keys.lease_ends, {lease.token: 0}, xx=True)
        if renewed:
            (may_send,) = daemons.pulse(self.shard, DAEMON, [lease], 3_600_000).may_send
            assert not may_send or (
                lease.token not in self.taken_back
                and self.status.state is State.SENDING
                and lease.revision == len(self.plans)
            )
        for expired in lanes.expired_leases(self.shard) if rescued else ():
            assert not (renewed and expired.token == lease.token)
            lanes.rescue(self.shard, expired)
            self.taken_back.add(expired.token)

    @rule(action=st.sampled_from(["pause", "resume", "resume", "resume", "pause", "cancel"]))
    def control(self, action):
        runs.control(self.shard, RUN, action, cause="person", reason="Paused.")

    @rule(is_stale=st.booleans())
    def edit(self, is_stale):
        """Of the message alone, since a rate would make the steps depend on the clock."""
        old = self.plans[0 if is_stale else -1]
        revision = len(self.plans) + 1
        new = replace(old, message=Message(title=f"Hi {revision}"), revision=revision)
        is_taken = old is self.plans[-1] and not self.status.is_over
        assert runs.edit(self.shard, RUN, old, new) == is_taken
        if is_taken:
            self.plans.append(new)
        assert self.status.revision == len(self.plans)

    @invariant()
    def a_canary_pauses_the_run_at_exactly_its_size(self):
        if self.canary is None:
            return
        status = self.status
        accepted = status.counts[Outcome.ACCEPTED]
        in_flight = sum(lease.count for lease in self.leases() if not lease.drain)
        assert accepted + in_flight <= self.canary
        if "canary" in (status.reason or ""):
            assert accepted == self.canary
            self.canary = None
        elif status.state is State.SENDING:
            assert accepted < self.canary

    @invariant()
    def the_books_balance(self):
        status = self.status
        leased = sum(lease.count for lease in self.leases())
        assert status.total == self.rows
        assert +Counter(status.counts) == Counter(self.ended.values())
        assert status.pending == self.rows - len(self.ended) == self.queued() + leased
        assert status.is_over == (status.total_final and not status.pending)
        assert (status.state is State.PAUSED) == bool(status.reason)

    def teardown(self):
        """From any state, a daemon that follows only the index of due lanes can end the run."""
        if not self.plans:
            return
        self.control("resume")
        self.a_canary_pauses_the_run_at_exactly_its_size()
        self.feed([], 0, last=True)
        for _ in range(200):
            while self.claims:
                self.settle(0, 1, None, opens=True)
            self.a_canary_pauses_the_run_at_exactly_its_size()
            self.control("resume")
            for lane in lanes.due(self.shard):
                self.claim(lane.provider)
            if not self.claims:
                break
        assert self.status.is_over
        recorded = [
            (row, e.outcome)
            for entry in ledger.entries(self.shard, RUN)
            for e in entry.endings
            for row in e.devices.ids
        ]
        assert sorted(recorded) == sorted(self.ended.items())
        keys = self.shard.keys_of(RUN)
        assert not self.shard.command(
            "exists", keys.jobs, keys.seen, keys.lanes, keys.leases, keys.lease_ends, keys.feeds
        )
        assert int(self.shard.command("hget", keys.meta, "queued_bytes") or 0) == 0

    def new_rows(self, count):
        self.rows += count
        return Devices(list(range(self.rows - count, self.rows)), tokens=["t"] * count)

    def note(self, endings):
        for ending in endings:
            assert self.ended.keys().isdisjoint(ending.devices.ids)
            self.ended |= dict.fromkeys(ending.devices.ids, ending.outcome)

    def queued(self):
        entries = [
            e
            for p in PROVIDERS
            for e in self.shard.command("zrange", self.shard.keys_of(RUN, p).lane, 0, -1)
        ]
        return sum(int(entry.split(b":")[2]) for entry in entries)

    def leases(self):
        return [claim.lease for claim in self.claims if claim.lease.token not in self.taken_back]


def test_the_books_balance(store_server):
    link = store_server.link()
    run_state_machine_as_test(
        lambda: Books(link), settings=settings(max_examples=150, stateful_step_count=40)
    )
