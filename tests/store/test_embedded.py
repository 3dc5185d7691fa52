import psutil
import pytest
import redis

from tests.support.audiences import devices
from tests.support.daemons import Daemon
from tests.support.servers import find_program
from tests.support.site import once_each
from tests.support.waiting import eventually


def servers_under(folder):
    found = psutil.process_iter(["name", "cwd"])
    return [
        p
        for p in found
        if p.info["name"].endswith("-server") and (p.info["cwd"] or "").startswith(str(folder))
    ]


@pytest.fixture
def private(site):
    site.configure(redis_url="", lease="1s")
    yield site
    for daemon in site.daemons:
        daemon.kill()
    for server in servers_under(site.folder):
        server.kill()


def test_a_campaign_waits_on_disk_for_the_daemon_and_nothing_is_left_running(private, sandbox):
    assert "No daemon is alive" in private.send(devices(10)).err
    assert not servers_under(private.folder)
    daemon = private.start()
    assert private.cli("status", "sale", "--wait").code == 0
    (server,) = servers_under(private.folder)
    assert not server.net_connections("inet")
    assert (private.folder / "var/redis").stat().st_mode & 0o077 == 0
    assert daemon.stop() == 0
    assert not servers_under(private.folder)
    assert len(private.results("sale")) == len(sandbox.pushes) == 10


def test_it_is_taken_over_after_the_daemon_is_killed_and_restarted_after_it_is(private, sandbox):
    daemon = private.start()
    private.send(rows := list(devices(1000)), rate="300/s")
    sandbox.wait_for(100)
    daemon.kill()
    (server,) = servers_under(private.folder)
    daemon = private.start()
    assert (
        redis.Redis(unix_socket_path=daemon.events()[0]["redis"]).info()["process_id"] == server.pid
    )
    server.kill()
    daemon.wait_for("dependency.up", dependency="redis")
    assert private.cli("status", "sale", "--wait", "--json").json["accepted"] == 1000
    assert set(sandbox.accepted) == set(once_each(rows))
    assert daemon.stop() == 0
    assert eventually(lambda: not servers_under(private.folder))


def test_only_one_daemon_may_use_it(private):
    private.start()
    second = Daemon(private.config)
    assert second.process.wait(60) == 2
    assert "Another daemon already uses" in second.errors_file.read_text()


def test_a_deep_folder_with_odd_characters_works(private):
    private.config.write_text(f'data_dir = "{"deep #?% é/" * 12}"\n{private.config.read_text()}')
    private.start()
    assert private.try_send(devices(3), "--wait").code == 0


def test_without_a_server_the_error_gives_the_install_command(private, monkeypatch):
    monkeypatch.setenv("PATH", str(private.folder))
    for command in ("status", "demo"):
        output = private.cli(command)
        assert output.code == 2
        assert " install redis" in output.err


def test_its_file_is_rewritten_once_no_campaign_is_sending(private):
    private.send(devices(1000), rate="1/s")
    daemon = private.start()
    daemon.wait_for("run.progress")
    server = redis.Redis(unix_socket_path=daemon.wait_for("daemon.started")["redis"])
    for _ in range(70):
        server.set("filler", bytes(2**20))
    daemon.wait_for("run.progress", len(daemon.events("run.progress")) + 3)
    assert server.info("persistence")["aof_rewrites"] == 0
    private.cli("cancel", "sale")
    eventually(lambda: server.info("persistence")["aof_current_size"] < 2**24)


def test_valkey_serves_where_there_is_no_redis(private, tmp_path, monkeypatch):
    (tmp_path / "valkey-server").symlink_to(find_program("valkey-server"))
    monkeypatch.setenv("PATH", str(tmp_path))
    private.start()
    assert private.try_send(devices(10), "--wait").code == 0
    assert "the private Valkey" in private.cli("check").out
