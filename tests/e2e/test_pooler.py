"""Behind PgBouncer in transaction mode, which keeps neither named statements nor settings."""

import contextlib

import psycopg2
import pytest
from doors import Write, statuses
from harness.pgbouncer import pgbouncer
from harness.server import Server
from harness.support import wait_until

SCHEMA = """
CREATE EXTENSION citext;
CREATE TABLE rows (id bigint PRIMARY KEY, n int CHECK (n >= 0), at timestamptz, day date);
CREATE TABLE names (name citext PRIMARY KEY, n int);
CREATE FUNCTION sneak() RETURNS int LANGUAGE sql AS $$ DELETE FROM names RETURNING 1 $$;
"""
CONFIG = """
pooler: true
pipelines:
  rows: {table: rows, max_concurrency: 4}
  names: {table: names}
  sneaky: {params: {x: int}, query: "SELECT n, sneak() FROM batch"}
  add:
    params: {id: bigint}
    key: [id]
    command: UPDATE rows r SET n = r.n + 1 FROM batch b WHERE r.id = b.id RETURNING b.n
"""


@pytest.fixture(scope="module")
def pooled(db):
    with pgbouncer(db) as conninfo:
        yield conninfo


@pytest.fixture(scope="module")
def server(pooled):
    with Server(CONFIG, pooled) as server:
        yield server


def test_many_callers_share_two_sessions(one_door, background, new_id):
    def work(key):
        for n in range(10):
            steps = [("insert", n), ("merge", -1), ("upsert", n + 1)]
            results = one_door.update("rows", [Write({"id": key, "n": v}, op) for op, v in steps])
            assert statuses(results) == ["OK", "INVALID", "OK"]
            assert one_door.put("add", {"id": key}).status == "OK"
            assert one_door.get("rows", key)["n"] == n + 2
            assert one_door.put("rows", {"id": key}, "delete").status == "OK"

    for caller in [background(work, new_id()) for _ in range(8)]:
        caller.result()


def test_times_are_answered_in_utc_in_every_session(door, new_id):
    for _ in range(4):
        key = new_id()
        door.put("rows", {"id": key, "at": "2024-02-03 17:45", "day": "2024-02-03"})
        row = door.get("rows", key)
        assert (row["at"], row["day"]) == ("2024-02-03T12:00:00Z", "2024-02-03")


def test_opaque_keys_keep_their_order(one_door):
    one_door.update("names", [Write({"name": k, "n": n}) for n, k in enumerate(["a", "A", "a"])])
    assert one_door.get("names", "A")["n"] == 2


def test_a_query_runs_read_only(one_door):
    assert [result.sqlstate for result in one_door.query("sneaky", [1])] == ["25006"]


def test_a_locked_row_is_set_aside(one_door, db, background, new_id):
    locked, free = new_id(), new_id()
    with db.holding("INSERT INTO rows (id) VALUES (%s)", locked):
        call = background(one_door.update, "rows", [Write({"id": k}) for k in (locked, free)])
        wait_until(lambda: one_door.get("rows", free), "the batch-mate", 10)
    assert statuses(call.result()) == ["OK", "OK"]


def test_nothing_is_left_in_the_sessions_for_other_clients(one_door, pooled, new_id):
    one_door.put("rows", {"id": new_id()})
    one_door.query("sneaky", [1])
    # PgBouncer itself restores the four settings named.
    query = """SELECT name FROM pg_prepared_statements UNION ALL
        SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN
        ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')"""
    with contextlib.closing(psycopg2.connect(pooled)) as connection:
        for _ in range(4):
            with connection, connection.cursor() as cursor:
                cursor.execute(query)
                assert cursor.fetchall() == []
