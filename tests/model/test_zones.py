from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from tzlocal.windows_tz import win_tz

from geventpush.model.rails_zones import RAILS_CITIES, RAILS_NAMES
from geventpush.model.schedule import Schedule
from geventpush.model.zones import device_zone

# By the time in UTC at which their clocks show 09:00 on 8 July 2027.
ZONES = {
    "01:00": [
        *("GMT+08:00", "gmt+8", "UTC+8", "utc +08:00", "+08:00", "+0800", "+08", "+8", "+08:00:00"),
        *(28800, "28800", "28800.0", 28800.0, "+28800", 28_800_000, "Etc/GMT-8", " asia/SHANGHAI "),
        *("China Standard Time", "china standard time", "Beijing", "(GMT+08:00) Beijing"),
        *("Asia/Shanghai (current)", "Kuala Lumpur"),
    ],
    "14:00": ["GMT-5:00", "GMT-0500", "UTC\N{MINUS SIGN}05:00", "-05:00", -18000, -5, "Lima"],
    "13:00": [
        *("America/New_York", "Eastern Standard Time", "Eastern Time (US & Canada)"),
        *("(UTC-05:00) Eastern Time (US & Canada)", "America/New_York (EST) offset -18000"),
    ],
    "03:30": ["GMT+0530", "GMT+530", "GMT+5:30", "UTC+5.5", "+05:30", 19800, "India Standard Time"],
    "03:15": ["+0545", 20700, "Kathmandu"],
    "12:30": ["GMT-03:30", -12600],
    "19:00": ["-1000", "Hawaii", "+14:00"],
    "09:00": ["UTC", "GMT", "Z", 0, "0", "+00:00", "GMT+0", "GMT-00:00"],
}


@pytest.mark.parametrize("expected", ZONES)
def test_zones_as_devices_report_them(expected):
    timing = Schedule(at="2027-07-08 09:00", timezone="UTC", local=True).timing()
    for cell in ZONES[expected]:
        zone = device_zone(cell)
        assert zone is not None, cell
        assert f"{datetime.fromtimestamp(timing.instant_in(zone) / 1000, UTC):%H:%M}" == expected, (
            cell
        )


def test_what_could_be_several_zones_is_not_guessed():
    unclear = [
        *("CST", "IST", "PST", "BST", "CST-8", "Central", 8, "5.5", 480, -480, -300, "0800"),
        *("GMT+25", "GMT+5.30", "+08:07", "+08:60", 28801, 86400, "(GMT-05:00) Nowhere"),
        *(None, "", True, "9" * 5000, "+" + "9" * 5000, "nan", "../UTC", "localtime", "+٨"),
    ]
    assert [cell for cell in unclear if device_zone(cell)] == []


def test_every_name_of_windows_and_rails_is_a_zone():
    cities = [city for names in RAILS_CITIES.values() for city in names.split()]
    assert [name for name in (*win_tz, *cities, *RAILS_NAMES) if not device_zone(name)] == []


@pytest.mark.parametrize(
    ("zone", "hint"), [("GMT+8", 'Write one like "Asia/Shanghai"'), ("Beijing", "`Asia/Shanghai`")]
)
def test_a_schedules_own_zone_must_be_ianas_and_the_hint_has_the_right_sign(zone, hint):
    with pytest.raises(ValueError, match=hint):
        Schedule(at="2027-07-08 09:00", timezone=zone)


@pytest.mark.parametrize(
    ("retried", "expected"),
    [
        ("03-27 09:30", "03-27 09:30"),
        ("03-27 10:30", "03-28 07:00"),
        ("04-02 06:00", "04-02 07:00"),
    ],
)
def test_a_retry_goes_at_the_next_such_local_time_unless_it_is_within_grace(retried, expected):
    def in_ms(text):
        return round(datetime.fromisoformat(f"2027-{text}Z").timestamp() * 1000)

    timing = Schedule(at="2027-03-27 09:00", timezone="UTC", local=True).timing()
    timing = replace(timing, repeats_from_ms=in_ms(retried))
    assert timing.instant_in("Europe/Berlin") == in_ms(expected) <= timing.last_ms
    assert timing.first_ms == in_ms(retried)
