"""Carpool serving a schema, beside a twin database that judges each round of calls."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any

import psycopg2
from doors import DOORS, Door
from harness.postgres import Database
from harness.server import Server

from interplay.schema import Schema
from interplay.search import Answered, order_exists
from interplay.tables import ROLE, Request
from interplay.twin import Contents, State, Twin


class NoOrderError(AssertionError):
    """No one-at-a-time order gives a round's answers and rows."""


@dataclass(frozen=True)
class Call:
    door: Door
    requests: Sequence[Request]  # all for one pipeline
    returning: bool = False

    def send(self, number: int) -> list[Answered]:
        writes = [request.write() for request in self.requests]
        results = self.door.update(self.requests[0].pipeline, writes, self.returning)
        pairs = zip(self.requests, results, strict=True)
        return [Answered(number, request, self.returning, result) for request, result in pairs]


class Comparison:
    """Replaces whatever the two databases hold. Carpool serves the first until `stack` unwinds."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        databases: tuple[Database, Database],
        schema: Schema,
        settings: Mapping[str, object],
        replicas: int = 1,
    ) -> None:
        def closing(thing: Any) -> Any:
            return stack.enter_context(contextlib.closing(thing))

        db, twin_db = databases
        config = schema.config(settings)
        self._stores = schema.stores
        self._setup = f"{schema.sql}\nreplicas: {replicas}\n{config}"
        for database in databases:
            database.sql(schema.sql)
        self._contents = Contents(schema.stores, closing(db.connect()))
        self._first_state = self._contents.read()
        as_role = closing(psycopg2.connect(twin_db.conninfo_with(user=ROLE)))
        as_role.autocommit = True
        self._twin = Twin(Contents(schema.stores, closing(twin_db.connect())), as_role)
        conninfo = db.conninfo_with(user=ROLE)
        servers = [stack.enter_context(Server(config, conninfo)) for _ in range(replicas)]
        self.doors: list[Door] = [
            closing(door(server)) for door, server in zip(DOORS.values(), itertools.cycle(servers))
        ]
        self._pool = stack.enter_context(ThreadPoolExecutor(len(self.doors)))

    def run_round(self, *calls: Call) -> Counter[str]:
        """Sends the calls at once, and counts their statuses. Raises NoOrderError."""
        before = self._prepare()
        sent = [self._pool.submit(call.send, number) for number, call in enumerate(calls)]
        answered = [one for call in as_completed(sent) for one in call.result()]
        after = self._contents.read()
        if not order_exists(self._twin, before, answered, after):
            raise NoOrderError(self._describe(before, answered, after))
        return Counter(one.result.status for one in answered)

    def _prepare(self) -> State:
        """Empties the history, and refills an emptied child table, which no insert reaches."""
        state = self._contents.read()
        prepared = tuple(
            first if store == "history" or (store.endswith("_child") and not rows) else rows
            for store, first, rows in zip(self._stores, self._first_state, state, strict=True)
        )
        self._contents.change(state, prepared)
        return prepared

    def _describe(self, before: State, answered: Sequence[Answered], after: State) -> str:
        lines = ["no order explains this round", self._setup, *map(str, answered)]
        for store, old, new in zip(self._stores, before, after, strict=True):
            lines += [f"{store} before: {' '.join(old)}", f"{store} after:  {' '.join(new)}"]
        return "\n".join(lines)
