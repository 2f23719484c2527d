"""One caller's bad value, locked row, cancellation or slow reading is that caller's alone."""

import contextlib
import queue
import random
import time

import pytest
from doors import Write, statuses
from doors.python_grpc import encode_key, encode_write
from harness.stubs import pb
from harness.support import wait_until

SCHEMA = """
CREATE TABLE owners (id int PRIMARY KEY);
CREATE TABLE accounts (
    id bigint PRIMARY KEY, balance int CONSTRAINT solvent CHECK (balance >= 0),
    name text NOT NULL DEFAULT '', email text UNIQUE, owner int REFERENCES owners, opened date,
    stay int4range, secret text DEFAULT 'hidden-column', EXCLUDE USING gist (stay WITH &&));
INSERT INTO accounts (id, email, stay) VALUES (1, 'taken@example.org', '[424242,424250)');
CREATE TABLE counters (id bigint PRIMARY KEY, n int, note text);

CREATE TABLE amounts (id numeric PRIMARY KEY, n int);
CREATE TABLE cursed (id bigint PRIMARY KEY, curse text);
CREATE FUNCTION curse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.curse = 'slow' THEN PERFORM pg_sleep(60); END IF;
    IF NEW.curse = 'fatal' THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF;
    RAISE 'cursed' USING ERRCODE = NEW.curse;
END $$;
CREATE TRIGGER curse AFTER INSERT ON cursed FOR EACH ROW WHEN (NEW.curse IS NOT NULL)
    EXECUTE FUNCTION curse();

CREATE TABLE flaky (id bigint PRIMARY KEY, sqlstate text);
CREATE SEQUENCE attempts;
CREATE FUNCTION fail_twice() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.sqlstate IS NOT NULL AND nextval('attempts') <= 2 THEN
        RAISE 'worded in no known way' USING ERRCODE = NEW.sqlstate;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER fail_twice AFTER INSERT ON flaky FOR EACH ROW EXECUTE FUNCTION fail_twice();
"""
CONFIG = """
pipelines:
  accounts:
    table: accounts
    fields: {id: {}, funds: {column: balance}, fullName: {column: name}, email: {}, owner: {},
             opened: {}, stay: {}}
  counters: {table: counters}
  mirror: {table: counters}
  versioned: {table: counters, version: n}
  impatient: {table: counters, timeout: 1s}
  amounts: {table: amounts}
  cursed: {table: cursed, timeout: 3s}
  flaky: {table: flaky}
"""
LOCK = "SELECT FROM counters WHERE id = ANY(%s) FOR UPDATE"

FAULTS = {
    "check": ({"funds": -1}, "INVALID", "solvent", "23514"),
    "not null": ({"fullName": None}, "INVALID", "fullName", "23502"),
    "unique": ({"email": "taken@example.org"}, "ALREADY_EXISTS", "accounts_email_key", "23505"),
    "foreign key": ({"owner": 9}, "INVALID", "accounts_owner_fkey", "23503"),
    "exclusion": ({"stay": "[424249,424260)"}, "INVALID", "accounts_stay_excl", "23P01"),
    "bad value": ({"opened": "someday"}, "INVALID", "opened", "22007"),
}


@pytest.fixture
def counters(db, new_id):
    """Makes rows whose n is 0, and gives their keys."""

    def make(count):
        keys = [new_id() for _ in range(count)]
        db.sql("INSERT INTO counters SELECT unnest(%s), 0", keys)
        return keys

    return make


def counts(db, keys):
    return [n for (n,) in db.sql("SELECT n FROM counters WHERE id = ANY(%s) ORDER BY id", keys)]


