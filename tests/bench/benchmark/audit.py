"""Finds the reasons why a run's figures must not be trusted."""

from collections.abc import Iterator

from .clients import IN_FLIGHT
from .model import Sample, Work

WRITES_PER_BAD_ROW = 1000


def _error_flaws(sample: Sample, work: Work) -> Iterator[str]:
    meant = sample.invalid if work is Work.WRITE_SOME_BAD else 0
    if sample.errors > meant:
        yield "operations failed"
    if work is Work.WRITE_SOME_BAD:
        planted = (sample.successes + sample.errors) / WRITES_PER_BAD_ROW
        if abs(sample.invalid - planted) > 2 + planted / 20:
            yield "the rows refused were not the 1 in 1,000 planted"


def _write_flaws(
    sample: Sample, work: Work, rows_written: int, rows: int, share: float
) -> Iterator[str]:
    if work is Work.WRITE_SUPERSEDED:
        # Only the highest version of a key need be sent, but no write is answered before that is.
        is_real = rows_written >= max(1, (sample.successes - sample.stale) / IN_FLIGHT)
    else:
        writes = sample.successes * share
        real = min(rows_written, writes - sample.stale)
        # Two writes of one key that are in flight together may rightly end as one. A table too
        # small for that allowance is given distinct keys.
        merged = IN_FLIGHT / rows if rows > 4 * IN_FLIGHT else 0
        is_real = real >= (0.99 - merged) * writes
    if not is_real:
        yield "too few writes changed a row"


def flaws_of(
    sample: Sample, work: Work, rows_written: int, rows: int, write_share: float = 1
) -> Iterator[str]:
    if sample.rate == 0:
        yield "nothing succeeded"
    yield from _error_flaws(sample, work)
    if work is not Work.READ:
        yield from _write_flaws(sample, work, rows_written, rows, write_share)
