"""Plug-ins installed with pip: the manual's, one with a built-in's name, and broken ones."""

import json
import subprocess
import sys
import tomllib

import pytest
from gevent import pywsgi

from geventpush import providers
from geventpush.errors import InputError
from geventpush.model.campaign import digest_of
from geventpush.model.message import Message
from geventpush.model.outcome import Action
from geventpush.pipeline.render import Renderer
from geventpush.plugin import InvalidTokenError
from tests.support.api import push_to
from tests.support.docs import ROOT, examples
from tests.support.sending import message_of, send
from tests.support.waiting import eventually

PROJECT, AMAZON_SETTINGS, AMAZON_SECTION = examples("plugins.md", "toml")
(AMAZON_CODE,) = examples("plugins.md", "python")
CODE = (ROOT / "tests/support/expo_plugin.py").read_text()
SECTION = '[apps.shop.expo]\naccess_token = "${EXPO_TOKEN}"\n'


class Expo:
    def __init__(self):
        self.batches = []
        self.server = pywsgi.WSGIServer(("127.0.0.1", 0), self.take, log=None)
        self.server.start()
        self.settings = f'{SECTION}url = "http://127.0.0.1:{self.server.server_port}/send"\n'

    def take(self, environ, start_response):
        if environ["HTTP_AUTHORIZATION"] != "Bearer the-token":
            start_response("401 Unauthorized", [])
            return []
        self.batches.append(batch := json.load(environ["wsgi.input"]))
        gone = {"status": "error", "details": {"error": "DeviceNotRegistered"}}
        tickets = [gone if "[7]" in each["to"] else {"status": "ok"} for each in batch]
        start_response("200 OK", [])
        return [json.dumps({"data": tickets}).encode()]


@pytest.fixture
def expo(monkeypatch):
    monkeypatch.setenv("EXPO_TOKEN", "the-token")
    gateway = Expo()
    yield gateway
    gateway.server.stop(0)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target, sources = tmp_path_factory.mktemp("packages"), []
    for name, code in {"amazon": AMAZON_CODE, "expo": CODE}.items():
        sources.append(source := tmp_path_factory.mktemp(name))
        project = PROJECT.replace("amazon", name).replace("Amazon", name.title())
        (source / "pyproject.toml").write_text(project)
        (source / f"geventpush_{name}.py").write_text(code)
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, *sources],
        check=True,
        timeout=120,
    )
    return target


@pytest.fixture
def use_plugin(installed, monkeypatch, tmp_path):
    """In this process and in daemons, with `more` added to its module."""

    def forget():
        providers.installed.cache_clear()
        providers.provider_type.cache_clear()
        sys.modules.pop("geventpush_expo", None)

    def use(more=""):
        monkeypatch.syspath_prepend(installed)
        monkeypatch.setenv("PYTHONPATH", str(installed))
        if more:
            (tmp_path / "geventpush_expo.py").write_text(f"{CODE}\n{more}")
            monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield use
    forget()


def test_the_manuals_example_sends_a_campaign(site, use_plugin, monkeypatch):
    sent = {}

    def amazon(environ, start_response):
        path, body = environ["PATH_INFO"], environ["wsgi.input"].read()
        if path == "/auth/O2/token":
            is_good, answer = b"secret=right" in body, {"access_token": "t", "expires_in": 3600}
        else:
            is_good = environ["HTTP_AUTHORIZATION"] == "Bearer t" and "gone" not in path
            answer, sent[path.split("/")[3]] = {"reason": "Unregistered"}, json.loads(body)
        start_response("200 OK" if is_good else "400 Bad Request", [])
        return [json.dumps(answer).encode()]

    server = pywsgi.WSGIServer(("127.0.0.1", 0), amazon, log=None)
    server.start()
    try:
        site.configure(apps=f'{AMAZON_SETTINGS}url = "http://127.0.0.1:{server.server_port}"\n')
        assert "unknown key `apps.shop.amazon`" in site.cli("check").out
        use_plugin()
        monkeypatch.setenv("AMAZON_SECRET", "wrong")
        assert "Check `client_id`" in site.cli("check").out
        monkeypatch.setenv("AMAZON_SECRET", "right")
        site.start()
        rows = [{"platform": "amazon", "token": each, "country": "DE"} for each in ("a", "gone")]
        site.send(rows, message=tomllib.loads(AMAZON_SECTION)["message"] | {"body": "Hi"})
        assert site.finish() == {"accepted": 1, "dead": 1}
    finally:
        server.stop(0)
    assert sent["a"] == {"data": {"body": "Hi"}, "consolidationKey": "offers-DE"}


