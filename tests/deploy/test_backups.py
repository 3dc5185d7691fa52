"""The manual's steps for backing up and restoring, run as they stand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import Api, push_to
from tests.support.audiences import devices
from tests.support.docs import examples
from tests.support.servers import RedisServer
from tests.support.site import once_each
from tests.support.waiting import eventually

BACK_UP, RESTORE, SNAPSHOT, PUT_BACK, PAUSE, _ = examples("backups.md", "sh")
HTTP = "[http]\nlisten = 0\n"


def run(site, script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, **variables}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=site.folder, env=env, capture_output=True, timeout=60, check=True
    )
    return done.stdout.decode()


def status(site, name):
    return site.cli("status", name, "--json").json


def queue_work(site):
    """Leave two campaigns under way and a delayed push, with no daemon running."""
    api = Api(site.start(), None)
    audiences = {"kept": list(devices(300)), "cancelled": list(devices(300, start=1000))}
    for name, rows in audiences.items():
        site.send(rows, id=name, canary=10)
        eventually(lambda name=name: status(site, name)["state"] == "paused")
    api.post("/v1/pushes", push_to("0d0d", delay="1s", key="soon"), 202)
    assert api.daemon.stop() == 0
    for name in audiences:
        assert site.cli("resume", name).code == 0
    return audiences


def check_that_nothing_goes_until_resumed(site, sandbox, audiences):
    sent = len(sandbox.pushes)
    api = Api(site.start(), None)
    api.post("/v1/pushes", push_to("0e0e"), 202)
    # A stall shows that the daemon has had the urgent push for a second, and has not sent it.
    api.daemon.wait_for("stall", run="@urgent")
    assert len(sandbox.pushes) == sent
    assert "Urgent pushes wait too" in site.cli("status").out
    assert site.cli("cancel", "cancelled").code == site.cli("resume", "--all").code == 0
    for name in audiences:
        eventually(lambda name=name: status(site, name)["ended_at"])
    eventually(lambda: {"0d0d", "0e0e"} <= sandbox.accepted.keys())
    expected = once_each(audiences["kept"])
    assert {token: sandbox.accepted[token] for token in expected} == expected
    assert sum(sandbox.accepted[row["token"]] for row in audiences["cancelled"]) == 10


def test_a_restored_private_redis_sends_nothing_until_it_is_resumed(site, sandbox):
    site.configure(HTTP, redis_url="", stall_after="1s")
    audiences = queue_work(site)
    assert "Wrote geventpush.rdb" in run(site, BACK_UP)
    assert (site.folder / "geventpush.rdb").stat().st_mode & 0o077 == 0
    assert site.cli("cancel", "cancelled").code == 0
    site.send(devices(5, start=5000), id="later")

    said = run(site, RESTORE)
    assert all(word in said for word in ("kept", "cancelled", "resume --all", "before-restore"))
    assert site.cli("status", "later").code != 0
    check_that_nothing_goes_until_resumed(site, sandbox, audiences)

    assert "Stop it first" in site.cli("restore", site.folder / "geventpush.rdb").err
    assert site.cli("backup", site.folder / "geventpush.rdb").code == 0
    assert site.daemons[-1].stop() == 0


def test_your_own_redis_is_restored_likewise(site, sandbox):
    with RedisServer() as server:
        site.configure(HTTP, redis_url=server.url, stall_after="1s")
        assert "redis-cli --rdb" in site.cli("backup", site.folder / "a.rdb").err
        audiences = queue_work(site)
        server.client.config_set("repl-diskless-sync-delay", 0)
        run(site, SNAPSHOT, REDIS_URL=server.url)
        assert site.cli("cancel", "cancelled").code == 0
        server.stop()
        run(site, PUT_BACK, REDIS_DIR=str(server.folder))
        server.start()
        run(site, PAUSE)
        assert status(site, "cancelled")["state"] == "paused"
        check_that_nothing_goes_until_resumed(site, sandbox, audiences)
        assert site.daemons[-1].stop() == 0


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda whole: whole[: len(whole) // 2], "is damaged"),
        (lambda whole: whole[:-30] + b"?" + whole[-29:], "is damaged"),
        (lambda _: json.dumps({"id": "sale"}).encode(), "is no backup"),
    ],
    ids=["cut", "changed", "other"],
)
def test_a_bad_backup_changes_nothing(site, spoil, words):
    site.configure(redis_url="")
    site.send(devices(50))
    file = site.folder / "a.rdb"
    assert site.cli("backup", file).code == 0
    file.write_bytes(spoil(file.read_bytes()))
    refused = site.cli("restore", file)
    assert (refused.code, words in refused.err) == (2, True), refused.err
    assert status(site, "sale")["state"] == "scheduled"


def test_a_backup_replaces_no_other_file_and_names_a_bad_path(site):
    site.configure(redis_url="")
    assert "is no backup, so it is kept" in site.cli("backup", site.config).err
    assert "No such file" in site.cli("backup", site.folder / "missing/a.rdb").err
    assert "No such file" in site.cli("restore", site.folder / "a.rdb").err
