"""Latency in an open loop, at shares of each contender's own peak rate."""

import statistics
from collections.abc import Callable
from functools import partial

from . import pgbench
from .clients import workload
from .contenders import KINDS, WORK, joined
from .model import Cell, Contender, Door, Group, Kind, Measure, Sample, Target, Timing
from .process import CORES, Failure
from .rig import Rig
from .servers import carpoold, served

MATRIX = "Latency at a share of each one's peak: calls a second, then p50 / p99 / p99.9 in µs"
SHARES = (0.1, 0.5, 0.9)
DIRECT_CLIENTS = {"read": 4 * CORES, "write": min(32 * CORES, pgbench.MAX_CLIENTS)}

AtRate = Callable[[float | None], Measure]  # None: a closed loop


class Paced:
    """A contender's peak, and its runs at shares of the median of the peaks seen so far."""

    def __init__(self, name: str, kind: Kind, at_rate: AtRate) -> None:
        self._at_rate = at_rate
        self._peaks: list[float] = []
        self.peak = Contender(f"{name} {kind}s at peak", self._measure_peak, WORK[kind])
        self.shares = [
            Contender(f"{name} {kind}s at {share:.0%}", self.paces(at_rate, share), WORK[kind])
            for share in SHARES
        ]

    def _measure_peak(self, rig: Rig, timing: Timing) -> Sample:
        sample = self._at_rate(None)(rig, timing)
        self._peaks.append(sample.rate or 0)
        return sample

    def paces(self, at_rate: AtRate, share: float) -> Measure:
        def measure(rig: Rig, timing: Timing) -> Sample:
            if not self._peaks:
                raise Failure("the peak has not been measured")
            return at_rate(share * statistics.median(self._peaks))(rig, timing)

        return measure


def _ours(door: Door, kind: Kind, rate: float | None) -> Measure:
    return served(carpoold(), workload(kind, door, rate=rate))


def _latency(kind: Kind) -> Group:
    at_rate = partial(pgbench.direct, kind, DIRECT_CLIENTS[kind])
    direct = Paced("direct", kind, at_rate)
    shm = Paced("shared memory", kind, partial(_ours, "shm", kind))
    stream = Paced("gRPC stream", kind, partial(_ours, "grpc", kind))
    same = Contender(
        f"direct {kind}s at shared memory's 10%", shm.paces(at_rate, SHARES[0]), WORK[kind]
    )
    contenders = [each for one in (direct, shm, stream) for each in (one.peak, *one.shares)]
    columns = {
        "direct": direct.shares,
        "shared memory": shm.shares,
        "gRPC stream": stream.shares,
        "direct, at shared memory's rate": [same],
    }
    targets = [
        Target(each, None, None, "offered", cell=Cell(MATRIX, f"{kind}s, {share:.0%}", column))
        for column, runs in columns.items()
        for share, each in zip(SHARES, runs, strict=False)
    ]
    return Group([*contenders, same], targets)


LATENCY = joined(*map(_latency, KINDS))
