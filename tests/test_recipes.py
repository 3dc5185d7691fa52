"""docs/recipes.md, run as it stands on tables with the shapes that those libraries make."""

import csv
import gzip
import json
import re
import subprocess
import tomllib

import sqlalchemy

from tests.support.audiences import token_of
from tests.support.docs import ROOT
from tests.support.servers import find_program

DJANGO = "name VARCHAR(255), active BOOLEAN, date_created {time}, user_id INTEGER"
TABLES = {
    "fcm_django_fcmdevice": f"{DJANGO}, device_id TEXT, registration_id TEXT, type VARCHAR(10)",
    "push_notifications_apnsdevice": f"{DJANGO}, registration_id VARCHAR(200)",
    "push_notifications_gcmdevice": f"{DJANGO}, registration_id TEXT, cloud_message_type TEXT",
    "push_notifications_webpushdevice": f"{DJANGO}, registration_id TEXT, p256dh VARCHAR(88),"
    " auth VARCHAR(24), browser VARCHAR(10)",
    "action_push_native_devices": "name TEXT, platform VARCHAR(255), token VARCHAR(255),"
    " owner_type VARCHAR(255), owner_id BIGINT, created_at {time}, updated_at {time}",
    "users": "time_zone VARCHAR(255)",
    "push_subscriptions": "subscribable_type TEXT, subscribable_id BIGINT, endpoint VARCHAR(500),"
    " public_key VARCHAR(255), auth_token VARCHAR(255), created_at {time}, updated_at {time}",
}
RECIPES = ("fcm-django", "django-push-notifications", "Rails", "Laravel")
LOADING = "Load the dead tokens"
THEN = "2026-01-05 10:00:00"
LOCAL = {"at": "2097-01-08 09:00", "timezone": "UTC", "local": True}


def examples(heading, language):
    page = (ROOT / "docs/recipes.md").read_text()
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


def audiences(heading, dialect):
    function = "json_build_object" if dialect == "postgresql" else "json_object"
    for text in examples(heading, "toml"):
        yield tomllib.loads(text.replace("json_object", function))["audience"]


def run(command, script, folder):
    command = [find_program(command[0]), *command[1:]]
    done = subprocess.run(
        command, input=script, cwd=folder, capture_output=True, text=True, timeout=60, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def client_of(database):
    if database.dialect == "sqlite":
        return ["sqlite3", "-bail", str(database.folder / "shop.db")]
    address = ["-h", "127.0.0.1", f"--port={database.port}"]
    if database.dialect == "postgresql":
        return ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", *address, "-U", "admin", "shop"]
    database.execute("SET GLOBAL local_infile = ON")
    return ["mariadb", "--no-defaults", "--local-infile", "--skip-ssl", *address, "-uroot", "shop"]


def clean_up(site, client, dialect, headings):
    (export,) = examples(LOADING, "sh")
    command, _, file = export.strip().partition(" > ")
    (site.folder / file).write_text(site.cli(*command.split()[1:]).out)
    loaders = dict(zip(("sqlite", "mysql", "postgresql"), examples(LOADING, "sql"), strict=True))
    quiet = "SET client_min_messages = warning;\n" if dialect == "postgresql" else ""
    statements = [text for heading in headings for text in examples(heading, "sql")]
    run(client, quiet + loaders[dialect] + "".join(statements), site.folder)


def rows_of_each_table(sandbox):
    """In each, row 1 is live and row 2 is dead. Row 3 is not in the audience, or is live too."""
    numbers = iter(range(100))

    def tokens(provider):
        return [sandbox.token(next(numbers), provider, start) for start in ("", "dead", "")]

    def django(values):
        common = {"user_id": 7, "date_created": THEN}
        return [common | row | {"active": n != 2} for n, row in enumerate(values)]

    def browsers(*names):
        found = [json.loads(token) for token in tokens("webpush")]
        cells = [(each["endpoint"], each["keys"]["p256dh"], each["keys"]["auth"]) for each in found]
        return [dict(zip(names, row, strict=True)) for row in cells]

    kinds = zip(tokens("fcm"), ("ios", "web", "android"), strict=True)
    apple, google = tokens("apns"), tokens("fcm")
    rails = [("apple", apple[0], "User"), ("google", google[1], "User"), ("apple", apple[2], "Bot")]
    return {
        "fcm_django_fcmdevice": django({"registration_id": t, "type": kind} for t, kind in kinds),
        "push_notifications_apnsdevice": django(
            {"registration_id": f"<{token[:8].upper()} {token[8:]}>"} for token in tokens("apns")
        ),
        "push_notifications_gcmdevice": django({"registration_id": t} for t in tokens("fcm")),
        "push_notifications_webpushdevice": django(browsers("registration_id", "p256dh", "auth")),
        "action_push_native_devices": [
            {"platform": name, "token": t, "owner_type": kind, "owner_id": 1, "updated_at": THEN}
            for name, t, kind in rails
        ],
        "users": [{"time_zone": "Eastern Time (US & Canada)"}],
        "push_subscriptions": [
            row | {"subscribable_id": 7, "updated_at": THEN}
            for row in browsers("endpoint", "public_key", "auth_token")[:2]
        ],
    }


def create_tables(database, sandbox):
    time = "TIMESTAMPTZ" if database.dialect == "postgresql" else "DATETIME(6)"
    options = "COLLATE utf8mb4_unicode_ci" if database.dialect == "mysql" else ""
    for table, rows in rows_of_each_table(sandbox).items():
        columns = f"id INTEGER PRIMARY KEY, {TABLES[table].format(time=time)}"
        database.execute(
            f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} ({columns}) {options}"
        )
        names = ["id", *rows[0]]
        insert = f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        with database.engine.connect() as connection:
            numbered = [row | {"id": n} for n, row in enumerate(rows, 1)]
            connection.execute(sqlalchemy.text(insert), numbered)


