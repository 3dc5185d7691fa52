"""A state machine drives the store on a real Redis, and the books must balance after every step.

Two campaigns share their providers, and so the providers' rate and back-off.
"""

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

from geventpush.model.campaign import OnDoubt
from geventpush.model.devices import Devices, Ending, Job
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage, Queued
from geventpush.model.run import Plan
from geventpush.model.slices import Backoff, Requeue, Settlement
from geventpush.model.status import DaemonFacts, State
from geventpush.store import daemons, feeds, lanes, ledger, progress, runs, uploads
from geventpush.store.lanes import Lane
from geventpush.store.shard import Shard, new_token
from tests.support.servers import RedisServer

PROVIDERS = ["apns", "fcm"]
NAMES = ["sale", "news"]
RUNS = st.sampled_from(NAMES)
PLANS = st.tuples(st.sampled_from([None, None, 1, 2, 5]), st.sampled_from(OnDoubt))
HOUR_MS = 3_600_000
SLOW_RATE = 1 / 600
"""So slow that only the test lets a wait pass, and no step depends on the clock."""
DAEMON = DaemonFacts("daemon", "1.0", "2027-01-08T09:00:00Z", 16, 0)


class LossyShard(Shard):
    """When told to, runs each script twice and returns the second reply, as after a lost one."""

    loses_replies = False

    def script(self, name, args, **more):
        if self.loses_replies:
            super().script(name, args, **more)
        return super().script(name, args, **more)


class Run:
    """What the test knows of one run, apart from the store."""

    def __init__(self, shard, name, canary, on_doubt):
        self.shard, self.name = shard, name
        plan = Plan(Message(title="Hi"), name, PROVIDERS, HOUR_MS, canary=canary, on_doubt=on_doubt)
        runs.create(shard, name, plan, uploads.upload(shard, []))
        self.plans = [plan]
        self.canary = canary
        """Its size, until the run has paused for it."""
        self.reached = 0
        """Requests that left, or may have."""
        self.rows = 0
        self.ended = {}
        self.stale_feed = None

    @property
    def status(self):
        return progress.status_of(self.shard, self.name)

    def new_rows(self, count):
        self.rows += count
        return Devices(list(range(self.rows - count, self.rows)), tokens=["t"] * count)

    def note(self, endings):
        for ending in endings:
            assert self.ended.keys().isdisjoint(ending.devices.ids)
            self.ended |= dict.fromkeys(ending.devices.ids, ending.outcome)

    def queued(self, provider):
        """The size and the crashes of each entry of the lane, in order."""
        entries = self.shard.command("zrange", self.shard.keys_of(self.name, provider).lane, 0, -1)
        return [tuple(map(int, entry.split(b":")[2:4])) for entry in entries]


