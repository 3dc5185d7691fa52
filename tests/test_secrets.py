"""A secret in any setting, right or wrong, stays out of everything that is printed."""

import base64
import json
import random
import signal
import socket
import string
import tomllib

import pytest
from msgspec.structs import fields

from geventpush import redaction
from geventpush.providers import installed, provider_type
from geventpush.settings.http import GorushSettings, HttpSettings
from geventpush.settings.redis import RedisSettings
from geventpush.settings.sections import (
    BackofficeSettings,
    DatabaseSettings,
    SenderSettings,
)
from geventpush.settings.segments import SegmentSettings
from tests.support.daemons import Daemon

PIECE = 6
SECTIONS = {
    ("redis",): RedisSettings,
    ("sender",): SenderSettings,
    ("databases", "main"): DatabaseSettings,
    ("segments", "all"): SegmentSettings,
    ("backoffice",): BackofficeSettings,
    ("http",): HttpSettings,
    ("http", "gorush"): GorushSettings,
    **{("apps", "shop", name): provider_type(name).options_type for name in installed()},
}
SETTINGS = [("data_dir",), ("platforms", "1")]
SETTINGS += [(*at, key.name) for at, shape in SECTIONS.items() for key in fields(shape)]
LISTS = {"nodes", "sentinels", "api_keys", "allowed_hosts", "feedback_header"}
BESIDE = {
    "nodes": {"cluster": True},
    "sentinels": {"master": "push"},
    "master": {"sentinels": ["127.0.0.1:1"]},
}


def secrets_of(chance):
    """Each with the part of it that is secret."""
    token = "".join(chance.choices(string.ascii_letters + string.digits, k=32))
    digits, key = chance.randbytes(24).hex(), base64.encodebytes(chance.randbytes(138)).decode()
    pem = f"-----BEGIN PRIVATE KEY-----\n{key}-----END PRIVATE KEY-----\n"
    encoded = base64.b64encode(pem.encode()).decode()
    return {
        token: token,
        digits: digits,
        key: key,
        encoded: encoded,
        pem: key,
        pem.replace("\n", "\\n"): key,
        json.dumps({"type": "service_account", "private_key": pem}): key,
        f"amqp://push:{token[:12]}@127.0.0.1:1/a": token[:12],
    }


def assert_unsaid(secret, output, where):
    pieces = (secret[at : at + PIECE].lower() for at in range(len(secret) - PIECE + 1))
    assert not [piece for piece in pieces if piece in output.lower()], (where, output)


@pytest.fixture
def configure(site, sandbox, databases, monkeypatch):
    """Writes settings with one value changed, and no more sections than that one needs."""
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **more):
        if host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setattr("geventpush.store.link._COMMAND_PATIENCE_S", 0)
    providers = tomllib.loads(sandbox.settings(providers=installed()))["apps"]["shop"]
    database = tomllib.loads(databases("postgresql").settings())
    site.config = site.config.with_suffix(".json")

    def write(setting, value):
        *at, key = setting
        name = at[2] if at[:1] == ["apps"] else "webhook"
        whole = {"apps": {"shop": {name: dict(providers[name])}}}
        whole |= {"redis": {"url": site.redis.url}} if at else {}
        if at[:1] in (["databases"], ["segments"], ["backoffice"]):
            whole |= {"databases": {"main": dict(database["databases"]["main"])}}
            whole |= {"segments": {"all": {"sql": "SELECT 1"}}}
        section = whole
        for step in at:
            section = section.setdefault(step, {})
        for rival in (f"{key}_file", *(["key_file"] if key in ("cert", "cert_file") else [])):
            section.pop(rival, None)
        section |= BESIDE.get(key, {}) | {key: [value] if key in LISTS else value}
        if setting == ("redis", "key_file"):
            section["cert_file"] = str(sandbox.keys.server_file)
        site.config.write_text(json.dumps(whole))
        redaction._stand_ins.clear()  # as in a new process

    return write


def test_check_quotes_no_secret_from_any_setting(site, configure, monkeypatch):
    chance = random.Random(1)
    for setting in SETTINGS:
        secrets = list(secrets_of(chance).items())
        count = 4 if setting[-1].endswith("_file") else 2
        for number, (value, secret) in enumerate(chance.sample(secrets, count)):
            monkeypatch.setenv("SECRET", value)
            configure(setting, value if number % 2 else "${SECRET}")
            output = site.cli("check")
            assert_unsaid(secret, output.out + output.err, setting)


@pytest.mark.parametrize("password", ["swordfish", "Tr0ub4dor&3"])
def test_a_short_password_from_a_variable_is_not_quoted(site, configure, monkeypatch, password):
    monkeypatch.setenv("SECRET", password)
    for setting in [
        ("sender", "lease"),
        ("backoffice", "database"),
        ("apps", "shop", "apns", "environment"),
        *(each for each in SETTINGS if each[-1].endswith("_file")),
    ]:
        configure(setting, "${SECRET}")
        output = site.cli("check")
        assert "${SECRET}" in output.out + output.err, setting
        assert_unsaid(password, output.out + output.err, setting)


def test_a_password_that_is_a_word_in_capitals_leaves_that_word_in_messages(site):
    site.configure('[tracking]\nsecret = "SECRET"\n')
    assert "`secret` is too short" in site.cli("check").out


def test_the_daemon_quotes_none_as_it_starts_or_reloads(site, configure):
    secrets = list(secrets_of(random.Random(2)).items())
    value, secret = secrets[3]
    configure(("apps", "shop", "apns", "key_file"), "${SECRET}")
    daemon = Daemon(site.config, env={"SECRET": value})
    assert (daemon.process.wait(60), "key_file" in daemon.tail()) == (2, True)
    assert_unsaid(secret, daemon.tail(), "start")
    configure(("sender", "lease"), "30s")
    daemon = site.start()
    for number, (value, secret) in enumerate(secrets, 1):
        configure(("sender", "lease"), value)
        daemon.signal(signal.SIGHUP)
        assert_unsaid(secret, daemon.wait_for("settings.rejected", number)["reason"], number)


def test_nor_does_an_error_in_the_file_or_its_name(site):
    file = site.config
    for value, secret in secrets_of(random.Random(3)).items():
        for text in (f"key = {value}", f'key = "{value}', f"{json.dumps(value)} = 1"):
            file.write_text(text)
            output = site.cli("check")
            assert output.code == 2
            assert_unsaid(secret, output.err, text)
        assert_unsaid(secret, site.cli("check", "--config", value).err, "--config")


@pytest.mark.parametrize("url", ["mysql://u@127.0.0.1:1/db", "redis://127.0.0.1:1/0"])
def test_the_rest_of_a_password_option_is_not_named_as_an_option(site, url):
    url += "?password=hun&ter2=x"
    if url.startswith("redis"):
        site.configure(redis_url=url)
    else:
        site.configure(f'[databases.main]\nurl = "{url}"')
    output = site.cli("check")
    assert "option after `password`" in output.out
    assert "ter2" not in output.out + output.err
