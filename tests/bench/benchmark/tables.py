"""Loads the tables in tables/, keeps them in a steady state, and counts what was written."""

from collections.abc import Iterable

from .process import HERE, say, wait_until
from .rig import Rig


def _touch_pages(rig: Rig, table: str) -> None:
    rig.postgres.sql(f"UPDATE {table} SET version = version WHERE random() < 0.1")


def load(rig: Rig, table: str) -> None:
    rig.postgres.psql(
        "--single-transaction",
        f"--set=table={table}",
        f"--set=rows={rig.rows}",
        f"--command=DROP TABLE IF EXISTS {table}",
        f"--file={HERE}/tables/{table}.sql",
        f"--command=COMMENT ON TABLE {table} IS '{rig.rows}'",
    )
    # A table in use has room on its pages, which a packed one gains only during its first run.
    _touch_pages(rig, table)
    rig.postgres.sql(f"VACUUM ANALYZE {table}")


def _is_loaded(rig: Rig, table: str) -> bool:
    comment = rig.postgres.sql(f"SELECT obj_description(to_regclass('{table}'), 'pg_class')")
    return comment == str(rig.rows)


def prepare(rig: Rig, used: Iterable[str], written: Iterable[str]) -> None:
    """Leaves the tables vacuumed and in memory, with no checkpoint due."""
    rig.postgres.sql("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
    for table in used:
        if not _is_loaded(rig, table):
            say(f"loading {table} with {rig.rows:,} rows")
            load(rig, table)
        rig.postgres.sql(f"VACUUM {table}")
        rig.postgres.sql(f"SELECT pg_prewarm('{table}'), pg_prewarm('{table}_pkey')")
    rig.postgres.sql("CHECKPOINT")
    # A page's first change after a checkpoint logs all of it. No contender should pay for that.
    for table in written:
        _touch_pages(rig, table)


def rows_written(rig: Rig, table: str) -> int:
    """PostgreSQL's own count, which includes work rolled back. A backend adds its share on exit."""
    others = (
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    )
    wait_until(lambda: rig.postgres.sql(others) == "0", "PostgreSQL's other clients to leave")
    counts = "SELECT n_tup_ins + n_tup_upd + n_tup_del FROM pg_stat_user_tables"
    return int(rig.postgres.sql(f"{counts} WHERE relname = '{table}'"))
