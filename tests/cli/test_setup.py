import pytest

from geventpush import __version__
from tests.support.servers import RedisServer


def test_version(site):
    assert site.cli("--version").out == f"geventpush {__version__}\n"


def test_what_init_writes_works_once_keys_and_a_token_are_filled_in(site, sandbox):
    site.config.unlink()
    assert "geventpush init" in site.cli("status").err
    assert site.cli("init").code == 0
    written = site.config.read_text()
    assert (site.cli("init").code, site.config.read_text()) == (2, written)
    check = site.cli("check")  # it stops at the missing keys, before any connection
    assert check.code == 2
    assert "AuthKey.p8" in check.out
    assert "firebase.json" in check.out

    site.configure()
    site.start()
    campaign = site.folder / "campaign.toml"
    campaign.write_text(campaign.read_text().replace("paste your phone's token here", "ab" * 32))
    assert site.cli("send", campaign, "--wait").code == 0
    assert sandbox.pushes[0].payload["aps"]["alert"]["title"] == "Hello"


def test_check_tries_everything_and_sends_nothing(site, sandbox, database):
    site.configure(database.settings())
    report = site.cli("check", "--json")
    assert (report.code, report.json["ok"]) == (0, True)
    subjects = {finding["subject"] for finding in report.json["checks"] if finding["level"] == "ok"}
    assert subjects == {"settings", "redis", "databases.main", "apps.shop.apns", "apps.shop.fcm"}
    assert "geventpush:{shop}:results" in report.out
    assert (sandbox.google.grants, sandbox.statuses, site.stored_keys()) == (1, {}, [])


def test_check_finds_a_push_list_of_another_type_and_a_renamed_app(site):
    site.redis.client.set("geventpush:{shop}:push_list", "{}")
    site.redis.client.rpush("geventpush:{old}:push_list", "{}")
    report = site.cli("check", "--json").json
    found = dict.fromkeys(("ok", "warning", "error"), "")
    for finding in report["checks"]:
        found[finding["level"]] += finding["detail"]
    assert "geventpush:{shop}:push_list" in found["error"]
    assert "unfinished work of the app `old`" in found["warning"]
    assert "malformed ones" in found["ok"]


def test_check_lists_every_fault_at_once(site, sandbox):
    site.configure(
        '[databases.main]\nurl = "mysql://127.0.0.1:1/shop"', redis_url="redis://127.0.0.1:1"
    )
    sandbox.stop()
    report = site.cli("check", "--json")
    assert report.code == 1
    errors = [
        finding["subject"] for finding in report.json["checks"] if finding["level"] == "error"
    ]
    assert errors == ["redis", "databases.main", "apps.shop.apns", "apps.shop.fcm"]


@pytest.mark.parametrize(
    ("apps", "words"),
    [
        ('[apps.shop.fcm]\nserver_key = "SECRET"', "shut down GCM and the legacy FCM API"),
        ('[apps.shop.gcm]\napi_key = "SECRET"', "GCM is shut down"),
        ('[apps.shop.fcm]\nservice_account_file = "AAAAabcdefg:SECRET"', "legacy server key"),
        ('[apps.shop.ios]\ntopic = "a"', "Name the section [apps.shop.apns]"),
        ('[apps.shop.apns]\ntopik = "a"', "Did you mean `topic`?"),
        ('[apps.shop.apns]\ntopic = "a"', "either `key_file`"),
        (
            '[apps.shop.apns]\ntopic = "a"\nkey_file = "-----BEGIN PRIVATE KEY-----SECRET"',
            "not its content",
        ),
        ('[apps.shop.apns]\ntopic = "a"\ncert_file = "geventpush.toml"', "Cannot open"),
        (
            '[apps.shop.apns]\ntopic = "a"\ncert_file = "a"\nendpoint = "http://127.0.0.1"',
            "https address",
        ),
    ],
)
def test_a_fault_in_a_providers_section_names_its_remedy(site, apps, words):
    site.configure(apps=apps)
    output = site.cli("check")
    assert output.code == 2
    assert words in output.out
    assert "SECRET" not in output.out


def test_redis_passwords_work_and_are_never_shown(site):
    with RedisServer() as server:
        server.client.config_set("requirepass", "p@ss/SECRET")
        codes = []
        for url, password in [
            (server.url, "p@ss/SECRET"),
            (server.url, "SECRET"),
            (f"redis://:p@ss/SECRET@127.0.0.1:{server.port}", ""),
        ]:
            site.configure(redis_url=f'{url}"\npassword = "{password}')
            output = site.cli("status")
            codes.append(output.code)
            assert "SECRET" not in output.err
    assert codes == [0, 2, 2]
