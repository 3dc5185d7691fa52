"""The stage that skips rows which have left the audience since they were read."""

import math
from collections import defaultdict
from contextlib import suppress

from geventpush.model.devices import Cell, Devices
from geventpush.model.outcome import Outcome
from geventpush.model.run import Recheck
from geventpush.pipeline.stage import SendContext, Split, end_some
from geventpush.providers import CleanToken
from geventpush.providers.base import InvalidTokenError

LEFT_AUDIENCE = "left audience"
_SENDING_MS = 1000
"""About how long a slice may take to leave. A row is judged by how old it will be then."""
_LEAST_FRESH_MS = 60_000
"""A slice that was just rechecked has this long to leave, or a slow one might never send at all."""


def recheck(devices: Devices, context: SendContext) -> Split:
    rule = context.plan.recheck if context.plan else None
    if rule is None or _fresh_for_ms(rule, context) >= _SENDING_MS:
        return Split(devices)
    if (rows := context.look_ups.current_rows(rule.query, devices.ids)) is None:
        return Split(devices)
    current, mine = set(rows), zip(devices.ids, devices.stored_tokens(), strict=True)
    if not (doubtful := [at for at, row in enumerate(mine) if row not in current]):
        return Split(devices)
    # The table may hold the same token in binary, or in another spelling than before.
    cells: dict[Cell, list[object]] = defaultdict(list)
    for row_id, cell in rows:
        cells[row_id].append(cell)
    left = [
        at
        for at in doubtful
        if devices.tokens[at] not in _cleaned(cells[devices.ids[at]], context.clean_token)
    ]
    return end_some(devices, Outcome.SKIPPED, {LEFT_AUDIENCE: left})


def seconds_to_next_recheck(context: SendContext) -> float:
    """How long the devices that `recheck` has just kept may be sent without another look."""
    if (rule := context.plan.recheck if context.plan else None) is None:
        return math.inf
    left_ms = _fresh_for_ms(rule, context)
    return (left_ms if left_ms >= _SENDING_MS else max(rule.after_ms, _LEAST_FRESH_MS)) / 1000


def _fresh_for_ms(rule: Recheck, context: SendContext) -> int:
    return context.job.read_ms + rule.after_ms - context.now_ms


def _cleaned(cells: list[object], clean: CleanToken) -> list[str]:
    tokens = []
    for cell in filter(None, cells):
        with suppress(InvalidTokenError):
            tokens.append(clean(cell if isinstance(cell, bytes) else str(cell)))
    return tokens
