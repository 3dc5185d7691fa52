"""Cells as databases and spreadsheets export them are read rightly, or fail by their column."""

import pytest

from geventpush.model.message import Message
from geventpush.model.personal import personal_message
from geventpush.model.template_values import UnfitError

IF = "{% if x %}yes{% else %}no{% endif %}"
AS_NUMBER = ["x | int", "x | float", "x | round", "x | trim | int", "x > 3", "3 <= x", "-x"]
NO_NUMBERS = ["1,250", "$5", "5 €", "USD 5", "12%", "(5)", "5-", "$1,250.50", "1e999"]
MISSING = ["NaN", "nan", "#N/A", "#DIV/0!", "None", "N/A", float("nan")]


def render(body, **row):
    message = personal_message(Message(body=f"={body}"))
    return message.fills("", [row[name] for name in message.columns])[0].decode()[1:]


def assert_fails(body, **row):
    with pytest.raises(UnfitError, match=r"^TemplateError: `x` "):
        render(body, **row)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *[(cell, 1250.5) for cell in ["1,250.50", "1250,50", "1.250,50", "1'250.50", " 1250.5 "]],
        *[(f"1{space}250", 1250) for space in " \u00a0\u202f"],
        ("1 250,5", 1250.5),
        ("1,250,000", 1_250_000),
        ("1.250.000", 1_250_000),
        ("1,25,000", 125_000),
        ("0,250", 0.25),
        ("1.250", 1.25),
        ("1.2E+3", 1200),
        ("1,2E+03", 1200),
        ("+5", 5),
        ("\u22125", -5),
        ("-1,250.50", -1250.5),
        (".5", 0.5),
        ("01", 1),
    ],
)
def test_a_number_with_one_reading_counts_as_it_and_prints_as_written(cell, number):
    body = f"{{{{ x | int }}}} {{{{ x | float }}}} {{{{ x | round(2) }}}} {{{{ x == {number} }}}}"
    assert render(body, x=cell) == f"{int(number)} {float(number)} {float(number)} True"
    assert (
        render("{{ x > 4 }} {{ x | int(7) }} {{ x }}", x=cell)
        == f"{number > 4} {int(number)} {cell}"
    )


@pytest.mark.parametrize("cell", [*NO_NUMBERS, *MISSING, "many", "12,34,5", "TRUE"])
def test_anything_else_fails_as_a_number_unless_a_default_is_given(cell):
    for expression in AS_NUMBER:
        assert_fails(f"{{{{ {expression} }}}}", x=cell)
    assert render("{{ x | int(0) }} {{ x | float(default=1.5) }}", x=cell) == "0 1.5"


@pytest.mark.parametrize("cell", [*NO_NUMBERS, *MISSING])
def test_what_might_be_a_number_is_never_called_unequal(cell):
    for expression in ["x == 5", "5 != x", "x in [5, 12]"]:
        assert_fails(f"{{{{ {expression} }}}}", x=cell)


@pytest.mark.parametrize(
    ("expression", "x", "y", "expected"),
    [
        ("x > y", "9,50", "10", False),
        ("x > y", "1,250.50", 999, True),
        ("x == y", "1250,5", "1,250.50", True),
        ("x != y", "$5", "$6", True),
        ("x < y", "2026-01-09", "2026-01-10", True),
        ("x < y or x >= '2026-01-09'", None, "2026-01-10", False),
        ("x > '100'", "19.90", None, False),
        ("x >= '2.1.0'", "2.1.3", None, True),
        ("x == '10115'", 10115, None, True),
        ("x in ['1', 'gold']", 1, None, True),
        ("x == 10", "XL", None, False),
        ("x == true", "t", None, True),
        ("x == 1", "TRUE", None, True),
        ("x == false", "no", None, True),
        ("x == 'true'", True, None, True),
        ("x == 'true' and y == 'TRUE'", "TRUE", "t", True),
        ("x == 'false' and y != 'false'", "f", "maybe", True),
        ("x == '' and x == none and x in ['', 'a']", None, None, True),
        ("x != '' or x == 0 or x == 'a'", None, None, False),
        ("x > '2026-01-09 12:00'", "2026-01-09T09:00:00", None, False),
        ("x >= '2026' and x < '2026-02'", "2026-01-09", None, True),
        ("x == 'NO'", "NO", None, True),
        ("'5' in x", 5, None, True),
        ("1 < x < y", "1,5", 2, True),
        ("x | truncate(9) | default('Hi')", None, None, "Hi"),
        ("x | length", 10115, None, 5),
        ("x | int(base=16)", "ff", None, 255),
    ],
)
def test_comparisons_go_by_meaning(expression, x, y, expected):
    assert render(f"{{{{ {expression} }}}}", x=x, y=y) == str(expected)


def test_two_amounts_are_never_ordered_as_text():
    assert_fails("{{ x > y }}", x="$5", y="$10")
    assert_fails("{{ y < x }}", x="1,250", y="900")


@pytest.mark.parametrize(
    "cell", ["31.12.2025", "03/01/2026", "1/2/26", "2026/3/1", "2026-3-1", 46023]
)
def test_a_date_that_would_sort_wrongly_as_text_fails(cell):
    assert_fails("{{ x > '2026-01-01' }}", x=cell)
    assert_fails("{{ y <= x }}", x=cell, y="2026-01-01 09:00:00")


@pytest.mark.parametrize("cell", [None, ""])
def test_null_and_blank_are_no_number(cell):
    body = "{{ x | int }} {{ x | int(3) }} {{ x | float }} {{ x > 0 }} {{ x <= 0 }} {{ x | round }}"
    assert render(body, x=cell) == "0 3 0.0 False False "


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["f", "F", "FALSE", "false", "False", "FALSCH", "no", "N", "off", False, None, ""], "no"),
        ([0, 0.0, "0", "0.00", "0,00", "-0", "$0.00", "0%", "0E-8", "00", "\0", "\\0"], "no"),
        (["0000-00-00", "0000-00-00 00:00:00"], "no"),
        (["t", "TRUE", "yes", "Y", True, 1, "01", "\1", "1,250", "$5", "Ada", "00:00"], "yes"),
    ],
)
def test_flags_in_every_spelling(cells, expected):
    for body in [
        IF,
        "{{ 'no' if not x else 'yes' }}",
        "{{ x and 'yes' or 'no' }}",
        "{% if false %}{% elif true and (x | trim or false) %}yes{% else %}no{% endif %}",
    ]:
        assert [render(body, x=cell) for cell in cells] == [expected] * len(cells), body


@pytest.mark.parametrize("cell", ["NO", "No", "F", "n"])
def test_a_short_word_that_the_condition_prints_is_text(cell):
    body = "{% if x %}{{ x }}{% endif %} {{ x or '?' }} {{ x | default('?', true) }}"
    assert render(body, x=cell) == f"{cell} {cell} {cell}"
    assert render(body, x="0.00") == render(body, x="false") == " ? ?"


@pytest.mark.parametrize("cell", MISSING)
def test_a_mark_for_a_missing_value_decides_nothing(cell):
    for body in [IF, "{{ x | default('Hi') }}", "{{ x or 'Hi' }}", "{{ x is none }}"]:
        assert_fails(body, x=cell)