class Books(RuleBasedStateMachine):
    def __init__(self, link, seen):
        super().__init__()
        link.call(lambda client: client.flushall())
        self.shard = LossyShard(link, "shop")
        self.seen = seen
        self.runs = {}
        self.rate = None
        self.claims = []
        self.taken_back = set()

    @initialize(first=PLANS, second=PLANS, rate=st.sampled_from([None, SLOW_RATE]))
    def submit(self, first, second, rate):
        plans = zip(NAMES, (first, second), strict=True)
        self.runs = {name: Run(self.shard, name, *plan) for name, plan in plans}
        self.rate = rate
        for name in NAMES:
            self.feed(name, [3, 3, 150], 0, last=False)

    @rule(loses=st.booleans())
    def lose_replies(self, loses):
        self.shard.loses_replies = loses

    @rule(
        name=RUNS,
        sizes=st.lists(st.sampled_from([1, 3, 150]), max_size=3),
        skipped=st.integers(0, 2),
        last=st.sampled_from([False, False, True]),
    )
    def feed(self, name, sizes, skipped, last):
        run = self.runs[name]
        if not (feed := feeds.open_feed(self.shard, name)):
            return
        page = FedPage(
            [Queued(PROVIDERS[n % 2], Job(run.new_rows(size))) for n, size in enumerate(sizes)]
        )
        if skipped:
            page.endings.append(Ending("apns", Outcome.SKIPPED, run.new_rows(skipped), "invalid"))
        assert feeds.commit(self.shard, feed, page, None if last else b"1")
        run.note(page.endings)
        run.stale_feed = (feed, page)

    @rule(name=RUNS)
    def commit_the_same_page_from_another_feeder(self, name):
        assert not feeds.commit(self.shard, *self.runs[name].stale_feed, b"1")

    @rule(name=RUNS, provider=st.sampled_from(PROVIDERS))
    def claim(self, name, provider):
        run, was_charged_until = self.runs[name], self.charged_until(provider)
        before, queued = run.status, run.queued(provider)
        claim = lanes.claim(
            self.shard, Lane(provider, name), new_token(), lease_ms=HOUR_MS, rate=self.rate
        )
        if queued and queued[0][1] and run.plans[0].on_doubt is OnDoubt.SKIP:
            # Whatever the rate, the back-off and the state, a doubtful slice is written off whole.
            assert (claim.lease.count, bool(claim.lease.drain)) == (queued[0][0], True)
            self.seen["written off"] += 1
        if not claim:
            self.seen["waited for the rate"] += was_charged_until > self.shard.now_ms()
            return
        lease = claim.lease
        assert lease.drain or (before.state is State.SENDING and provider not in before.holds)
        assert msgspec.json.decode(claim.plan, type=Plan) == run.plans[-1]
        assert lease.revision == len(run.plans)
        if not lease.may_request:
            assert self.charged_until(provider) == was_charged_until
            assert (lease.provider_failures, lease.is_canary) == (0, False)
            self.seen["screened"] += lease.is_screening
        elif self.rate:
            assert was_charged_until <= lease.claimed_at < self.charged_until(provider)
        self.claims.append(claim)

    @rule()
    def let_the_waits_pass(self):
        for provider in PROVIDERS:
            key = self.shard.keys_of("", provider).provider
            self.shard.command("hdel", key, "next_at", "blocked_until")
        for lane in self.shard.command("zrange", self.shard.keys.lanes, 0, -1):
            self.shard.command("zadd", self.shard.keys.lanes, {lane: 0})

    @precondition(lambda self: self.claims)
    @rule(
        pick=st.integers(0, 9),
        share=st.sampled_from([0, 0.5, 1]),
        replies=st.sampled_from(["accepted", "accepted", "cut", "bad key", "no request"]),
        opens=st.booleans(),
    )
    def settle(self, pick, share, replies, opens):
        """A `share` of the devices end. The rest go back, after a request if it was cut."""
        claim = self.claims.pop(pick % len(self.claims))
        lease, run = claim.lease, self.runs[claim.lease.run]
        whole = msgspec.msgpack.decode(claim.job, type=Job).devices
        devices = whole.cut(lease.offset, lease.offset + lease.count)
        split = len(devices) if lease.drain else round(len(devices) * share)
        done, again = devices.cut(0, split), devices.cut(split, len(devices))
        replies = replies if lease.may_request else "no request"
        outcome = lease.drain or (Outcome.FAILED if replies == "no request" else Outcome.ACCEPTED)
        settlement = Settlement(
            [Ending(lease.provider, outcome, done)] if done.ids else [],
            [Requeue(Job(again), 0)] if again.ids else [],
            requested={"accepted": split, "no request": 0}.get(replies, lease.count),
            turned_away=len(again) if replies == "bad key" else 0,
            hold="Bad key." if replies == "bad key" else None,
            backoff=Backoff(HOUR_MS, "ConnectionLost", False) if replies == "cut" else None,
            provider_answered=replies == "accepted",
            opens_lane=opens,
        )
        is_ours = lease.token not in self.taken_back
        assert lanes.settle(self.shard, lease, settlement, 1) == is_ours
        if is_ours:
            run.note(settlement.endings)
            run.reached += settlement.requested - settlement.turned_away

    @precondition(lambda self: self.claims)
    @rule(pick=st.integers(0, 9), renewed=st.booleans(), rescued=st.booleans())
    def let_a_lease_run_out(self, pick, renewed, rescued):
        lease = self.claims[pick % len(self.claims)].lease
        self.shard.command("zadd", self.shard.keys.lease_ends, {lease.token: 0}, xx=True)
        if renewed:
            (may_send,) = daemons.pulse(self.shard, DAEMON, [lease], HOUR_MS).may_send
            assert not may_send or (
                lease.token not in self.taken_back
                and self.runs[lease.run].status.state is State.SENDING
                and lease.revision == len(self.runs[lease.run].plans)
            )
        for expired in lanes.expired_leases(self.shard) if rescued else ():
            assert not (renewed and expired.token == lease.token)
            lanes.rescue(self.shard, expired)
            self.taken_back.add(expired.token)
            self.runs[expired.run].reached += expired.count * expired.may_request

    @rule(name=RUNS, provider=st.sampled_from(PROVIDERS), is_killed=st.booleans())
    def work_on_a_slice_in_vain(self, name, provider, is_killed):
        """Chance alone seldom strings these steps together."""
        held = len(self.claims)
        self.claim(name, provider)
        if len(self.claims) > held and is_killed:
            self.let_a_lease_run_out(held, renewed=False, rescued=True)
        elif len(self.claims) > held:
            self.settle(held, 1, "no request", opens=False)
        self.a_canary_pauses_the_run_at_exactly_its_size()
        self.claim(name, provider)

    @rule(
        name=RUNS,
        action=st.sampled_from(["pause", "resume", "resume", "resume", "pause", "cancel"]),
    )
    def control(self, name, action):
        runs.control(self.shard, name, action, cause="person", reason="Paused.")

    @rule(name=RUNS, is_stale=st.booleans())
    def edit(self, name, is_stale):
        """Of the message alone, since a campaign's rate would make steps depend on the clock."""
        run = self.runs[name]
        old = run.plans[0 if is_stale else -1]
        revision = len(run.plans) + 1
        new = replace(old, message=Message(title=f"Hi {revision}"), revision=revision)
        is_taken = old is run.plans[-1] and not run.status.is_over
        assert runs.edit(self.shard, name, old, new) == is_taken
        if is_taken:
            run.plans.append(new)
        assert run.status.revision == len(run.plans)

    @invariant()
    def a_canary_pauses_the_run_at_exactly_its_size(self):
        for run in (run for run in self.runs.values() if run.canary):
            status = run.status
            in_flight = sum(lease.count for lease in self.leases(run) if lease.may_request)
            assert run.reached + in_flight <= run.canary
            if "canary" in (status.reason or ""):
                assert run.reached == run.canary
                self.seen["canary with doubt"] += status.counts[Outcome.ACCEPTED] < run.canary
                run.canary = None
            elif status.state is State.SENDING:
                assert run.reached < run.canary

    @invariant()
    def the_books_balance(self):
        for run in self.runs.values():
            status = run.status
            leased = sum(lease.count for lease in self.leases(run))
            queued = sum(size for provider in PROVIDERS for size, _ in run.queued(provider))
            assert status.total == run.rows
            assert +Counter(status.counts) == Counter(run.ended.values())
            assert status.pending == run.rows - len(run.ended) == queued + leased
            assert status.is_over == (status.total_final and not status.pending)
            assert (status.state is State.PAUSED) == bool(status.reason)

    def teardown(self):
        """From any state, a daemon that follows only the index of due lanes can end both runs."""
        if not self.runs:
            return
        self.rate = None
        for _ in range(200):
            while self.claims:
                self.settle(0, 1, "accepted", opens=True)
                self.a_canary_pauses_the_run_at_exactly_its_size()
            for name in NAMES:
                self.control(name, "resume")
                self.a_canary_pauses_the_run_at_exactly_its_size()
                self.feed(name, [], 0, last=True)
            if not (due := lanes.due(self.shard)) and self.is_waiting():
                self.let_the_waits_pass()
            for lane in due:
                self.claim(lane.run, lane.provider)
            if not self.claims and all(run.status.is_over for run in self.runs.values()):
                break
        for run in self.runs.values():
            assert run.status.is_over
            recorded = [
                (row, e.outcome)
                for entry in ledger.entries(self.shard, run.name)
                for e in entry.endings
                for row in e.devices.ids
            ]
            assert sorted(recorded) == sorted(run.ended.items())
            keys = self.shard.keys_of(run.name)
            assert not self.shard.command(
                "exists", keys.jobs, keys.seen, keys.lanes, keys.leases, keys.lease_ends, keys.feeds
            )
        assert int(self.shard.command("hget", keys.meta, "queued_bytes") or 0) == 0

    def is_waiting(self):
        """Whether the test has made a provider wait, for its rate or by a back-off."""
        keys = (self.shard.keys_of("", provider).provider for provider in PROVIDERS)
        return any(any(self.shard.command("hmget", key, "next_at", "failures")) for key in keys)

    def charged_until(self, provider):
        key = self.shard.keys_of("", provider).provider
        return float(self.shard.command("hget", key, "next_at") or 0)

    def leases(self, run):
        leases = (claim.lease for claim in self.claims if claim.lease.run == run.name)
        return [lease for lease in leases if lease.token not in self.taken_back]


def play(server, examples):
    """Returns the rare cases that the examples reached."""
    link, seen = server.link(), Counter()
    run_state_machine_as_test(
        lambda: Books(link, seen), settings=settings(max_examples=examples, stateful_step_count=40)
    )
    return set(+seen)


def test_the_books_balance(redis_server):
    rare = {"written off", "waited for the rate", "screened", "canary with doubt"}
    assert play(redis_server, 80) == rare


def test_the_books_balance_on_valkey():
    with RedisServer(program="valkey-server") as server:
        play(server, 12)
