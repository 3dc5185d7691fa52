"""The rules by which a schedule is moved."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from geventpush.errors import InputError
from geventpush.model.edits import Changes
from geventpush.model.history import Entry
from geventpush.model.message import Message
from geventpush.model.run import Plan
from geventpush.model.schedule import Schedule
from geventpush.model.timestamps import epoch_ms

NINE = {"at": "2031-06-03 09:00", "timezone": "Europe/Berlin", "local": True}


@pytest.mark.parametrize(
    ("old_zone", "now", "change", "following"),
    [
        ("Europe/Berlin", "02T20:00", {"cron": "0 18 * * *"}, "04 18:00"),
        ("Europe/Berlin", "02T20:00", {"cron": "0 18 * * *", "local": False}, "04 18:00"),
        ("Europe/Berlin", "02T20:00", {"cron": "0 9,18 * * *"}, "03 18:00"),
        ("Asia/Shanghai", "03T02:00", {"timezone": "America/New_York"}, "04 09:00"),
        ("Asia/Shanghai", "03T02:00", {"timezone": "UTC", "cron": "0 * * * *"}, "03 10:00"),
        ("UTC", "03T21:30", {"cron": "0 23 * * *"}, "03 23:00"),
    ],
)
def test_a_moved_cron_does_not_repeat_a_local_run(old_zone, now, change, following):
    last = Schedule(**NINE | {"timezone": old_zone}).timing()
    cron = Schedule(**{"cron": "0 9 * * *", "timezone": old_zone, "local": True} | change).timing()
    first = cron.first_after_move(last, epoch_ms(datetime.fromisoformat(f"2031-06-{now}Z")))
    assert f"{first.wall_clock:%d %H:%M}" == following


def test_a_new_time_keeps_only_a_zone_that_its_author_named():
    def zone_after_move(plan):
        return Changes(schedule={"at": "2031-06-03 10:00"}).applied_to_schedule(plan).timezone

    # Version 0.2 stores nothing about the zone but the timing.
    timing = Schedule(at="2031-06-03T09:00+08:00").timing()
    plan = Plan(Message(title="Sale"), "sale", ["apns"], 1000, timing=timing)
    with pytest.raises(InputError, match="add a `timezone`"):
        zone_after_move(plan)
    assert zone_after_move(replace(plan, zone_is_named=True)) == "UTC"
    assert zone_after_move(replace(plan, timing=replace(timing, zone="Asia/Tokyo"))) == "Asia/Tokyo"


def test_the_history_names_what_changed():
    old, entry = Schedule(**NINE).timing(), Entry(who="ann", via="command", action="edit")
    for change, note in [
        ({"grace_ms": 60_000}, "Changed the grace from 2h to 1m."),
        ({"zone": "UTC"}, "Changed the fallback zone from Europe/Berlin to UTC."),
    ]:
        assert entry.with_move(old, replace(old, **change)).note == note
