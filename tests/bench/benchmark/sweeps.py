"""The groups that vary one thing at a time, over a wide range. They have short runs."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from . import ceiling, commands, h2load, pgbench, pipelines, tables
from .clients import IN_FLIGHT, workload
from .contenders import CEILING, KINDS, WORK, beside, custom, joined, on_prices
from .model import Contender, Door, Group, Kind, Target, Work
from .paced import LATENCY
from .pipelines import PRICES, Pipeline
from .relay import far
from .servers import PIPELINE, Load, carpoold, served
from .wrk import wrk

DOORS: Mapping[Door, str] = {"shm": "shared memory", "grpc": "gRPC stream", "http": "HTTP"}
CLIENT_DOORS: Sequence[Door] = ("shm", "grpc")

CALLS_IN_FLIGHT = (1, 16, IN_FLIGHT)
LIST_LENGTHS = (1, 10, 100, 1000, 10_000, 100_000)
COMMAND_LENGTHS = (1, 10_000, 100_000)
VALUE_SIZES = {
    "10 B": 10,
    "4 KiB": 4 << 10,
    "40 KiB": 40 << 10,
    "400 KiB": 400 << 10,
    "4 MiB": 4 << 20,
}
VALUE_BYTES_IN_FLIGHT = 16 << 20
CLIENT_COUNTS = (50, 500)
PIPELINE_COUNTS = (10, 100)
WRITE_PERCENTS = (5, 50)
HTTP_CONNECTIONS = 256
MOST_COST_GROWTH = 1.5

# batch_size, max_concurrency, and max_delay, which reads do not heed
TUNINGS = (
    (256, 2, "0"),
    (256, 8, "0"),
    (512, 4, "0"),
    (1024, 1, "0"),
    (1024, 4, "0"),
    (1024, 8, "0"),
    (4096, 2, "0"),
    (1024, 2, "1ms"),
)

Step = tuple[Contender, Contender]  # ours, and its yardstick


def _for_each_kind(group: Callable[[Kind], Group]) -> Group:
    return joined(*map(group, KINDS))


def _growing(steps: Sequence[Step], is_relative: bool = False) -> Group:
    """Each step is ten times the last or more. If `is_relative`, the yardstick's cost may grow."""
    targets = [
        Target(
            larger,
            smaller,
            MOST_COST_GROWTH,
            "unit_ns",
            peers=(top, last_top) if is_relative else None,
        )
        for (smaller, last_top), (larger, top) in itertools.pairwise(steps)
    ]
    return joined(*(beside(top, ours) for ours, top in steps), Group([], targets))


def _single_calls(door: Door, kind: Kind, in_flight: int) -> Load:
    return wrk(kind, in_flight) if door == "http" else workload(kind, door, in_flight=in_flight)


def _far(kind: Kind) -> Group:
    def ours(name: str, door: Door, in_flight: int) -> Contender:
        return far(on_prices(name, _single_calls(door, kind, in_flight), WORK[kind]))

    crowds = {f"{count} clients": pgbench.direct(kind, count) for count in (64, 128, 256)}
    direct = far(Contender(f"direct {kind}s", crowds, WORK[kind]))
    tops = ceiling.setups(kind, connection_counts=(4, 8, 16))
    top = far(Contender(f"ceiling {kind}s", tops, WORK[kind]))
    bulk = [ours(f"{DOORS[door]} {kind}s", door, IN_FLIGHT) for door in CLIENT_DOORS]
    lone = ours(f"shared memory, one caller's {kind}", "shm", 1)
    lone_direct = far(
        Contender(f"direct, one caller's {kind}", pgbench.direct(kind, 1), WORK[kind])
    )
    one_caller = Group([lone_direct, lone], [Target(lone, lone_direct, None, "p50_us")])
    return joined(beside(direct, *bulk), beside(top, *bulk), one_caller)


