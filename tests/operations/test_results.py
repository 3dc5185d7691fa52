import csv
import io

from tests.support.audiences import devices


def test_one_command_says_what_happened_to_each_device_of_a_user(site):
    rows = list(devices(3000, start=1000))
    for number, token in enumerate(["0a" * 32, "dead" * 16, "broken"], 1):
        rows.insert(number * 700, {"id": number, "token": token, "platform": "ios", "user_id": 42})
    site.start()
    for run in ("sale", "later"):
        site.send(rows, id=run)
        site.finish(run)
    found = site.results("--user", "42")
    assert sorted(
        (row["run"], row["id"], row["outcome"], (row["reason"] or "")[:7]) for row in found
    ) == [
        ("later", 1, "accepted", ""),
        ("later", 2, "skipped", "retired"),
        ("later", 3, "skipped", "invalid"),
        ("sale", 1, "accepted", ""),
        ("sale", 2, "dead", "Unregis"),
        ("sale", 3, "skipped", "invalid"),
    ]
    assert all(row["time"].endswith("Z") for row in found)


def test_no_cell_of_an_export_starts_a_formula(site):
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "\n=1"]
    site.start()
    site.send([{"id": text, "user_id": text, "token": text, "platform": text} for text in formulas])
    site.finish()
    _, *rows = csv.reader(io.StringIO(site.cli("results").out))
    assert len(rows) == len(formulas)
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


def test_since_keeps_only_later_results_and_dead_tokens(site, sandbox):
    api = site.serve()
    for run in ("early", "late"):
        site.send([{"token": sandbox.token(run, "apns", "dead"), "platform": "ios"}], id=run)
        site.finish(run)
    since = site.status("late")["created_at"]

    def runs(*command):
        return [row["run"] for row in site.cli(*command, "--format", "jsonl").rows]

    for command in (["results"], ["tokens", "dead"]):
        assert runs(*command, "--since", since) == ["late"]
        assert runs(*command, "--since", " 1 H") == ["early", "late"]
        assert runs(*command, "--since", "2097-01-08 09:00 utc") == []
        refused = site.cli(*command, "--since", "yesterday")
        assert (refused.code, refused.out, "no time or duration" in refused.err) == (2, "", True)
    assert [row["run"] for row in api.all_of("/v1/results", since=since)] == ["late"]
    api.get("/v1/results", 400, since="yesterday")
