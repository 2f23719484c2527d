"""The statements that ceiling.c is tried with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from .load_report import sample_from
from .model import Kind, Measure, Sample, Timing
from .postgres import BATCH_PLANNING
from .process import CORES, output_of
from .rig import Rig

BATCH_KEYS = 1024
CONNECTION_COUNTS = sorted({min(16, count) for count in (CORES, CORES + 1, CORES * 2)})


@dataclass(frozen=True)
class Layout:
    table: str
    columns: Mapping[str, str]  # those sent, with their types: the key, the version, the rest
    returns: str  # what a read fetches, the key included
    computed: Mapping[str, str] = field(default_factory=dict)  # the rest of what a write sets
    text_bytes: int = 16

    @property
    def key(self) -> str:
        return next(iter(self.columns))


PRICES = Layout(
    "product_prices",
    {"product_id": "bigint", "version": "bigint", "price": "numeric"},
    "t.product_id, t.price",
    {"updated_at": "now()"},
)
TENANTS = replace(
    PRICES,
    table="tenant_prices",
    columns={**PRICES.columns, "tenant": "integer"},
    returns="t.tenant, t.product_id, t.price",
)


def values(table: str, size_bytes: int) -> Layout:
    columns = {"id": "bigint", "version": "bigint", "body": "text"}
    return Layout(table, columns, "t.id, t.body", text_bytes=size_bytes)


def wide(key_type: str) -> Layout:
    columns = {"id": key_type, "version": "bigint"}
    for letter, count, sql_type in (
        ("i", 6, "bigint"),
        ("t", 6, "text"),
        ("n", 3, "numeric"),
        ("b", 2, "boolean"),
    ):
        columns |= {f"{letter}{number + 1}": sql_type for number in range(count)}
    return Layout(f"wide_{key_type}", columns | {"seen_at": "timestamptz"}, "t.*")


def _read_shapes(layout: Layout) -> dict[str, str]:
    keys = f"$1::{layout.columns[layout.key]}[]"
    select = f"SELECT {layout.returns} FROM {layout.table} t"
    if "tenant" in layout.columns:
        batch = f"SELECT unnest({keys}) AS id, unnest($2::integer[]) AS tenant"
        return {
            "join": f"{select} JOIN ({batch}) b ON (t.tenant, t.{layout.key}) = (b.tenant, b.id)"
        }
    return {
        "= ANY": f"{select} WHERE {layout.key} = ANY({keys})",
        "join": f"{select} JOIN (SELECT unnest({keys}) AS id) b ON t.{layout.key} = b.id",
    }


def _write_shapes(layout: Layout) -> dict[str, str]:
    # In a select list unnest streams its rows; in FROM it would store them first.
    arrays = [
        f"unnest(${number}::{sql_type}[]) AS {name}"
        for number, (name, sql_type) in enumerate(layout.columns.items(), start=1)
    ]
    computed = [f"{value} AS {name}" for name, value in layout.computed.items()]
    batch = f"SELECT {', '.join(arrays + computed)}"
    names = [*layout.columns, *layout.computed]
    key = ["tenant", layout.key] if "tenant" in names else [layout.key]
    others = [name for name in names if name not in key]
    is_same_row = " AND ".join(f"t.{name} = excluded.{name}" for name in key)
    assignments = ", ".join(f"{name} = excluded.{name}" for name in others)
    is_newer = "t.version < excluded.version"
    return {
        "UPDATE": f"UPDATE {layout.table} t SET {assignments} FROM ({batch}) excluded"
        f" WHERE {is_same_row} AND {is_newer}",
        "ON CONFLICT": f"INSERT INTO {layout.table} AS t ({', '.join(names)}) {batch}"
        f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {assignments} WHERE {is_newer}",
    }


def _ceiling(layout: Layout, statement: str, connections: int, batch_keys: int) -> Measure:
    def measure(rig: Rig, timing: Timing) -> Sample:
        command = [
            *(rig.binaries / "bench_ceiling", rig.postgres.conninfo, statement, rig.rows),
            *(connections, batch_keys, layout.text_bytes, timing.warm_up_seconds, timing.seconds),
        ]
        output = output_of(command, BATCH_PLANNING)
        sample = sample_from(output)
        sample.successes += int(output.splitlines()[0])
        return sample

    return measure


def setups(
    kind: Kind,
    layout: Layout = PRICES,
    connection_counts: Iterable[int] = CONNECTION_COUNTS,
    batch_keys: int = BATCH_KEYS,
) -> dict[str, Measure]:
    shapes = _read_shapes(layout) if kind == "read" else _write_shapes(layout)
    return {
        f"{shape}, {count} connections": _ceiling(layout, statement, count, batch_keys)
        for shape, statement in shapes.items()
        for count in connection_counts
    }


def inserting(layout: Layout) -> dict[str, Measure]:
    """Upserts of new keys, which the statement makes of the usual ones and the clock."""
    keys = "unnest($1::bigint[])"
    new_keys = f"({keys} << 36) + ($2::bigint[])[1] % (1::bigint << 36)"
    statement = _write_shapes(layout)["ON CONFLICT"].replace(keys, new_keys)
    return {
        f"{count} connections": _ceiling(layout, statement, count, BATCH_KEYS)
        for count in CONNECTION_COUNTS
    }
