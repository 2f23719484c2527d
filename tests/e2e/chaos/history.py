"""What every caller sent and was told, and when. Times are of the monotonic clock."""

import threading
from dataclasses import dataclass, field

NO_ANSWER = "no answer"  # in place of a status: the connection broke, or the client was killed
APPLIED = ("OK", "DUPLICATE")
IN_DOUBT = ("UNKNOWN", NO_ANSWER)
NOT_APPLIED = ("OVERLOADED", "UNAVAILABLE", "TIMEOUT")


@dataclass(frozen=True)
class Attempt:
    """One item of one call."""

    door: str
    replica: int | None  # None for a write that went past Carpool
    sent: float
    answered: float
    status: str


@dataclass
class Change:
    """One write, however often it is sent. It sets its key's row to `stamp`, which is unique."""

    pipeline: str
    key: int
    stamp: int  # also its sequence number, if it has a producer
    producer: str | None = None
    is_numbered: bool = False  # by its stamp, or by a C client in producer mode
    is_poison: bool = False  # it breaks a constraint
    follows: int | None = None  # the stamp of the write to this key that must come before it
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def statuses(self) -> list[str]:
        return [attempt.status for attempt in self.attempts]

    @property
    def is_settled(self) -> bool:
        return any(status not in IN_DOUBT + NOT_APPLIED for status in self.statuses)


@dataclass(frozen=True)
class Read:
    pipeline: str
    key: int
    stamp: int | None
    attempt: Attempt


@dataclass
class Job:
    """Its effect is a row that holds its number, which is also its result."""

    number: int
    submits: list[str] = field(default_factory=list)  # their statuses
    may_be_cancelled: bool = False
    sightings: list[str] = field(default_factory=list)  # states, or NOT_FOUND, once acknowledged
    end: str = ""  # the same, when all is over
    result: object = None
    effect_count: int = 0


@dataclass(frozen=True)
class Effect:
    """What the database itself noted of a committed write."""

    position: int  # rises in the order in which one key's writes took effect
    key: int
    stamp: int


class History:
    """Threads only append to it."""

    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.reads: list[Read] = []
        self.jobs: list[Job] = []
        self.effects: list[Effect] = []
        self._lock = threading.Lock()

    def new_changes(
        self, pipeline: str, keys: list[int], producer: str | None = None
    ) -> list[Change]:
        """With consecutive stamps, as a producer's list over HTTP needs."""
        with self._lock:
            stamps = enumerate(keys, len(self.changes) + 1)
            changes = [
                Change(pipeline, key, stamp, producer, bool(producer)) for stamp, key in stamps
            ]
            self.changes += changes
        return changes

    def new_job(self) -> Job:
        with self._lock:
            self.jobs.append(Job(len(self.jobs)))
            return self.jobs[-1]