def test_the_tables_of_django_rails_and_laravel(site, sandbox, database):
    create_tables(database, sandbox)
    site.configure(database.settings(), apps=sandbox.settings(providers=["apns", "fcm", "webpush"]))
    every = [each for heading in RECIPES for each in audiences(heading, database.dialect)]
    assert len(every) == 6
    site.start()
    for number, audience in enumerate(every):
        assert site.send(audience, id=f"c{number}").err == ""
    for number in range(len(every)):
        assert site.finish(f"c{number}") == {"accepted": 1, "dead": 1}
    (rails,) = audiences("Rails", database.dialect)
    report = site.try_send(rails, "--dry-run", "--json", schedule=LOCAL).json
    assert report["waves"] == [{"at": "2097-01-08T14:00:00.000Z", "devices": 1}]

    clean_up(site, client_of(database), database.dialect, RECIPES)
    for audience in every:
        report = site.try_send(audience, "--dry-run", "--json").json
        assert (report["total"], report["sendable"], report["warnings"]) == (1, 1, [])


def test_a_onesignal_export(site, sandbox):
    header = (
        "id,identifier,session_count,language,timezone,game_version,device_os,device_type,"
        "device_model,ad_id,tags,last_active,playtime,amount_spent,created_at,invalid_identifier,"
        "badge_count,external_user_id,timezone_id"
    )
    subscriptions = [
        (token_of(1, "apns"), 0, "f", "America/New_York"),
        (token_of(2, "fcm"), 1, "f", ""),
        (token_of(3, "huawei"), 13, "f", ""),
        (sandbox.token(4, "apns", "dead"), 0, "f", ""),
        (token_of(5, "apns"), 0, "t", ""),
        ("someone@example.com", 11, "f", ""),
        ("https://fcm.googleapis.com/fcm/send/abc", 5, "f", ""),
    ]
    with gzip.open(site.folder / "users.csv.gz", "wt", newline="") as file:
        writer = csv.DictWriter(file, header.split(","))
        writer.writeheader()
        for number, cells in enumerate(subscriptions):
            names = ("identifier", "device_type", "invalid_identifier", "timezone_id")
            rest = {"id": f"{number:08}-aaaa", "timezone": 28800, "tags": '{"a":"1","b":"2"}'}
            writer.writerow(dict(zip(names, cells, strict=True)) | rest)
    find_program("sqlite3")
    run(["bash", "-e"], examples("OneSignal", "sh")[0], site.folder)
    settings, campaign = examples("OneSignal", "toml")
    site.configure(settings, apps=sandbox.settings(providers=["apns", "fcm", "huawei"]))
    audience = tomllib.loads(campaign)["audience"]

    report = site.try_send(audience, "--dry-run", "--json", schedule=LOCAL).json
    assert {wave["at"][11:16]: wave["devices"] for wave in report["waves"]} == {
        "01:00": 3,
        "14:00": 1,
    }
    site.start()
    site.send(audience)
    assert site.finish() == {"accepted": 3, "dead": 1}
    clean_up(site, ["sqlite3", "-bail", "onesignal.db"], "sqlite", ["OneSignal"])
    report = site.try_send(audience, "--dry-run", "--json").json
    assert (report["total"], report["platforms"]) == (3, {"apns": 1, "fcm": 1, "huawei": 1})
