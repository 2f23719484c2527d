"""What each feature costs, beside the same work without it."""

from . import pipelines
from .clients import workload
from .contenders import beside, custom, joined, on_prices
from .model import Contender, Group, Work
from .pipelines import PRICES
from .servers import Load, carpoold, served

HOT_KEYS = 16


def _operations() -> Group:
    def on_fresh_table(name: str) -> Contender:
        measure = served(carpoold(pipelines.SCRATCH), workload(name), workload("read"))
        return Contender(name, measure, Work.WRITE, "scratch_prices", fresh_table=True)

    updates = ("upsert_replace", "merge", "replace")
    return beside(
        on_prices("upsert", workload("write"), Work.WRITE),
        *(on_prices(name, workload(name), Work.WRITE) for name in updates),
        *(on_fresh_table(name) for name in ("insert", "delete", "mix")),
    )


def _hot_keys() -> Group:
    hot_writes = workload("write", keys=HOT_KEYS)
    skewed = workload("skewed_write")
    return joined(
        beside(
            on_prices("uniform reads", workload("read")),
            on_prices("hot reads", workload("read", keys=HOT_KEYS)),
            on_prices("Zipf reads", workload("skewed_read")),
        ),
        beside(
            on_prices("uniform writes", workload("write"), Work.WRITE),
            custom("hot versioned writes", PRICES, hot_writes, Work.WRITE_SUPERSEDED),
            custom("hot unversioned writes", pipelines.PRICES_UNVERSIONED, hot_writes, Work.WRITE),
            custom("Zipf versioned writes", PRICES, skewed, Work.WRITE_SUPERSEDED),
            custom("Zipf unversioned writes", pipelines.PRICES_UNVERSIONED, skewed, Work.WRITE),
        ),
    )


def _own_sql() -> Group:
    return joined(
        beside(
            on_prices("table reads", workload("read")),
            custom("query", pipelines.OWN_QUERY, workload("read"), Work.READ),
        ),
        beside(
            on_prices("table writes", workload("write"), Work.WRITE),
            custom("command", pipelines.OWN_COMMAND, workload("write"), Work.WRITE),
        ),
    )


def _partitions() -> Group:
    def compared(kind: str, load: Load, work: Work) -> Group:
        return beside(
            custom(f"unpartitioned {kind}", pipelines.TENANTS, load, work),
            custom(f"{kind} in 10,000 partitions", pipelines.TENANTS_PARTITIONED, load, work),
            custom(f"{kind} hashed into 8", pipelines.TENANTS_HASHED, load, work),
        )

    return joined(
        compared("reads", workload("tenant_read"), Work.READ),
        compared("writes", workload("tenant_write"), Work.WRITE),
    )


FEATURES = {
    "operations": _operations(),
    "hot-keys": _hot_keys(),
    "own-sql": _own_sql(),
    "partitions": _partitions(),
}