@pytest.mark.parametrize(("fields", "status", "culprit", "sqlstate"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_and_shows_nothing_else(
    door, server, new_id, fields, status, culprit, sqlstate
):
    rows = [{"id": new_id(), "fullName": "batch-mate"} for _ in range(9)]
    rows[4] = {"id": new_id()} | fields
    results = door.update("accounts", [Write(row) for row in rows])
    assert statuses(results) == ["OK"] * 4 + [status] + ["OK"] * 4
    assert (results[4].field, results[4].sqlstate) == (culprit, sqlstate)
    for private in ("batch-mate", "hidden-column", "424242"):
        assert private not in repr(results[4]) + server.log
    assert "someday" not in server.log


def test_each_of_many_bad_rows_gets_its_own_error(one_door, new_id):
    bad = set(random.Random(1).sample(range(600), 25))
    keys = [new_id() for _ in range(600)]
    days = [f"bad-{n}-" if n in bad else "2024-01-01" for n in range(600)]
    writes = [Write({"id": key, "opened": day}) for key, day in zip(keys, days, strict=True)]
    results = one_door.update("accounts", writes)
    assert {n for n, result in enumerate(results) if result.status != "OK"} == bad
    assert not [(n, m) for n in bad for m in bad - {n} if days[m] in results[n].message]
    assert {n for n, result in enumerate(one_door.query("accounts", keys)) if not result.row} == bad


def test_a_failed_write_keeps_its_place_among_writes_to_its_key(one_door, new_id):
    key = new_id()
    results = one_door.update("accounts", [Write({"id": key, "funds": n}) for n in (1, -1, 2, -2)])
    assert statuses(results) == ["OK", "INVALID", "OK", "INVALID"]
    assert one_door.get("accounts", key)["funds"] == 2


@pytest.mark.parametrize("sqlstate", ["40001", "40P01"])
def test_serialisation_failures_and_deadlocks_are_retried(one_door, db, new_id, sqlstate):
    db.sql("ALTER SEQUENCE attempts RESTART")
    writes = [Write({"id": new_id(), "sqlstate": one}) for one in (None, sqlstate, None)]
    assert statuses(one_door.update("flaky", writes)) == ["OK"] * 3
    assert db.value("SELECT last_value FROM attempts") == 3


@pytest.mark.parametrize("curse", ["40001", "55P03", "42703", "XX000", "ZZ999", "slow", "fatal"])
def test_a_row_that_always_fails_sinks_no_other(db, start_server, connect, new_id, curse):
    door = connect(start_server(CONFIG, db.conninfo + " options='-c statement_timeout=500ms'"))
    writes = [Write({"id": new_id(), "curse": one}) for one in (None, curse, None)]
    first, cursed, last = statuses(door.update("cursed", writes))
    assert (first, cursed != "OK", last) == ("OK", True, "OK")


def test_a_row_too_large_to_answer_sinks_no_other(one_door, db, counters):
    keys = counters(3)
    db.sql("UPDATE counters SET note = repeat('x', 65 << 20) WHERE id = %s", keys[1])
    assert statuses(one_door.query("counters", keys)) == ["OK", "TOO_LARGE", "OK"]
    results = one_door.update("counters", [Write({"id": key, "n": 1}) for key in keys], True)
    assert (results[0].status, results[2].status) == ("OK", "OK")
    assert counts(db, keys) == [1, int(results[1].status == "OK"), 1]


def test_writes_whose_returned_rows_pass_the_limit_say_if_they_happened(one_door, db, counters):
    keys = counters(70)
    db.sql("UPDATE counters SET note = repeat('x', 1 << 20) WHERE id = ANY(%s)", keys)
    results = one_door.update("counters", [Write({"id": key, "n": 1}) for key in keys], True)
    assert sum(len(result.rows) for result in results) < 64
    assert counts(db, keys) == [int(status == "OK") for status in statuses(results)]
    assert {result.status for result in results} <= {"OK", "TOO_LARGE"}


@pytest.mark.parametrize("isolation", ["read\\\\ committed", "serializable"])
def test_replicas_that_cross_over_the_same_rows_all_succeed(
    db, start_server, connect, background, counters, isolation
):
    keys = counters(40)
    conninfo = f"{db.conninfo} options='-c default_transaction_isolation={isolation}'"

    def feed(door, keys):
        for n in range(15):
            writes = [Write({"id": key, "n": n}, ("merge", "upsert")[key % 2]) for key in keys]
            assert statuses(door.update("counters", writes)) == ["OK"] * len(keys)

    doors = [connect(start_server(CONFIG, conninfo)) for _ in range(2)]
    for one in [background(feed, doors[0], keys), background(feed, doors[1], keys[::-1])]:
        one.result()
    assert counts(db, keys) == [14] * len(keys)


def test_a_deadlock_with_another_program_is_survived(one_door, db, background, counters):
    first, second = keys = counters(2)
    with db.holding("SET LOCAL deadlock_timeout = '1min'; " + LOCK, [second]) as outsider:
        call = background(one_door.update, "counters", [Write({"id": k, "n": 1}) for k in keys])
        db.wait_for_backend("Lock")
        outsider.execute(LOCK, [[first]])
    assert statuses(call.result()) == ["OK", "OK"]
    assert counts(db, keys) == [1, 1]


def test_a_locked_row_waits_alone_and_in_order(door, one_door, db, background, counters):
    keys = counters(21)
    locked = keys[10]
    writes = [Write({"id": key, "n": 1}) for key in keys] + [Write({"id": locked, "n": 2})]
    with db.holding(LOCK, [locked]):
        call = background(door.update, "counters", writes)
        wait_until(lambda: counts(db, keys) == [1] * 10 + [0] + [1] * 10, "the batch-mates", 10)
        assert one_door.get("counters", locked)["n"] == 0
        assert one_door.put("counters", {"id": keys[0], "n": 5}).status == "OK"
        assert not call.done()
    assert statuses(call.result()) == ["OK"] * 22
    assert counts(db, [locked]) == [2]


def test_the_waits_for_many_locked_rows_do_not_add_up(one_door, db, background, counters):
    keys = counters(1000)
    with db.holding(LOCK, keys[::2]):
        call = background(one_door.update, "counters", [Write({"id": k, "n": 1}) for k in keys])
        wait_until(lambda: counts(db, keys) == [0, 1] * 500, "the batch-mates", 10)
    assert statuses(call.result()) == ["OK"] * 1000


def test_a_locked_row_with_an_opaque_key_waits_alone_and_in_order(one_door, db, background):
    writes = [Write({"id": key, "n": n}) for n, key in enumerate(["1.0", "2", "1.00", "3"])]
    with db.holding("INSERT INTO amounts VALUES (1, -1)"):
        call = background(one_door.update, "amounts", writes)
        wait_until(lambda: len(db.sql("TABLE amounts")) == 2, "the batch-mates", 10)
    assert statuses(call.result()) == ["OK"] * 4
    assert db.sql("SELECT n FROM amounts ORDER BY id") == [(2,), (1,), (3,)]


def test_a_write_that_waits_for_a_locked_parent_waits_alone(one_door, db, background, new_id):
    db.sql("INSERT INTO owners VALUES (1)")
    child, free = new_id(), new_id()
    with db.holding("SELECT FROM owners FOR UPDATE"):
        writes = [Write({"id": child, "owner": 1}), Write({"id": free})]
        call = background(one_door.update, "accounts", writes)
        wait_until(lambda: one_door.get("accounts", free), "the batch-mate", 10)
    assert statuses(call.result()) == ["OK", "OK"]


def test_a_locked_table_holds_up_no_other_pipeline(one_door, db, background, counters, new_id):
    keys = counters(200)
    with db.holding("LOCK counters"):
        calls = [background(one_door.update, "counters", [Write({"id": k, "n": 1}) for k in keys])]
        calls += [background(one_door.query, name, keys) for name in ("counters", "mirror") * 3]
        db.wait_for_backend("Lock")
        time.sleep(0.5)
        key = new_id()
        assert statuses(one_door.update("accounts", [Write({"id": key})], timeout_s=10)) == ["OK"]
        assert statuses(one_door.query("accounts", [key], timeout_s=10)) == ["OK"]
    assert [statuses(call.result()) for call in calls] == [["OK"] * 200] * 7


def test_more_locked_rows_than_connections_hold_up_nobody(one_door, db, background, counters):
    *locked, free = counters(31)
    with db.holding(LOCK, locked):
        calls = [background(one_door.put, "counters", {"id": key, "n": 1}) for key in locked]
        db.wait_for_backend("Lock")
        for pipeline in ("counters", "mirror"):
            assert statuses(one_door.update(pipeline, [Write({"id": free})], timeout_s=10)) == [
                "OK"
            ]
            assert statuses(one_door.query(pipeline, locked, timeout_s=10)) == ["OK"] * 30
    assert [call.result().status for call in calls] == ["OK"] * 30


@pytest.mark.parametrize("op", ["upsert", "merge", "delete"])
def test_a_row_that_stays_locked_times_out_and_is_never_written(one_door, db, counters, op):
    locked, free = counters(2)
    with db.holding(LOCK, [locked]):
        results = one_door.update(
            "impatient", [Write({"id": k, "n": 1}, op) for k in (locked, free)]
        )
    assert statuses(results) == ["TIMEOUT", "OK"]
    assert one_door.put("impatient", {"id": locked}, "merge", returning=True).row["n"] == 0


# What another program does and commits while our write waits; our op; its status; n afterwards.
INSERT = "INSERT INTO counters VALUES (%s, 5)"
DELETE = "DELETE FROM counters WHERE id = %s"
UPDATE = "UPDATE counters SET n = 5 WHERE id = %s"
RACES = [
    (INSERT, "counters", "upsert", None, "OK", [3]),
    (INSERT, "counters", "insert", None, "ALREADY_EXISTS", [5]),
    (INSERT, "versioned", "upsert", None, "STALE", [5]),
    (DELETE, "counters", "upsert", None, "OK", [3]),
    (DELETE, "counters", "merge", None, "NOT_FOUND", []),
    (DELETE, "counters", "delete", None, "NOT_FOUND", []),
    (DELETE, "versioned", "upsert", None, "OK", [3]),
    (DELETE, "versioned", "merge", None, "NOT_FOUND", []),
    (UPDATE, "versioned", "merge", None, "STALE", [5]),
    (UPDATE, "versioned", "merge", 0, "CONFLICT", [5]),
]


@pytest.mark.parametrize(("rival", "pipeline", "op", "expected", "status", "after"), RACES)
def test_a_race_with_another_program_is_never_guessed(
    one_door, db, background, counters, new_id, rival, pipeline, op, expected, status, after
):
    key = new_id() if rival == INSERT else counters(1)[0]
    with db.holding(rival, key):
        call = background(one_door.put, pipeline, {"id": key, "n": 3}, op, expected)
        db.wait_for_backend("Lock")
    assert (call.result().status, counts(db, [key])) == (status, after)


def test_a_cancelled_caller_changes_no_other_answer(one_door, db, background, counters):
    [key] = counters(1)
    with db.holding("LOCK counters"):
        write = encode_write(Write({"id": key, "n": 1}))
        leaving = [
            one_door.stub.Query.future(
                pb.QueryRequest(pipeline="counters", keys=[encode_key(key)])
            ),
            one_door.stub.Update.future(pb.UpdateRequest(pipeline="counters", writes=[write])),
        ]
        db.wait_for_backend("Lock")
        read = background(one_door.get, "counters", key)
        written = background(one_door.put, "counters", {"id": key, "note": "stayed"})
        assert all(call.cancel() for call in leaving)
    assert read.result()["id"] == key
    assert written.result().status == "OK"
    assert one_door.get("counters", key)["note"] == "stayed"


def test_a_caller_that_does_not_read_holds_up_nobody(server, connect, one_door, db, counters):
    [key] = counters(1)
    db.sql("UPDATE counters SET note = repeat('x', 100000) WHERE id = %s", key)
    requests = queue.SimpleQueue()
    for tag in range(300):
        query = pb.QueryRequest(pipeline="counters", tag=tag, keys=[encode_key(key)])
        requests.put(pb.StreamRequest(queries=[query]))
    with contextlib.ExitStack() as stack:
        stack.callback(requests.put, None)
        stack.callback(connect(server).stub.Stream(iter(requests.get, None)).cancel)
        wait_until(requests.empty, "the requests to be sent")
        for n in range(20):
            assert one_door.put("counters", {"id": key, "n": n}).status == "OK"
            assert one_door.get("counters", key)["n"] == n
            time.sleep(0.01)
