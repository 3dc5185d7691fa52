"""The optional columns `category` and `recheck_after`."""

from geventpush.store import runs
from geventpush.store.shard import Shard
from tests.support.docs import examples
from tests.support.office import Office


def test_an_older_table_works_and_gains_the_columns_while_daemons_run(site, database):
    office = Office(site, database, "[categories.marketing]\n")
    for column in ("category", "recheck_after", "push_experiment"):
        database.execute(f"ALTER TABLE push_campaigns DROP COLUMN {column}")
    site.start()
    office.add(1), office.add(2, send_at="2100-01-08 09:00:00", timezone="UTC")
    office.wait(1, state="done", accepted=300)
    office.wait(2, state="scheduled")

    database.execute(*examples("back-office.md", "sql")[1].strip().splitlines())
    site.cli("users", "opt-out", 7, "--category", "marketing")
    office.add(3, category=" Marketing", recheck_after="90s"), office.add(4, category="marketin")
    assert office.wait(3, state="done")["skipped"] == 2
    assert runs.plan_of(Shard(site.link, "shop"), "backoffice-3").recheck.after_ms == 90_000
    assert "Did you mean `marketing`?" in office.wait(4, state="error")["error"]
    office.wait(2, state="scheduled", error=None)


def test_without_categories_in_the_settings_the_column_is_the_staffs_own(site, small_office):
    small_office.add(1, category="shoes")
    site.start()
    small_office.wait(1, state="done", accepted=300)
