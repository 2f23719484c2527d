"""What each feature costs, beside the same work without it."""

from collections.abc import Mapping

from . import pipelines
from .clients import workload
from .contenders import WORK, custom, joined, on_prices
from .model import Cell, Contender, Group, Kind, Target, Work
from .pipelines import PRICES, Pipeline
from .servers import Load, carpoold, served

HOT_KEYS = 16
MATRIX = "Features, beside the same work without them"


def _beside_plain(kind: Kind, plain: Contender, rows: Mapping[str, Contender]) -> Group:
    targets = [
        Target(each, plain, None, cell=Cell(MATRIX, row, f"{kind}s")) for row, each in rows.items()
    ]
    return Group([plain, *rows.values()], targets)


def _plain(kind: Kind) -> Contender:
    return on_prices(f"plain {kind}s", workload(kind), WORK[kind])


def _operations() -> Group:
    def on_fresh_table(name: str) -> Contender:
        measure = served(carpoold(pipelines.SCRATCH), workload(name), workload("read"))
        return Contender(name, measure, Work.WRITE, "scratch_prices", fresh_table=True)

    updates = ("upsert_replace", "merge", "replace")
    rows = {f"`{name}`": on_prices(name, workload(name), Work.WRITE) for name in updates}
    rows |= {f"`{name}`": on_fresh_table(name) for name in ("insert", "delete")}
    return _beside_plain(
        "write", _plain("write"), rows | {"all six operations in turn": on_fresh_table("mix")}
    )


def _hot_keys() -> Group:
    def skewed(keys: str, reads: Load, writes: Load) -> Group:
        versioned = custom(f"versioned writes of {keys}", PRICES, writes, Work.WRITE_SUPERSEDED)
        unversioned = custom(
            f"unversioned writes of {keys}", pipelines.PRICES_UNVERSIONED, writes, Work.WRITE
        )
        return joined(
            _beside_plain("read", plain_reads, {keys: on_prices(f"reads of {keys}", reads)}),
            _beside_plain(
                "write", plain_writes, {keys: versioned, f"{keys}, unversioned": unversioned}
            ),
        )

    plain_reads, plain_writes = _plain("read"), _plain("write")
    return joined(
        skewed(
            f"{HOT_KEYS} hot keys",
            workload("read", keys=HOT_KEYS),
            workload("write", keys=HOT_KEYS),
        ),
        skewed("Zipf keys", workload("skewed_read"), workload("skewed_write")),
    )


def _own_sql(kind: Kind, pipeline: Pipeline) -> Group:
    ours = custom(f"own SQL, {kind}s", pipeline, workload(kind), WORK[kind])
    return _beside_plain(kind, _plain(kind), {"your own SQL": ours})


def _partitions(kind: Kind) -> Group:
    def tenants(name: str, pipeline: Pipeline) -> Contender:
        return custom(f"{kind}s, {name}", pipeline, workload(f"tenant_{kind}"), WORK[kind])

    rows = {
        "10,000 partitions": pipelines.TENANTS_PARTITIONED,
        "partitions hashed into 8": pipelines.TENANTS_HASHED,
    }
    plain = tenants("unpartitioned", pipelines.TENANTS)
    return _beside_plain(kind, plain, {row: tenants(row, each) for row, each in rows.items()})


FEATURES = {
    "operations": _operations(),
    "hot-keys": _hot_keys(),
    "own-sql": joined(
        _own_sql("read", pipelines.OWN_QUERY), _own_sql("write", pipelines.OWN_COMMAND)
    ),
    "partitions": joined(_partitions("read"), _partitions("write")),
}
