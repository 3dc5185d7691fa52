"""Tokens that Apple refused, and the spelling of those in `tokens dead`."""

import csv
import io
import json

import msgspec

from geventpush.sandbox.apple import apns_error
from tests.support.audiences import devices

DEAD = "geventpush:{shop}:dead"


def push(site, *rows):
    entry = json.dumps({"devices": rows, "message": {"body": "Hi"}})
    site.redis.client.rpush("geventpush:{shop}:push_list", entry)


def test_a_refused_token_rests_until_its_time_or_until_someone_asks_for_it(site, sandbox):
    rows = list(devices(40, ["apns"]))
    refused = rows[:5]
    tokens = {row["token"] for row in refused}
    sandbox.script = lambda each: (
        apns_error(400, "BadDeviceToken") if each.token in tokens else None
    )
    api = site.serve()
    site.send(rows)
    assert site.finish() == {"accepted": 35, "failed": 5}
    assert site.cli("tokens", "dead", "--format", "jsonl").rows == []
    assert api.all_of("/v1/dead-tokens") == []

    sandbox.script = None
    assert site.try_send(rows, "--to-user", "1", id="next").code == 0
    push(site, refused[0])
    site.wait_until(lambda status: status["accepted"] == 1, "@urgent")
    report = site.try_send(rows, "--dry-run", "--json", id="next").json
    assert report["reasons"] == {"recently refused": 5}

    # The first has run out, the second has registered again, and the third is revived.
    for digest, packed in site.redis.client.hgetall(DEAD).items():
        if (record := msgspec.msgpack.decode(packed))["id"] == 1:
            site.redis.client.hset(DEAD, digest, msgspec.msgpack.encode(record | {"until_ms": 1}))
    rows[1]["registered_at"] = "2097-01-01"
    assert site.cli("tokens", "revive", rows[2]["token"]).out == "Revived 1 token.\n"
    site.send(rows, id="next")
    assert site.finish("next") == {"accepted": 38, "skipped": 2}
    assert site.status("next")["reasons"] == {"recently refused": 2}
    assert site.redis.client.hlen(DEAD) == 2

    assert site.cli("retry", "sale").code == 0
    assert site.finish("sale@retry1") == {"accepted": 5}
    assert not {"dead", "dead:since"} & set(site.stored_keys())


def test_dead_tokens_come_in_the_tables_spelling_too(site):
    spellings = ["<DEAD 0001>", "dead0002", " DEAD0003", "0xdead0004"]
    rows = [{"platform": "ios", "token": token} for token in ["0a0a", "??", *spellings]]
    site.configure(batch_size=2)
    site.start()
    site.send([*rows, rows[0]])
    site.finish()
    push(site, {"platform": "ios", "token": "DEAD0005"})
    site.wait_until(lambda status: status["dead"], "@urgent")

    exported = csv.DictReader(io.StringIO(site.cli("tokens", "dead").out))
    assert sorted((row["token"], row["stored_token"], row["run"]) for row in exported) == [
        *((f"dead000{n}", token, "sale") for n, token in enumerate(spellings, 1)),
        ("dead0005", "DEAD0005", "@urgent"),
    ]
    assert "\n@urgent," in site.cli("results", "@urgent").out
