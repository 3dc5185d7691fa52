"""Whatever a release offered to programs is still offered."""

import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import KEY

EXAMPLES = {
    "commands": "geventpush tokens revive",
    "flags": "geventpush results --format jsonl",
    "settings": "settings.apps.*.apns.key_file",
    "campaign": "campaign.message.languages.*.title",
    "status": "total_final",
    "python": "geventpush.Client.push(expires_at=)",
}
"""A name of each kind, which shows that the search reaches that deep."""


def source_of(folder):
    return "".join(file.read_text() for file in folder.rglob("*") if file.suffix in (".py", ".lua"))


def test_each_version_runs_its_own_code(release, release_number, today):
    assert release.surface["version"] == release_number
    assert set(release.surface["entry_points"]) == {str(release.folder)}
    for version in (release, today):
        package = version.folder / "geventpush"
        assert all(Path(file).is_relative_to(package) for file in version.surface["modules"])


@pytest.mark.parametrize("kind", EXAMPLES)
def test_no_name_is_gone(release, today, kind):
    old, new = (set(version.surface["offered"][kind]) for version in (release, today))
    assert EXAMPLES[kind] in old
    assert old - new == set()


def test_nothing_more_is_required(release, today):
    old, new = release.surface["required"], today.surface["required"]
    assert "message" in old["geventpush.Client.push"]
    added = [
        (owner, name) for owner in old for name in new.get(owner, ()) if name not in old[owner]
    ]
    assert added == []


def test_no_log_event_is_gone(release, today):
    manual = (release.folder / "docs/operations.md").read_text()
    section = manual.partition("\n## Log events")[2].partition("\n## ")[0]
    events = re.findall(r"`([\w.]+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))
    assert {"heartbeat", "run.cancelled", "library.warning"} <= set(events)
    source = source_of(today.folder / "geventpush")
    assert [event for event in events if not re.search(f"""['"]{event}['"]""", source)] == []


@pytest.fixture(scope="module")
def ports(site, release, today):
    """A client of the release's daemon, and one of today's."""
    old = site.serve(key=KEY)
    site.version = today
    return old, site.serve(key=KEY)


def test_no_route_is_gone(ports, release):
    in_source = re.findall(r'"(/[\w/.]*)"', source_of(release.folder / "geventpush/web"))
    paths = {*ports[0].get("/v1/openapi.json")["paths"], *in_source}

    def routes(api):
        replies = {path: api.ask("OPTIONS", path.replace("{id}", "sale")) for path in paths}
        return {
            f"{method} {path}"
            for path, reply in replies.items()
            for method in re.findall(r"\w+", reply.headers.get("Allow", ""))
        }

    old, new = map(routes, ports)
    assert {"PATCH /v1/campaigns/{id}", "POST /api/push", "GET /readyz", "GET /"} <= old
    assert old - new == set()


def test_no_metric_or_label_is_gone(ports):
    def metrics(api):
        api.get("/healthz")  # so that there is a request to count
        for family in text_string_to_metric_families(api.ask("GET", "/metrics").text):
            yield family.name, family.type
            yield from ((each.name, label) for each in family.samples for label in each.labels)

    old, new = (set(metrics(api)) for api in ports)
    assert {("geventpush_queue_devices", "gauge"), ("geventpush_devices_total", "outcome")} <= old
    assert old - new == set()
