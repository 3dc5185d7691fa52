"""The manual's way back to an older release, on the private Redis."""

import os
import subprocess

from tests.support.audiences import devices
from tests.support.docs import examples
from tests.support.released import VersionedSite
from tests.support.servers import RedisServer
from tests.support.site import RecordingSandbox
from tests.support.waiting import eventually

PUT_BACK = examples("backups.md", "sh")[3]


def test_the_release_opens_the_backup_from_before_the_upgrade(release, today, keys, tmp_path):
    with (
        RecordingSandbox(keys) as sandbox,
        RedisServer() as unused,
        VersionedSite(tmp_path, sandbox, unused, release) as site,
    ):

        def reaches(state):
            return eventually(lambda: site.do("status", "sale", "--json").json["state"] == state)

        site.configure(redis_url="")
        rows, old = list(devices(30)), site.start()
        site.send(rows, canary=10)
        reaches("paused")
        site.version = today
        site.do("backup", tmp_path / "geventpush.rdb")
        assert old.stop() == 0
        site.do("pause", "--all")

        site.version = release
        assert site.cli("status", "sale").code != 0
        env = os.environ | {"REDIS_DIR": str(tmp_path / "var/redis")}
        subprocess.run(["sh", "-ec", PUT_BACK], cwd=tmp_path, env=env, timeout=60, check=True)
        site.do("resume", "sale")
        daemon = site.start()
        reaches("done")
        assert daemon.stop() == 0
        site.assert_once_each(rows)
