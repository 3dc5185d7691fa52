"""Reads retired tokens into rows of `push_dead_tokens`, and binds the operator's `on_dead`."""

import re

from geventpush.documents import suggest
from geventpush.errors import InputError
from geventpush.export.batch import Batch, Cursor, instant, label, text
from geventpush.model.devices import Cell, DeadToken
from geventpush.model.urgent import URGENT_RUN
from geventpush.sql.text import bind_parameters
from geventpush.store import dead_tokens
from geventpush.store.shard import Shard

_AT_ONCE = 200
"""Few, since `on_dead` locks a row of the operator's own table for each, until the commit."""
_PARAMETERS = ("app", "id", "user_id", "platform", "token", "reason", "dead_since", "run")
_SAMPLE = DeadToken("apns", "0", 0, 0, "Unregistered", "check", 0)


def add_dead_tokens(batch: Batch, dialect: str, shard: Shard, cursor: Cursor) -> Cursor:
    """Add the tokens retired after the cursor, and return the next.

    While more are ready, a cursor has the last token's time, and its digest as the mark.
    """
    # More tokens may be retired in this very millisecond, with lower digests.
    now_ms = shard.now_ms()
    found = dead_tokens.oldest_after(shard, cursor.next_item, bytes.fromhex(cursor.mark), _AT_ONCE)
    found = [each for each in found if each[0] < now_ms]
    batch.dead = [dead for *_, dead in found if dead]
    for dead in batch.dead:
        batch.add(
            1,
            app=shard.app,
            id=label(dead.id),
            user_id=label(dead.user_id),
            platform=dead.platform,
            token=text(dead.token),
            reason=label(dead.reason),
            dead_since=instant(dialect, dead.dead_since_ms),
            run=dead.run,
            stored_token=text(dead.spelling or dead.token),
        )
    if len(found) == _AT_ONCE:
        return Cursor(found[-1][0], mark=found[-1][1].hex())
    return Cursor(now_ms) if now_ms > cursor.next_item else cursor


class OnDead:
    """The statement of `export.on_dead`. Creating it raises InputError if that is malformed."""

    def __init__(self, dialect: str, sql: str) -> None:
        self._dialect = dialect
        try:
            self.sql, self._names, _ = bind_parameters(dialect, sql, {}, "statement")
        except InputError as error:
            raise InputError(f"`export.on_dead` is refused. {error}") from None
        for name in self._names:
            if name not in _PARAMETERS:
                hint = suggest(name, _PARAMETERS)
                raise InputError(f"`export.on_dead` uses `:{name}`, which has no value. {hint}")
        if not {"id", "token"}.intersection(self._names):
            raise InputError(
                "`export.on_dead` must use `:token` or `:id`, or it would change every device."
                ' Write it like "DELETE FROM devices WHERE id = :id AND token = :token".'
            )

    @property
    def uses_token(self) -> bool:
        return "token" in self._names

    def applies_to(self, dead: DeadToken) -> bool:
        """An urgent push's id may be the push's own, which could match some other device's row."""
        return self.uses_token or dead.run != URGENT_RUN

    @property
    def can_be_explained(self) -> bool:
        return not re.match(r"(?i)\s*call\b", self.sql)

    def values(self, app: str, dead: DeadToken = _SAMPLE) -> list[Cell]:
        known: dict[str, Cell] = {
            "app": app,
            "id": dead.id,
            "user_id": dead.user_id,
            "platform": dead.platform,
            "token": dead.spelling or dead.token,
            "reason": dead.reason,
            "dead_since": instant(self._dialect, dead.dead_since_ms),
            "run": dead.run,
        }
        cells = [known[name] for name in self._names]
        if self._dialect == "sqlite":
            return cells
        # A server converts text to the column's type, but would not compare a number with text.
        return [None if cell is None else text(str(cell)) for cell in cells]
