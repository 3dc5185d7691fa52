"""Pages and jobs have limits in bytes, whatever the rows come from."""

import hashlib
from contextlib import closing

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geventpush.audience import query as query_module
from geventpush.audience.columns import PAGE_BYTES
from geventpush.audience.csv_file import read_csv
from geventpush.audience.inline import read_inline
from geventpush.audience.query import SqlAudience
from geventpush.errors import InputError
from geventpush.model.devices import Page
from geventpush.model.run import Query
from geventpush.pipeline.feed import JOB_BYTES
from geventpush.sandbox.apple import apns_error
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.store import uploads
from tests.support.audiences import devices, fill_table

SMALL_PAGE = 100_000


@pytest.fixture
def read(tmp_path, database, monkeypatch):
    """The pages of a query, and the bytes of text that each SELECT brought from the database."""
    monkeypatch.setattr(query_module, "PAGE_ROWS", 100)
    monkeypatch.setattr(query_module, "PAGE_BYTES", SMALL_PAGE)
    monkeypatch.setattr(query_module, "_MAX_BYTES_WITH_ONE_ID", SMALL_PAGE)
    (tmp_path / "s.toml").write_text(f"{database.settings()}\n[apps.shop.fcm]")
    fill_table(database, devices(300))
    database.execute("DROP TABLE IF EXISTS notes", "CREATE TABLE notes (note TEXT)")
    database.execute(f"INSERT INTO notes VALUES ('{'é' * 5000}')")

    def read_all(columns, others=0):
        fetched = []
        with closing(open_database(Settings(tmp_path / "s.toml"), "main")) as opened:
            real = opened.read

            def counted(*arguments):
                found = real(*arguments)
                fetched.append(sum(len(str(cell).encode()) for cells in found for cell in cells))
                return found

            opened.read = counted
            query = Query("main", f"SELECT {columns} FROM devices, notes")
            unfinished = [SqlAudience(opened, query, None).pages() for _ in range(others)]
            for pages in unfinished:
                next(pages), next(pages)
            fetched.clear()
            return list(SqlAudience(opened, query, None).pages()), fetched

    return read_all


@pytest.mark.parametrize(
    "columns",
    [
        "id, token, platform, substr(note, 1, 900) AS a, substr(note, 1, 900) AS b",
        "id, token, platform, note AS user_id",
        "id, token, platform, CASE WHEN id BETWEEN 150 AND 220 THEN note END AS note",
        "id, token, platform, CASE WHEN id % 7 = 0 THEN note END AS note",
    ],
)
def test_no_select_brings_more_than_a_page_and_no_row_is_lost(read, columns):
    pages, fetched = read(columns)
    assert [row for page in pages for row in page.columns["id"]] == list(range(1, 301))
    assert max(fetched) <= SMALL_PAGE


def test_wide_audiences_share_the_size_of_a_page(read):
    _, fetched = read("id, token, platform, CASE WHEN id < 50 THEN note END AS note", others=2)
    assert max(fetched) <= SMALL_PAGE / 3


def test_pages_are_full_again_once_the_rows_are_narrow(read):
    pages, _ = read("id, token, platform, CASE WHEN id < 50 THEN note END AS note")
    assert len(pages[1]) < 10
    assert max(map(len, pages)) == 100


def test_wide_rows_without_an_id_of_their_own_are_bounded_too(read):
    pages, fetched = read("CASE WHEN id > 290 THEN id END AS id, token, platform, note")
    assert len(pages[0].faults) == 290
    assert list(pages[0].columns) == ["id", "token", "platform", "note"]
    assert max(fetched) <= SMALL_PAGE
    with pytest.raises(InputError, match="MB of the query's rows have the same `id`"):
        read("id - id AS id, token, platform, note")


def test_files_and_lists_are_paged_by_size(tmp_path):
    rows = [row | {f"note{n}": "x" * 8000 for n in range(3)} for row in devices(500)]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (file := tmp_path / "devices.csv").write_text("\n".join(lines))
    for pages in (list(read_csv(file, None, None)), list(read_inline(rows, None))):
        assert [row for page in pages for row in page.columns["id"]] == list(range(1, 501))
        assert max(len(msgspec.msgpack.encode(page)) for page in pages) < 1.01 * PAGE_BYTES


@given(
    rows=st.sampled_from([1, 15, 16, 4999, 5000, 5001, 10_020]),
    step=st.sampled_from([7, 1000, 4999, 5000, 6000]),
    further=st.sampled_from([0, 14, 15]),
    faulty=st.sampled_from([(), (0,), (14, 5000, 10_019)]),
)
def test_the_stored_digest_does_not_depend_on_the_paging(rows, step, further, faulty):
    columns = {"id": list(range(rows))} | {f"c{n}": ["é"] * rows for n in range(further)}
    whole = Page(columns, {at: "odd" for at in faulty if at < rows})

    def pages(size):
        return [whole.cut(start, start + size) for start in range(0, rows, size)]

    stored = hashlib.sha256(b"".join(map(msgspec.msgpack.encode, pages(5000)))).hexdigest()
    assert uploads.digest_rows(pages(step)) == stored


def test_wide_rows_make_small_jobs_and_an_edit_can_still_use_their_columns(site, sandbox):
    rows = [row | {"note": "x" * 8000, "name": f"N{row['id']}"} for row in devices(700, ["apns"])]
    site.send(rows, canary=1)
    site.start()
    site.wait_until(lambda status: status["state"] == "paused" and status["total_final"])
    jobs = site.redis.client.hvals("geventpush:{shop}:run:sale:jobs")
    assert JOB_BYTES / 2 < max(map(len, jobs)) <= JOB_BYTES

    assert site.edit(message={"body": "Hi {{ name }}"}).code == 0
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 700}
    assert sum(b"Hi N" in push.body for push in sandbox.pushes) == 699


def test_a_retry_stages_wide_rows_in_small_pages_with_the_tables_spelling(site, sandbox):
    rows = [row | {"note": "x" * 8000} for row in devices(700, ["apns"])]
    rows[-1]["token"] = rows[-1]["token"].upper()
    sandbox.script = lambda push: None if push.token < "02" else apns_error(413, "PayloadTooLarge")
    daemon = site.start()
    site.send(rows)
    failed = site.finish()["failed"]
    daemon.stop()
    assert site.cli("retry", "sale").code == 0
    staged = site.redis.client.hvals("geventpush:{shop}:run:sale@retry1:staged")
    assert PAGE_BYTES / 2 < max(map(len, staged)) < 1.01 * PAGE_BYTES < sum(map(len, staged))
    tokens = [t for page in staged for t in msgspec.msgpack.decode(page)["columns"]["token"]]
    assert len(tokens) == failed
    assert rows[-1]["token"] in tokens


def test_a_column_with_an_endless_name_is_refused(site):
    output = site.try_send([{"token": "aa", "platform": "fcm", "k" * 800_000: 1}])
    assert output.code == 2
    assert "is over 1,000 characters" in output.err
