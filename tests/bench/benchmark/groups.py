"""Who is measured against whom, and the goals."""

from . import cache, ceiling, h2load, jobs, pgbench, pipelines, redis
from .clients import carpoold_with_idle_clients, cli, nothing, workload
from .model import Contender, Group, Measure, Target, Work
from .observers import carpoold_scraped, carpoold_traced
from .pipelines import PRICES, Pipeline
from .secured import carpoold_secured
from .servers import Load, carpoold, empty_grpc, go_batcher, served
from .wrk import wrk

RESIDENT_MIB = 48
HOT_KEYS = 16


def _on_prices(name: str, load: Load, work: Work = Work.READ) -> Contender:
    return Contender(name, served(carpoold(), load), work)


def _custom(name: str, pipeline: Pipeline, load: Load, work: Work) -> Contender:
    table = str(pipeline.get("table", "product_prices"))
    return Contender(name, served(carpoold(pipeline), load), work, table)


def _go_setups(load: Load, *flags: str) -> dict[str, Measure]:
    return {
        f"{workers} in flight": served(go_batcher(f"-workers={workers}", *flags), load)
        for workers in (1, 2, 4)
    }


def _beside(yardstick: Contender, *others: Contender, goal: float | None = None) -> Group:
    return Group([yardstick, *others], [Target(other, yardstick, goal) for other in others])


def _joined(*groups: Group) -> Group:
    return Group(
        [contender for group in groups for contender in group.contenders],
        [target for group in groups for target in group.targets],
    )


def _bulk(direct: Contender, top: Contender, shm: Contender, stream: Contender) -> Group:
    targets = [
        Target(shm, direct, 8),
        Target(shm, top, 0.8),
        Target(stream, direct, 6),
        Target(stream, top, 0.65),
        Target(top, direct, None),
        Target(shm, None, RESIDENT_MIB, "resident_mib"),
        Target(stream, None, RESIDENT_MIB, "resident_mib"),
    ]
    return Group([direct, top, shm, stream], targets)


def _reads() -> Group:
    return _bulk(
        Contender("direct", pgbench.at_client_counts(pgbench.READ, (1, 2, 4, 8, 16))),
        Contender("ceiling", ceiling.reads(ceiling.PRICES)),
        _on_prices("shared memory", cli("shm", "read")),
        _on_prices("gRPC stream", cli("grpc", "read")),
    )


def _writes() -> Group:
    return _bulk(
        Contender("direct", pgbench.at_client_counts(pgbench.WRITE, (4, 8, 16, 32)), Work.WRITE),
        Contender("ceiling", ceiling.writes(ceiling.PRICES), Work.WRITE),
        _on_prices("shared memory", cli("shm", "write"), Work.WRITE),
        _on_prices("gRPC stream", cli("grpc", "write"), Work.WRITE),
    )


def _unary() -> Group:
    empty = Contender("empty gRPC", served(empty_grpc, h2load.unary(h2load.ECHO)))
    go = Contender("Go batcher", _go_setups(h2load.unary(h2load.GO_GET), "-grpc"))
    load = h2load.unary(h2load.CARPOOL_QUERY)
    ours = _custom("gRPC unary", pipelines.PRICES_NOT_DEDUPLICATED, load, Work.READ)
    return Group([empty, go, ours], [Target(ours, empty, 0.8), Target(ours, go, 1)])


def _http() -> Group:
    return _joined(
        _beside(
            Contender("Go batcher reads", _go_setups(wrk("read"))),
            _on_prices("HTTP reads", wrk("read")),
            goal=1.6,
        ),
        _beside(
            Contender("Go batcher writes", _go_setups(wrk("write")), Work.WRITE),
            _on_prices("HTTP writes", wrk("write"), Work.WRITE),
            goal=1.4,
        ),
    )


def _one_caller() -> Group:
    direct = Contender("direct", pgbench.direct(pgbench.READ, 1))
    shm = _on_prices("shared memory", cli("shm", "read", 1))
    others = [
        _on_prices("gRPC stream", cli("grpc", "read", 1)),
        _on_prices("HTTP", wrk("read", 1)),
        Contender("Go batcher", served(go_batcher(), wrk("read", 1))),
    ]
    comparisons = [Target(other, direct, None, "p50_us") for other in others]
    return Group([direct, shm, *others], [Target(shm, direct, 1.5, "p50_us"), *comparisons])


