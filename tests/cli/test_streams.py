"""Standard streams that are closed, full or no longer read, and disks that are full."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.support.audiences import devices
from tests.support.daemons import GEVENTPUSH, Daemon
from tests.support.waiting import eventually


def redirected(redirection):
    return ["sh", "-c", f'exec "$@" {redirection}', "sh", *GEVENTPUSH]


def run(site, redirection, *arguments, stdout=subprocess.PIPE):
    command = [*redirected(redirection), "--config", site.config, *arguments]
    done = subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60, check=False
    )
    return done.returncode, done.stderr


def test_a_daemon_sends_with_every_stream_closed(site):
    site.daemons.append(daemon := Daemon(site.config, command=redirected("<&- >&- 2>&-")))
    site.send(devices(3))
    assert site.finish() == {"accepted": 3}
    assert daemon.stop() == 0

    assert run(site, ">&-", "results", "sale") == (0, "")
    assert run(site, "2>/dev/full", "results", "none") == (2, "")
    code, words = run(site, ">/dev/full", "results", "sale")
    assert (code, words.count("\n"), "No space left on device" in words) == (1, 1, True)
    reading, writing = os.pipe()
    os.fdopen(reading).close()  # gevent's `os.close` would put the closing off.
    assert run(site, "", "results", "sale", stdout=writing) == (1, "")
    os.close(writing)


@pytest.mark.parametrize(("free", "level"), [(0, "error"), (2**28, "warning")])
def test_check_sees_that_the_private_redis_has_no_room(site, monkeypatch, free, level):
    site.configure(redis_url="")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    report = site.cli("check", "--json").json
    assert [each["level"] for each in report["checks"] if each["subject"] == "disk"] == [level]
    assert report["ok"] == (level == "warning")


def test_check_sees_that_redis_cannot_write(site, monkeypatch):
    monkeypatch.setattr("geventpush.store.link._COMMAND_PATIENCE_S", 0)
    client = site.redis.client
    client.config_set("save", "3600 1")
    shutil.rmtree(site.redis.folder)
    client.bgsave()
    eventually(lambda: client.info("persistence")["rdb_last_bgsave_status"] == "err")
    check = site.cli("check")
    client.config_set("save", "")
    assert (check.code, "MISCONF" in check.out) == (1, True)
