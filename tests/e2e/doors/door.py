"""What every way into Carpool offers the tests, in plain Python values."""

import abc
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class Json:
    """A JSON document or an SQL array. Equal if the values are, with every digit counted."""

    text: str

    def parse(self) -> Any:
        return json.loads(self.text, parse_float=Decimal)

    def _digits(self) -> Any:
        return json.loads(self.text, parse_float=lambda digits: ("number", digits))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Json) and self._digits() == other._digits()


Value = None | bool | int | Decimal | str | bytes | Json
Row = dict[str, Value]
Key = Value | tuple[Value, ...] | Row  # one part, the parts in order, or the parts by name


@dataclass(frozen=True)
class Write:
    fields: Mapping[str, Value]  # by name, the key's included
    op: str = "upsert"
    expected_version: int | None = None
    sequence: int | None = None  # its number, in a call that names a producer


@dataclass(frozen=True)
class Result:
    """One item's answer. A row is a dict even where the pipeline returns a bare value."""

    status: str
    rows: Sequence[Row] = ()
    message: str = ""
    field: str = ""
    sqlstate: str = ""

    @property
    def row(self) -> Row | None:
        """The row of a read, or None for a miss. Any other outcome fails the test."""
        assert (self.status, len(self.rows)) in (("OK", 1), ("NOT_FOUND", 0)), self
        return self.rows[0] if self.rows else None


@dataclass(frozen=True)
class Ticket:
    """The answer about a job. Unless the status is OK, only the message is set."""

    status: str
    state: str = ""
    position: int | None = None
    result: Json | None = None
    error: str | None = None
    message: str = ""


@dataclass(frozen=True)
class Tls:
    """Whom a caller trusts and, for mutual TLS, what it shows."""

    ca: Path
    cert: Path | None = None
    key: Path | None = None


class CallError(Exception):
    """The call failed as a whole."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class NoAnswerError(CallError):
    """The status is the transport's and not Carpool's, so a write may have been applied."""


class Door(abc.ABC):
    """One caller's connection, made from (server, token=None, tls=None). For one thread."""

    @abc.abstractmethod
    def query(
        self,
        pipeline: str,
        keys: Sequence[Key],
        timeout_s: float | None = None,
        bypass_cache: bool = False,
    ) -> list[Result]:
        """One result for each key, or CallError."""

    @abc.abstractmethod
    def update(
        self,
        pipeline: str,
        writes: Sequence[Write],
        returning: bool = False,
        timeout_s: float | None = None,
        producer: str | None = None,
    ) -> list[Result]:
        """One result for each write, or CallError."""

    @abc.abstractmethod
    def reserve(self, producer: str, count: int) -> int:
        """The first of `count` sequence numbers, or CallError."""

    @abc.abstractmethod
    def evict(self, pipeline: str, keys: Sequence[Key] = ()) -> None:
        """Those keys or, with none, all. CallError unless it was done."""

    @abc.abstractmethod
    def submit_job(self, pipeline: str, job: str, fields: Mapping[str, Value]) -> Ticket:
        """The job's ticket, new or not."""

    @abc.abstractmethod
    def look_at_job(self, pipeline: str, job: str) -> Ticket:
        """The ticket as it is now."""

    @abc.abstractmethod
    def watch_job(self, pipeline: str, job: str, timeout_s: float) -> Ticket:
        """The ticket once the job has ended, or as it is when the time is up."""

    @abc.abstractmethod
    def cancel_job(self, pipeline: str, job: str) -> Ticket:
        """The ticket after the attempt."""

    @abc.abstractmethod
    def describe(self, pipeline: str = "") -> list[dict[str, Any]]:
        """One pipeline or all: its properties by name, and under "fields" a dict for each."""

    @abc.abstractmethod
    def set_max_delay(
        self, pipeline: str, delay_us: int | None, partition: str | None = None
    ) -> None:
        """CallError unless it was done."""

    @abc.abstractmethod
    def close(self) -> None:
        """Leaves. May be called twice."""

    def get(self, pipeline: str, key: Key) -> Row | None:
        [result] = self.query(pipeline, [key])
        return result.row

    def put(
        self,
        pipeline: str,
        fields: Mapping[str, Value],
        op: str = "upsert",
        expected_version: int | None = None,
        returning: bool = False,
    ) -> Result:
        [result] = self.update(pipeline, [Write(fields, op, expected_version)], returning)
        return result


def statuses(results: Sequence[Result]) -> list[str]:
    return [result.status for result in results]
