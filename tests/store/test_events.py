"""A run's log of events, on a real Redis."""

from geventpush.model.devices import Devices, Ending, digest_tokens
from geventpush.model.erasure import BLANK_DIGEST
from geventpush.model.events import Event, EventKind
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.run import Plan
from geventpush.model.users import digest_user
from geventpush.store import erasures, events, ledger, runs, uploads
from geventpush.store.shard import Shard

OPENED, RECEIVED = EventKind
DIGESTS = digest_tokens("apns", map(str, range(13_000)))


def shard_with_run(server):
    shard = Shard(server.link(), "shop")
    plan = Plan(Message(title="Hi"), "sale", ["apns"], 1000)
    runs.create(shard, "sale", plan, uploads.upload(shard, []))
    return shard


def test_only_first_events_are_logged_and_any_number_is_a_cursor(store_server):
    shard = shard_with_run(store_server)
    opens = [Event(OPENED, digest, at) for at, digest in enumerate(DIGESTS)]
    receipt = Event(RECEIVED, DIGESTS[0], 7)
    assert events.record(shard, "sale", opens[:1] * 2) == {OPENED: 1}
    assert events.record(shard, "sale", [*opens, receipt]) == {OPENED: 12_999, RECEIVED: 1}
    assert events.record(shard, "swept", opens[:1]) is None
    assert events.lengths(shard) == {"sale": 13_001}
    for start in (0, 59, 60, 13_000, 13_001, 20_000):
        assert list(events.read(shard, "sale", start)) == [*opens, receipt][start:]

    erasures.mark(shard, digest_user(42), DIGESTS[:1], [])
    assert events.erase(shard, [DIGESTS[0], DIGESTS[12_500]]) == 3
    assert events.record(shard, "sale", opens[:1]) == {}
    log = list(events.read(shard, "sale"))
    assert [at for at, each in enumerate(log) if each.device == BLANK_DIGEST] == [0, 12_500, 13_000]
    assert [events.kinds_of(shard, "sale", each) for each in DIGESTS[:2]] == [[], [OPENED]]


def test_an_event_belongs_to_the_row_that_was_sent_to_and_not_to_its_duplicate(redis_server):
    shard = shard_with_run(redis_server)
    duplicate = Ending("apns", Outcome.SKIPPED, Devices([9], [90], DIGESTS[1]), "duplicate")
    sent = Devices([1, 2], [10, 20], b"".join(DIGESTS[:2]))
    accepted = Ending("apns", Outcome.ACCEPTED, sent, variant="a")
    shard.command("rpush", shard.keys_of("sale").ledger, ledger.pack(0, [duplicate, accepted], 1))
    events.record(shard, "sale", [Event(OPENED, DIGESTS[1], 0), Event(RECEIVED, DIGESTS[0], 0)])
    opened = events.DevicesWith(shard, "sale", OPENED)
    assert (opened.positions_in(duplicate), opened.positions_in(accepted)) == ([], [1])
    assert events.owners(shard, "sale", DIGESTS[1:3]) == {DIGESTS[1]: (2, 20, "apns", "a")}
