"""The groups that hold Carpool to its main goals. They have long runs."""

from . import cache, ceiling, h2load, jobs, lone, pgbench, pipelines, redis
from .clients import carpoold_with_idle_clients, cli, nothing, workload
from .contenders import (
    CEILING,
    DIRECT,
    DIRECT_CLIENTS_PER_CORE,
    KINDS,
    WORK,
    beside,
    custom,
    joined,
    matrix_row,
    on_prices,
)
from .model import Contender, Group, Kind, Measure, Target, Work
from .observers import carpoold_scraped, carpoold_traced
from .pipelines import Pipeline
from .secured import carpoold_secured
from .servers import Load, empty_grpc, go_batcher, served
from .wrk import wrk

RESIDENT_MIB = 48
BY_DOOR = "One caller, and the cache"


def _go_setups(load: Load, *flags: str) -> dict[str, Measure]:
    return {
        f"{workers} in flight": served(go_batcher(f"-workers={workers}", *flags), load)
        for workers in (1, 2, 4)
    }


def _bulk(kind: Kind) -> Group:
    direct, top = DIRECT[kind], CEILING[kind]
    shm = on_prices(f"shared memory {kind}s", cli("shm", kind), WORK[kind])
    stream = on_prices(f"gRPC stream {kind}s", cli("grpc", kind), WORK[kind])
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


def _unary() -> Group:
    empty = Contender("empty gRPC", served(empty_grpc, h2load.unary(h2load.ECHO)))
    go = Contender("Go batcher", _go_setups(h2load.unary(h2load.GO_GET), "-grpc"))
    load = h2load.unary(h2load.CARPOOL_QUERY)
    ours = custom("gRPC unary", pipelines.PRICES_NOT_DEDUPLICATED, load, Work.READ)
    return Group([empty, go, ours], [Target(ours, empty, 0.8), Target(ours, go, 1)])


def _http() -> Group:
    return joined(
        beside(
            Contender("Go batcher reads", _go_setups(wrk("read"))),
            on_prices("HTTP reads", wrk("read")),
            goal=1.6,
        ),
        beside(
            Contender("Go batcher writes", _go_setups(wrk("write")), Work.WRITE),
            on_prices("HTTP writes", wrk("write"), Work.WRITE),
            goal=1.4,
        ),
    )


def _one_caller() -> Group:
    load = cli("shm", "read", 1)
    direct = Contender("direct", lone.direct("read"))
    shm = Contender("shared memory", lone.carpool(load))
    close = [
        Contender("shared memory on its backend's core", lone.carpool(load, shares_core=True)),
        Contender("direct on its backend's core", lone.direct("read", shares_core=True)),
    ]
    columns = {
        "direct or Redis": direct,
        "shared memory": shm,
        "gRPC stream": on_prices("gRPC stream", cli("grpc", "read", 1)),
        "HTTP": on_prices("HTTP", wrk("read", 1)),
        "Go batcher": Contender("Go batcher", served(go_batcher(), wrk("read", 1))),
    }
    return joined(
        matrix_row(BY_DOOR, "one caller's read, p50 µs", columns, "p50_us"),
        Group(
            close, [Target(ours, theirs, 1.5, "p50_us") for ours, theirs in ((shm, direct), close)]
        ),
    )


def _idle() -> Group:
    idle = Contender("clients attached", served(carpoold_with_idle_clients, nothing))
    return Group([idle], [Target(idle, None, 0.5, "cpu_percent")])


def _wide(key_type: str) -> Group:
    layout = ceiling.wide(key_type)
    pipeline = pipelines.wide(layout.table)
    return joined(
        *(
            beside(
                Contender(
                    f"ceiling {kind}s", ceiling.setups(kind, layout), WORK[kind], layout.table
                ),
                custom(f"{kind}s", pipeline, workload(f"{key_type}_{kind}"), WORK[kind]),
                goal=0.7,
            )
            for kind in KINDS
        )
    )


def _bad_rows() -> Group:
    return beside(
        custom("clean writes", pipelines.CHECKED, workload("clean"), Work.WRITE),
        custom("CHECK violated", pipelines.CHECKED, workload("bad_check"), Work.WRITE_SOME_BAD),
        custom("unparsable date", pipelines.CHECKED, workload("bad_date"), Work.WRITE_SOME_BAD),
        goal=0.5,
    )


def _triggers() -> Group:
    def on(table: str, trigger: str, *variants: tuple[str, Pipeline]) -> Group:
        setups = pgbench.at_client_counts("write", DIRECT_CLIENTS_PER_CORE["write"], table)
        direct = Contender(f"direct, {trigger}", setups, Work.WRITE, table)
        pipeline: Pipeline = {**pipelines.PRICES, "table": table}
        others = [
            custom(name, {**pipeline, **dict(settings)}, cli("shm", "write"), Work.WRITE)
            for name, settings in variants
        ]
        ours = custom(f"a trigger that {trigger}", pipeline, cli("shm", "write"), Work.WRITE)
        return joined(beside(direct, ours, goal=4), beside(direct, *others))

    return joined(
        on("stamped_prices", "stamps its row", ("the same, merged", {"batch_mode": "merged"})),
        on("audited_prices", "keeps history"),
        on("guarded_prices", "reads a table", ("the same, 2 at a time", {"max_concurrency": 2})),
    )


