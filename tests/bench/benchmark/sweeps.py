"""The groups that vary one thing at a time, over a wide range. They have short runs."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from . import ceiling, commands, h2load, lone, pgbench, pipelines, tables
from .clients import IN_FLIGHT, workload
from .contenders import CEILING, KINDS, WORK, custom, joined, matrix_row, on_prices
from .model import Cell, Contender, Door, Group, Kind, Measure, Target, Work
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
SHAPES = "Other shapes of load"

# batch_size, max_concurrency, and max_delay, which reads do not heed
TUNINGS = (
    (128, 2, "0"),
    (256, 2, "0"),
    (512, 4, "0"),
    (1024, 1, "0"),
    (1024, 4, "0"),
    (1024, 8, "0"),
    (4096, 2, "0"),
    (1024, 2, "1ms"),
)


@dataclass(frozen=True)
class Step:
    """A row of a matrix."""

    label: str
    size: int
    top: Contender  # the yardstick
    doors: Mapping[Door, Contender]


def _for_each_kind(group: Callable[[Kind], Group]) -> Group:
    return joined(*map(group, KINDS))


def _row(
    matrix: str, kind: Kind, step: Step, peer: str = "ceiling", goal: float | None = None
) -> Group:
    doors = {f"{DOORS[door]} {kind}s": each for door, each in step.doors.items()}
    return matrix_row(matrix, step.label, {f"{peer} {kind}s": step.top, **doors}, goal=goal)


def _growing(matrix: str, kind: Kind, steps: Sequence[Step]) -> Group:
    """Only tenfold steps are judged: over a wider one, the cost for each unit can only fall."""
    targets = [
        Target(ours, small.doors[door], MOST_COST_GROWTH, "unit_ns", peers=(large.top, small.top))
        for small, large in itertools.pairwise(steps)
        if round(large.size / small.size) == 10
        for door, ours in large.doors.items()
    ]
    return joined(*(_row(matrix, kind, step) for step in steps), Group([], targets))


def _single_calls(door: Door, kind: Kind, in_flight: int) -> Load:
    return wrk(kind, in_flight) if door == "http" else workload(kind, door, in_flight=in_flight)


def _far(kind: Kind) -> Group:
    def ours(in_flight: int, doors: Sequence[Door]) -> dict[str, Contender]:
        return {
            f"{DOORS[door]} {kind}s": far(
                on_prices(
                    f"{DOORS[door]} {kind}s × {in_flight:,}",
                    _single_calls(door, kind, in_flight),
                    WORK[kind],
                )
            )
            for door in doors
        }

    def peer(name: str, measure: Measure | Mapping[str, Measure]) -> dict[str, Contender]:
        return {f"yardstick {kind}s": far(Contender(name, measure, WORK[kind]))}

    crowds = {f"{count} clients": pgbench.direct(kind, count) for count in (64, 128, 256)}
    tops = {
        name: measure
        for count in (2, 4, 8)
        for name, measure in ceiling.setups(
            kind, ceiling.PRICES, [count], IN_FLIGHT // count
        ).items()
    }
    bulk, single = ours(IN_FLIGHT, CLIENT_DOORS), ours(1, ["shm"])
    lone_direct = peer(f"direct {kind}s × 1", pgbench.direct(kind, 1))
    matrix = "A database 2 ms away"
    return joined(
        matrix_row(matrix, "beside direct", peer(f"direct {kind}s", crowds) | bulk),
        matrix_row(matrix, "beside the ceiling", peer(f"ceiling {kind}s", tops) | bulk),
        matrix_row(matrix, "one caller beside direct, p50 µs", lone_direct | single, "p50_us"),
    )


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
    pairs = {
        "prices": _tuned(f"{kind}s", PRICES, workload(kind), kind),
        "20 columns": _tuned(
            f"wide {kind}s", pipelines.wide("wide_text"), workload(f"text_{kind}"), kind
        ),
        "HTTP": _tuned(f"HTTP {kind}s", PRICES, wrk(kind), kind),
        "2 ms away": [far(each) for each in _tuned(f"far {kind}s", PRICES, workload(kind), kind)],
    }
    matrix = "Default settings beside the best hand-tuned"
    return joined(
        *(
            matrix_row(matrix, row, {f"tuned {kind}s": tuned, f"default {kind}s": usual}, goal=0.9)
            for row, (tuned, usual) in pairs.items()
        )
    )


def _in_flight(kind: Kind) -> Group:
    def level(count: int) -> Group:
        if count > pgbench.MAX_CLIENTS:
            peer, top = "the ceiling", CEILING[kind]
        else:
            direct = lone.direct(kind) if count == 1 else pgbench.direct(kind, count)
            peer, top = "direct", Contender(f"direct {kind}s × {count}", direct, WORK[kind])
        columns = {f"yardstick {kind}s": top}
        for door, name in DOORS.items():
            load = _single_calls(door, kind, count)
            measure = (
                lone.carpool(load) if (door, count) == ("shm", 1) else served(carpoold(), load)
            )
            columns[f"{name} {kind}s"] = Contender(
                f"{name} {kind}s × {count:,}", measure, WORK[kind]
            )
        if kind == "read":
            columns["gRPC unary reads"] = custom(
                f"gRPC unary reads × {count:,}",
                pipelines.PRICES_NOT_DEDUPLICATED,
                h2load.unary(h2load.CARPOOL_QUERY, count),
                Work.READ,
            )
        return matrix_row("Calls in flight", f"{count:,}, beside {peer}", columns)

    return joined(*map(level, CALLS_IN_FLIGHT))


def _lists(kind: Kind) -> Group:
    def ours(door: Door, length: int) -> Contender:
        calls = max(1, IN_FLIGHT // length)
        if door == "http":
            load = wrk(kind, min(calls, HTTP_CONNECTIONS), length=length)
        else:
            load = workload(f"distinct_{kind}", door, in_flight=calls, length=length)
        return on_prices(f"{DOORS[door]} {kind}s in lists of {length:,}", load, WORK[kind])

    steps = [
        Step(f"{length:,}", length, CEILING[kind], {door: ours(door, length) for door in DOORS})
        for length in LIST_LENGTHS
    ]
    return _growing("Keys in a list", kind, steps)


def _commands(kind: Kind) -> Group:
    verb = "get" if kind == "read" else "put"

    def step(length: int) -> Step:
        top = Contender(f"psql {kind}s of {length:,}", commands.psql(kind, length), WORK[kind])
        doors = {
            door: on_prices(
                f"{verb} of {length:,} by {DOORS[door]}",
                commands.carpool(door, kind, length),
                WORK[kind],
            )
            for door in CLIENT_DOORS
        }
        return Step(f"{length:,}", length, top, doors)

    matrix = "Rows in one `carpool get` or `put`"
    return joined(*(_row(matrix, kind, step(length), "psql") for length in COMMAND_LENGTHS))


def _values(kind: Kind) -> Group:
    def step(label: str, size: int) -> Step:
        table, calls = tables.of_values(size), min(IN_FLIGHT, VALUE_BYTES_IN_FLIGHT // size)
        setups = {
            f"{name}, {keys:,} a statement": measure
            for keys in {max(1, calls // 32), calls // 4}
            for name, measure in ceiling.setups(
                kind, ceiling.values(table, size), [4], keys
            ).items()
        }
        top = Contender(
            f"ceiling {kind}s of {label}",
            setups,
            WORK[kind],
            table,
            fresh_table=kind == "write",
            units=size,
        )
        start = carpoold({"table": table, "version": "version", "returns": "body"})

        def ours(door: Door) -> Contender:
            if door == "http":
                load = wrk(kind, min(calls, HTTP_CONNECTIONS), value_bytes=size)
            else:
                load = workload(f"body_{kind}", door, in_flight=calls, value_bytes=size)
            return replace(
                top, name=f"{DOORS[door]} {kind}s of {label}", measure=served(start, load)
            )

        return Step(label, size, top, {door: ours(door) for door in DOORS})

    return _growing("Size of a value", kind, list(itertools.starmap(step, VALUE_SIZES.items())))


def _on_table(
    label: str, layout: ceiling.Layout, pipeline: Pipeline, load: Load, kind: Kind
) -> Step:
    name = f"{kind}s, {label}"
    top = Contender(f"ceiling {name}", ceiling.setups(kind, layout), WORK[kind], layout.table)
    ours = custom(name, {**pipeline, "table": layout.table}, load, WORK[kind])
    return Step(label, 1, top, {"shm": ours})


def _rows(kind: Kind) -> Group:
    small = replace(ceiling.PRICES, table="small_prices")
    load = workload(f"distinct_{kind}")
    tenth = _on_table("a tenth of the rows", small, PRICES, load, kind)
    ours = on_prices(f"{kind}s, all rows", load, WORK[kind])
    return _growing(SHAPES, kind, [tenth, Step("all rows", 10, CEILING[kind], {"shm": ours})])


def _clients(kind: Kind) -> Group:
    def step(count: int) -> Step:
        doors = {
            door: on_prices(
                f"{DOORS[door]} {kind}s, {count} clients",
                workload(kind, door, in_flight=4000, clients=count),
                WORK[kind],
            )
            for door in CLIENT_DOORS
        }
        return Step(f"{count} clients", count, CEILING[kind], doors)

    return _growing(SHAPES, kind, [step(count) for count in CLIENT_COUNTS])


def _pipelines(kind: Kind) -> Group:
    def step(count: int) -> Step:
        names = [PIPELINE, *(f"{PIPELINE}-{number}" for number in range(1, count))]
        start = carpoold(settings={"pipelines": dict.fromkeys(names, PRICES)})
        measure = served(start, workload(f"pipelines_{kind}", pipelines=count))
        ours = Contender(f"{kind}s, {count} pipelines", measure, WORK[kind])
        keys = IN_FLIGHT // count
        setups = ceiling.setups(kind, connection_counts=(4, 10), batch_keys=keys)
        top = Contender(f"ceiling {kind}s, {keys} a statement", setups, WORK[kind])
        return Step(f"{count} pipelines", count, top, {"shm": ours})

    return _growing(SHAPES, kind, [step(count) for count in PIPELINE_COUNTS])


def _composite_keys(kind: Kind) -> Group:
    load = workload(f"tenant_{kind}")
    step = _on_table("a key of two integers", ceiling.TENANTS, pipelines.TENANTS, load, kind)
    return _row(SHAPES, kind, step, goal=0.7)


def _mixed(percent: int) -> Group:
    ours = on_prices(f"{percent}% writes", workload(f"writes_{percent}"), Work.WRITE)
    ours = replace(ours, write_share=percent / 100)
    cell = Cell(SHAPES, f"{percent}% writes, counted with the reads", "shared memory writes")
    target = Target(ours, CEILING["write"], None, reads_yardstick=CEILING["read"], cell=cell)
    return Group([*CEILING.values(), ours], [target])


def _new_keys() -> Group:
    table = "growing_prices"
    setups = ceiling.inserting(replace(ceiling.PRICES, table=table))
    top = Contender("ceiling, all new", setups, Work.WRITE, table, fresh_table=True)
    start = carpoold({**PRICES, "table": table})

    def row(share: str) -> Group:
        label = f"upserts, {share} new"
        ours = replace(top, name=label, measure=served(start, workload(f"{share}_new")))
        return _row(SHAPES, "write", Step(label, 1, top, {"shm": ours}))

    return joined(row("all"), row("half"))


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
