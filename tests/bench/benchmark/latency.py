"""Percentiles from the logs of pgbench and h2load."""

from collections.abc import Iterable

from .process import Failure


def median_and_p99(latencies_us: Iterable[int]) -> tuple[float, float]:
    ordered = sorted(latencies_us)
    if not ordered:
        raise Failure("no request was answered")
    return ordered[len(ordered) // 2], ordered[len(ordered) * 99 // 100]
