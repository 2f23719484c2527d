"""The statements that ceiling.c is tried with."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .load_report import sample_from
from .model import Measure, Sample, Timing
from .postgres import BATCH_PLANNING
from .process import CORES, output_of
from .rig import Rig

CONNECTION_COUNTS = sorted({min(16, count) for count in (CORES, CORES + 1, CORES * 2)})


@dataclass(frozen=True)
class Layout:
    table: str
    columns: Mapping[str, str]  # those sent, with their types: the key, the version, the rest
    returns: str  # what a read fetches, the key included
    computed: Mapping[str, str] = field(default_factory=dict)  # the rest of what a write sets

    @property
    def key(self) -> str:
        return next(iter(self.columns))


PRICES = Layout(
    "product_prices",
    {"product_id": "bigint", "version": "bigint", "price": "numeric"},
    "t.product_id, t.price",
    {"updated_at": "now()"},
)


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
    key, *others = [*layout.columns, *layout.computed]
    assignments = ", ".join(f"{name} = excluded.{name}" for name in others)
    is_newer = "t.version < excluded.version"
    return {
        "UPDATE": f"UPDATE {layout.table} t SET {assignments} FROM ({batch}) excluded"
        f" WHERE t.{key} = excluded.{key} AND {is_newer}",
        "ON CONFLICT": f"INSERT INTO {layout.table} AS t ({key}, {', '.join(others)}) {batch}"
        f" ON CONFLICT ({key}) DO UPDATE SET {assignments} WHERE {is_newer}",
    }


def _ceiling(statement: str, connections: int) -> Measure:
    def measure(rig: Rig, timing: Timing) -> Sample:
        command = [rig.binaries / "bench_ceiling", rig.postgres.conninfo, statement, rig.rows]
        seconds = [timing.warm_up_seconds, timing.seconds]
        output = output_of([*command, connections, *seconds], BATCH_PLANNING)
        sample = sample_from(output)
        sample.successes += int(output.splitlines()[0])
        return sample

    return measure


def _setups(shapes: Mapping[str, str]) -> dict[str, Measure]:
    return {
        f"{shape}, {connections} connections": _ceiling(statement, connections)
        for shape, statement in shapes.items()
        for connections in CONNECTION_COUNTS
    }


def reads(layout: Layout) -> dict[str, Measure]:
    return _setups(_read_shapes(layout))


def writes(layout: Layout) -> dict[str, Measure]:
    return _setups(_write_shapes(layout))
