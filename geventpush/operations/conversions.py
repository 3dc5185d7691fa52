"""Counts a goal's conversions for the users of each arm."""

from collections import Counter
from collections.abc import Collection

from geventpush.audience.goal import Conversions, GoalQuery
from geventpush.model.cooperative import give_way
from geventpush.model.roster import Roster, user_numbers

_CLOCK_SKEW_MS = 600_000
_WARNINGS = {
    "no_time": "{:,} rows of the goal have a `time` that cannot be read, and are left out.",
    "no_value": "{:,} conversions have a `value` that is no number, and add nothing to the value.",
    "future": "{:,} rows of the goal lie in the future. Check the `timezone` in its settings.",
    "strangers": "None of the goal's {:,} conversions in the window is by a user of this campaign."
    " Check that its `user_id` is the same as the audience's.",
}


def count_conversions(
    query: GoalQuery, arms: Collection[Roster], window_ms: range, now_ms: int
) -> list[str]:
    """Add the conversions within the window to their arms. Return warnings about the rows."""
    oddities = Counter[str]()

    def take(page: Conversions) -> None:
        users = user_numbers(page.user_ids)
        for user, at_ms, value in zip(users, page.times_ms, page.values, strict=True):
            if at_ms is None:
                oddities["no_time"] += 1
                continue
            if at_ms > now_ms + _CLOCK_SKEW_MS:
                oddities["future"] += 1
            if at_ms not in window_ms:
                continue
            if not any(arm.add_conversion(user, value or 0) for arm in arms):
                oddities["strangers"] += 1
            elif value is None:
                oddities["no_value"] += 1
        give_way()

    query.scan(window_ms.start, take)
    if any(arm.converted for arm in arms):
        del oddities["strangers"]
    return [*query.warnings(), *(_WARNINGS[kind].format(rows) for kind, rows in oddities.items())]
