"""What `demo --serve` adds to the made-up shop, so that each of the console's screens has work."""

import secrets
import socket
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from geventpush.documents import Table
from geventpush.errors import InputError
from geventpush.model.campaign import parse_campaign
from geventpush.operations import consent, drafts
from geventpush.operations.draft_counts import DraftCounter
from geventpush.operations.draft_plans import plan_draft
from geventpush.operations.submit import submit
from geventpush.operations.workspace import Workspace

_ROLES = ("author", "approver", "admin")
_COUNT_WAIT_S = 30
_SLOW_CAMPAIGN_S = 600
"""How long the campaign that is there to be watched takes."""
_COLUMNS = {
    "country": "CASE user_id % 4 WHEN 0 THEN 'DE' WHEN 1 THEN 'FR' ELSE 'US' END",
    "language": "CASE country WHEN 'DE' THEN 'de' WHEN 'FR' THEN 'fr' ELSE 'en' END",
    "timezone": "CASE country WHEN 'US' THEN 'America/New_York' ELSE 'Europe/Berlin' END",
    "points": "user_id * 37 % 900 + 10",
}
_SELECT = f"SELECT id, token, platform, user_id, {', '.join(_COLUMNS)} FROM devices"
_SETTINGS = f"""
[segments.everyone]
label = "All customers"
sql = "{_SELECT}"

[segments.country]
label = "Customers in a country"
sql = "{_SELECT} WHERE country = :code"
params.code = {{ type = "text", label = "Country", choices = ["DE", "FR", "US"] }}

[segments.loyal]
label = "Customers with many points"
sql = "{_SELECT} WHERE points >= :least"
params.least = {{ type = "integer", label = "Points, at least", default = 500 }}

[users]
sql = "{_SELECT} WHERE user_id IN :user_ids"
testers = [1, 2]

[categories.offers]
cap = "3/24h"

[categories.digest]
quiet_hours = "22:00-08:00"
timezone = "UTC"
"""
_NEW_ARRIVALS = {
    "title": "New arrivals",
    "body": "The winter collection is here.",
    "data": {"url": "app://new"},
    "languages": {"de": {"title": "Neu im Shop", "body": "Die Winterkollektion ist da."}},
}
_DRAFT = {
    "audience": {"segment": "loyal", "params": {"least": 500}},
    "category": "offers",
    "message": {
        "title": "Your points count double",
        "body": "You have {{ points }} points. Spend them by Sunday.",
        "data": {"url": "app://points"},
        "languages": {
            "de": {"title": "Deine Punkte zählen doppelt", "body": "Du hast {{ points }} Punkte."},
            "fr": {"title": "Vos points comptent double", "body": "Vous avez {{ points }} points."},
        },
    },
}
_WHAT_TO_TRY = """
The console is at {url}/ and takes one of these keys:
{keys}
As the author, write a campaign, or pause `new-arrivals`, which is sending slowly.
As the approver, approve the draft `double-points`, or read the report of `weekend-sale`.
Look up user 4, who has a dead phone. To send from a program:
  curl {url}/v1/campaigns -H 'Authorization: Bearer {admin}' \\
    -d '{{"id": "hi", "audience": {{"segment": "everyone"}}, "message": {{"title": "Hi"}}}}'
Commands take --config {config}
Ctrl-C stops it all, and removes its files."""


class Team:
    """An author, an approver and an admin, each with a new key, and their campaigns."""

    def __init__(self, port: int) -> None:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0]
            raise InputError(
                f"Cannot listen on port {port}: {cause}. Choose another with --port, or any free"
                " one with --port 0."
            ) from None
        self._port = port
        self._keys = {role: f"{role}-{secrets.token_hex(8)}" for role in _ROLES}

    def settings(self) -> str:
        keys = (
            f'[http.keys.demo-{role}]\nkey = "{key}"\nrole = "{role}"\n'
            for role, key in self._keys.items()
        )
        return "\n".join([f"[http]\nlisten = {self._port}\n", *keys, _SETTINGS])

    def what_to_try(self, url: str, config: Path) -> str:
        keys = "\n".join(f"  {role:<10}{key}" for role, key in self._keys.items())
        return _WHAT_TO_TRY.format(url=url, keys=keys, admin=self._keys["admin"], config=config)


def add_columns(database: Path) -> None:
    """Give the devices the columns that the team's segments select."""
    with closing(sqlite3.connect(database)) as connection, connection:
        for name, value in _COLUMNS.items():
            connection.execute(f"ALTER TABLE devices ADD {name} AS ({value})")
        connection.execute("CREATE INDEX by_user ON devices (user_id)")


def start_work(workspace: Workspace, devices: int) -> None:
    """Opt some users out, submit three campaigns, and leave a draft that waits for approval."""
    consent.opt_out(workspace, None, range(20, min(devices // 2, 5000), 20), "offers", None)
    everyone, germany = {"segment": "everyone"}, {"segment": "country", "params": {"code": "DE"}}
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    campaigns: list[Table] = [
        {
            "id": "friday-digest",
            "audience": everyone,
            "category": "digest",
            "message": {"title": "This week in the shop"},
            "schedule": {"cron": "0 9 * * fri", "timezone": "UTC"},
        },
        {
            "id": "free-shipping",
            "audience": germany,
            "category": "offers",
            "message": {"title": "Heute versandkostenfrei"},
            "schedule": {"at": f"{tomorrow:%Y-%m-%d}T17:00", "timezone": "Europe/Berlin"},
        },
        {
            "id": "new-arrivals",
            "audience": everyone,
            "category": "offers",
            "message": _NEW_ARRIVALS,
            "rate": f"{max(devices // _SLOW_CAMPAIGN_S, 1)}/s",
        },
    ]
    for campaign in campaigns:
        submit(workspace, parse_campaign(campaign, "demo"), Path())
    author = replace(workspace, who="demo-author", via="http")
    draft = drafts.save(author, "shop", "double-points", _DRAFT, 0)
    planned = plan_draft(author, draft.app, draft.id, draft.campaign, is_edit=False)
    DraftCounter().count(author, draft, planned, _COUNT_WAIT_S)
