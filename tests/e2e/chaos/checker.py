"""Holds a history to the promises of docs/guarantees.md, and to the database's own record."""

import bisect
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from chaos.history import APPLIED, IN_DOUBT, NOT_APPLIED, Attempt, Change, History, Job, Read

CACHED = ("cached", "shared", "unfed")
STALEST_S = 2.5  # how long a cache with a feed may miss a write that was not its own process's
ENDS = {"done", "failed", "cancelled", "abandoned"}


@dataclass(frozen=True)
class Violation:
    promise: str
    evidence: str


class Floor:
    """For each key, the latest write that had been acknowledged by a given time."""

    def __init__(self, acknowledgements: Iterable[tuple[int, float, int]]) -> None:
        """Each is a key, a time, and a position among the effects."""
        self._times: dict[int, list[float]] = defaultdict(list)
        self._positions: dict[int, list[int]] = defaultdict(lambda: [0])
        for key, time, position in sorted(acknowledgements):
            self._times[key].append(time)
            self._positions[key].append(max(position, self._positions[key][-1]))

    def at(self, key: int, time: float) -> int:
        return self._positions[key][bisect.bisect_left(self._times[key], time)]


def judge_job(job: Job) -> Iterator[str]:
    states = {*job.sightings, job.end}
    allowed_ends = {"done", "cancelled"} if job.may_be_cancelled else {"done"}
    if set(job.submits) - {"OK", *IN_DOUBT, *NOT_APPLIED}:
        yield "a status that does not fit the request"
    if "OK" in job.submits and ("NOT_FOUND" in states or job.end not in allowed_ends):
        yield "a job was lost"
    if job.end != "NOT_FOUND" and not set(job.submits) & {"OK", *IN_DOUBT}:
        yield "a job was queued, though certainly not"
    if len(states & ENDS) > 1:
        yield "a job ended in two ways"
    if job.effect_count != (job.end == "done"):
        yield "a job's effects do not match its end"
    if job.end == "done" and job.result != {"number": job.number}:
        yield "a job has the wrong result"


class Checker:
    def __init__(self, history: History) -> None:
        self._history = history
        self._changes = {change.stamp: change for change in history.changes if change.attempts}
        self._counts = Counter(effect.stamp for effect in history.effects)
        self._positions = {effect.stamp: effect.position for effect in history.effects}
        self._highest = {effect.key: effect.stamp for effect in history.effects}
        self._floor = self._floor_of(lambda _, attempt: attempt.status in APPLIED)
        self._own_floor = functools.cache(self._floor_of_replica)

    def _floor_of_replica(self, replica: int | None) -> Floor:
        """Counts the writes that its caches must show at once."""
        return self._floor_of(
            lambda change, attempt: (
                change.pipeline != "command"
                and (attempt.replica, attempt.status) == (replica, "OK")
            )
        )

    def _floor_of(self, counts: Callable[[Change, Attempt], bool]) -> Floor:
        return Floor(
            (change.key, attempt.answered, self._positions[change.stamp])
            for change in self._changes.values()
            for attempt in change.attempts
            if counts(change, attempt) and change.stamp in self._positions
        )

    def _judge_statuses(self, change: Change) -> Iterator[str]:
        statuses, count = change.statuses, self._counts[change.stamp]
        final = {"INVALID"} if change.is_poison else {"OK"}
        final |= {"DUPLICATE"} if change.is_numbered and not change.is_poison else set()
        final |= {"STALE"} if change.pipeline == "versioned" else set()
        if set(statuses) - final - {*IN_DOUBT, *NOT_APPLIED}:
            yield "a status that does not fit the request"
        if count == 0 and set(statuses) & {*APPLIED}:
            yield "acknowledged, but lost"
        if count > 1 or statuses.count("OK") > 1:
            yield "applied twice"
        if count > 0 and not set(statuses) & {*APPLIED, *IN_DOUBT}:
            yield "applied, though certainly not"
        if "STALE" in statuses and self._highest.get(change.key, 0) <= change.stamp:
            yield "STALE, though no higher version won"

    def _judge_order(self, change: Change) -> Iterator[str]:
        position = self._positions.get(change.stamp, math.inf)
        first_sent = min(attempt.sent for attempt in change.attempts)
        if position < self._floor.at(change.key, first_sent):
            yield "took effect before a write that was acknowledged before it was sent"
        if change.follows and position < self._positions.get(change.follows, 0):
            yield "overtook a write that was sent before it"

    def _judge_read(self, read: Read) -> Iterator[str]:
        attempt = read.attempt
        if attempt.status not in ("OK", "NOT_FOUND"):
            if attempt.status not in IN_DOUBT + NOT_APPLIED:
                yield "a status that does not fit the request"
            return
        if read.stamp is not None and not self._could_be_read(read.stamp, read):
            yield "read a value that was never committed to its key"
            return
        position = self._positions.get(read.stamp or 0, 0)
        long_ago = self._floor.at(read.key, attempt.sent - STALEST_S)
        if read.pipeline not in CACHED:
            if position < self._floor.at(read.key, attempt.sent):
                yield "read older than an acknowledged write"
        elif position < self._own_floor(attempt.replica).at(read.key, attempt.sent):
            yield "a cache missed its own process's write"
        elif read.pipeline != "unfed" and position < long_ago:
            yield "a cache missed a write for too long"

    def _could_be_read(self, stamp: int, read: Read) -> bool:
        if stamp not in self._positions or self._changes[stamp].key != read.key:
            return False
        return any(one.sent < read.attempt.answered for one in self._changes[stamp].attempts)

    def _judge_effects(self) -> Iterator[Violation]:
        for effect in self._history.effects:
            if effect.stamp not in self._changes or self._changes[effect.stamp].key != effect.key:
                yield Violation("applied, though never sent", repr(effect))
        versioned = {c.key for c in self._changes.values() if c.pipeline == "versioned"}
        for key in versioned:
            stamps = [effect.stamp for effect in self._history.effects if effect.key == key]
            for before, after in itertools.pairwise(stamps):
                if after <= before:
                    yield Violation("a version fell", f"key {key}: {before}, then {after}")

    def violations(self) -> Iterator[Violation]:
        yield from self._judge_effects()
        for change in self._changes.values():
            for promise in (*self._judge_statuses(change), *self._judge_order(change)):
                yield Violation(promise, f"{change}, applied {self._counts[change.stamp]} times")
        for read in self._history.reads:
            for promise in self._judge_read(read):
                yield Violation(promise, repr(read))
        for job in self._history.jobs:
            for promise in judge_job(job):
                yield Violation(promise, repr(job))


def check(history: History) -> list[Violation]:
    """The history's effects are in order of position."""
    return list(Checker(history).violations())


def summarise(violations: list[Violation]) -> str:
    """How often each promise was broken, with the first case."""
    first = {violation.promise: violation.evidence for violation in reversed(violations)}
    counts = Counter(violation.promise for violation in violations)
    return "\n".join(f"{promise}: {n} times, as {first[promise]}" for promise, n in counts.items())
