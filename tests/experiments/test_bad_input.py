import pytest

from geventpush.errors import InputError
from geventpush.model.campaign import parse_campaign
from geventpush.model.campaign_input import read_campaign_file

A_AND_B = {"a": {"message": {"body": "A"}}, "b": {"message": {"body": "B"}}}
TEST = {"test": "20%", "after": "4h"}


def parse(**keys):
    raw = {"id": "sale", "audience": {"devices": []}, "message": {"title": "Sale"}, **keys}
    return parse_campaign(raw, "sale.toml")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        *(
            (
                {"variants": {"a": {"weight": weight}}},
                "`variants.a.weight` must be a number",
            )
            for weight in (0, -1, "nan", 10**7)
        ),
        ({"variants": {"a": {"weight": "70%"}}}, "`variants.a.weight`: expected a"),
        ({"variants": {"Control": {}}}, "has the control group's name"),
        ({"variants": {"a b": {}}}, "a name must be"),
        ({"variants": {"a": {}, "A": {}}}, "only in case"),
        ({"variants": {f"v{n}": {} for n in range(21)}}, "the limit is 20"),
        ({"variants": ["a", "b"]}, "`variants`: expected a table"),
        ({"variants": {"a": "text"}}, "`variants.a`: expected a table"),
        ({"variants": {"a": {"body": "A"}}}, "Put it under [variants.a.message]"),
        ({"variants": {"a": {"message": {"bdy": "A"}}}}, "Did you mean `body`?"),
        ({"variants": {"a": {"message": {"silent": True}}}}, "In the variant `a`"),
        ({"variants": {"a": {"message": {"ttl": "soon"}}}}, "In the variant `a`"),
        ({"variants": {"a": {}}, "message": {}}, "it shows nothing"),
        *(({"control": share}, "is not a percentage") for share in (10, 0.1, "ten", "-5%", "1,5%")),
        ({"control": "101%"}, 'the limit is "100%"'),
        ({"control": "100%"}, "nobody gets the message"),
        *(({"canary": share}, "`canary` cannot be") for share in (0.01, "some", "0%", "120%")),
        ({"canary": "100%"}, "`canary` must be below 100%"),
        ({"canary": "50%", "control": "60%"}, "`canary` must be below 40%"),
        ({"canary": "20%", "variants": A_AND_B, "winner": TEST}, "a part of the test"),
        ({"winner": TEST}, "`winner` needs two or more"),
        ({"winner": TEST, "variants": {"a": {}}, "control": "5%"}, "`winner` needs two or more"),
        ({"winner": TEST, "variants": A_AND_B, "control": "85%"}, "take 105% of the users"),
        ({"winner": TEST | {"test": "0%"}, "variants": A_AND_B}, "`test` must be above 0%"),
        ({"winner": TEST | {"after": "31d"}, "variants": A_AND_B}, "`after` must be between"),
        ({"winner": TEST | {"by": "luck"}, "variants": A_AND_B}, 'Write "goal" or "opens"'),
        ({"winner": {"test": "20%"}, "variants": A_AND_B}, "add the missing key `after`"),
    ],
)
def test_the_error_names_the_cause(keys, words):
    with pytest.raises(InputError) as error:
        parse(**keys)
    assert words in str(error.value)


def test_spellings_do_not_change_the_fixed_parts():
    usual = parse(variants=A_AND_B, control="10%", canary="0.5%").fixed_parts()
    variants = {"b": {"weight": "1.0"}, "a": []}
    assert parse(variants=variants, control=" 10.0 % ", canary=".5%").fixed_parts() == usual
    assert (
        parse(variants=[], control="0%", canary="5").fixed_parts() == parse(canary=5).fixed_parts()
    )


@pytest.mark.parametrize("table", ["message", "message.data", "variants.a", "variants.a.message"])
def test_a_control_line_below_a_table_is_refused(table, tmp_path):
    file = tmp_path / "sale.toml"
    file.write_text(f'id = "sale"\naudience.devices = []\n[{table}]\ncontrol = "10%"\n')
    with pytest.raises(InputError, match="Move it to the top"):
        parse_campaign(read_campaign_file(file), file)


def test_data_may_still_have_a_key_named_control(tmp_path):
    (file := tmp_path / "sale.toml").write_text('[message.data]\ncontrol = "play"\nwinner = "x"\n')
    assert read_campaign_file(file)["message"]["data"] == {"control": "play", "winner": "x"}


@pytest.mark.parametrize(
    ("message", "words"),
    [({"body": "x" * 5000}, "In the variant `b`"), ({"body": "{{ x }}"}, "`x`")],
)
def test_send_checks_every_variant(site, sandbox, message, words):
    output = site.try_send(
        sandbox.devices(1, ["apns"]), variants=A_AND_B | {"b": {"message": message}}
    )
    assert (output.code, words in output.err) == (2, True), output.err