def _idle() -> Group:
    idle = Contender("clients attached", served(carpoold_with_idle_clients, nothing))
    return Group([idle], [Target(idle, None, 0.5, "cpu_percent")])


def _wide(key_type: str) -> Group:
    layout = ceiling.wide(key_type)
    pipeline = pipelines.wide(layout.table)
    return _joined(
        _beside(
            Contender("ceiling reads", ceiling.reads(layout), Work.READ, layout.table),
            _custom("reads", pipeline, workload(f"{key_type}_read"), Work.READ),
            goal=0.7,
        ),
        _beside(
            Contender("ceiling writes", ceiling.writes(layout), Work.WRITE, layout.table),
            _custom("writes", pipeline, workload(f"{key_type}_write"), Work.WRITE),
            goal=0.7,
        ),
    )


def _bad_rows() -> Group:
    return _beside(
        _custom("clean writes", pipelines.CHECKED, workload("clean"), Work.WRITE),
        _custom("CHECK violated", pipelines.CHECKED, workload("bad_check"), Work.WRITE_SOME_BAD),
        _custom("unparsable date", pipelines.CHECKED, workload("bad_date"), Work.WRITE_SOME_BAD),
        goal=0.5,
    )


def _operations() -> Group:
    def on_fresh_table(name: str) -> Contender:
        measure = served(carpoold(pipelines.SCRATCH), workload(name), workload("read"))
        return Contender(name, measure, Work.WRITE, "scratch_prices", fresh_table=True)

    updates = ("upsert", "upsert_replace", "merge", "replace")
    return _beside(
        *(_on_prices(name, workload(name), Work.WRITE) for name in updates),
        *(on_fresh_table(name) for name in ("insert", "delete", "mix")),
    )


def _hot_keys() -> Group:
    hot_writes = workload("upsert", HOT_KEYS)
    return _joined(
        _beside(
            _on_prices("uniform reads", workload("read")),
            _on_prices("hot reads", workload("read", HOT_KEYS)),
        ),
        _beside(
            _on_prices("uniform writes", workload("upsert"), Work.WRITE),
            _custom("hot versioned writes", PRICES, hot_writes, Work.WRITE_SUPERSEDED),
            _custom("hot unversioned writes", pipelines.PRICES_UNVERSIONED, hot_writes, Work.WRITE),
        ),
    )


def _own_sql() -> Group:
    return _joined(
        _beside(
            _on_prices("table reads", workload("read")),
            _custom("query", pipelines.OWN_QUERY, workload("read"), Work.READ),
        ),
        _beside(
            _on_prices("table writes", workload("upsert"), Work.WRITE),
            _custom("command", pipelines.OWN_COMMAND, workload("upsert"), Work.WRITE),
        ),
    )


def _partitions() -> Group:
    def compared(kind: str, load: Load, work: Work) -> Group:
        return _beside(
            _custom(f"unpartitioned {kind}", pipelines.TENANTS, load, work),
            _custom(f"{kind} in 10,000 partitions", pipelines.TENANTS_PARTITIONED, load, work),
            _custom(f"{kind} hashed into 8", pipelines.TENANTS_HASHED, load, work),
        )

    return _joined(
        compared("reads", workload("tenant_read"), Work.READ),
        compared("writes", workload("tenant_write"), Work.WRITE),
    )


def _observed() -> Group:
    load = cli("shm", "read")
    plain = _on_prices("unobserved", load)
    scraped = Contender("scraped each second", served(carpoold_scraped, load))
    traced = Contender("1% traced", served(carpoold_traced, load))
    targets = [Target(scraped, plain, 0.98), Target(traced, plain, 0.95)]
    return Group([plain, scraped, traced], targets)


