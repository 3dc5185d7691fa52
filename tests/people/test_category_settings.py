"""Caps and quiet hours as people write them, and quiet hours in every zone."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geventpush.model.categories import Cap
from geventpush.model.quiet_hours import QuietHours

HOUR_MS = 3_600_000


@pytest.mark.parametrize(
    ("text", "most", "hours"),
    [("2/24h", 2, 24), (" 5 / 7D ", 5, 168), ("1/day", 1, 24), ("3 per week", 3, 168),
     ("2 in 12 hours", 2, 12), ("1/1.5h", 1, 1.5)],
)  # fmt: skip
def test_a_cap_is_read_as_it_is_typed(text, most, hours):
    assert Cap.parse(text)[:2] == (most, hours * HOUR_MS)


@pytest.mark.parametrize(
    "text", ["22:00-08:00", "22:00 \N{EN DASH} 8:00", "10pm-8AM", "22.00 to 08.00", "22:00~08:00"]
)
def test_quiet_hours_are_read_as_they_are_typed(text):
    assert str(QuietHours.parse(text)) == "22:00-08:00"


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ('cap = ["often"]', "`categories.news.cap`: 'often' is not a cap; write one like"),
        ('cap = "2/24"', "is not a cap"),
        ('cap = "1/month"', "is not a cap"),
        ('cap = "0/24h"', "allow 1 to 100 messages"),
        ('cap = "1/400d"', "out of range"),
        ("cap = 2", "`categories.news.cap`: expected"),
        ('quiet_hours = "10-8"', 'write it like "22:00-08:00"'),
        ('quiet_hours = "25:00-08:00"', "no span of the day"),
        ('quiet_hours = "08:00-08:00"', "ends as it starts"),
        ('timezone = "Berlin"', 'write one like "Europe/Berlin"'),
        ('quiet = "22:00-08:00"', "Did you mean `quiet_hours`?"),
        ("default = true\n[categories.sales]\ndefault = true", "both have `default = true`"),
        ("[categories.News]", "rename the category"),
    ],
)
def test_a_category_that_cannot_be_read_stops_check_and_send(site, sandbox, section, words):
    site.configure(f"[categories.news]\n{section}")
    for output in (site.cli("check"), site.try_send(sandbox.devices(1, ["apns"]))):
        assert output.code == 2
        assert words in " ".join((output.out + output.err).split())
    assert not [key for key in site.stored_keys() if key.startswith("run")]


@pytest.mark.parametrize(
    ("campaign", "words"),
    [
        ({"category": "nwes"}, "There is no category 'nwes'. Did you mean `news`?"),
        ({"message": {"body": "Hi", "category": "news"}}, "Move it to the top of the file"),
        ({"audience": {"devices": [], "recheck_after": "1m"}}, "goes with `sql` or `segment`"),
        ({"audience": {"sql": "SELECT 1", "recheck_after": "soon"}}, "'soon' is not a duration"),
    ],
)
def test_a_campaign_that_misuses_a_rule_is_refused(site, campaign, words):
    site.configure("[categories.news]")
    campaign = {"audience": {"devices": []}} | campaign
    output = site.try_send(campaign.pop("audience"), **campaign)
    assert (output.code, site.stored_keys()) == (2, [])
    assert words in " ".join(output.err.split())


@given(
    st.sampled_from(
        [
            ("Europe/Berlin", "2027-03-28T01:00Z"),
            ("Europe/Berlin", "2027-10-31T01:00Z"),
            ("America/Santiago", "2027-09-05T04:00Z"),
            ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
            ("Asia/Kathmandu", "2027-01-01T00:00Z"),
        ]
    ),
    st.integers(-1500, 200),
    st.lists(st.sampled_from([0, 30, 105, 120, 150, 180, 480, 1320]), min_size=2, unique=True),
)
def test_quiet_hours_follow_the_wall_clock_through_its_changes(change, minutes, bounds):
    zone, (start, end) = ZoneInfo(change[0]), bounds[:2]
    now_ms = round(datetime.fromisoformat(change[1]).timestamp() * 1000) + minutes * 60_000 + 999

    def is_quiet(at_ms):
        shown = datetime.fromtimestamp(at_ms / 1000, UTC).astimezone(zone)
        minute = shown.hour * 60 + shown.minute
        return start <= minute < end if start < end else minute >= start or minute < end

    is_quiet_now, change_ms = QuietHours(start, end).look_ahead(zone, now_ms)
    assert {is_quiet(at) for at in range(now_ms, change_ms, 60_000)} == {is_quiet_now}
    assert is_quiet(change_ms) != is_quiet_now
