"""Times for schedules, and downtime that is made by moving a stored time back."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo


def from_now(zone="UTC", **delta):
    return (datetime.now(UTC) + timedelta(**delta)).astimezone(ZoneInfo(zone))


def move_back(site, fields, **delta):
    for field in fields:
        site.redis.client.hincrby(
            "geventpush:{shop}:run:sale", field, -round(timedelta(**delta).total_seconds() * 1000)
        )
    site.redis.client.zadd("geventpush:{shop}:feeds", {"sale": 0})


def daily_at(moment):
    return {"cron": f"{moment.minute} {moment.hour} * * *", "timezone": "UTC"}


def miss_days(site, days):
    move_back(site, ["cron_moment", "due_at", "feed_at"], days=days)


def run_of(moment):
    return f"sale@{moment:%Y%m%dT%H%MZ}"
