"""A caller that makes random calls through one door, and keeps the history of them."""

import contextlib
import functools
import itertools
import queue
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from doors import DOORS
from doors.c_client import ClientDoor
from doors.door import CallError, Door, NoAnswerError, Result, Ticket, Write

from chaos.checker import CACHED
from chaos.cluster import Replica
from chaos.history import NO_ANSWER, Attempt, Change, History, Read

KEYS = range(1, 41)
VERSIONED_KEYS = range(101, 105)
QUIET_KEYS = range(201, 281)  # seldom written, and only past Carpool, so a stale entry would last
HOT_KEYS = range(301, 321)
FIRST_NEW_KEY = 1000
PRODUCERS = ("north", "south", "west")

T = TypeVar("T")


def write_of(change: Change) -> Write:
    fields = {"id": change.key, "stamp": change.stamp, "ok": not change.is_poison}
    return Write(fields, sequence=change.stamp if change.producer else None)


def link(changes: Sequence[Change]) -> None:
    """Notes that these are sent in order. One that may fail unseen and be resent has no place."""
    latest: dict[int, int] = {}
    for change in (change for change in changes if not change.is_numbered):
        change.follows = latest.get(change.key)
        latest[change.key] = change.stamp


@dataclass
class Shared:
    """What all callers have in common."""

    pause_s: float  # between a caller's calls
    calls_per_visit: int  # on average
    history: History = field(default_factory=History)
    resends: queue.SimpleQueue[list[Change]] = field(default_factory=queue.SimpleQueue)
    new_keys: Iterator[int] = field(default_factory=lambda: itertools.count(FIRST_NEW_KEY))
    done: threading.Event = field(default_factory=threading.Event)

    def goes_on(self) -> bool:
        return not self.done.wait(self.pause_s)


