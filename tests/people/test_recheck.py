"""Rows that leave the audience while they wait."""

import pytest

from geventpush.sandbox.apple import apns_error
from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of
from tests.support.proxy import Proxy
from tests.support.site import once_each

CONSENTING = f"{SELECT_ALL} WHERE user_id >= :least"
AUDIENCE = {"sql": CONSENTING, "params": {"least": 0}}


def paused_at_canary(site, audience=AUDIENCE):
    site.start()
    site.send(audience, canary=1)
    site.wait_paused()


def test_rows_that_left_during_a_pause_are_not_sent(site, sandbox, database):
    fill_table(database, rows := list(devices(30, ["apns"])))
    site.configure(database.settings(), recheck_after="1s")
    paused_at_canary(site)
    database.execute(
        "UPDATE devices SET user_id = -1 WHERE id = 10",
        "DELETE FROM devices WHERE id = 11",
        f"UPDATE devices SET token = '{token_of(99, 'apns')}' WHERE id = 12",
        "UPDATE devices SET token = NULL WHERE id = 13",
        "UPDATE devices SET token = upper(token) WHERE id = 14",
    )
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 26, "skipped": 4}
    assert site.status()["reasons"] == {"left audience": 4}
    assert sandbox.accepted == once_each([*rows[:9], *rows[13:]])


@pytest.mark.parametrize("kind", ["text", "binary", "uuid", "decimal"])
def test_ids_of_any_type_are_found_again(site, sandbox, database, kind):
    is_postgresql = database.dialect == "postgresql"
    id_type, literal = {
        "text": ("VARCHAR(20)", lambda n: f"'00{n}'"),
        "binary": (
            "BYTEA" if is_postgresql else "VARBINARY(4)",
            lambda n: f"'\\x{n * 40:02x}61'" if is_postgresql else f"X'{n * 40:02x}61'",
        ),
        "uuid": (
            "UUID" if is_postgresql else "CHAR(36)",
            lambda n: f"'a0000000-0000-4000-8000-00000000000{n}'",
        ),
        "decimal": ("DECIMAL(20, 0)", str),
    }[kind]
    fill_table(database, [], id_type)
    for n in range(1, 6):
        database.execute(
            f"INSERT INTO devices VALUES ({literal(n)}, '{token_of(n, 'apns')}', 'apns', {n})"
        )
    site.configure(database.settings())
    paused_at_canary(site, AUDIENCE | {"recheck_after": "0s"})
    database.execute("DELETE FROM devices WHERE user_id = 5")
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 4, "skipped": 1}


def test_slices_wait_while_the_database_is_away_and_others_go_on(site, sandbox, databases):
    fill_table(database := databases("postgresql"), rows := list(devices(2000, ["apns"])))
    with Proxy(database.port) as proxy:
        site.configure(database.settings(proxy.port), recheck_after="0s", batch_size=20)
        paused_at_canary(site)
        site.wait_until(lambda now: now["total_final"])
        proxy.is_refusing = True
        proxy.cut()
        site.cli("resume", "sale")
        status = site.wait_until(lambda now: now["outages"])
        assert "Rows cannot be rechecked" in status["outages"]["database"]
        site.daemons[0].wait_for("dependency.down", dependency="database")
        site.send(others := list(devices(5, start=5000)), id="other")
        assert site.finish("other") == {"accepted": 5}
        assert site.status()["accepted"] == 1
        database.execute("DELETE FROM devices WHERE id > 1500")
        proxy.is_refusing = False
        assert site.finish() == {"accepted": 1500, "skipped": 500}
    assert sandbox.accepted == once_each([*rows[:1500], *others])


def test_rows_that_go_stale_in_a_slow_slice_are_rechecked(site, sandbox, databases):
    sandbox.limit_streams(1)
    sandbox.latency_s = 0.1
    fill_table(database := databases("sqlite"), devices(100, ["apns"]))
    apps = sandbox.settings(providers=["apns"]) + "\nmax_connections = 1"
    site.configure(database.settings(), recheck_after="2s", apps=apps)
    site.start()
    site.send(AUDIENCE)
    sandbox.wait_for(1)
    database.execute("DELETE FROM devices")
    assert site.finish()["skipped"] > 50


def test_a_retry_rechecks_too(site, sandbox, databases):
    fill_table(database := databases("sqlite"), rows := list(devices(4, ["apns"])))
    site.configure(database.settings(), recheck_after="1h")
    refused = {row["token"] for row in rows[2:]}
    sandbox.script = lambda push: push.token in refused and apns_error(413, "PayloadTooLarge")
    site.start()
    site.send(AUDIENCE)
    assert site.finish() == {"accepted": 2, "failed": 2}
    sandbox.script = None
    database.execute("DELETE FROM devices WHERE id = 4")
    site.cli("retry", "sale")
    assert site.finish("sale@retry1") == {"accepted": 1, "skipped": 1}


def test_fresh_rows_cost_no_query_and_send_warns_where_rows_would_go_stale(
    site, sandbox, databases
):
    fill_table(database := databases("sqlite"), devices(4, ["apns"]))
    site.configure(database.settings())
    warning = "Whoever leaves the audience meanwhile is still sent to"

    def warns(audience=AUDIENCE, **campaign):
        output = site.try_send(audience, "--dry-run", **campaign)
        return warning in " ".join((output.out + output.err).split())

    assert (warns(), warns(rate="100/s"), warns(rate="1/min"), warns(canary=1)) == (0, 0, 1, 1)
    assert not warns(AUDIENCE | {"recheck_after": "never"}, canary=1)
    apps = sandbox.settings(providers=["apns"]) + '\nrate = "1/min"'
    site.configure(database.settings(), apps=apps)
    assert warns()
    site.configure(database.settings(), recheck_after="1h")
    assert not warns(canary=1)
    paused_at_canary(site)
    database.execute("DROP TABLE devices")
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 4}