def _tuned(name: str, pipeline: Pipeline, load: Load, kind: Kind) -> list[Contender]:
    """The best of the hand-tuned, and the defaults."""
    setups = {
        f"batch_size {size}, max_concurrency {concurrency}, max_delay {delay}": served(
            carpoold(
                {**pipeline, "batch_size": size, "max_concurrency": concurrency, "max_delay": delay}
            ),
            load,
        )
        for size, concurrency, delay in TUNINGS
        if kind == "write" or delay == "0"
    }
    defaults = custom(f"{name}, defaults", pipeline, load, WORK[kind])
    return [replace(defaults, name=f"{name}, tuned", measure=setups), defaults]


def _defaults(kind: Kind) -> Group:
    pairs = [
        _tuned(f"{kind}s", PRICES, workload(kind), kind),
        _tuned(f"wide {kind}s", pipelines.wide("wide_text"), workload(f"text_{kind}"), kind),
        _tuned(f"HTTP {kind}s", PRICES, wrk(kind), kind),
        [far(each) for each in _tuned(f"far {kind}s", PRICES, workload(kind), kind)],
    ]
    return joined(*(beside(*pair, goal=0.9) for pair in pairs))


def _in_flight(kind: Kind) -> Group:
    def level(count: int) -> Group:
        loads = {name: _single_calls(door, kind, count) for door, name in DOORS.items()}
        if kind == "read":
            loads["gRPC unary"] = h2load.unary(h2load.CARPOOL_QUERY, count)
        direct = Contender(f"direct {kind}s × {count}", pgbench.direct(kind, count), WORK[kind])
        ours = [
            custom(
                f"{name} {kind}s × {count:,}",
                pipelines.PRICES_NOT_DEDUPLICATED if name == "gRPC unary" else PRICES,
                load,
                WORK[kind],
            )
            for name, load in loads.items()
        ]
        return beside(direct if count <= pgbench.MAX_CLIENTS else CEILING[kind], *ours)

    return joined(*map(level, CALLS_IN_FLIGHT))


