"""A caller for each door of each replica, and a program that goes past Carpool."""

import contextlib
import functools
import itertools
import random
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import psycopg2
from doors import DOORS, Door
from harness.postgres import Database
from harness.support import wait_until

from chaos.caller import KEYS, QUIET_KEYS, VERSIONED_KEYS, Caller, Shared
from chaos.checker import CACHED, ENDS, STALEST_S
from chaos.cluster import Cluster
from chaos.history import NO_ANSWER, Attempt, Effect, History, Job


class Outsider:
    """Writes to the table with plain SQL, and sometimes holds a row's lock for a while."""

    PAUSE_S = 0.03
    UPSERT = """
        WITH written AS (
            INSERT INTO cells VALUES (%s, %s, true)
            ON CONFLICT (id) DO UPDATE SET stamp = excluded.stamp RETURNING 1)
        SELECT pg_sleep(%s) FROM written"""

    def __init__(self, shared: Shared, db: Database, dice: random.Random) -> None:
        self._shared, self._db, self._dice = shared, db, dice

    def run(self) -> None:
        quiet_keys = itertools.cycle(QUIET_KEYS)
        while not self._shared.done.wait(self.PAUSE_S):
            with contextlib.suppress(psycopg2.Error), contextlib.closing(self._db.connect()) as way:
                while not self._shared.done.wait(self.PAUSE_S):
                    is_quiet = self._dice.random() < 0.4
                    self._write(way, next(quiet_keys) if is_quiet else self._dice.choice(KEYS))

    def _write(self, connection: Any, key: int) -> None:
        [change] = self._shared.history.new_changes("outside", [key])
        hold_s = self._dice.choice([0] * 29 + [0.15])
        sent, status = time.monotonic(), NO_ANSWER
        try:
            connection.cursor().execute(self.UPSERT, (key, change.stamp, hold_s))
            status = "OK"
        finally:
            change.attempts.append(Attempt("outside", None, sent, time.monotonic(), status))


def note_end(door: Door, job: Job) -> bool:
    ticket = door.look_at_job("job", str(job.number))
    job.end, job.result = ticket.state or ticket.status, ticket.result and ticket.result.parse()
    return job.end in (*ENDS, "NOT_FOUND")


class Crowd:
    def __init__(self, cluster: Cluster, seed: int, shared: Shared) -> None:
        self._cluster, self._shared = cluster, shared
        self.callers = [
            Caller(shared, name, replica, random.Random(f"{seed} {name} {replica.number}"))
            for replica in cluster.replicas
            for name in DOORS
        ]
        self._outsider = Outsider(shared, cluster.db, random.Random(f"{seed} outsider"))
        self._runs: list[Future[None]] = []

    @contextlib.contextmanager
    def calling(self) -> Iterator["Crowd"]:
        with ThreadPoolExecutor(len(self.callers) + 1) as pool:
            self._runs = [pool.submit(caller.run) for caller in self.callers]
            self._runs.append(pool.submit(self._outsider.run))
            try:
                yield self
            finally:
                self._shared.done.set()
        self.raise_failure()

    def raise_failure(self) -> None:
        for run in self._runs:
            if run.done():
                run.result()

    def wait_for_service(self) -> None:
        """Until each caller has had a new write acknowledged."""
        since = time.monotonic()

        def is_served(caller: Caller) -> bool:
            self.raise_failure()
            return caller.served_since > since

        for caller in self.callers:
            what = f"replica {caller.replica.number} to serve {caller.name} again"
            wait_until(functools.partial(is_served, caller), what)

    def _read_everything(self) -> None:
        """By now every cache must have caught up."""
        for caller in (caller for caller in self.callers if caller.name == "http"):
            with contextlib.closing(DOORS[caller.name](caller.replica)) as door:
                for pipeline in ("table", *CACHED):
                    caller.read(door, pipeline, [*KEYS, *VERSIONED_KEYS, *QUIET_KEYS])

    def conclude(self) -> History:
        """Once the callers have left: lets the jobs end, and adds what the database noted."""
        history, db = self._shared.history, self._cluster.db
        left = time.monotonic()
        with contextlib.closing(DOORS["http"](self._cluster.replicas[0])) as door:
            for job in history.jobs:
                wait_until(functools.partial(note_end, door, job), f"job {job.number} to end")
        time.sleep(max(0, left + STALEST_S - time.monotonic()))
        self._read_everything()
        for replica in self._cluster.replicas:
            replica.stop()
        rows = db.sql("SELECT position, id, stamp FROM effects ORDER BY position")
        history.effects = [Effect(*row) for row in rows]
        for number, count in db.sql("SELECT number, count(*) FROM job_effects GROUP BY number"):
            history.jobs[number].effect_count = count
        return history