def _observed() -> Group:
    load = cli("shm", "read")
    plain = on_prices("unobserved", load)
    scraped = Contender("scraped each second", served(carpoold_scraped, load))
    traced = Contender("1% traced", served(carpoold_traced, load))
    targets = [Target(scraped, plain, 0.98), Target(traced, plain, 0.95)]
    return Group([plain, scraped, traced], targets)


def _producers() -> Group:
    one = cli("shm", "write", flags=("--producer", "bench"))
    return beside(
        on_prices("plain writes", cli("shm", "write"), Work.WRITE),
        on_prices("1 producer", one, Work.WRITE),
        on_prices("1,000 producers", workload("producers"), Work.WRITE),
        goal=0.75,
    )


def _hits(name: str, load: Load) -> Contender:
    return Contender(f"{name} hits", served(cache.carpoold_warm, cache.hitting(load)))


def _cached_reads() -> Group:
    pipelined = Contender("Redis pipelined", redis.pipelined())
    shm = _hits("shared memory", cli("shm", "read", keys=cache.KEYS))
    columns = {
        "direct or Redis": pipelined,
        "shared memory": shm,
        "gRPC stream": _hits("gRPC stream", cli("grpc", "read", keys=cache.KEYS)),
        "gRPC unary": _hits("gRPC unary", h2load.unary(h2load.CARPOOL_QUERY)),
        "HTTP": _hits("HTTP", wrk("read", keys=cache.KEYS)),
    }
    return joined(
        matrix_row(BY_DOOR, "cached reads a second", columns), beside(pipelined, shm, goal=4)
    )


def _cached_one_caller() -> Group:
    alone = Contender("Redis", redis.gets(1, 1))
    shm = _hits("shared memory", cli("shm", "read", 1, cache.KEYS))
    columns = {
        "direct or Redis": alone,
        "shared memory": shm,
        "gRPC stream": _hits("gRPC stream", cli("grpc", "read", 1, cache.KEYS)),
        "HTTP": _hits("HTTP", wrk("read", 1, cache.KEYS)),
    }
    return joined(
        matrix_row(BY_DOOR, "one caller's cached read, p50 µs", columns, "p50_us"),
        Group([], [Target(shm, alone, 1 / 25, "p50_us")]),
    )


def _cache_bounds() -> Group:
    lag = Contender("outside change", served(cache.carpoold_warm, cache.outside_changes))
    memory = Contender("full cache", cache.memory)
    return Group(
        [lag, memory], [Target(lag, None, 50_000, "p99_us"), Target(memory, None, 1.2, "growth")]
    )


def _jobs() -> Group:
    single = Contender("lone look, 10,000 queued", served(jobs.queued(10_000), jobs.looks(10_000)))
    deep = Contender("lone look, 100,000 queued", served(jobs.queued(100_000), jobs.looks(100_000)))
    crowd = Contender("1,000 waiting", served(jobs.queued(10_000), jobs.waiting(1000)))
    handover = Contender("from one job to the next", served(jobs.carpoold_sleeping, jobs.handovers))
    quiet = on_prices("prices", cli("shm", "read", 1))
    busy = Contender(
        "prices beside a determinant", served(jobs.carpoold_computing, cli("shm", "read", 1))
    )
    targets = [
        Target(crowd, single, 5, "p99_us", yardstick_figure="p50_us"),
        Target(crowd, single, None, "p99_us"),
        Target(deep, single, 1.5, "p50_us"),
        Target(handover, None, 10_000, "p99_us"),
        Target(busy, quiet, None, "p99_us"),
    ]
    return Group([single, deep, crowd, handover, quiet, busy], targets)


def _tls() -> Group:
    def compared(kind: str, load: Load, work: Work) -> Group:
        secured = Contender(f"{kind} with TLS and a token", served(carpoold_secured, load), work)
        return beside(on_prices(f"plain {kind}", load, work), secured, goal=0.85)

    return joined(
        compared("reads", cli("grpc", "read"), Work.READ),
        compared("writes", cli("grpc", "write"), Work.WRITE),
    )


HEADLINE = {
    "reads": _bulk("read"),
    "writes": _bulk("write"),
    "unary": _unary(),
    "http": _http(),
    "one-caller": _one_caller(),
    "idle": _idle(),
    "wide-text": _wide("text"),
    "wide-uuid": _wide("uuid"),
    "bad-rows": _bad_rows(),
    "triggers": _triggers(),
    "producers": _producers(),
    "cached": _cached_reads(),
    "cached-one-caller": _cached_one_caller(),
}
SERVICES = {
    "observed": _observed(),
    "cache-bounds": _cache_bounds(),
    "jobs": _jobs(),
    "tls": _tls(),
}
