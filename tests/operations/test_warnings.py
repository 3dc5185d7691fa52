"""What the dry run and `send` say of an audience and a message."""

import pytest

from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of

LOCAL = {"at": "2097-01-08 09:00", "timezone": "UTC", "local": True}


def both(site, audience, **campaign):
    """The notices of the dry run, and of `send`."""
    outputs = [site.try_send(audience, *flags, **campaign) for flags in (["--dry-run"], [])]
    assert [output.code for output in outputs] == [0, 0], outputs
    return [output.err for output in outputs]


def test_a_sound_campaign_gets_no_warning(site):
    rows = [row | {"timezone": "GMT+8", "name": "Ada"} for row in devices(20)]
    rows += [rows[0], {"id": 30, "platform": "ios", "token": token_of(30, "apns")}]
    assert site.try_send(rows, "--dry-run", "--json", schedule=LOCAL).json["warnings"] == []


def test_zones_make_their_waves_and_those_not_read_are_listed(site):
    zones = ["GMT+08:00", 28800, "GMT-5:00", "GMT+0530", "CST", "CST", "IST", None]
    rows = [row | {"timezone": zone} for row, zone in zip(devices(8), zones, strict=True)]
    report = site.try_send(rows, "--dry-run", "--json", schedule=LOCAL).json
    waves = {wave["at"][11:16]: wave["devices"] for wave in report["waves"]}
    assert waves == {"01:00": 2, "03:30": 1, "09:00": 4, "14:00": 1}
    assert (report["fallback_zone"], report["unknown_zones"]) == (4, {"CST": 2, "IST": 1})
    for notices in both(site, rows, schedule=LOCAL):
        assert "go by UTC: 'CST' (2), 'IST' (1)." in notices


def test_unknown_platforms_are_shown_and_bounded(site):
    names = ["Kindle"] * 3 + [f"x{n}x" for n in range(300)]
    rows = [{"token": "aa", "platform": name} for name in names]
    report = site.try_send(rows, "--dry-run", "--json").json
    assert (report["unknown_platforms"]["kindle"], len(report["unknown_platforms"])) == (3, 100)
    for notices in both(site, rows):
        assert "Unknown platforms: 'kindle' (3), 'x0x' (1)" in notices
        assert "[platforms]" in notices


@pytest.mark.parametrize("providers", [["apns", "fcm", "webpush"], ["fcm"]])
def test_fcm_tokens_under_the_devices_own_platform_are_named(site, sandbox, providers):
    site.configure(apps=sandbox.settings(providers=providers))
    kinds = ["ios", "android", "web"] * 3
    rows = [{"token": token_of(n, "fcm"), "platform": kind} for n, kind in enumerate(kinds)]
    rows.append(
        {"token": f"https://fcm.googleapis.com/fcm/send/{rows[0]['token']}", "platform": "web"}
    )
    for notices in both(site, rows):
        assert "6 skipped rows have what look like FCM tokens" in notices
        assert "`'fcm' AS platform`" in notices


def test_apns_tokens_under_fcm_are_named(site):
    rows = [{"token": token_of(1, kind), "platform": "fcm"} for kind in ("apns", "fcm")]
    for notices in both(site, rows):
        assert "1 rows for FCM have what look like APNs tokens" in notices


def test_a_background_push_at_priority_10_gets_a_warning(site):
    message = {"silent": True, "apns": {"headers": {"apns-priority": 10}}}
    for notices in both(site, list(devices(2)), message=message):
        assert "refuses a background push at `apns-priority` 10" in notices


def test_expo_tokens_are_named(site):
    rows = [
        {"token": f"ExponentPushToken[{kind}]", "platform": kind} for kind in ("ios", "android")
    ]
    for notices in both(site, rows):
        assert "2 rows have what look like Expo tokens" in notices


def test_wide_columns_that_no_text_uses_are_named(site):
    cells = {"bio": "x" * 8000, "story": "y" * 3000, "city": "Lima"}
    rows = [row | cells for row in devices(10, ["apns"])]
    for notices in both(site, rows, message={"body": "{{ story }}"}):
        assert "add 8 KB to each row, most of it in `bio`." in notices


def test_a_union_whose_ids_collide_and_that_is_sorted_whole(site, database):
    site.configure(database.settings())
    fill_table(database, devices(40))
    halves = "SELECT {} AS id, token, platform FROM devices WHERE platform = '{}'".format

    def notices(query):
        return site.try_send({"sql": query}, "--dry-run").err

    colliding = notices(f"{halves('user_id', 'apns')} UNION ALL {halves('user_id', 'fcm')}")
    assert "share an `id`" in colliding
    assert "sorts the whole UNION" in colliding
    assert "share an `id`" not in notices(f"{SELECT_ALL} UNION ALL {SELECT_ALL}")
    assert "UNION" not in notices(f"{SELECT_ALL} WHERE id IN (SELECT 1 UNION SELECT 2)")


def test_ids_of_a_file_may_collide_pages_apart(site):
    rows = [*devices(5000), {"id": 7, "platform": "ios", "token": "ab" * 32}]
    assert "share an `id`, such as '7'" in site.try_send(rows, "--dry-run").err


def test_what_providers_say_of_the_message(site, sandbox):
    site.configure(apps=sandbox.settings(providers=["apns", "webpush"]))
    rows = [row | {"text": "x" * 2900} for row in sandbox.devices(4, ["apns", "webpush"])]
    for notices in both(site, rows, message={"body": "x" * 2900}):
        assert notices.count("Firefox on Android") == 1
    personal = {"body": "{{ text }}"}
    assert "Firefox on Android" in site.try_send(rows, "--dry-run", message=personal).err
    assert "Firefox" not in site.try_send(rows[:1], "--dry-run", message=personal).err


def test_devices_that_the_message_has_nothing_for_count_as_skipped(site):
    message = {"apns": {"aps": {"alert": "Hello"}}}
    report = site.try_send(devices(10), "--dry-run", "--json", message=message).json
    assert (report["sendable"], report["skipped"]) == (5, 5)
    assert report["reasons"] == {"the message has nothing for FCM": 5}
    assert "5 the message has nothing for FCM" in site.send(devices(10), message=message).err


def test_a_message_that_no_provider_can_send_is_refused(site):
    output = site.try_send(devices(2), message={"webpush": {"title": "Hello"}})
    assert (output.code, "nothing that the app's providers" in output.err) == (2, True)
    only_translated = {"languages": {"de": {"body": "Hallo"}}}
    assert "has nothing" not in site.try_send(devices(2), message=only_translated).err


def test_a_point_in_a_file_that_may_mark_thousands(site):
    (site.folder / "users.csv").write_text("token;platform;points;other\naa;ios;1.250;2.500\n")
    for notices in both(site, {"csv": "users.csv"}, message={"body": "{{ points }}"}):
        assert "`points` holds 1.250" in notices
        assert "`other`" not in notices


def test_a_sample_shows_its_headers(site, sandbox):
    site.configure(apps=sandbox.settings(providers=["webpush"]))
    rows, message = sandbox.devices(1, ["webpush"]), {"body": "Hello", "ttl": 60}
    report = site.try_send(rows, "--dry-run", "--json", message=message).json
    assert report["samples"][0]["headers"]["ttl"] == "60"
    assert "  ttl: 60\n" in site.try_send(rows, "--dry-run", message=message).out