def _producers() -> Group:
    one = cli("shm", "write", flags=("--producer", "bench"))
    return _beside(
        _on_prices("plain writes", cli("shm", "write"), Work.WRITE),
        _on_prices("1 producer", one, Work.WRITE),
        _on_prices("1,000 producers", workload("producers"), Work.WRITE),
        goal=0.75,
    )


def _hits(name: str, load: Load) -> Contender:
    return Contender(name, served(cache.carpoold_warm, cache.hitting(load)))


def _cached_reads() -> Group:
    pipelined = Contender("Redis pipelined", redis.pipelined())
    shm = _hits("shared memory", cli("shm", "read", keys=cache.KEYS))
    others = [
        _hits("gRPC stream", cli("grpc", "read", keys=cache.KEYS)),
        _hits("gRPC unary", h2load.unary(h2load.CARPOOL_QUERY)),
        _hits("HTTP", wrk("read", keys=cache.KEYS)),
    ]
    comparisons = [Target(other, pipelined, None) for other in others]
    return Group([pipelined, shm, *others], [Target(shm, pipelined, 4), *comparisons])


def _cached_one_caller() -> Group:
    alone = Contender("Redis", redis.gets(1, 1))
    shm = _hits("shared memory", cli("shm", "read", 1, cache.KEYS))
    others = [
        _hits("gRPC stream", cli("grpc", "read", 1, cache.KEYS)),
        _hits("HTTP", wrk("read", 1, cache.KEYS)),
    ]
    comparisons = [Target(other, alone, None, "p50_us") for other in others]
    return Group([alone, shm, *others], [Target(shm, alone, 1 / 25, "p50_us"), *comparisons])


def _cache_bounds() -> Group:
    lag = Contender("outside change", served(cache.carpoold_warm, cache.outside_changes))
    memory = Contender("full cache", cache.memory)
    return Group(
        [lag, memory], [Target(lag, None, 50_000, "p99_us"), Target(memory, None, 1.2, "growth")]
    )


def _jobs() -> Group:
    lone = Contender("lone look, 10,000 queued", served(jobs.queued(10_000), jobs.looks(10_000)))
    deep = Contender("lone look, 100,000 queued", served(jobs.queued(100_000), jobs.looks(100_000)))
    crowd = Contender("1,000 waiting", served(jobs.queued(10_000), jobs.waiting(1000)))
    handover = Contender("from one job to the next", served(jobs.carpoold_sleeping, jobs.handovers))
    quiet = _on_prices("prices", cli("shm", "read", 1))
    busy = Contender(
        "prices beside a determinant", served(jobs.carpoold_computing, cli("shm", "read", 1))
    )
    targets = [
        Target(crowd, lone, 5, "p99_us", yardstick_figure="p50_us"),
        Target(crowd, lone, None, "p99_us"),
        Target(deep, lone, 1.5, "p50_us"),
        Target(handover, None, 10_000, "p99_us"),
        Target(busy, quiet, None, "p99_us"),
    ]
    return Group([lone, deep, crowd, handover, quiet, busy], targets)


def _tls() -> Group:
    def compared(kind: str, load: Load, work: Work) -> Group:
        secured = Contender(f"{kind} with TLS and a token", served(carpoold_secured, load), work)
        return _beside(_on_prices(f"plain {kind}", load, work), secured, goal=0.85)

    return _joined(
        compared("reads", cli("grpc", "read"), Work.READ),
        compared("writes", cli("grpc", "write"), Work.WRITE),
    )


GROUPS = {
    "reads": _reads(),
    "writes": _writes(),
    "unary": _unary(),
    "http": _http(),
    "one-caller": _one_caller(),
    "idle": _idle(),
    "wide-text": _wide("text"),
    "wide-uuid": _wide("uuid"),
    "bad-rows": _bad_rows(),
    "operations": _operations(),
    "hot-keys": _hot_keys(),
    "own-sql": _own_sql(),
    "partitions": _partitions(),
    "observed": _observed(),
    "producers": _producers(),
    "cached": _cached_reads(),
    "cached-one-caller": _cached_one_caller(),
    "cache-bounds": _cache_bounds(),
    "jobs": _jobs(),
    "tls": _tls(),
}
