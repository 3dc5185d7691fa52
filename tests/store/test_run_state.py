"""docs/run-state.md and the scripts say the same."""

import re

import pytest

from geventpush.documents import convert
from geventpush.model.campaign import OnDoubt
from geventpush.model.events import EventKind
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.run import Approval, Plan
from geventpush.model.schedule import Schedule
from geventpush.model.status import State
from geventpush.store import runs
from tests.support.docs import ROOT

PAGE = (ROOT / "docs/run-state.md").read_text()
SCRIPTS = {file.stem: file.read_text() for file in (ROOT / "geventpush/store/lua").glob("*.lua")}
CODE = {name: re.sub(r"--.*", "", source) for name, source in SCRIPTS.items()}
USES_THE_HASH = (
    r"(?:\b(?:run_(?:get|set|del|add)|note_move|transition)\("
    r"|'H[A-Z]+', (?:key\.run|campaign|run_hash)\b)[^)]*"
)


def table(heading):
    """The rows under a heading, as the names in backquotes of each cell."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.split("|")[1:] for line in section.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`(.+?)`", cell) for cell in row] for row in rows]


def transitions():
    return {
        (event, before, after)
        for event, moves in re.findall(r"^ +(\w+) = \{(.*)\},$", CODE["lib_state"], re.MULTILINE)
        for before, after in re.findall(r"(\w+) = '(\w+)'", moves)
    }


def test_the_table_of_states():
    documented = {(row[0][0], before, row[2][0]) for row in table("States") for before in row[1]}
    assert documented == transitions()
    assert {after for _, _, after in documented} == set(State)


def test_only_transition_writes_the_state():
    writes = r"(?:run_set\(|'HSET(?:NX)?', ).*'state'"
    assert [name for name, code in CODE.items() if re.search(writes, code)] == ["lib_state"]


def test_the_fields_of_a_run():
    code = "\n".join(CODE.values())
    used = {f"PROVIDER.{field}" for field in re.findall(r"\blane\('(\w+)'", code)}
    used |= {*re.findall(r"(?<![.'])\brun\.(\w+)", code), *re.findall(r"'(\w+:)(?:'|%d')", code)}
    words = {word for row in transitions() for word in row[:2]}
    for call in re.findall(USES_THE_HASH, re.sub(r"\blane\(.*?\)", "", code)):
        used |= set(re.findall(r"'([a-z_]+)'", call)) - words
    timing = convert({"cron": "0 9 * * *", "timezone": "UTC"}, Schedule, "the test").timing()
    timing = next(timing.upcoming(0))
    plan = Plan(Message(title="Hi"), "", [], 1, on_doubt=OnDoubt.SKIP, timing=timing, canary=1)
    used |= {*runs.new_fields(plan, 0), *runs.cron_fields(timing), *Outcome, *EventKind}
    used |= {*Approval("", [], 1, 1, 1).limits}

    documented = [re.sub(":.*", ":", name) for row in table("The run's fields") for name in row[0]]
    assert sorted(documented) == sorted(used)


@pytest.mark.parametrize("name", sorted(name for name in SCRIPTS if not name.startswith("lib_")))
def test_a_script_names_what_it_is_given(name):
    header = re.match(r"#!.*\n((?:--.*\n)+)", SCRIPTS[name])[1]
    assert "-- Given: " in header
    assert "-- Returns: " in header
    comments = " ".join(re.findall(r"--.*", SCRIPTS[name]))
    assert set(re.findall(r"\bargs\.(\w+)", CODE[name])) <= set(re.findall(r"\w+", comments))
