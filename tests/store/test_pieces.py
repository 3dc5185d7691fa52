"""Work that is cut up to keep scripts short gives what it would give whole."""

import msgspec

from geventpush.model.devices import Devices, Ending, Job, digest_tokens
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage, Queued
from geventpush.model.run import Plan
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import feeds, ledger, runs, uploads
from geventpush.store.pages import look_up_rows
from geventpush.store.shard import Shard


def test_the_page_of_a_feeder_that_died_after_its_commit_still_counts_as_seen(store_server):
    shard = Shard(store_server.link(), "shop")
    plan = Plan(Message(title="Sale"), "sale", ["apns"], 60_000)
    runs.create(shard, "sale", plan, uploads.upload(shard, []))
    digests = digest_tokens("apns", map(str, range(6000)))
    page = FedPage([Queued("apns", Job(Devices([1])))], digests=b"".join(digests[:3000]))
    assert feeds.commit(shard, feeds.open_feed(shard, "sale"), page, b"next")
    seen, _ = look_up_rows(shard, "sale", b"".join(reversed(digests)))
    assert seen == list(range(3000, 6000))
    assert feeds.commit(shard, feeds.open_feed(shard, "sale"), FedPage(), None)
    assert not store_server.client.exists(shard.keys_of("sale").seen, shard.keys_of("sale").unfiled)


def test_a_large_run_files_every_digest_in_ever_smaller_pieces(store_server, monkeypatch):
    shard = Shard(store_server.link(), "shop")
    plan = Plan(Message(title="Sale"), "sale", ["apns"], 60_000)
    runs.create(shard, "sale", plan, uploads.upload(shard, []))
    digests, unfiled = digest_tokens("apns", map(str, range(12_000))), shard.keys_of("sale").unfiled
    monkeypatch.setattr(feeds, "_LARGE_SET", 3000)
    for start, pieces in ((0, 2), (3000, 3), (6000, 5), (9000, 5)):
        page = FedPage(digests=b"".join(digests[start : start + 3000]))
        assert feeds.commit(shard, feeds.open_feed(shard, "sale"), page, b"next")
        assert store_server.client.llen(unfiled) == pieces
        assert look_up_rows(shard, "sale", b"".join(digests))[0] == list(range(start + 3000))


def test_a_look_up_in_pieces_is_one_call_even_if_redis_has_forgotten_its_scripts(store_server):
    shard = Shard(store_server.link(), "shop")
    digests = digest_tokens("apns", map(str, range(3000)))
    store_server.client.sadd(shard.keys_of("sale").seen, digests[7], digests[2999])
    store_server.client.script_flush()
    calls = []
    shard.link.after_call = lambda: calls.append(1)
    assert look_up_rows(shard, "sale", b"".join(digests)) == ([7, 2999], {})
    assert len(calls) == 1


def test_a_ledger_of_short_and_long_entries_is_read_whole_and_in_order(store_server):
    shard, sizes = Shard(store_server.link(), "shop"), [1] * 1100 + [1000] * 30 + [1] * 7
    for run in ("sale", URGENT_RUN):
        entries = [
            ledger.pack(at, [Ending("apns", Outcome.FAILED, Devices(["x" * 99] * size))], 1)
            for at, size in enumerate(sizes)
        ]
        store_server.client.rpush(shard.keys_of(run).ledger, *entries)
        assert list(map(msgspec.msgpack.encode, ledger.entries(shard, run))) == entries
