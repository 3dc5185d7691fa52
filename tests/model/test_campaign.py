import pytest

from geventpush.documents import read_document
from geventpush.errors import InputError
from geventpush.model.campaign import parse_campaign
from geventpush.model.run import Plan
from geventpush.model.timestamps import iso, read_moment

BASIC = {"id": "sale", "audience": {"sql": "SELECT 1"}, "message": {"title": "Hi"}}
NOW_MS = 1_790_000_000_000  # 2026-09-21


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"id": "a@b"}, "`id` must be"),
        ({"audience": {}}, "exactly one of"),
        ({"audience": {"sql": "x", "csv": "y"}}, "exactly one of"),
        ({"message": {}}, "shows nothing"),
        ({"message": {"titel": "x"}}, "Did you mean `title`?"),
        ({"message": {"silent": True, "title": "x"}}, "remove `title`"),
        ({"message": {"title": "x", "priority": "urgent"}}, 'Write "high" or "normal"'),
        ({"message": {"title": "x", "image": "http://x"}}, "https://"),
        ({"message": {"title": "x", "collapse_id": "é" * 33}}, "64 bytes"),
        ({"message": {"title": "x", "collapse_id": "a\r\nb"}}, "one line"),
        ({"message": {"title": "x", "ttl": "soon"}}, "`message.ttl`"),
        ({"message": {"title": "x", "on_doubt": "skip"}}, "Move it to the top"),
        ({"message": {"title": "x", "rate": "5/s"}}, "Move it to the top"),
        ({"schedule": {"cron": "@daily", "timezone": "UTC", "canary": 5}}, "Move it to the top"),
        ({"canary": 0}, "`canary`"),
        ({"message": {"title": "x", "languages": {"pt_BR": {}, "pt-br": {}}}}, "given once"),
    ],
)
def test_a_bad_campaign_is_refused_with_its_cause(change, words):
    with pytest.raises(InputError) as error:
        parse_campaign(BASIC | change, "campaign.toml")
    assert str(error.value).startswith("campaign.toml: ")
    assert words in str(error.value)


def fingerprint(**change):
    campaign = parse_campaign(BASIC | change, "")
    parts = campaign.fixed_parts()
    return Plan(campaign.message, "", [], 1, campaign.rate.limit, fixed_parts=parts).fingerprint


def test_the_fingerprint_follows_content_and_not_spelling():
    assert fingerprint(rate="60/min", app="shop") == fingerprint(rate="1/s")
    assert fingerprint(rate="unlimited", expires_after="24h", on_doubt="RESEND") == fingerprint()
    assert fingerprint(message={"body": "b", "ttl": "1m"}) == fingerprint(
        message={"ttl": 60, "body": "b"}
    )
    assert fingerprint(message={"title": "Hi!"}) != fingerprint()


def test_stored_fingerprints_stay_valid():
    """If this changes, a script run again after an upgrade is refused as other content."""
    assert fingerprint() == "80ef3b0204fb39b63e1aac1bfc13c3dd9425917d64753e066b025c2e31d5fa83"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"id": "a", "id": "b"}', "stands twice"),
        ('{"id": "\\ud800"}', "not valid JSON"),
        ("[1]", "one JSON object"),
    ],
)
def test_json_that_would_be_misread_is_refused(tmp_path, text, words):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(InputError, match=words):
        read_document(tmp_path / "c.json", "campaign file")


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-25T09:00:00Z",
        "2026-03-25 09:00",
        "2026-03-25 17:00:00+08",
        "2026/03/25 09:00",
        "25.03.2026 09:00",
        "3/25/2026 9:00 AM",
        "25 Mar 2026 09:00",
        1774429200,
        "1774429200000",
    ],
)
def test_registered_at_in_the_usual_spellings(cell):
    assert iso(read_moment(cell, NOW_MS)) == "2026-03-25T09:00:00.000Z"


def test_an_ambiguous_date_gives_the_token_the_benefit_of_the_doubt():
    assert iso(read_moment("01/02/2026", NOW_MS)).startswith("2026-02-01")
    assert iso(read_moment("01/12/2026", NOW_MS)).startswith("2026-01-12")
    assert [read_moment(cell, NOW_MS) for cell in ("soon", 5, "0000-00-00 00:00:00")] == [None] * 3
