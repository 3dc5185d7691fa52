import json

import pytest

from geventpush import Client
from geventpush.pipeline.feed import platform_name
from tests.support.audiences import token_of

SECTION = '[platforms]\n1 = "iOS"\n2 = "fcm"\n"Fire TV" = "android"\nsafari = "apns"\n'
USUAL = {
    "apns": ["iPadOS", "iPhone", "iPhone OS", "iPhone14,2", "tvOS", "iOS 17.2", "APNS", "apple"],
    "fcm": ["android_tv", "Android TV", "android-tv", "Android 14", "Firebase", "google", "GCM"],
    "webpush": ["Web", "web_push", "Chrome"],
    "huawei": ["HMS"],
    "xiaomi": ["Xiaomi", "Mi Push", "MIUI 14"],
    "harmony": ["HarmonyOS NEXT", "harmonyos", "HarmonyOS 5.1"],
    "harmonyos 4.2": ["HarmonyOS 4.2"],
    "1": [1, "1.0"],
    "windows": [" Windows "],
    None: [None, " "],
}


def test_usual_names():
    for name, cells in USUAL.items():
        assert [platform_name(cell) for cell in cells] == [name] * len(cells)


def test_the_section_serves_campaigns_tests_and_urgent_pushes(site, sandbox):
    site.configure(SECTION)
    cells = [(1, "apns"), ("2", "fcm"), ("FIRE tv", "fcm"), ("Safari", "apns"), ("iPadOS", "apns")]
    rows = [
        {"platform": cell, "token": token_of(n, provider), "user_id": 1}
        for n, (cell, provider) in enumerate(cells)
    ]
    assert site.try_send(rows, "--to-user", "1").code == 0
    site.start()
    site.send(rows)
    site.send({"devices": [{"token": rows[0]["token"]}], "platform": "1"}, id="default")
    push = {"devices": [row | {"platform": str(row["platform"])} for row in rows]}
    entry = json.dumps(push | {"message": {"body": "Hi"}})
    site.redis.client.rpush("geventpush:{shop}:push_list", entry)

    assert (site.finish(), site.finish("default")) == ({"accepted": 5}, {"accepted": 1})
    site.wait_until(lambda status: status["accepted"] == 5, "@urgent")
    expected = {(provider, token_of(n, provider)) for n, (_, provider) in enumerate(cells)}
    assert {(each.provider, each.token) for each in sandbox.pushes} == expected


def test_a_newer_providers_name_may_be_mapped_until_an_app_has_that_provider(site, sandbox):
    section, rows = '[platforms]\nexpo = "webhook"\n', [{"platform": "expo", "token": "a"}]
    site.configure(section, apps=sandbox.settings(providers=["webhook"]))
    assert site.try_send(rows, "--dry-run", "--json").json["platforms"] == {"webhook": 1}
    site.configure(section, apps=sandbox.settings(providers=["webhook", "expo"]))
    assert "a provider's own name" in site.try_send(rows).err


def test_a_newer_providers_rules_bind_no_app_that_lacks_it(site, sandbox):
    site.configure('[platforms]\nxiaomi = "webhook"', apps=sandbox.settings(providers=["webhook"]))
    site.start()
    devices = [{"platform": name, "token": "a"} for name in ("xiaomi", "harmony", "expo")]
    with Client(site.config) as client:
        client.push(devices=devices, message={"body": "It has no title."})
    site.wait_until(lambda status: (status["accepted"], status["skipped"]) == (1, 2), "@urgent")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('1 = "apsn"', "`platforms.1` is 'apsn', which is no provider. Did you mean `apns`?"),
        ('1 = ""', "no provider"),
        ("ios = 1", "platforms"),
        ('apns = "fcm"', "a provider's own name"),
        ('tv = "fcm"\nTV = "apns"', "is there twice"),
        ('" " = "fcm"', "has no name"),
    ],
)
def test_a_wrong_section_is_named_by_check_and_by_send(site, line, words):
    site.configure(f"[platforms]\n{line}\n")
    for output in (site.cli("check"), site.try_send([])):
        assert output.code == 2
        assert words in " ".join((output.out + output.err).split())
