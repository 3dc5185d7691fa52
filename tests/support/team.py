"""A shop whose campaigns go through drafts: its database, its settings and a key for each role."""

from types import SimpleNamespace

from tests.support.api import Api
from tests.support.audiences import token_of

ROLES = {
    "pusher": "pusher",
    "viewer": "viewer",
    "author": "author",
    "colleague": "author",
    "approver": "approver",
    "second": "approver",
    "admin": "admin",
}
COLUMNS = "id, token, platform, user_id, language, first_name"
GERMANS = {
    "audience": {"segment": "country", "params": {"code": "DE"}},
    "message": {"title": "Sale"},
}
SETTINGS = f"""
[users]
sql = "SELECT id, token, platform, user_id FROM devices WHERE user_id IN :user_ids"
testers = [1, 900]
[segments.country]
label = "Customers in a country"
sql = "SELECT {COLUMNS} FROM devices WHERE country = :code AND id <= :most"
params.code = {{ type = "text", label = "Country", choices = ["DE", "FR"] }}
params.most = {{ type = "integer", label = "Highest id", default = 1000 }}
[segments.anywhere]
sql = "SELECT {COLUMNS} FROM devices WHERE country <> :but"
[categories.news]
cap = "1/24h"
"""


def key_of(name):
    return f"the-key-of-the-{name}"


def key_section(name, role, more=""):
    return f'[http.keys.{name}]\nkey = "{key_of(name)}"\nrole = "{role}"\n{more}\n'


TEAM_KEYS = "".join(key_section(name, role) for name, role in ROLES.items())


def client_of(api, name):
    return Api(api.daemon, key_of(name))


def add_customers(database, numbers, country="DE"):
    """Each has one device. The even ones speak German, and have Android."""
    rows = (
        f"({n}, '{token_of(n, platform)}', '{platform}', {n}, '{language}', 'Name{n}', '{country}')"
        for n in numbers
        for platform, language in [("apns", "en") if n % 2 else ("fcm", "de-AT")]
    )
    database.execute(f"INSERT INTO devices VALUES {', '.join(rows)}".replace(":", r"\:"))


def serve_team(site, database, more=""):
    """Start a daemon for 50 German customers, and a French one who is a tester."""
    database.execute(
        "DROP TABLE IF EXISTS devices",
        "CREATE TABLE devices (id INTEGER PRIMARY KEY, token, platform, user_id, language,"
        " first_name, country)",
    )
    add_customers(database, range(1, 51))
    add_customers(database, [900], "FR")
    daemon = site.serve(TEAM_KEYS, database.settings() + SETTINGS + more).daemon
    return SimpleNamespace(database=database, **{name: Api(daemon, key_of(name)) for name in ROLES})


def put(api, body, status=200, name="sale"):
    reply = api.ask("PUT", f"/v1/drafts/{name}", body)
    assert reply.status_code == status, reply.text
    return reply.json()