def test_a_plugin_is_preferred_to_a_newer_built_in_provider(site, sandbox, expo, use_plugin):
    site.configure(apps=sandbox.settings() + expo.settings)
    assert "unknown key `apps.shop.expo.url`" in site.cli("check").out
    use_plugin()
    assert site.cli("check").code == 0
    rows = [{"platform": "Expo", "token": f"ExpoPushToken[{n}]", "name": n} for n in range(250)]
    others = [{"platform": "expo", "token": "0a"}, {"platform": "apns", "token": "0a"}]
    site.start()
    site.send(rows + others, message={"body": "Hi {{ name }}"})
    assert site.finish() == {"accepted": 250, "dead": 1, "skipped": 1}
    assert site.status()["reasons"] == {"DeviceNotRegistered": 1, "invalid: not an Expo token": 1}
    assert max(map(len, expo.batches)) <= 100
    sent = sorted((each["to"], each["body"]) for batch in expo.batches for each in batch)
    assert sent == sorted((row["token"], f"Hi {row['name']}") for row in rows)
    assert site.redis.client.hget("geventpush:{shop}:meta", "format") == b"1"


def test_its_section_reaches_it_in_a_campaign_an_edit_and_an_urgent_push(
    site, sandbox, expo, use_plugin
):
    use_plugin()
    api = site.serve(apps=sandbox.settings() + expo.settings)
    rows = [
        {"platform": "expo", "token": f"ExpoPushToken[{n}]", "name": "Zoë", "language": "de"}
        for n in range(2)
    ]
    message = {"expo": {"subtitle": "Only today, {{ name }}", "channelId": "offers"}}
    message |= {"body": "Hello", "languages": {"de": {"body": "Hallo"}}}
    site.send(rows, message=message, canary=1)
    site.wait_until(lambda status: status["state"] == "paused" and status["accepted"])
    assert api.get("/v1/campaigns/sale/message") == message
    edit = {"message": {"expo": {"channelId": "news"}}}
    assert api.ask("PATCH", "/v1/campaigns/sale", edit).status_code == 200
    assert site.cli("resume", "sale").code == 0
    assert site.finish() == {"accepted": 2}
    sent = [(each["body"], each["subtitle"], each["channelId"]) for (each,) in expo.batches]
    assert sent == [("Hallo", "Only today, Zoë", channel) for channel in ("offers", "news")]

    expo.batches.clear()
    push = push_to("ExpoPushToken[1]", platform="expo") | {"message": {"expo": {"subtitle": "Now"}}}
    api.post("/v1/pushes", push, 202)
    site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps(push))
    eventually(
        lambda: [each["subtitle"] for batch in expo.batches for each in batch] == ["Now"] * 2
    )

    schemas = api.get("/v1/openapi.json")["components"]["schemas"]
    keys = schemas["Message"]["properties"]
    assert "plugin_sections" not in keys
    assert "channelId" in schemas[keys["expo"]["$ref"].rpartition("/")[2]]["properties"]


