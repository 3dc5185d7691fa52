from collections import Counter
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo, available_timezones

import pytest

from geventpush.documents import convert
from geventpush.errors import InputError
from geventpush.model.schedule import Schedule, zone_name
from geventpush.model.timestamps import epoch_ms, iso


def timing(**keys):
    return convert(keys, Schedule, "campaign.toml").timing()


def ms(text):
    return epoch_ms(datetime.fromisoformat(text))


@pytest.mark.parametrize(
    "at",
    [
        "2027-01-28 09:00",
        "2027-01-28T09:00:00",
        "2027/1/28 9:00",
        " 28.01.2027 09:00 ",
        "1/28/2027 9:00 AM",
        "28 Jan 2027 9am",
        "January 28, 2027 at 9:00",
        "2027-01-28T01:00:00Z",
        "2027-01-28 09:00 +08:00",
        "2027-01-28 09:00 UTC+8",
        datetime.fromisoformat("2027-01-28 09:00"),
    ],
)
def test_at_in_the_usual_spellings(at):
    assert iso(timing(at=at, timezone="asia/shanghai").at_ms) == "2027-01-28T01:00:00.000Z"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"at": "2027-01-08 09:00"}, "add a `timezone`"),
        ({"cron": "0 9 * * *"}, "add a `timezone`"),
        ({"at": "2027-01-08 09:00", "timezone": "localtime"}, "no IANA zone"),
        ({"at": "2027-01-08 09:00", "timezone": "Asia/Shangai"}, "Did you mean `Asia/Shanghai`?"),
        ({"at": "01/08/2027 09:00", "timezone": "UTC"}, "day and month could swap"),
        ({"at": "09:00", "timezone": "UTC"}, "lacks a full date"),
        ({"at": date(2027, 1, 8), "timezone": "UTC"}, "lacks a full date or a time"),
        ({"at": "2027-01-08 09:00 CST"}, "ambiguous"),
        ({"at": "2027-01-08 09:00+02:00", "timezone": "Asia/Tokyo"}, "not that of Asia/Tokyo"),
        ({"at": "2027-01-08 09:00Z", "local": True}, "wall-clock"),
        ({"at": "soon", "timezone": "UTC"}, "no date and time"),
        ({"at": "2027-01-08 09:00Z", "cron": "@daily"}, "either `at` or `cron`"),
        ({"cron": "0 0 9 * * *", "timezone": "UTC"}, "five fields"),
        ({"cron": "*/90 * * * *", "timezone": "UTC"}, "the step of `*/90`"),
        ({"at": "28 Jan 2027 21.30h", "timezone": "UTC"}, "not one clear time"),
        ({"at": "2027-01-08 09:00 10:00", "timezone": "UTC"}, "not one clear time"),
        ({"cron": "0 25 * * *", "timezone": "UTC"}, "bad hour"),
        ({"cron": "0 9 30 2 *", "timezone": "UTC"}, "`cron`"),
    ],
)
def test_nothing_is_guessed(keys, words):
    with pytest.raises(InputError) as error:
        timing(**keys)
    assert words in str(error.value)


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize(
    ("cron", "zone"),
    [
        ("30 3 * * *", "Europe/Helsinki"),
        ("0 0 * * *", "America/Los_Angeles"),
        ("30 1 * * *", "America/New_York"),
        ("0 0 * * *", "America/Santiago"),
        ("15 2 * * *", "Australia/Lord_Howe"),
    ],
)
def test_a_daily_cron_runs_once_a_day_across_clock_changes(cron, zone, local):
    """Stepped as the daemons step it: each occurrence is found from the stored one before."""
    campaign = timing(cron=cron, timezone=zone, local=local)
    due, days = next(campaign.upcoming(ms("2026-12-31T20:00Z"))), Counter()
    for _ in range(365):
        chosen, due = campaign.catch_up(due.moment, due.first_ms + 500)
        days[datetime.fromtimestamp(chosen.at_ms / 1000, ZoneInfo(zone)).date()] += 1
    assert set(days.values()) == {1}
    assert max(days) - min(days) == timedelta(days=364)


def test_cron_is_the_standard_one():
    def days(cron):
        upcoming = timing(cron=cron, timezone="UTC").upcoming(ms("2027-01-01T00:00Z"))
        return [int(iso(each.at_ms)[8:10]) for each in islice(upcoming, 4)]

    assert days("0 9 * * 0") == days("0 9 * * 7") == days("0 9 * * SUN") == [3, 10, 17, 24]
    assert days("0 9 * * 1-5") == [1, 4, 5, 6]
    assert days("0 9 5 * 5") == [1, 5, 8, 15]  # the fifth, or a Friday


@pytest.mark.parametrize("local", [False, True])
def test_every_occurrence_has_its_own_name_around_a_clock_change(local):
    campaign = timing(cron="*/30 * * * *", timezone="America/New_York", local=local)
    for start in ("2027-03-14T00:00Z", "2027-11-07T00:00Z"):
        labels = [each.label for each in islice(campaign.upcoming(ms(start)), 48)]
        assert len(set(labels)) == 48


@pytest.mark.parametrize(
    ("cron", "labels"),
    [
        ("* * * * *", ("20270108T0900Z", "20270108T0901Z")),
        ("0 0 * * 1", ("20270104T0000Z", "20270111T0000Z")),
    ],
)
def test_of_a_backlog_only_the_latest_is_chosen(cron, labels):
    campaign = timing(cron=cron, timezone="UTC")
    chosen, following = campaign.catch_up(ms("2026-01-05T00:00Z"), ms("2027-01-08T09:00:30Z"))
    assert (chosen.label, following.label) == labels


def test_local_time_works_in_every_zone():
    local = timing(at="2027-07-08 09:00", timezone="UTC", local=True)
    for zone in available_timezones() - {"localtime", "posixrules", "Factory"}:
        instant = local.instant_in(zone_name(zone.upper()))
        shown = datetime.fromtimestamp(instant / 1000, UTC).astimezone(ZoneInfo(zone))
        assert f"{shown:%F %R}" == "2027-07-08 09:00"
        assert local.first_ms <= instant <= local.last_ms
