"""The tables agree with `results` and `tokens dead` for every kind of run."""

from collections import Counter

from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.exporting import Warehouse
from tests.support.tracking import TRACKING, events_of
from tests.support.waiting import eventually

ON_DEAD = 'on_dead = "UPDATE devices SET user_id = user_id + 1000 WHERE token = :token"\n'
VARIANTS = {name: {"message": {"body": name}} for name in "ab"}


def test_an_experiment_its_retry_and_tokens_that_die_late_or_again(site, sandbox, databases):
    database, rows = databases("sqlite"), list(devices(60, ["apns"]))
    for row in rows[:20]:
        row["token"] = sandbox.token(row["id"], "apns", "bad")
    late = {
        "id": 100,
        "user_id": 100,
        "platform": "expo",
        "token": sandbox.token(1, "expo", "gone"),
    }
    fill_table(database, [*rows, late])
    warehouse = Warehouse(site, database, ON_DEAD + TRACKING)
    apps = f'{sandbox.settings(providers=["apns", "expo"])}receipts_after = "1s"\n'
    api = site.serve(more=warehouse.settings, apps=apps)

    def send_to_late(run):
        site.send([late], id=run)
        eventually(lambda: warehouse.select("run", "dead_tokens")[run])

    audience = {"sql": f"{SELECT_ALL} WHERE id < 100"}
    site.send(audience, variants=VARIANTS, control="20%", track=True)
    site.finish()
    site.cli("tokens", "revive", "--all")
    assert site.cli("retry", "sale").code == 0
    site.finish("sale@retry1")
    api.post("/v1/events", {"events": events_of(sandbox.pushes)})
    send_to_late("first")
    site.cli("tokens", "revive", late["token"])
    send_to_late("again")
    warehouse.catch_up()

    results = [row | {"id": str(row["id"])} for row in site.results()]
    assert {row["variant"] for row in results if row["run"] == "sale@retry1"} == {"a", "b"}
    assert warehouse.select("run, id, outcome, variant") == Counter(
        (row["run"], row["id"], row["outcome"], row["variant"]) for row in results
    )
    assert warehouse.select("campaign").keys() == {"sale", "first", "again"}
    assert warehouse.select("id, variant", "events") == {
        (row["id"], row["variant"]): 1
        for row in results
        if (row["run"], row["outcome"]) == ("sale", "accepted")
    }
    assert warehouse.select("run, id", "dead_tokens") == {("first", "100"): 1, ("again", "100"): 1}
    assert database.execute("SELECT user_id FROM devices WHERE user_id > 1000") == [(2100,)]
