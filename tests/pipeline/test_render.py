"""Personal text, from a row to the bytes that a provider gets."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geventpush.errors import InputError
from geventpush.model.devices import Devices
from geventpush.model.personal import PayloadTemplate
from geventpush.pipeline.render import Renderer
from geventpush.providers.apns.provider import Apns
from geventpush.providers.envelopes import Envelope
from geventpush.providers.fcm.provider import Fcm
from geventpush.sandbox.apple import apns_error
from tests.support.audiences import devices, token_of
from tests.support.sending import message_of


def compose(provider, message, **columns):
    count = len(next(iter(columns.values())))
    rows = Devices(list(range(count)), tokens=["t"] * count, others=columns)
    return Renderer(message_of(**message), provider).render(rows, "sale")


def payloads(provider, message, **columns):
    batch = compose(provider, message, **columns).batch
    template = PayloadTemplate(provider.payload(batch.envelopes[0]))
    return [json.loads(template.fill(fills)) for fills in batch.fills]


def bodies(message, **columns):
    return [each["aps"]["alert"]["body"] for each in payloads(Apns, message, **columns)]


@pytest.mark.parametrize("provider", [Apns, Fcm])
@given(name=st.text(max_size=30) | st.sampled_from(["{{ 7*7 }}", '"}', "\\", "%s", "{% if"]))
def test_a_value_is_data_wherever_it_goes(provider, name):
    def message(text):
        return {"title": "100%", "body": f"Hi {text}", "data": {"deep": {"who": [f"<{text}>"]}}}

    plain = provider.payload(Envelope(message_of(**message(name)), "sale"))
    assert payloads(provider, message("{{ name }}"), name=[name]) == [json.loads(plain)]


@pytest.mark.parametrize("provider", [Apns, Fcm])
@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(
                ["", " ", "a", '"\n"', '",', "\\", "#N/A", None, '"' * 1100, "x" * 3000]
            ),
            st.sampled_from(["de", "en", None]),
        ),
        min_size=1,
        max_size=8,
    )
)
def test_each_device_of_a_slice_fares_as_it_would_alone(provider, rows):
    message = {
        "body": "{{ name | default('') }}",
        "data": {"deep": {"who": "{{ name }}"}},
        "languages": {"de": {"body": "Hallo {{ name }}"}},
    }

    def fates(rows):
        names, languages = map(list, zip(*rows, strict=True))
        rendered = compose(provider, message, name=names, language=languages)
        sent = zip(rendered.batch.fills, rendered.languages, strict=True)
        found = dict(zip(rendered.devices.ids, sent, strict=True))
        found |= {at: why for why, failed in rendered.failed.items() for at in failed.ids}
        return [found[at] for at in range(len(rows))]

    assert fates(rows) == [fates([row])[0] for row in rows]


def test_null_is_empty_and_names_take_any_case():
    message = {"body": "{{ First_Name | default('Hello', true) }}{{ self }}, #{#1}"}
    assert bodies(message, first_name=["Ada", None, ""], self=[1, None, "x"]) == [
        "Ada1, #{#1}",
        "Hello, #{#1}",
        "Hellox, #{#1}",
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{% if owed %}{{ owed }}{% else %}paid{% endif %}", ["paid", "19.90", "-3", "paid"]),
        ("{{ owed > 10 }}", ["False", "True", "False", "False"]),
        ("{{ 19.9 == owed or owed == '0.00' }}", ["True", "True", "False", "False"]),
        ("{{ owed | int }}", ["0", "19", "-3", "0"]),
        ("={{ owed | round(0, 'ceil') }}", ["=0.0", "=20.0", "=-3.0", "="]),
    ],
)
def test_decimals_print_as_written_and_count_as_numbers(body, expected):
    assert bodies({"body": body}, owed=["0.00", "19.90", "-3", None]) == expected


@pytest.mark.parametrize(
    "body",
    [
        "{{ name | round(9, 'ceil') }}",
        "{{ (name ~ name ~ name) | urlencode | length }}",
        "{{ [name, name] | upper | length }}",
    ],
)
def test_no_filter_multiplies_a_long_text(body):
    rendered = compose(Apns, {"body": body}, name=["字" * 3000])
    (reason,) = rendered.failed
    assert reason.startswith("TemplateError: `name` is ")


def test_languages_fall_back_from_region_to_language_to_default():
    languages = {
        "pt": {"title": "Oi", "body": "pt"},
        "pt_BR": {"body": "br"},
        "zh-Hant": {"body": "hant"},
    }
    message = {"title": "Hi", "body": "en", "languages": languages}
    spoken = [
        "pt-BR",
        "pt_br",
        "pt_BR.UTF-8",
        "PT",
        "pt-PT",
        "zh-Hant-TW",
        "zh",
        "ptx",
        "",
        None,
        5,
    ]
    assert bodies(message, language=spoken) == [*["br"] * 3, "pt", "pt", "hant", *["en"] * 5]
    assert payloads(Apns, message, language=["pt-BR"])[0]["aps"]["alert"]["title"] == "Oi"


@pytest.mark.parametrize(
    "body",
    [
        "{{ 9**9**9 }}",
        "{{ 'x' * 10000000000 }}",
        "{% for i in range(10**9) %}x{% endfor %}",
        "{{ name.__class__ }}",
        "{{ name['a'] }}",
        "{{ lipsum(100000) }}",
        "{{ name | center(1000000000) }}",
        "{{ name | replace('a', name) }}",
        "{{ '%1000000000s' % name }}",
        "{{ 1.5 | round(name) }}",
        "{{ 1.5 | round(1000000000, 'ceil') }}",
        "{% set a = name ~ name %}",
        "{% include 'x' %}",
        "{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}",
        "{{ name" + " | urlencode" * 60 + " }}",
        "{{ name }}" * 600,
        "{{ name",
        "{{ name | truncate(2) }}",
        "{{ name | truncate(size=20) }}",
        "{{ name | round(1, 'up') }}",
    ],
    ids=lambda body: body[:30],
)
def test_a_template_that_could_hang_or_fill_memory_is_refused(body):
    with pytest.raises(InputError, match="template"):
        Renderer(message_of(body=body), Apns)


def test_text_too_long_for_anyone_is_refused_with_its_language():
    with pytest.raises(InputError, match="In de: The APNs payload is"):
        Renderer(message_of(body="Hi", languages={"de": {"body": "{{ a }}" + "ü" * 2100}}), Apns)


@pytest.mark.parametrize("provider", [Apns, Fcm])
def test_a_row_that_does_not_render_or_fit_fails_alone(provider):
    message = {"body": "{% if points > 5 %}{{ name }}{% endif %}"}
    names = ["Ada", "Ada", "字" * 1400, "Ada", "Bo"]
    rendered = compose(provider, message, points=[9, "many", 9, 1, 9], name=names)
    assert rendered.devices.ids == [0, 4]
    assert {reason: rows.ids for reason, rows in rendered.failed.items()} == {
        "TemplateError: `points` is not a plain number": [1],
        "PayloadTooLarge": [2],
        "TemplateError: no text is left": [3],
    }


def test_a_missing_column_is_refused_at_submission(site):
    rows = [row | {"first_name": "Ada"} for row in devices(2)]
    languages = {"de": {"body": "{{ firstname }}"}}
    output = site.try_send(rows, message={"body": "Hi", "languages": languages})
    assert (output.code, site.cli("status", "--json").json) == (2, [])
    assert "`firstname`" in output.err
    assert "Did you mean `first_name`?" in output.err


def test_personal_text_from_sql_survives_a_retry(site, sandbox, database):
    site.configure(database.settings(), max_attempts=1)
    database.execute(
        "DROP TABLE IF EXISTS people",
        "CREATE TABLE people (id INTEGER, token TEXT, name TEXT, language TEXT)",
        *(
            f"INSERT INTO people VALUES ({n}, '{token_of(n, 'apns')}', {name}, '{language}')"
            for n, name, language in [
                (1, "'Zoë'", "de_AT"),
                (2, "NULL", "fr"),
                (3, f"'{'x' * 5000}'", "en"),
                (4, "'{{ id }}'", "en"),
            ]
        ),
    )
    sandbox.script = lambda push: apns_error(400, "BadMessageId") if b"Zo" in push.body else None
    site.start()
    message = {"body": "Hi {{ name }} #{{ id }}", "languages": {"de": {"body": "Hallo {{ name }}"}}}
    site.send({"sql": "SELECT * FROM people", "platform": "apns"}, message=message)
    assert site.finish() == {"accepted": 2, "failed": 2}
    sandbox.script = None
    assert site.cli("retry", "sale", "--wait", "--json").json["reasons"] == {"PayloadTooLarge": 1}
    assert [push.payload["aps"]["alert"]["body"] for push in sandbox.pushes] == [
        "Hi  #2",
        "Hi {{ id }} #4",
        "Hallo Zoë",
    ]
