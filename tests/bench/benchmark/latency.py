"""Percentiles of latencies that were logged one by one."""

from collections.abc import Iterable

from .model import Sample
from .process import Failure


def percentiles(latencies_us: Iterable[int]) -> Sample:
    ordered = sorted(latencies_us)
    if not ordered:
        raise Failure("no request was answered")
    p50, p99, p999 = (ordered[len(ordered) * share // 1000] for share in (500, 990, 999))
    return Sample(p50_us=p50, p99_us=p99, p999_us=p999, successes=len(ordered))