def _lists(kind: Kind) -> Group:
    def step(door: Door, length: int) -> Step:
        calls = max(1, IN_FLIGHT // length)
        if door == "http":
            load = wrk(kind, min(calls, HTTP_CONNECTIONS), length=length)
        else:
            load = workload(f"distinct_{kind}", door, in_flight=calls, length=length)
        return on_prices(
            f"{DOORS[door]}, {kind}s in lists of {length:,}", load, WORK[kind]
        ), CEILING[kind]

    return joined(*(_growing([step(door, length) for length in LIST_LENGTHS]) for door in DOORS))


def _commands(kind: Kind) -> Group:
    verb, peer = ("get", "psql SELECT") if kind == "read" else ("put", r"psql \copy")
    tops = {
        length: Contender(f"{peer} of {length:,}", commands.psql(kind, length), WORK[kind])
        for length in COMMAND_LENGTHS
    }

    def step(door: Door, length: int) -> Step:
        name = f"{verb} of {length:,} by {DOORS[door]}"
        return on_prices(name, commands.carpool(door, kind, length), WORK[kind]), tops[length]

    return joined(*(_growing([step(door, length) for length in tops]) for door in CLIENT_DOORS))


def _values(kind: Kind) -> Group:
    def steps(label: str, size: int) -> list[Step]:
        table, calls = tables.of_values(size), min(IN_FLIGHT, VALUE_BYTES_IN_FLIGHT // size)
        setups = {
            f"{name}, {keys:,} a statement": measure
            for keys in {max(1, calls // 32), calls // 4}
            for name, measure in ceiling.setups(
                kind, ceiling.values(table, size), [4], keys
            ).items()
        }
        top = Contender(f"ceiling, {label}", setups, WORK[kind], table, units=size)
        loads = {
            door: wrk(kind, min(calls, HTTP_CONNECTIONS), value_bytes=size)
            if door == "http"
            else workload(f"body_{kind}", door, in_flight=calls, value_bytes=size)
            for door in DOORS
        }
        start = carpoold({"table": table, "version": "version", "returns": "body"})
        return [
            (replace(top, name=f"{DOORS[door]}, {label}", measure=served(start, load)), top)
            for door, load in loads.items()
        ]

    by_door = zip(*itertools.starmap(steps, VALUE_SIZES.items()), strict=True)
    return joined(*map(_growing, by_door))


def _beside_its_ceiling(
    name: str, layout: ceiling.Layout, pipeline: Pipeline, load: Load, kind: Kind
) -> Step:
    top = Contender(f"ceiling {name}", ceiling.setups(kind, layout), WORK[kind], layout.table)
    return custom(name, {**pipeline, "table": layout.table}, load, WORK[kind]), top


def _rows(kind: Kind) -> Group:
    small = replace(ceiling.PRICES, table="small_prices")
    load = workload(f"distinct_{kind}")
    tenth = _beside_its_ceiling(f"{kind}s, a tenth of the rows", small, PRICES, load, kind)
    whole = on_prices(f"{kind}s, all rows", load, WORK[kind]), CEILING[kind]
    return _growing([tenth, whole], is_relative=True)


def _clients(kind: Kind) -> Group:
    def step(door: Door, count: int) -> Step:
        load = workload(kind, door, in_flight=4000, clients=count)
        return on_prices(f"{DOORS[door]} {kind}s, {count} clients", load, WORK[kind]), CEILING[kind]

    return joined(
        *(_growing([step(door, count) for count in CLIENT_COUNTS]) for door in CLIENT_DOORS)
    )


def _pipelines(kind: Kind) -> Group:
    def step(count: int) -> Step:
        names = [PIPELINE, *(f"{PIPELINE}-{number}" for number in range(1, count))]
        start = carpoold(settings={"pipelines": dict.fromkeys(names, PRICES)})
        measure = served(start, workload(f"pipelines_{kind}", pipelines=count))
        keys = IN_FLIGHT // count
        setups = ceiling.setups(kind, connection_counts=(4, 10), batch_keys=keys)
        return (
            Contender(f"{kind}s, {count} pipelines", measure, WORK[kind]),
            Contender(f"ceiling {kind}s, {keys} a statement", setups, WORK[kind]),
        )

    return _growing([step(count) for count in PIPELINE_COUNTS], is_relative=True)


def _composite_keys(kind: Kind) -> Group:
    load = workload(f"tenant_{kind}")
    ours, top = _beside_its_ceiling(f"{kind}s", ceiling.TENANTS, pipelines.TENANTS, load, kind)
    return beside(top, ours, goal=0.7)


def _mixed(percent: int) -> Group:
    ours = on_prices(f"{percent}% writes", workload(f"writes_{percent}"), Work.WRITE)
    ours = replace(ours, write_share=percent / 100)
    target = Target(ours, CEILING["write"], None, reads_yardstick=CEILING["read"])
    return Group([*CEILING.values(), ours], [target])


def _new_keys() -> Group:
    table = "growing_prices"
    top = Contender(
        "ceiling, all new",
        ceiling.inserting(replace(ceiling.PRICES, table=table)),
        Work.WRITE,
        table,
        fresh_table=True,
    )
    start = carpoold({**PRICES, "table": table})
    return beside(
        top,
        *(
            replace(
                top, name=f"upserts, {share} new", measure=served(start, workload(f"{share}_new"))
            )
            for share in ("all", "half")
        ),
    )


SWEEPS = {
    "far": _for_each_kind(_far),
    "defaults": _for_each_kind(_defaults),
    "in-flight": _for_each_kind(_in_flight),
    "lists": _for_each_kind(_lists),
    "cli": _for_each_kind(_commands),
    "value-reads": _values("read"),
    "value-writes": _values("write"),
    "rows": _for_each_kind(_rows),
    "clients": _for_each_kind(_clients),
    "pipelines": _for_each_kind(_pipelines),
    "composite-keys": _for_each_kind(_composite_keys),
    "mixed": joined(*map(_mixed, WRITE_PERCENTS)),
    "new-keys": _new_keys(),
    "latency": LATENCY,
}
