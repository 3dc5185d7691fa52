"""The demo's made-up shop: its devices, and what its users do after a push."""

import random
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import gevent

from geventpush.model.events import EventKind
from geventpush.model.status import RunStatus
from geventpush.operations.events import Recorder, ReportedEvent, ReportedEvents
from geventpush.operations.results import Filter, results
from geventpush.operations.workspace import Workspace

if TYPE_CHECKING:
    from geventpush.sandbox.wire import ReceivedPush

SETTINGS = """[databases.main]
url = "sqlite:///devices.db"

[goals.order]
sql = "SELECT user_id, created_at AS time, total AS value FROM orders WHERE created_at >= :since"
"""
SEGMENT = '[segments.everyone]\nsql = "SELECT id, token, platform, user_id FROM devices"\n'
VARIANTS = {"a": {"message": {"body": "30% off"}}, "b": {"message": {"body": "Save a third"}}}
_OPENS = {b"30% off": 0.04, b"Save a third": 0.06}
"""The share of devices on which each wording is opened."""
_ORDERS = {"a": 0.04, "b": 0.055, "control": 0.03}
"""The share of each arm's users who place an order."""
_REFERENCE = re.compile(rb'"gp_ref":"(\w+)"')


def make_database(path: Path, count: int) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE devices (id INTEGER PRIMARY KEY, token, platform, user_id)")
        database.execute("CREATE TABLE orders (user_id, created_at, total)")
        database.executemany("INSERT INTO devices VALUES (?, ?, ?, ?)", _devices(count))


def _devices(count: int) -> Iterator[tuple[int, str, str, int]]:
    """Yield the made-up rows. One in 100 is dead, one in 500 a repeat, one in 1,000 empty."""
    generator = random.Random(0)
    token, platform = "", ""
    for row in range(1, count + 1):
        if row % 10_000 == 0:
            gevent.sleep(0.001)  # Otherwise Ctrl-C would wait for the last row.
        if row % 500:  # Every 500th row keeps the token of the row before.
            digits = f"0{generator.randbytes(32).hex()[1:]}"
            platform = generator.choice(["ios", "android"])
            token = digits if platform == "ios" else f"{digits[:22]}:APA91b{digits * 2}"
            token = f"dead{token[4:]}" if row % 100 == 7 else token
        yield row, "" if row % 1000 == 333 else token, platform, (row + 1) // 2


class MadeUpUsers:
    """They open some of the pushes that the sandbox accepts, and place some orders."""

    def __init__(self, database: Path) -> None:
        self._database = database
        self._random = random.Random(0)
        self._opens: list[ReportedEvent] = []

    def receive(self, push: "ReceivedPush") -> None:
        chance = self._random.random()
        for wording, share in _OPENS.items():
            if chance < share and wording in push.body and (found := _REFERENCE.search(push.body)):
                self._opens.append(ReportedEvent(found[1].decode(), EventKind.OPENED))

    def react(self, workspace: Workspace, run: RunStatus) -> None:
        """Report the opens so far, and place orders for that run, which has `VARIANTS`."""
        opens, self._opens = self._opens, []
        Recorder().record_reported(workspace, ReportedEvents(opens))
        now, chance = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}", self._random.random
        orders = (
            (result.user_id, now, round(15 + 50 * chance(), 2))
            for result in results(workspace, [run], Filter())
            # A user has two devices, and the odd one stands for them.
            if int(result.id or 0) % 2 and chance() < _ORDERS[result.variant or ""]
        )
        with closing(sqlite3.connect(self._database)) as database, database:
            database.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)
