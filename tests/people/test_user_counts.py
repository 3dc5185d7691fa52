"""The report of an ended run counts its users."""

from geventpush import Client
from tests.support.audiences import token_of


def test_users_are_counted_once_when_the_run_has_ended(site, sandbox):
    users = [1, "1", 2, 2, None, None, 3, 4]
    rows = [
        {"platform": platform, "token": token_of(at, platform), "user_id": user}
        for at, (user, platform) in enumerate(zip(users, ["apns", "fcm"] * 4, strict=True))
    ]
    rows[2]["token"], rows[6]["token"] = (sandbox.token(n, "apns", "dead") for n in (2, 6))
    rows[7]["token"] = ""
    site.send(rows)
    assert site.cli("status", "sale", "--json").json["users"] is None
    api = site.serve()
    site.finish()
    assert api.get("/v1/campaigns")["items"][0]["users"] is None
    report = api.get("/v1/campaigns/sale")
    assert (report["total"], report["users"], report["accepted_users"]) == (8, 6, 4)

    site.redis.client.delete("geventpush:{shop}:run:sale:ledger")
    assert "6  (4 with an accepted device)" in site.cli("status", "sale").out
    assert site.cli("status", "--json").json[0]["users"] == 6
    assert site.try_send(rows, "--wait", "--json", id="b").json["accepted_users"] == 4
    site.send(rows[:2], id="c")
    site.finish("c")
    with Client(site.config) as client:
        assert client.status("c")["users"] == 1
