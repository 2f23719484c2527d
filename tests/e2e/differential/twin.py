"""The documented meaning of each write, as plain statements on a table that only we use."""

from collections.abc import Sequence
from typing import Any

import psycopg2
from doors.door import Row

from differential.tables import Operation, Table, quoted
from differential.values import Sample


class Twin:
    def __init__(self, table: Table, connection: Any) -> None:
        self._table = table
        self._cursor = connection.cursor()
        self._where = " AND ".join(f"{part} = %s" for part in table.key)
        self._shown = ", ".join(c.type.shown.format(quoted(c.name)) for c in table.stored)

    def _run(self, statement: str, values: Sequence[Sample]) -> Row | None:
        self._cursor.execute(statement, [value.literal for value in values])
        if (texts := self._cursor.fetchone()) is None:
            return None
        return {
            column.name: None if text is None else column.type.decode(text)
            for column, text in zip(self._table.stored, texts, strict=True)
        }

    def read(self, key: dict[str, Sample]) -> Row | None:
        statement = f"SELECT {self._shown} FROM {self._table.twin} WHERE {self._where}"
        return self._run(statement, list(key.values()))

    def write(self, operation: Operation) -> tuple[set[str], Row | None]:
        """The statuses that are right, and the row if it was written.

        Two are right only for a write that has two faults: a value too long or outside its
        domain, and no row to store it in. Plain SQL reports either, depending on its plan.
        """
        stored = self.read(operation.key)
        if refusal := self._refusal(operation, stored):
            if operation.unparsable:
                return {"INVALID"}, None
            return {refusal, "INVALID"} if operation.unfit else {refusal}, None
        statement, values = self._statement(operation, stored is not None)
        try:
            return {"OK"}, self._run(f"{statement} RETURNING {self._shown}", values)
        except (psycopg2.DataError, psycopg2.IntegrityError):
            return {"INVALID"}, None

    def _refusal(self, operation: Operation, stored: Row | None) -> str | None:
        op, version, expected = operation.op, operation.version, operation.expected_version
        if self._table.versioned and version is None and op != "delete":
            return "INVALID"
        if op == "insert" and expected is not None:
            return "INVALID"
        if stored is None:
            if op in ("merge", "replace", "delete"):
                return "NOT_FOUND"
            return None if expected is None else "CONFLICT"
        if op == "insert":
            return "ALREADY_EXISTS"
        current = stored.get("version")
        if expected is not None and expected != current:
            return "CONFLICT"
        if version is not None and isinstance(current, int) and version <= current:
            return "STALE"
        return None

    def _statement(self, operation: Operation, present: bool) -> tuple[str, list[Sample]]:
        twin, key, fields = self._table.twin, operation.key, operation.fields
        if operation.op == "delete":
            return f"DELETE FROM {twin} WHERE {self._where}", list(key.values())
        if not present:
            row = key | fields
            names, marks = ", ".join(map(quoted, row)), ", ".join(["%s"] * len(row))
            return f"INSERT INTO {twin} ({names}) VALUES ({marks})", list(row.values())
        changes = [f"{quoted(name)} = %s" for name in fields]
        if operation.op.endswith("replace"):
            others = [column.name for column in self._table.stored if column.name not in fields]
            changes += [f"{quoted(name)} = DEFAULT" for name in others]
        statement = f"UPDATE {twin} SET {', '.join(changes) or 'k0 = k0'} WHERE {self._where}"
        return statement, [*fields.values(), *key.values()]
