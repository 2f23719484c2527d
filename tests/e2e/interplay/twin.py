"""The documented meaning of each write, as a plain statement in a transaction of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import psycopg2
from doors.door import Result, Row

from interplay.tables import COMMAND, FIELDS, Request

# The rows of each table as sorted text, in the order of Schema.stores: `history` is the first.
State = tuple[tuple[str, ...], ...]

# PostgreSQL raises XX000 when a rule replaces the DELETE of a cascade.
STATUSES = {"23505": "ALREADY_EXISTS", "42501": "DENIED", "XX000": "INTERNAL"}
INVALID_CLASSES = ("22", "23", "27", "P0")


class Contents:
    """Reads and sets all rows of a database, past its triggers, rules and policies."""

    def __init__(self, stores: Sequence[str], superuser_connection: Any) -> None:
        self._stores = stores
        self._cursor = superuser_connection.cursor()
        self._cursor.execute("SET session_replication_role = replica")
        arrays = (f"array(SELECT r::text FROM ONLY {store} r ORDER BY 1)" for store in stores)
        self._cursor.execute(f"PREPARE contents AS SELECT {', '.join(arrays)}")

    def read(self) -> State:
        self._cursor.execute("EXECUTE contents")
        return tuple(tuple(rows) for rows in self._cursor.fetchone())

    def change(self, old: State, new: State) -> None:
        for store, old_rows, rows in zip(self._stores, old, new, strict=True):
            if rows != old_rows:
                refill = f"INSERT INTO {store} SELECT * FROM unnest(%s::{store}[])"
                self._cursor.execute(f"DELETE FROM ONLY {store}; {refill}", [list(rows)])


@dataclass(frozen=True)
class Answer:
    """With inheritance a key can have two rows. Either may be returned, or explain a refusal."""

    statuses: Sequence[str]
    rows: Sequence[Row] = ()
    sqlstate: str | None = None

    def allows(self, result: Result) -> bool:
        if result.status not in self.statuses or self.sqlstate not in (None, result.sqlstate):
            return False
        returned = [{name: row[name] for name in FIELDS} for row in result.rows]
        return bool(returned) == bool(self.rows) and all(row in self.rows for row in returned)


class Twin:
    """A second database with the same schema, which Carpool never touches."""

    def __init__(self, contents: Contents, connection: Any) -> None:
        self._contents = contents
        self._cursor = connection.cursor()
        self._state = contents.read()

    def run(self, state: State, request: Request, returning: bool) -> tuple[Answer, State]:
        """What the request alone does to a database in that state."""
        self._contents.change(self._state, state)
        try:
            answer = self._answer(request, returning)
        except psycopg2.Error as error:
            if error.pgcode not in STATUSES and not error.pgcode.startswith(INVALID_CLASSES):
                raise
            answer = Answer([STATUSES.get(error.pgcode, "INVALID")], sqlstate=error.pgcode)
        self._state = self._contents.read()
        if request.op == COMMAND and "NOT_FOUND" in answer.statuses:
            return answer, state  # it is rolled back, with what its statement triggers did
        return answer, self._state

    def _execute(self, statement: str, request: Request) -> list[Row]:
        values = request.fields | {"id": request.key, "expected": request.expected_version}
        self._cursor.execute(statement, values)
        # A DELETE that a rule replaced counts as skipped, whatever the rule returns.
        if self._cursor.description is None or self._cursor.statusmessage == "DELETE 0":
            return []
        return [dict(zip(FIELDS, row[-len(FIELDS) :], strict=True)) for row in self._cursor]

    def _answer(self, request: Request, returning: bool) -> Answer:
        if request.op == COMMAND:
            batch = "WITH batch (n, id, step) AS (VALUES (0, %(id)s, %(step)s))"
            rows = self._execute(f"{batch} {escaped(request.table.command)}", request)
            return Answer(["OK" if rows else "NOT_FOUND"], rows if returning else [])
        stored = self._execute(select(request, policies(request)), request)
        if request.op == "insert" and stored:
            return Answer(["ALREADY_EXISTS"])
        tail = f" RETURNING {', '.join(FIELDS)}" if returning else ""
        if may_insert(request) and not stored and request.expected_version is None:
            return self._insert(request, tail)
        statuses = [status_for(request, row) for row in stored]
        if request.op == "delete" and "OK" not in statuses:
            statuses = self._refusals_of_delete(request)
        rows = self._execute(change(request) + tail, request)
        if "OK" in statuses:
            return Answer(["OK"], rows)
        return Answer(statuses or ["CONFLICT" if may_insert(request) else "NOT_FOUND"])

    def _refusals_of_delete(self, request: Request) -> list[str]:
        """Its version is judged first, also against a row that a policy hides from it."""
        statuses = [status_for(request, row) for row in self._execute(select(request, []), request)]
        return ["NOT_FOUND"] if "OK" in statuses else statuses

    def _insert(self, request: Request, tail: str) -> Answer:
        """An upsert to a row that a policy hides gets the answer that ON CONFLICT gives."""
        try:
            return Answer(["OK"], self._execute(insert(request) + tail, request))
        except psycopg2.errors.UniqueViolation:
            if request.op == "insert" or request.table.has_rules:
                raise
        hidden = self._execute(select(request, []), request)
        or_update = f" ON CONFLICT (id) DO UPDATE SET {changes(request)} WHERE {matches(request)}"
        rows = self._execute(insert(request) + or_update + tail, request)
        return Answer([status_for(request, row) for row in hidden], rows)


def escaped(sql: str) -> str:
    return sql.replace("%", "%%")


def may_insert(request: Request) -> bool:
    return request.op in ("insert", "upsert", "upsert_replace")


def target(request: Request) -> str:
    """A write that may insert passes over the children of inheritance, as ON CONFLICT does."""
    table = request.table
    return f"ONLY {table}" if table.has_child and may_insert(request) else table.name


def policies(request: Request) -> list[str]:
    """What a row must satisfy to be there for this request."""
    if request.op == "delete" and request.table.replaces_deletes:
        return []
    command = {"insert": "SELECT", "delete": "DELETE"}.get(request.op, "UPDATE")
    return request.table.policies.get(command, [])


def select(request: Request, conditions: Sequence[str]) -> str:
    where = " AND ".join(["id = %(id)s", *map(escaped, conditions)])
    return f"SELECT {', '.join(FIELDS)} FROM {target(request)} WHERE {where}"


def insert(request: Request) -> str:
    names = ["id", *request.fields]
    values = ", ".join(f"%({name})s" for name in names)
    return f"INSERT INTO {request.table} ({', '.join(names)}) VALUES ({values})"


def matches(request: Request) -> str:
    version = f"{request.table}.version"
    condition = f"{request.table}.id = %(id)s"
    if "version" in request.fields:
        condition += f" AND ({version} IS NULL OR {version} < %(version)s)"
    if request.expected_version is not None:
        condition += f" AND {version} = %(expected)s"
    return condition


def changes(request: Request) -> str:
    parts = [f"{name} = %({name})s" for name in request.fields]
    if request.op.endswith("replace"):
        parts += [f"{name} = DEFAULT" for name in FIELDS if name not in request.fields]
    return ", ".join(parts)


def change(request: Request) -> str:
    """The UPDATE or DELETE, which is sent even if it will match no row."""
    if request.op == "delete":
        return f"DELETE FROM {target(request)} WHERE {matches(request)}"
    return f"UPDATE {target(request)} SET {changes(request)} WHERE {matches(request)}"


def status_for(request: Request, stored: Row) -> str:
    version, current = request.fields.get("version"), stored["version"]
    if request.expected_version not in (None, current):
        return "CONFLICT"
    if isinstance(version, int) and isinstance(current, int) and version <= current:
        return "STALE"
    return "OK"
