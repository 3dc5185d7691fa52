"""A parameter of the wrong type selects nobody or is refused by name, and right ones work."""

from contextlib import closing

import pytest

from geventpush.audience.query import SqlAudience
from geventpush.errors import InputError
from geventpush.model.run import Query
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database

BIG = 2**60
SELECT = "SELECT id, 'aa' AS token, 'ios' AS platform FROM people WHERE "


@pytest.fixture
def count(database, tmp_path):
    """The rows that a condition selects of 60, of which 20 are in DE."""
    is_mysql = database.dialect == "mysql"
    flag, bit = ("TINYINT", "BIT(1)") if is_mysql else ("BOOLEAN", "BOOLEAN")
    choice = "ENUM('N', 'Y')" if is_mysql else "TEXT"
    rows = (
        f"({n}, '{['DE', 'FR', 'US'][n % 3]}', '{['', '10115'][n % 2]}',"
        f" '{n if n % 2 else 'guest'}', {n}, {n % 4 == 0}, {n % 20 == 0}, {BIG + n}, '{BIG + n}',"
        f" '{n % 3}.1', '2020-01-{n % 20 + 1:02}', '{{\"n\": {n % 2}}}', '{'NY'[n > 50]}')"
        for n in range(1, 61)
    )
    database.execute(
        "DROP TABLE IF EXISTS people",
        "CREATE TABLE people (id INTEGER PRIMARY KEY, country VARCHAR(2), zip VARCHAR(5),"
        f" login VARCHAR(9), points INTEGER, vip {flag}, staff {bit}, big BIGINT,"
        " big_text VARCHAR(20), version VARCHAR(9), joined DATE, extra JSON,"
        f" opted_in {choice})",
        "CREATE INDEX by_staff ON people (staff)",
        f"INSERT INTO people VALUES {', '.join(rows)}",
    )
    (tmp_path / "s.toml").write_text(f"{database.settings()}\n[apps.shop.fcm]")
    with closing(open_database(Settings(tmp_path / "s.toml"), "main")) as opened:

        def count_rows(condition, **params):
            audience = SqlAudience(opened, Query("main", SELECT + condition, params), None)
            return sum(map(len, audience.pages()))

        yield count_rows


def test_a_value_of_the_wrong_type_never_widens_the_audience(count):
    cases = [
        *((f"{c} = :x", v, 0) for c in ("country", "zip") for v in (False, True, 0, 0.0, -0.0, 7)),
        *((f"{c} = :x", v, 0) for c in ("points - 1", "points") for v in ("DE", "", " ", "5th")),
        *(("vip = :x", text, 0) for text in ("DE", "")),
        *((f"points {op} :x", text, 0) for op in "<>" for text in ("many", "")),
        ("lower(country) = :x", 0, 0),
        (":x = country", False, 0),
        ("country IN (:x, 'XX')", 0, 0),
        ("country = :x AND points > 3", 0, 0),
        ("(:x = '' OR country = :x)", 0, 0),
        ("country BETWEEN :x AND :x", 0, 0),
        ("points BETWEEN 1 AND :x", "many", 0),
        ("version = :x", 1, 0),
        ("opted_in = :x", True, 0),
        ("opted_in IN ('?', :x)", 1, 0),
        ("zip IN (:x)", 0, 0),
        ("joined > :x", 1_900_000_000, 0),
        *(("joined > :x", text, 0) for text in ("soon", "2030-13-45")),
        *(("joined > :x", value, 0) for value in (False, True, "15.01.2020", "15/01/2020")),
        *((f"country {test}", False, 0) for test in ("<> :x", "!= :x", "NOT IN (:x)")),
        ("big_text = :x", BIG + 1, 1),
        ("login = :x", 7, 1),
    ]
    for condition, value, right in cases:
        try:
            result = count(condition, x=value)
        except InputError as error:
            result = error.field
        assert result in (right, "audience.params.x"), (condition, value)


def test_among_several_parameters_the_wrong_one_is_named(database, count):
    with pytest.raises(InputError, match=r"^`audience\.params\.top` "):
        count("points > :low AND points < :top AND country = :code", low=0, top="many", code="DE")
    if database.dialect != "sqlite":
        with pytest.raises(InputError, match=r"^`audience\.params\.code` "):
            count("points > :low AND country = :code", low=0, code=False)
        with pytest.raises(InputError, match=r"`audience\.params\.[ab]` "):
            count("country IN (:a, :b)", a=0, b=False)


def test_values_of_the_right_type_work(database, count):
    cases = [
        ("country = :x", "DE", 20),
        ("zip = :x", "", 30),
        ("vip = :x", True, 15),
        ("vip = :x", False, 45),
        ("vip <> :x", False, 15),
        ("vip >= :x AND joined > '2020-01-01'", False, 57),
        ("(:x OR country <> 'DE')", False, 40),
        ("staff = :x", True, 3),
        ("staff = :x", False, 57),
        ("points > :x", 0, 60),
        ("points > :x", 49.5, 11),
        ("points > :x", "50", 10),
        ("points < :x", 1000, 60),
        ("points > 70 - :x", 1000, 60),
        ("points = :x", None, 0),
        ("points IN (1, :x)", 2, 2),
        ("points <> :x", 2.0, 59),
        ("opted_in = :x", "Y", 10),
        ("country < :x", "ZZ", 60),
        ("country > :x", "A", 60),
        ("big = :x", BIG + 1, 1),
        ("big = :x", str(BIG + 1), 1),
        ("big_text = :x", str(BIG + 1), 1),
        ("joined > :x", "2020-01-10", 30),
        ("joined < :x", "2021-01-10T00:00:00Z", 60),
        ("(:x OR points < 3)", True, 60),
        ("true ORDER BY id LIMIT :x", 5, 5),
        ("true ORDER BY id LIMIT 9 OFFSET :x", 0, 9),
    ]
    if database.dialect != "postgresql":
        cases += [
            ("(:x = 'any' OR points < :x)", "any", 60),
            ("(:x = '' OR points < :x)", "", 60),
            ("login = :x", 7, 1),
            ("zip = :x", 10115, 30),
            ("(:x = 0 OR points = :x)", 0, 60),
            ("json_extract(extra, '$.n') = :x", 0, 30),
        ]
    if database.dialect == "mysql":
        cases += [
            ("joined < now() - INTERVAL :x DAY", 0, 60),
            ("concat(points) >= :x", 9, 52),
            ("joined < now() - INTERVAL :x DAY", 30, 60),
            ("CAST(version AS UNSIGNED) >= :x", 1, 40),
            ("CAST(version AS UNSIGNED) = 1 AND country = :x", "FR", 20),
        ]
    for condition, value, right in cases:
        assert count(condition, x=value) == right, (condition, value)


def test_a_list_is_refused_by_name(site):
    output = site.try_send({"sql": SELECT + "country IN (:codes)", "params": {"codes": ["DE"]}})
    assert "`audience.params.codes` must be one value" in output.err
