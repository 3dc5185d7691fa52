"""The manual's examples, run as they stand. Only hosts, keys and paths are swapped for ours."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib

import click
import pytest
from msgspec.structs import fields

from geventpush import cli
from geventpush.providers import provider_types
from geventpush.settings import Settings
from geventpush.settings.http import GorushSettings, HttpSettings
from geventpush.settings.redis import RedisSettings
from geventpush.settings.sections import BackofficeSettings, DatabaseSettings, SenderSettings
from tests.support.api import KEY
from tests.support.audiences import token_of
from tests.support.docs import PAGES, ROOT, examples
from tests.support.servers import SqliteFile, find_program
from tests.support.waiting import eventually

README = "../README.md"
CAMPAIGN_KEYS = {"id", "audience", "message", "schedule"}
TABLES = [
    (page, text)
    for page in PAGES
    if page not in ("plugins.md", "recipes.md")  # which have tests of their own
    for text in examples(page, "toml")
]
CAMPAIGNS = [each for each in TABLES if CAMPAIGN_KEYS & tomllib.loads(each[1]).keys()]
SETTINGS = [each for each in TABLES if each not in CAMPAIGNS]
SEGMENTS = """
[segments.everyone]
sql = "SELECT * FROM devices"
"""


@pytest.fixture
def shop():
    with SqliteFile() as database:
        database.execute(
            "CREATE TABLE devices (id INTEGER PRIMARY KEY, token, platform, user_id, opted_in,"
            " country, first_name, points, language)",
            *(
                f"INSERT INTO devices VALUES ({n}, '{token_of(n, platform)}', '{platform}',"
                f" {40 + n}, 1, 'DE', 'Customer', {n}, '{language}')"
                for n, platform, language in [(1, "apns", "de"), (2, "fcm", "en")]
            ),
        )
        yield database


def run_commands(site, script):
    """Those of geventpush, but for the daemon."""
    lines = [shlex.split(line.partition(" > ")[0], comments=True) for line in script.splitlines()]
    outputs = [site.cli(*words[1:]) for words in lines if words[:1] == ["geventpush"]]
    assert [output.code for output in outputs] == [0] * len(outputs), outputs
    return outputs


@pytest.mark.parametrize(("page", "text"), SETTINGS, ids=[page for page, _ in SETTINGS])
def test_settings_decode(page, text, tmp_path, sandbox, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "whsec_" + "c2VjcmV0" * 4)
    document = tomllib.loads(text)
    whole = tomllib.loads(sandbox.settings()) | {k: v for k, v in document.items() if k != "apps"}
    for provider, keys in document.get("apps", {}).get("shop", {}).items():
        whole["apps"]["shop"][provider] = whole["apps"]["shop"].get(provider, {}) | keys
    (file := tmp_path / "geventpush.json").write_text(json.dumps(whole))
    settings = Settings(file)
    for kind in provider_types(settings, "shop"):
        settings.section(kind.options_type, "apps", "shop", kind.name)
    decoded = {
        "apps": settings.apps,
        "redis": settings.redis,
        "http": settings.http,
        "platforms": settings.platforms,
        "backoffice": settings.backoffice,
        "databases": list(map(settings.database, settings.databases)),
        "segments": list(map(settings.segment, settings.segments)),
    }
    assert all(decoded[section] for section in document)


@pytest.mark.parametrize(("page", "text"), CAMPAIGNS, ids=[page for page, _ in CAMPAIGNS])
def test_campaigns_pass_a_dry_run(page, text, site, shop):
    site.configure(shop.settings())
    (site.folder / "devices.csv").write_text(f"token,platform\n{token_of(1, 'apns')},ios\n")
    given = tomllib.loads(text.replace("2027-", "2097-"))
    campaign = {"audience": {"sql": "SELECT * FROM devices"}, **given}
    campaign["message"] = {"title": "Sale", **given.get("message", {})}
    report = site.try_send(campaign.pop("audience"), "--dry-run", "--json", **campaign).json
    assert report["sendable"] == report["total"] > 0


def test_the_readme_and_the_campaign_commands(site, sandbox, shop, monkeypatch):
    monkeypatch.chdir(site.folder)
    site.configure(shop.settings())
    (site.folder / "campaign.toml").write_text(examples(README, "toml")[1])
    run_dry, edit = examples("campaigns.md", "sh")
    run_commands(site, run_dry)
    assert len(sandbox.pushes) == 1
    assert site.cli("send", "campaign.toml").code == 0
    assert "at revision 1" in run_commands(site, edit)[0].out
    site.start()
    _, results, _ = run_commands(site, examples(README, "sh")[-1])
    assert "weekend-sale,2,42,fcm,accepted" in results.out

    documented = json.loads(examples("commands.md", "json")[0])
    assert documented.keys() == site.status("weekend-sale").keys()
    member = site.redis.client.zrange("geventpush:{shop}:results", 0, 0)[0]
    assert json.loads(examples("campaigns.md", "json")[0]).keys() == json.loads(member).keys()


def test_the_ways_in_from_other_programs(site, sandbox, shop, monkeypatch):
    section = examples("back-office.md", "toml")[0]
    site.configure(shop.settings() + section)
    shop.execute(site.cli("backoffice", "schema").out.partition(";\n")[0])
    api = site.serve(more=shop.settings() + section + SEGMENTS, key=KEY)

    def run(*command, script):
        ours = {
            "127.0.0.1:8088": f"127.0.0.1:{api.port}",
            "redis-cli ": f"redis-cli -p {site.redis.port} ",
            "/etc/geventpush/geventpush.toml": str(site.config),
            "sale": f"sale-{len(script)}",  # the examples use the same ids
            "order-": f"order-{len(script)}-",
        }
        script = re.sub("|".join(ours), lambda found: ours[found[0]], script)
        env = {**os.environ, "PUSH_API_KEY": KEY}
        done = subprocess.run(
            [*command, script], env=env, capture_output=True, timeout=60, check=True
        )
        return done.stdout.decode()

    find_program("curl")
    assert '"detail"' not in run("bash", "-ec", script=examples("http-api.md", "sh")[0])
    run("bash", "-ec", script=examples("urgent-pushes.md", "sh")[0])
    run(sys.executable, "-c", script=examples("urgent-pushes.md", "python")[0])
    php = (
        f"$redis = new Redis(); $redis->connect('127.0.0.1', {site.redis.port});"
        f" $order = 8; $user = 42; $token = '{token_of(9, 'fcm')}';"
    )
    run(find_program("php"), "-r", script=php + examples("urgent-pushes.md", "php")[0])
    shop.execute(examples("back-office.md", "sql")[0].replace(":", r"\:"))

    site.wait_until(lambda status: status["accepted"] == 4, "@urgent")
    eventually(lambda: len(sandbox.pushes) == 4 + 3 * 2)


def test_every_key_command_and_flag_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text() for page in PAGES)
    sections = (RedisSettings, SenderSettings, DatabaseSettings, BackofficeSettings, HttpSettings)
    keys = [each.name for section in (*sections, GorushSettings) for each in fields(section)]
    assert not [key for key in keys if not re.search(rf"[`.]{key}[`\]]", manual)]

    def words(command):
        for option in command.params:
            yield from option.opts if isinstance(option, click.Option) else ()
        for name, inner in getattr(command, "commands", {}).items():
            yield from (name, *words(inner))

    commands = (ROOT / "docs/commands.md").read_text()
    assert not {word for word in words(cli.main) if word not in commands}


def test_every_log_event_is_in_the_manual():
    source = "".join(file.read_text() for file in (ROOT / "geventpush").rglob("*.py"))
    events = set(re.findall(r'log\.(?:info|warning|error)\)?\(\s*"([\w.]+)"', source))
    page = (ROOT / "docs/operations.md").read_text()
    assert len(events) > 20
    assert not {event for event in events if f"`{event}`" not in page}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    file = ROOT / "docs" / page
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", file.read_text()):
        target = file.parent / path if path else file
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, (path, anchor)
