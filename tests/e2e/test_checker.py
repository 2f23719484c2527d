"""The fault harness's checker finds each broken promise in a small, made-up history."""

import pytest
from chaos.checker import STALEST_S, check
from chaos.history import NO_ANSWER, Attempt, Change, Effect, History, Job, Read


def write(stamp, *statuses, at=None, pipeline="table", **more):
    """To key 1 on replica 0, and by default after the write before it was answered."""
    sent = stamp if at is None else at
    attempts = [Attempt("http", 0, sent, sent + 0.5, status) for status in statuses]
    return Change(pipeline, 1, stamp, attempts=attempts, **more)


def read(stamp, at, pipeline="table", replica=0):
    return Read(pipeline, 1, stamp, Attempt("http", replica, at, at + 0.1, "OK"))


def job(end, effect_count, submit="OK", result=0, **more):
    return Job(0, [submit], end=end, result={"number": result}, effect_count=effect_count, **more)


TWO = [write(1, "OK"), write(2, "OK")]

# What happened, the stamps that took effect, and words of the one violation.
CASES = {
    "in order": ([*TWO, read(1, at=2.2), read(2, at=3)], [1, 2], None),
    "doubt goes either way": ([write(1, "UNKNOWN"), write(2, NO_ANSWER)], [2], None),
    "a resend": ([write(1, "UNKNOWN", "DUPLICATE", is_numbered=True)], [1], None),
    "a cache that lags": ([*TWO, read(1, 3, "cached", replica=1)], [1, 2], None),
    "a job": ([job("done", 1)], [], None),
    "lost": ([write(1, "OK")], [], "but lost"),
    "false duplicate": ([write(1, "DUPLICATE", is_numbered=True)], [], "but lost"),
    "twice": ([write(1, "UNKNOWN", "OK")], [1, 1], "twice"),
    "false timeout": ([write(1, "TIMEOUT")], [1], "certainly not"),
    "another's fault": ([write(1, "INVALID")], [], "does not fit"),
    "false stale": ([write(1, "STALE", pipeline="versioned")], [], "no higher"),
    "fallen version": ([write(n, "UNKNOWN", pipeline="versioned") for n in (1, 2)], [2, 1], "fell"),
    "unsent": ([], [1], "never sent"),
    "late": (TWO, [2, 1], "took effect before"),
    "overtaken": ([write(1, "OK"), write(2, "OK", at=1, follows=1)], [2, 1], "overtook"),
    "old read": ([*TWO, read(1, at=3)], [1, 2], "read older"),
    "dirty read": ([write(1, "UNKNOWN"), read(1, at=3)], [], "never committed"),
    "own write missed": ([*TWO, read(1, 3, "cached")], [1, 2], "own process"),
    "stale cache": ([*TWO, read(1, 3 + STALEST_S, "shared", replica=1)], [1, 2], "too long"),
    "lost job": ([job("NOT_FOUND", 0)], [], "job was lost"),
    "job twice": ([job("done", 2)], [], "job's effects"),
    "cancelled in vain": ([job("cancelled", 1, may_be_cancelled=True)], [], "job's effects"),
    "refused job": ([job("done", 1, submit="UNAVAILABLE")], [], "certainly not"),
    "two ends": ([job("done", 1, sightings=["cancelled"])], [], "two ways"),
    "another's result": ([job("done", 1, result=5)], [], "wrong result"),
}


@pytest.mark.parametrize("events, applied, words", CASES.values(), ids=CASES)
def test_the_checker_finds(events, applied, words):
    history = History()
    for event in events:
        {Change: history.changes, Read: history.reads, Job: history.jobs}[type(event)].append(event)
    history.effects = [Effect(position, 1, stamp) for position, stamp in enumerate(applied, 1)]
    promises = [violation.promise for violation in check(history)]
    assert [words in promise for promise in promises] == ([True] if words else []), promises