@pytest.mark.parametrize(
    ("more", "message", "words"),
    [
        ("", {"exop": {}}, r"unknown key `message\.exop`. Did you mean `expo`"),
        ("", {"plugin_sections": {"expo": {}}}, r"unknown key `message\.plugin_sections`"),
        ("", {"expo": 5}, r"`message\.expo`: expected a table"),
        ("", {"expo": {"channel": "a"}}, r"`message\.expo\.channel`. Did you mean `channelId`"),
        ("", {"expo": {"subtitle": 5}}, r"`message\.expo\.subtitle`: expected text"),
        ("", {"expo": {"subtitle": "{{ a"}}, r"`message\.expo\.subtitle`"),
        ("", {"expo": {"interruptionLevel": "{{ a }}"}}, "Level` cannot be a template"),
        ("", {"expo": {"subtitle": "x" * 5000}}, "the limit is 4096"),
        (
            "class Expo(Provider): name, request, judge = 'expo', None, None",
            {"expo": {"a": 1}},
            "takes no section",
        ),
        (
            "class Odd(ExpoSection): __post_init__ = lambda _: 1 / 0\n"
            "class Expo(Expo, section=Odd): pass",
            {"expo": {"subtitle": "a"}},
            "raised ZeroDivisionError",
        ),
    ],
)
def test_a_wrong_section_is_refused(use_plugin, more, message, words):
    use_plugin(more)
    with pytest.raises(InputError, match=words):
        Renderer(message_of(title="Hi", **message), providers.provider_type("expo"))


def test_only_a_section_with_keys_changes_the_stored_message(use_plugin):
    use_plugin()
    assert message_of(title="Hi", expo={}) == message_of(title="Hi", expo=[]) == Message("Hi")
    assert digest_of(message_of(title="Hi", expo={"subtitle": "a"})) != digest_of(Message("Hi"))


@pytest.mark.parametrize(
    ("more", "action", "reason"),
    [
        ("Expo.request = lambda *_: {}['the-token']", Action.HOLD, "ProviderFault"),
        ("Expo.request = lambda *_: None", Action.HOLD, "ProviderFault"),
        ("Expo.judge = lambda *_: {}['the-token']", Action.UNCLEAR, "ProviderFault"),
        ("Expo.judge = lambda *_: {5: Verdict(Action.DEAD)}", Action.UNCLEAR, "ProviderFault"),
        ("Expo.judge = lambda *_: Verdict(Action.FAIL, 'a b')", Action.FAIL, "HTTP_200"),
        ("Expo.judge = lambda *_: Verdict(Action.REAUTH)", Action.HOLD, "HTTP_200"),
        ("Expo.judge = lambda *_: Verdict(Action.UNSENT)", Action.UNCLEAR, "ProviderFault"),
        ("Expo.sign_in = lambda _: 1 / 0", Action.UNREACHABLE, "ProviderFault"),
    ],
)
def test_its_faults_stay_within_it(provider, expo, use_plugin, more, action, reason):
    use_plugin(more)
    (verdict,) = send(provider("expo", expo.settings), ["ExpoPushToken[1]"]).values()
    assert (verdict.action, verdict.reason) == (action, reason)
    assert "the-token" not in verdict.detail
    if "[" in more:
        assert "raised KeyError in geventpush_expo.py, line" in verdict.detail


def test_its_own_names_clash_with_nothing_and_it_may_sign_in(provider, expo, use_plugin):
    use_plugin(
        "Expo.payload = Expo.send = Expo.check = Expo.close = Expo.rate = Expo.section = None\n"
        "Expo.sign_in = lambda self: (str(self.post(self.request([], None)).status), 60)\n"
        "Expo.clean_token = staticmethod(int)\n"
    )
    sender = provider("expo", expo.settings)
    assert send(sender, ["a"]) == send(sender, ["b"]) == {}
    assert list(map(len, expo.batches)) == [0, 1, 1]
    with pytest.raises(InvalidTokenError, match=r"^`clean_token` raised ValueError"):
        sender.clean_token("a")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("import no_such_module", "no_such_module"),
        ("Expo.name = 'other'", "`name` must be that of its entry point"),
        ("class Expo(Provider): pass", "it lacks judge, request"),
        ("Expo.__init__ = lambda _: 1 / 0", "ZeroDivisionError in geventpush_expo.py"),
    ],
)
def test_one_that_cannot_be_loaded_troubles_only_its_users(provider, expo, use_plugin, more, words):
    use_plugin(more)
    with pytest.raises(InputError, match=f"{words}.*Mend (geventpush-expo|the plug-in)"):
        provider("expo", expo.settings)
    assert send(provider("apns")) == {}
