"""The manual's examples, run as they stand. Only hosts, keys and paths are swapped for ours."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from collections import defaultdict

import click
import pytest
from msgspec.structs import fields

from geventpush import cli
from geventpush.model.categories import read_categories
from geventpush.pipeline.feed import FEED_STAGES
from geventpush.pipeline.send import SEND_STAGES
from geventpush.providers import provider_type, provider_types
from geventpush.settings import Settings
from geventpush.settings.http import GorushSettings, HttpSettings
from geventpush.settings.redis import RedisSettings
from geventpush.settings.sections import (
    BackofficeSettings,
    DatabaseSettings,
    ExportSettings,
    GoalSettings,
    SenderSettings,
)
from geventpush.settings.team import KeySettings, ProxyAuthSettings
from geventpush.settings.tracking import TrackingSettings
from tests.support.api import KEY
from tests.support.audiences import token_of
from tests.support.docs import PAGES, ROOT, examples
from tests.support.servers import SqliteFile, find_program
from tests.support.tracking import TRACKING
from tests.support.waiting import eventually

README = "../README.md"
CAMPAIGN_KEYS = {"id", "audience", "message", "schedule", "variants"}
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
        monkeypatch.setenv(
            name, "whsec_" + "c2VjcmV0" * 4 + name[:4].replace("_", "x").ljust(4, "x")
        )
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
        "tracking": settings.tracking,
        "platforms": settings.platforms,
        "sender": settings.sender,
        "categories": read_categories(settings),
        "users": settings.users.sql,
        "backoffice": settings.backoffice,
        "export": settings.export,
        "databases": list(map(settings.database, settings.databases)),
        "goals": list(map(settings.goal, settings.goals)),
        "segments": list(map(settings.segment, settings.segments)),
    }
    assert all(decoded[section] for section in document)


@pytest.mark.parametrize(("page", "text"), CAMPAIGNS, ids=[page for page, _ in CAMPAIGNS])
def test_campaigns_pass_a_dry_run(page, text, site, shop):
    shop.execute("CREATE TABLE orders (user_id, created_at, total)")
    goal = examples("reports.md", "toml")[0]
    site.configure(f"{TRACKING}[categories.marketing]\n{shop.settings()}{goal}")
    (site.folder / "devices.csv").write_text(f"token,platform\n{token_of(1, 'apns')},ios\n")
    given = tomllib.loads(text.replace("2027-", "2097-"))
    campaign = {"audience": {"sql": "SELECT * FROM devices"}, **given}
    if given.get("schedule", {}).keys() == {"at"}:  # This is an edit, which keeps the zone.
        campaign["schedule"]["timezone"] = "UTC"
    campaign["message"] = {"title": "Sale", **given.get("message", {})}
    report = site.try_send(campaign.pop("audience"), "--dry-run", "--json", **campaign).json
    assert report["sendable"] + report["reasons"].get("control", 0) == report["total"] > 0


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
    office = examples("back-office.md", "toml")[0]
    site.configure(shop.settings() + office)
    shop.execute(site.cli("backoffice", "schema").out.partition(";\n")[0])
    api = site.serve(more=shop.settings() + office + SEGMENTS, key=KEY)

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


def section(page, heading):
    """The text under a heading, with its subsections. A heading is written with its `#` marks."""
    level = heading.index(" ")
    _, found, rest = prose(ROOT / "docs" / page).partition(f"\n{heading}\n")
    assert found, f"{page} has no heading {heading}"
    return re.split(rf"^#{{1,{level}}} ", rest, flags=re.MULTILINE)[0]


def prose(file):
    """A page without its code blocks, in which a comment would look like a heading."""
    return "\n" + re.sub(r"^```.*?^```", "", file.read_text(), flags=re.MULTILINE | re.DOTALL)


def terms(text):
    """What the first column of each table has in backticks."""
    cells = re.findall(r"^\|((?:\\\||[^|\n])*)", text, re.MULTILINE)
    return re.findall(r"`([^`]+)`", "".join(cells))


def first_table(text):
    return re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0]


def keys_of(struct):
    return {each.encode_name for each in fields(struct)}


KEYS = {
    ("settings.md", "## Redis"): {"data_dir", *(f"redis.{key}" for key in keys_of(RedisSettings))},
    ("settings.md", "## `[sender]`"): keys_of(SenderSettings),
    ("settings.md", "## `[databases.NAME]`"): keys_of(DatabaseSettings),
    ("settings.md", "## `[goals.NAME]`"): keys_of(GoalSettings),
    ("settings.md", "## `[backoffice]`"): keys_of(BackofficeSettings),
    ("export.md", "## `[export]`"): keys_of(ExportSettings),
    ("settings.md", "## `[http]`"): keys_of(HttpSettings) - {"gorush"},
    ("team.md", "## Keys"): keys_of(KeySettings),
    ("team.md", "## Single sign-on"): keys_of(ProxyAuthSettings),
    ("tracking.md", "## `[tracking]`"): keys_of(TrackingSettings),
    ("gorush.md", "## `[http.gorush]`"): keys_of(GorushSettings),
}


@pytest.mark.parametrize(("page", "heading"), KEYS)
def test_the_table_of_a_section_has_exactly_its_keys(page, heading):
    assert set(terms(first_table(section(page, heading)))) == KEYS[page, heading]


@pytest.mark.parametrize("provider", ["apns", "fcm"])
def test_the_tables_of_a_provider_have_exactly_its_keys(provider):
    headings = (f"## `[apps.NAME.{provider}]`", "## Keys of every provider")
    listed = {key for heading in headings for key in terms(section("settings.md", heading))}
    assert listed == keys_of(provider_type(provider).options_type)


def test_the_table_of_commands_has_exactly_the_commands_and_their_flags():
    everywhere = {"--app", "--config", "--version"}  # explained once, below the table

    def flags_by_command(command, path=()):
        options = [each for each in command.params if isinstance(each, click.Option)]
        inner = getattr(command, "commands", {})
        if command is cli.main or not inner:
            flags = {flag for option in options for flag in option.opts}
            yield " ".join(path) or "geventpush", flags - everywhere
        for name, each in inner.items():
            yield from flags_by_command(each, (*path, name))

    text, listed = section("commands.md", "# Commands"), defaultdict(set)
    for usage in terms(first_table(text)):
        listed[re.match(r"([a-z ]|\b-)+", usage)[0].strip()].update(re.findall(r"--[\w-]+", usage))
    assert listed == dict(flags_by_command(cli.main))
    assert everywhere <= set(re.findall(r"(--[\w-]+)`", text))


def test_the_tables_of_log_events_have_exactly_those_of_the_source():
    files = [*(ROOT / "geventpush").rglob("*.py"), *(ROOT / "geventpush").rglob("*.lua")]
    source = "".join(file.read_text() for file in files)
    logging = r"(?:log\.(?:info|warning|error)\)?\(|\balert\(|\balerts\[|\bnotice\()"
    logged = set(re.findall(rf"""{logging}\s*["'](\w+(?:\.\w+)?)["']""", source))
    listed = set(terms(section("operations.md", "## Log events")))
    assert {"heartbeat", "lane.held", "push_list.unreadable"} <= logged  # one of each spelling
    assert logged - listed == set()
    # Some names reach the log through a variable, so any string of the source will do here.
    assert listed - set(re.findall(r"""["']([\w.]+)["']""", source)) == set()


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_their_anchors_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = file.parent / path if path else file
        if not (anchor and target.exists()):
            return target.exists()
        titles = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles]

    file = ROOT / "docs" / page
    links = re.findall(r"\]\((?!https?:)([^)]*)\)", prose(file))
    assert [link for link in links if not resolves(link)] == []


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)\)", section(README, "## Documentation"))
    assert {README, *linked} == set(PAGES)


def test_the_architecture_lists_the_stages_and_names_only_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    for name, stages in {"FEED_STAGES": FEED_STAGES, "SEND_STAGES": SEND_STAGES}.items():
        row = re.search(rf"^\| `{name}` .*? \| (.*) \|$", page, re.MULTILINE)[1]
        assert re.findall(r"`(\w+)`", row) == [stage.__name__ for stage in stages]
    for file in re.findall(r"`([\w/]+\.(?:py|lua))`", page):
        assert (ROOT / file).exists() or any((ROOT / "geventpush").rglob(file)), file
