"""One caller, with the program that talks to PostgreSQL pinned on or off its backend's core.

Left to the scheduler, the two share a core in some runs only, and are then several times as fast.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from . import pgbench
from .model import Kind, Measure, Sample, Timing
from .rig import Rig
from .servers import Load, Server, carpoold, served

FIRST_CORE, LAST_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def _with_backends_pinned(unpinned: Measure, shares_core: bool) -> Measure:
    def measure(rig: Rig, timing: Timing) -> Sample:
        with rig.postgres.forking_on(FIRST_CORE if shares_core else LAST_CORE):
            return unpinned(rig, timing)

    return measure


@contextmanager
def _carpoold_with_engine_pinned(rig: Rig) -> Iterator[Server]:
    with carpoold()(rig) as server:
        os.sched_setaffinity(server.daemon.process.pid, {FIRST_CORE})  # its first thread only
        yield server


def direct(kind: Kind, *, shares_core: bool = False) -> Measure:
    pinned = pgbench.direct(kind, 1, launcher=("taskset", "--cpu-list", FIRST_CORE))
    return _with_backends_pinned(pinned, shares_core)


def carpool(load: Load, *, shares_core: bool = False) -> Measure:
    return _with_backends_pinned(served(_carpoold_with_engine_pinned, load), shares_core)