class Caller:
    """Uses one door of one replica, and now and then leaves and comes back."""

    def __init__(self, shared: Shared, name: str, replica: Replica, dice: random.Random) -> None:
        self._shared, self.name, self.replica, self._dice = shared, name, replica, dice
        self.served_since = 0.0
        self.visits = 0
        self._door: Door | None = None
        self._killed: Door | None = None
        self._must_leave = False
        self._in_producer_mode = False
        self._lock = threading.Lock()

    def kill(self) -> bool:
        """Sends the C client's process SIGKILL. False if it has none now."""
        with self._lock:
            if not isinstance(self._door, ClientDoor):
                return False
            self._killed = self._door
            self._door.process.kill()
            return True

    def run(self) -> None:
        actions = {self._write: 3, self._produce: 3, self._resend: 5, self._read: 8}
        actions |= {self._burst: 1, self._follow_job: 3, self._write_hot: 1, self._write_new: 2}
        while self._shared.goes_on():
            with contextlib.suppress(CallError), self._visit() as door:
                while not self._must_leave and self._shared.goes_on():
                    self._dice.choices(list(actions), list(actions.values()))[0](door)
                    self._must_leave |= self._dice.random() < 1 / self._shared.calls_per_visit

    @contextlib.contextmanager
    def _visit(self) -> Iterator[Door]:
        self._in_producer_mode = self.name.startswith("c_") and self._dice.random() < 0.5
        options = {"producer": "clients"} if self._in_producer_mode else {}
        self._door = door = DOORS[self.name](self.replica, **options)
        self._must_leave = False
        self.visits += 1
        try:
            yield door
        finally:
            with self._lock:
                self._door = None
            with contextlib.suppress(*((Exception,) if door is self._killed else ())):
                door.close()

    def _answers(self, call: Callable[[], list[Result]], count: int) -> list[Result]:
        return self._answer(call, lambda status: [Result(status)] * count)

    def _answer(self, call: Callable[[], T], failure: Callable[[str], T]) -> T:
        """What the call returns, or else what `failure` makes of its status."""
        try:
            return call()
        except NoAnswerError:
            pass
        except CallError as error:
            return failure(error.status)
        except Exception:
            if self._door is not self._killed:
                raise
        self._must_leave = True
        return failure(NO_ANSWER)

    def _attempt(self, sent: float, status: str) -> Attempt:
        return Attempt(self.name, self.replica.number, sent, time.monotonic(), status)

    def _record(self, changes: list[Change], sent: float, call: Callable[[], list[Result]]) -> None:
        for change, result in zip(changes, self._answers(call, len(changes)), strict=True):
            change.attempts.append(self._attempt(sent, result.status))
            if result.status == "OK":
                self.served_since = sent

    def _send(self, door: Door, changes: list[Change]) -> None:
        writes, first = [write_of(change) for change in changes], changes[0]
        timeout_s = self._dice.choice([None] * 9 + [0.003])
        self._record(
            changes,
            time.monotonic(),
            lambda: door.update(first.pipeline, writes, False, timeout_s, first.producer),
        )

    def _changes_to(self, pipeline: str, keys: list[int], producer: str | None) -> list[Change]:
        changes = self._shared.history.new_changes(pipeline, keys, producer)
        for change in changes:
            change.is_numbered |= self._in_producer_mode
        return changes

    def _new_changes(self, pipeline: str, producer: str | None = None) -> list[Change]:
        """Few keys, so that a list often has one twice."""
        few = self._dice.sample(VERSIONED_KEYS if pipeline == "versioned" else KEYS, 3)
        keys = self._dice.choices(few, k=self._dice.randint(1, 6))
        changes = self._changes_to(pipeline, keys, producer)
        if pipeline != "versioned" and self._dice.random() < 0.05:
            self._dice.choice(changes).is_poison = True
        return changes

    def _write(self, door: Door) -> None:
        # The resend of a STALE write is a DUPLICATE with no effect, which would look like a loss.
        pipelines = ["table", "command"] + ([] if self._in_producer_mode else ["versioned"])
        changes = self._new_changes(self._dice.choice(pipelines))
        link(changes)
        self._send(door, changes)
        if self._dice.random() < 0.3 and not self._must_leave:
            self.read(door, self._dice.choice(CACHED), [change.key for change in changes])

    def _write_hot(self, door: Door) -> None:
        self._write_soundly(door, "hot", [self._dice.choice(HOT_KEYS)] * self._dice.randint(2, 6))

    def _write_new(self, door: Door) -> None:
        keys = [next(self._shared.new_keys) for _ in range(self._dice.randint(1, 6))]
        if self._dice.random() < 0.02:
            keys.append(self._dice.choice(HOT_KEYS))
        self._write_soundly(door, "new", keys)

    def _write_soundly(self, door: Door, pipeline: str, keys: list[int]) -> None:
        """No poison and no racing resend, after which Carpool would take no short cut."""
        producer = self._dice.choice([None, self._dice.choice(PRODUCERS)])
        changes = self._changes_to(pipeline, keys, producer)
        link(changes)
        (self._send_until_settled if producer else self._send)(door, changes)

    def _burst(self, door: Door) -> None:
        """Several calls in flight on one ring or stream."""
        if not isinstance(door, ClientDoor):
            return
        lists = [self._new_changes("table") for _ in range(8)]
        link([change for changes in lists for change in changes])
        sent = time.monotonic()
        tags = [0] * len(lists)
        with contextlib.suppress(BrokenPipeError):
            tags = [door.send_update("table", list(map(write_of, changes))) for changes in lists]
        for changes, tag in zip(lists, tags, strict=True):
            self._record(changes, sent, functools.partial(self._receive, door, tag))

    def _receive(self, door: ClientDoor, tag: int) -> list[Result]:
        if self._must_leave:
            raise NoAnswerError("UNKNOWN", "the client was killed")
        return door.receive(tag)

    def _produce(self, door: Door) -> None:
        """Some lists are offered to the other callers at once, to race their original."""
        pipeline = self._dice.choice(["table", "command"])
        changes = self._new_changes(pipeline, self._dice.choice(PRODUCERS))
        if self._dice.random() < 0.3:
            self._shared.resends.put(changes)
        self._send_until_settled(door, changes)

    def _resend(self, door: Door) -> None:
        with contextlib.suppress(queue.Empty):
            self._send_until_settled(door, self._shared.resends.get_nowait())

    def _send_until_settled(self, door: Door, changes: list[Change]) -> None:
        """Whoever comes next, through any door of any replica, sends the list again."""
        self._send(door, changes)
        if not all(change.is_settled for change in changes):
            self._shared.resends.put(changes)

    def _read(self, door: Door) -> None:
        pipeline = self._dice.choice(["table", *CACHED])
        keys = self._dice.choices([*KEYS, *VERSIONED_KEYS, *QUIET_KEYS], k=self._dice.randint(1, 9))
        self.read(door, pipeline, keys)

    def read(self, door: Door, pipeline: str, keys: list[int]) -> None:
        sent = time.monotonic()
        results = self._answers(lambda: door.query(pipeline, keys), len(keys))
        for key, result in zip(keys, results, strict=True):
            stamp = result.rows[0]["stamp"] if result.rows else None
            assert stamp is None or isinstance(stamp, int)
            read = Read(pipeline, key, stamp, self._attempt(sent, result.status))
            self._shared.history.reads.append(read)

    def _follow_job(self, door: Door) -> None:
        """Submits a new job or a recent one again, or looks at one, or cancels it."""
        recent = self._shared.history.jobs[-3:]
        step = self._dice.choices(["new", "submit", "look", "cancel"], [4, 2, 4, 3])[0]
        if step == "new" or not recent:
            step, job = "submit", self._shared.history.new_job()
        else:
            job = self._dice.choice(recent)
        name, was_acknowledged = str(job.number), "OK" in job.submits
        if step == "cancel":
            job.may_be_cancelled = True
        calls = {
            "submit": lambda: door.submit_job("job", name, {"number": job.number}),
            "look": lambda: door.look_at_job("job", name),
            "cancel": lambda: door.cancel_job("job", name),
        }
        ticket = self._answer(calls[step], Ticket)
        if step == "submit":
            job.submits.append(ticket.status)
        if was_acknowledged and ticket.status in ("OK", "NOT_FOUND"):
            job.sightings.append(ticket.state or ticket.status)
