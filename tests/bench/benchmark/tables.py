"""Loads the tables in tables/, keeps them in a steady state, and counts what was written."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from .process import HERE, say, wait_until
from .rig import Rig

VALUES_TABLE_BYTES = 32 << 20
LEAST_ROWS = 20_000  # for every connection of the ceiling to fill a statement with its own keys


def of_values(size_bytes: int) -> str:
    return f"values_{size_bytes}"


def _recipe(table: str, usual_rows: int) -> tuple[str, int, int]:
    """The table's script, its rows, and the size of its values where that may be chosen."""
    tenth = max(usual_rows // 10, LEAST_ROWS)
    if table.startswith("values_"):
        size_bytes = int(table.removeprefix("values_"))
        return "values", min(tenth, VALUES_TABLE_BYTES // size_bytes), size_bytes
    if table in ("small_prices", "growing_prices"):
        return "prices", tenth, 0
    return "prices" if table in ("product_prices", "scratch_prices") else table, usual_rows, 0


def sized_for(rig: Rig, table: str) -> Rig:
    """The rig as the table's contenders see it."""
    return replace(rig, rows=_recipe(table, rig.rows)[1])


def _touch_pages(rig: Rig, table: str) -> None:
    rig.postgres.sql(f"UPDATE {table} SET version = version WHERE random() < 0.1")


def load(rig: Rig, table: str) -> None:
    script, rows, size_bytes = _recipe(table, rig.rows)
    rig.postgres.psql(
        "--single-transaction",
        f"--set=table={table}",
        f"--set=rows={rows}",
        f"--set=size_bytes={size_bytes}",
        f"--command=DROP TABLE IF EXISTS {table}",
        f"--file={HERE}/tables/{script}.sql",
        f"--command=COMMENT ON TABLE {table} IS '{rig.rows}'",
    )
    # A table in use has room on its pages, which a packed one gains only during its first run.
    _touch_pages(rig, table)
    rig.postgres.sql(f"VACUUM ANALYZE {table}")


def renew(rig: Rig, table: str, *, may_checkpoint: bool) -> None:
    """Gives back what the last run took: its buffers and files, and at a checkpoint its WAL, for
    reuse. Otherwise each run would write to memory never touched before, and be slower for it."""
    rig.postgres.sql(f"DROP TABLE IF EXISTS {table}")
    if may_checkpoint:
        rig.postgres.sql("CHECKPOINT")
    load(rig, table)


def _is_loaded(rig: Rig, table: str) -> bool:
    comment = rig.postgres.sql(f"SELECT obj_description(to_regclass('{table}'), 'pg_class')")
    return comment == str(rig.rows)


def prepare(rig: Rig, used: Iterable[str], written: Collection[str]) -> None:
    """Leaves the tables vacuumed and in memory, with no checkpoint due."""
    rig.postgres.sql("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
    for table in dict.fromkeys(["product_prices", *used]):  # others are made in its likeness
        if not _is_loaded(rig, table):
            say(f"loading {table}")
            load(rig, table)
        rig.postgres.sql(f"VACUUM {table}")
        rig.postgres.sql(f"SELECT pg_prewarm('{table}'), pg_prewarm('{table}_pkey')")
    if written:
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
