"""Opting out and in, by the command line, HTTP and the client."""

from datetime import UTC, datetime, timedelta

import pytest

from geventpush import Client
from geventpush.errors import InputError
from tests.support.audiences import token_of

CATEGORIES = "[categories.marketing]\n[categories.news]\n"


def rows(*users):
    return [
        {"id": at, "platform": "apns", "token": token_of(at, "apns"), "user_id": user}
        for at, user in enumerate(users, 1)
    ]


def skipped(site, audience, run, **campaign):
    site.send(audience, id=run, **campaign)
    site.finish(run)
    return sorted(row["id"] for row in site.results(run) if row["reason"] == "opted out")


def test_opt_in_lifts_exactly_the_opt_out_that_it_names(site):
    site.configure(CATEGORIES)
    site.start()
    audience, token = rows(42, "42", 43, None, 44), token_of(4, "apns")
    assert "Opted 2 users out of all" in site.cli("users", "opt-out", 42, token.upper(), 42).out
    site.cli("users", "opt-out", 42, 43, "--category", "Marketing")
    assert skipped(site, audience, "a") == [1, 2, 4]
    assert skipped(site, audience, "b", category="marketing") == [1, 2, 3, 4]

    assert site.cli("users", "opt-in", 42, 43, token).out.splitlines() == [
        "Lifted the general opt-out for 2 users in shop.",
        "1 user had no general opt-out in shop.",
        "The opt-out of `marketing` still holds for 2 users. Lift it with --category marketing.",
    ]
    assert skipped(site, audience, "c", category="news") == []
    assert skipped(site, audience, "d", category="marketing") == [1, 2, 3]


def test_http_and_the_client_do_the_same(site):
    api = site.serve(more=CATEGORIES)
    body = {"category": "news", "until": "2030-01-08 09:00+01:00"}
    assert api.ask("PUT", "/v1/users/42/opt-out", body).json() == {
        "apps": ["shop"],
        "users": 1,
        "category": "news",
        "until": "2030-01-08T08:00:00.000Z",
        "shortened": 0,
    }
    assert api.ask("PUT", "/v1/users/43/opt-out").json()["until"] is None
    assert api.ask("PUT", "/v1/users/43/opt-out?category=x").json()["field"] == "category"
    assert api.ask("PUT", "/v1/users/43/opt-out?category=marketing", body).status_code == 400
    assert api.ask("PUT", "/v1/users/gid:%2F%2Fzo%C3%AB%2541/opt-out").ok
    with Client(site.config) as client:
        assert client.opt_in("gid://zoë%41")["lifted"] == 1
        assert client.opt_out(43, "44", until=timedelta(days=1))["shortened"] == 1
        assert client.opt_out(45, until=datetime(2030, 1, 1, tzinfo=UTC))["users"] == 1
        assert client.opt_in(42, 45)["remaining"] == [{"category": "news", "users": 1}]
        with pytest.raises(InputError, match="not a user id"):
            client.opt_out([46])
    assert skipped(site, rows(42, 43, 44, 45, 46), "a", category="news") == [1, 2, 3]
    assert api.ask("DELETE", "/v1/users/42/opt-out?category=news").json()["lifted"] == 1
    assert skipped(site, rows(42, 43), "b", category="news") == [2]


def test_without_an_app_every_app_is_meant(site, sandbox):
    site.configure(apps=sandbox.settings() + sandbox.settings().replace("apps.shop", "apps.blog"))
    assert "in every app (shop, blog)" in site.cli("users", "opt-out", 42).out
    assert site.cli("users", "opt-in", 42, "--app", "blog", "--json").json["lifted"] == 1
    assert site.cli("users", "opt-in", 42, "--app", "blog", "--json").json["lifted"] == 0
    assert site.cli("users", "opt-in", 42, "--app", "shop", "--json").json["lifted"] == 1


@pytest.mark.parametrize(
    "content",
    [
        "42\nauth0|7\n",
        '\ufeff42.0\r\n\r\n "auth0|7" \r\n42',
        "User ID\n42\nNULL\nauth0|7\n",
        "Unsubscribed in May\n\nname;user_id\nAda;42\n;\nname;user_id\nBo;auth0|7\n",
        "user_id\ttoken\n42\tab\n\tauth0|7\n",
    ],
)
def test_a_file_is_read_as_people_save_it(site, content):
    (file := site.folder / "ids.csv").write_bytes(content.encode())
    assert site.cli("users", "opt-out", "--file", file, "--json").json["users"] == 2
    assert site.cli("users", "opt-in", 42, "auth0|7", "--json").json["lifted"] == 2


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (b"42\n43,44\n", [], "line 2: '43,44' is not clearly one user id"),
        (b"user_id\n42\n43;44\n", [], "line 3: '43;44' is not clearly one user id"),
        (b"id\n42\n", [], "looks like a header"),
        (b"Kunden\n42\n", [], "looks like a header"),
        (b"user_id,name\n42,Ada\n,Bo\n", [], "line 3 has no `user_id`"),
        (b"name,user_id\nAda,42\nBo, Jr.,43\n", [], "line 3 has more cells"),
        (b"42\n1.23457E+11\n", [], "a spreadsheet has changed"),
        ("42\n".encode("utf-16"), [], "not UTF-8"),
        (b"42\n#N/A\n", [], "line 2: '#N/A' does not look like a user id"),
        ("42\n\uff14\uff13".encode(), [], "does not look like a user id"),
        (b"\n", [], "has no user ids"),
        (b"42", ["--category", "new"], "Did you mean `news`?"),
        (b"42", ["--until", "01/02/2030"], "no time or duration"),
        (b"42", ["--until", "2020-01-01"], "not in the future"),
        (b"42", ["--until", "2999-01-01"], "over ten years"),
        (b"42", ["1,2"], "Put spaces between ids"),
        (b"42", [" "], "is not a user id"),
    ],
)
def test_bad_input_stores_nothing(site, content, flags, words):
    site.configure(CATEGORIES)
    (file := site.folder / "ids.csv").write_bytes(content)
    output = site.cli("users", "opt-out", "--file", file, *flags)
    assert (output.code, words in output.err) == (2, True), output.err
    assert "opt_outs" not in site.stored_keys()
