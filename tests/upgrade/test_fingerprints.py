"""A script that submitted a campaign to a release, and runs again today, sends nothing twice."""

import csv

import pytest

from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.servers import SqliteFile
from tests.support.site import MESSAGE

PROVIDERS = ("apns", "fcm", "webpush", "huawei", "webhook")
SEGMENT = f'[segments.some]\nsql = "{SELECT_ALL} WHERE id <= :most AND platform != :but"\n'
CELLS = [
    "Zoë",
    "",
    "007",
    "19.90",
    "42.0",
    "true",
    "1,250.50",
    'a "b"\nc',
    " x ",
    "2026-03-01",
    "-5",
]


def people(count, last="Ann", **more):
    """Rows with cells of every sort. `last` is a cell of the last row."""
    rows = [row | {"Note": CELLS[row["id"] % len(CELLS)], **more} for row in devices(count)]
    rows[-1]["Note"] = last
    return rows


def write_csv(site, rows, name):
    with (site.folder / name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
        file.write("no,token,,\n1,2,3,4,5,6,7,8\n")
    return {"csv": name}


@pytest.fixture(scope="module")
def audiences(site):
    """Each kind of audience, and another that differs from it in one value."""
    with SqliteFile() as database:
        fill_table(database, devices(20))
        site.configure(
            database.settings() + SEGMENT, apps=site.sandbox.settings(providers=PROVIDERS)
        )

        def files(name, count, **more):
            return [
                write_csv(site, people(count, last, **more), f"{name}-{last}.csv")
                for last in ("Ann", "Bea")
            ]

        yield {
            "sql": [{"sql": f"{SELECT_ALL} WHERE id > {least}"} for least in (0, 1)],
            "segment": [{"segment": "some", "params": {"most": n, "but": "é"}} for n in (9, 8)],
            "csv": files("short", 30),
            "wide-csv": files("wide", 5100, biography="é" * 1000),
            "list": [{"devices": people(30, last, vip=True, rank=1.5)} for last in ("Ann", "Bea")],
            "one-platform": [
                {
                    "devices": [{"token": "0a1b2c3d"}],
                    "platform": p,
                }
                for p in ("iOS", "android")
            ],
        }


SECTIONS = {
    "title": "Sale 🎉",
    "body": "For {{ token | truncate(9) }}",
    "data": {"url": "app://sale", "tags": [], "offer": {"percent": 20.5, "new": True}},
    "image": "https://example.com/sale.png",
    "sound": "default",
    "badge": 0,
    "ttl": "10m",
    "priority": "normal",
    "collapse_id": "sale",
    "languages": {"pt_BR": {"title": "Promoção"}, "de": {"body": "Für dich"}},
    "apns": {"aps": {"category": "SALE"}, "headers": {"apns-priority": "5"}},
    "fcm": {"android": {"notification": {"channel_id": "offers"}}},
    "webpush": {"requireInteraction": True},
    "huawei": {"android": {"category": "MARKETING"}},
    "webhook": {"channel": "offers"},
}
EMPTY_TABLES = {
    "apns": {"aps": {"content-state": []}},
    "fcm": {"android": {"notification": []}},
    "webpush": {"data": []},
    "webhook": {"data": []},
}
LIMITS = {"rate": "600/min", "canary": 5, "on_doubt": "skip", "expires_after": "3h"}
LOCAL = {"at": "8 Jan 2097 9am", "timezone": "asia/shanghai", "local": True, "grace": "30m"}
SINGLE_KEYS = {
    "at": ({"schedule": {"at": "2097-01-08T09:00+08:00"}}, {"schedule": LOCAL}),
    "cron": tuple({"schedule": {"cron": c, "timezone": "UTC"}} for c in ("@daily", "0 9 * * 1-5")),
    "rate": ({"rate": "2000/s"}, {"rate": "200/s"}),
    "canary": ({"canary": 5}, {"canary": 6}),
    "sections": ({"message": SECTIONS}, {"message": SECTIONS | {"apns": {"aps": {"badge": 1}}}}),
    "php-empty-tables": ({"message": MESSAGE | EMPTY_TABLES}, {"message": MESSAGE}),
}
"""Keys of a campaign, and the same keys with other content."""


def check_across_the_upgrade(site, release, today, first, *others):
    site.version = release
    assert "not sent again" not in site.send(**first).err
    stored = site.stored_keys()

    site.version = today
    assert "not sent again" in site.send(**first).err
    for other in others:
        refusal = site.try_send(**first | other)
        assert (refusal.code, "with other content" in refusal.err) == (2, True), refusal
    assert site.stored_keys() == stored


@pytest.mark.parametrize("kind", ["sql", "segment", "csv", "wide-csv", "list", "one-platform"])
@pytest.mark.parametrize("form", ["plain", "full"])
def test_each_kind_of_audience(site, release, today, audiences, kind, form):
    audience, other_audience = audiences[kind]
    first = {"id": f"{kind}-{form}", "audience": audience}
    if form == "full":
        first |= {"message": SECTIONS, "schedule": LOCAL, **LIMITS}
    others = [{"audience": other_audience}, {"message": MESSAGE | {"body": "Other"}}]
    check_across_the_upgrade(site, release, today, first, *others)


@pytest.mark.parametrize("key", SINGLE_KEYS)
def test_each_key_alone(site, release, today, audiences, key):
    keys, other = SINGLE_KEYS[key]
    first = {"id": key, "audience": audiences["sql"][0], **keys}
    check_across_the_upgrade(site, release, today, first, other)
