"""What is measured, and what comes of it."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from .rig import Rig

Door = Literal["shm", "grpc", "http"]
Kind = Literal["read", "write"]


@dataclass(frozen=True)
class Timing:
    warm_up_seconds: float
    seconds: float


@dataclass
class Sample:
    """One run of one contender. A figure that does not apply is None."""

    rate: float | None = None  # successful operations a second
    p50_us: float | None = None
    p99_us: float | None = None
    p999_us: float | None = None
    offered: float | None = None  # calls a second, in an open loop
    unit_ns: float | None = None  # time for each of the contender's units
    engine_ns: float | None = None  # CPU time of carpoold's engine thread for each operation
    postgres_ns: float | None = None  # of all PostgreSQL's processes, likewise
    relay_ns: float | None = None  # of the relay to a far database, likewise
    resident_mib: float | None = None  # the server's peak
    cpu_percent: float | None = None  # the server's, of one core
    written_percent: float | None = None  # rows that PostgreSQL wrote, of the writes acknowledged
    growth: float | None = None  # of the server's memory, as a multiple of the cache's max_size
    # The counts include the warm-up.
    successes: int = 0
    stale: int = 0  # of the successes, where the load generator can tell
    errors: int = 0
    invalid: int = 0  # of the errors, likewise
    flaws: tuple[str, ...] = ()  # reasons not to trust this run

    def add_counts(self, warm_up: "Sample") -> None:
        self.successes += warm_up.successes
        self.stale += warm_up.stale
        self.errors += warm_up.errors
        self.invalid += warm_up.invalid


Measure = Callable[[Rig, Timing], Sample]
Figure = Literal[
    "rate",
    "p50_us",
    "p99_us",
    "p999_us",
    "offered",
    "unit_ns",
    "engine_ns",
    "postgres_ns",
    "relay_ns",
    "resident_mib",
    "cpu_percent",
    "written_percent",
    "growth",
]


class Work(Enum):
    """What a contender's operations must do for its run to count."""

    READ = "every read finds its row"
    WRITE = "every write changes a row"
    WRITE_SOME_BAD = "one write in 1,000 is refused, and the others change a row"
    WRITE_SUPERSEDED = "writes may lose to a higher version"


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    measure: Measure | Mapping[str, Measure]  # of several set-ups, a trial picks the fastest
    work: Work = Work.READ
    table: str = "product_prices"
    fresh_table: bool = False  # loaded again before each run
    write_share: float = 1  # of the operations, unless all are reads
    units: int = 1  # such as bytes, in each operation


@dataclass(frozen=True)
class Cell:
    """A place in one of the report's matrices. Groups may share a matrix."""

    matrix: str  # its title
    row: str
    column: str


@dataclass(frozen=True)
class Target:
    """A goal for a contender's figure, or for its ratio to the same figure of a yardstick."""

    contender: Contender
    yardstick: Contender | None
    goal: float | None  # None: shown for comparison only
    figure: Figure = "rate"  # a rate's goal is a least value, any other's a greatest
    yardstick_figure: Figure | None = None  # if it is not the same
    peers: tuple[Contender, Contender] | None = None  # whose own ratio divides this one
    reads_yardstick: Contender | None = None  # for a mix, which is held against both in turn
    cell: Cell | None = None  # without one, it has a row in a table of goals


@dataclass(frozen=True)
class Group:
    """Contenders that take turns."""

    contenders: Sequence[Contender]
    targets: Sequence[Target]


@dataclass
class Result:
    setup: str  # the one that won the trial, or empty
    samples: list[Sample]

    @property
    def spread(self) -> float | None:
        """The fastest round less the slowest, as a share of the median."""
        rates, median = self.values("rate"), self.median("rate")
        return (max(rates) - min(rates)) / median if median and len(rates) > 1 else None

    @property
    def flaws(self) -> list[str]:
        return list(dict.fromkeys(flaw for sample in self.samples for flaw in sample.flaws))

    def values(self, figure: Figure) -> list[float]:
        values = [getattr(sample, figure) for sample in self.samples]
        return [value for value in values if value is not None]

    def median(self, figure: Figure) -> float | None:
        return statistics.median(values) if (values := self.values(figure)) else None


@dataclass(frozen=True)
class Outcome:
    """Of one run of a group."""

    conditions: str
    results: Mapping[str, Result]  # by the contender's name

    def figure(self, name: str, figure: Figure) -> float | None:
        """The median, unless the contender did not run or is void."""
        result = self.results.get(name)
        return None if result is None or result.flaws else result.median(figure)


Outcomes = Mapping[str, Outcome]  # by the group's name
