"""A gate at which a test holds statements up in the database, and counts them.

It is an advisory lock. Whoever waits for one is in pg_locks for the whole wait, however busy the
machine is. A loop around pg_sleep would not do: between two sleeps its backend shows no wait.
"""

import contextlib
from collections.abc import Iterator

from harness.postgres import Database
from harness.support import wait_until

GATE = 1

# The functions pass_gate() and, for triggers, gate(). They outwait Carpool's short lock_timeout.
GATE_FUNCTIONS = f"""
CREATE FUNCTION pass_gate() RETURNS void LANGUAGE plpgsql SET lock_timeout = 0 AS $$ BEGIN
    PERFORM pg_advisory_xact_lock_shared({GATE});
END $$;
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pass_gate();
    RETURN NULL;
END $$;
"""


@contextlib.contextmanager
def closed_gate(db: Database, gate: int = GATE) -> Iterator[int]:
    with db.holding("SELECT pg_advisory_xact_lock(%s)", gate):
        yield gate


def at_gate(db: Database, gate: int = GATE) -> set[int]:
    """The backends that wait there."""
    query = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = %s AND NOT granted"
    return {pid for (pid,) in db.sql(query, gate)}


def wait_at_gate(db: Database, gate: int = GATE, count: int = 1) -> set[int]:
    wait_until(lambda: len(at_gate(db, gate)) == count, f"{count} backends at the gate")
    return at_gate(db, gate)


def wait_for_those_past_gate(db: Database) -> None:
    """Returns once every transaction that has come to the gate has ended."""
    db.sql("SELECT pg_advisory_xact_lock(%s)", GATE)
