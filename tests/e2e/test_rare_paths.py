"""The promises where the database changes, misbehaves or is short of something."""

import time

import pytest
from doors import Write, statuses
from harness.metrics import Metrics
from harness.pgbouncer import pgbouncer
from harness.relay import Fault, Link
from harness.support import wait_until

SCHEMA = """
CREATE TABLE rows (id bigint PRIMARY KEY, v text);
CREATE TABLE amounts (id numeric PRIMARY KEY);
CREATE TABLE links (a int, b int, PRIMARY KEY (a, b));
CREATE ROLE linker LOGIN;
GRANT SELECT, INSERT, DELETE ON links TO linker;

CREATE TABLE picky (id bigint PRIMARY KEY, version int, v text);
CREATE FUNCTION pick() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.v = 'skip' THEN RETURN NULL; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER pick BEFORE INSERT ON picky FOR EACH ROW EXECUTE FUNCTION pick();

CREATE TABLE diverted (id int);
CREATE FUNCTION divert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO diverted VALUES (OLD.id);
    RETURN NULL;
END $$;

CREATE TABLE lingering (id bigint PRIMARY KEY);
CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_sleep(2);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON lingering INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION linger();
"""
CONFIG = """
pipelines:
  rows: {table: rows}
  single: {table: rows, max_concurrency: 1}
  amounts: {table: amounts}
  picky: {table: picky, version: version}
  lingering: {table: lingering}
  cramped: {table: rows, capacity: 4, max_delay: 1h, timeout: 2h}
  nap: {params: {seconds: int}, query: "SELECT n, pg_sleep(seconds)::text FROM batch"}
  sorted:
    params: {size: int}
    query: |
      SELECT n, (SELECT count(*) FROM generate_series(1, size)) FROM batch
"""


def test_a_new_primary_key_is_noticed_before_a_write(db, start_server, connect):
    db.sql("CREATE TABLE rekeyed (id int PRIMARY KEY, tenant int NOT NULL, v text)")
    door = connect(start_server("pipelines: {p: {table: rekeyed, partition_by: [id]}}"))
    door.put("p", {"id": 1, "tenant": 1, "v": "first"})
    db.sql("ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey, ADD PRIMARY KEY (tenant, id)")
    second = {"id": 1, "tenant": 2, "v": "second"}
    wait_until(lambda: door.put("p", second).status == "OK", "the new key")
    assert db.sql("TABLE rekeyed ORDER BY tenant") == [(1, 1, "first"), (1, 2, "second")]
    [pipeline] = door.describe("p")
    assert [field["name"] for field in pipeline["fields"] if field["partition"]] == ["id"]


def test_own_sql_gives_no_value_under_another_columns_name(db, start_server, connect, cleanup):
    db.sql("CREATE TABLE starred (id int, old text DEFAULT 'x'); INSERT INTO starred VALUES (1)")
    query = "SELECT n, s.* FROM batch JOIN starred s USING (id)"
    config = f"pooler: true\npipelines: {{p: {{params: {{id: int}}, query: '{query}'}}}}"
    door = connect(start_server(config, cleanup.enter_context(pgbouncer(db))))
    assert door.get("p", 1) == {"id": 1, "old": "x"}
    db.sql("ALTER TABLE starred DROP old, ADD new text DEFAULT 'y'")
    assert door.get("p", 1) == {"id": 1, "new": "y"}


def test_a_table_of_keys_alone_needs_no_right_to_update(db, start_server, connect):
    door = connect(start_server("pipelines: {p: {table: links}}", db.conninfo_with(user="linker")))
    ops = ["delete", "upsert", "upsert", "merge", "delete", "delete"]
    results = door.update("p", [Write({"a": 1, "b": 2}, op) for op in ops])
    assert statuses(results) == ["NOT_FOUND", "OK", "OK", "OK", "OK", "NOT_FOUND"]


@pytest.mark.parametrize("count", [1, 3])
def test_an_upsert_that_a_trigger_skips_is_ok_alone_or_in_company(one_door, new_id, count):
    writes = [Write({"id": new_id(), "version": 1, "v": "skip"}) for _ in range(count)]
    assert statuses(one_door.update("picky", writes)) == ["OK"] * count


def test_a_request_that_runs_out_of_temporary_space_fails_alone(db, start_server, connect):
    limits = " options='-c work_mem=64kB -c temp_file_limit=64kB'"
    door = connect(start_server(CONFIG, db.conninfo + limits))
    assert statuses(door.query("sorted", [1, 1_000_000, 2])) == ["OK", "TOO_LARGE", "OK"]


def test_slow_reads_hold_up_no_write(db, start_server, connect, background, new_id):
    door = connect(start_server("max_connections: 2" + CONFIG))
    with db.holding("LOCK picky"):
        read = background(door.query, "picky", [1])
        db.wait_for_backend("Lock")
        writes = [Write({"id": "not a number"}), Write({"id": new_id()})]
        assert statuses(door.update("rows", writes, timeout_s=10)) == ["INVALID", "OK"]
        assert statuses(door.update("amounts", [Write({"id": 1})], timeout_s=10)) == ["OK"]
    assert statuses(read.result()) == ["NOT_FOUND"]


def test_a_full_queue_does_not_wait_out_its_delay(one_door, new_id):
    results = one_door.update("cramped", [Write({"id": new_id()}) for _ in range(12)], False, 3)
    assert statuses(results) == ["OK"] * 8 + ["TIMEOUT"] * 4


@pytest.mark.parametrize("door_name", ["unary", "stream", "http"])  # the C client has its own timer
def test_a_slow_read_ends_at_its_callers_deadline(door):
    assert statuses(door.query("nap", [10], timeout_s=0.3)) == ["TIMEOUT"]
    assert statuses(door.query("nap", [0])) == ["OK"]


def test_a_batch_runs_on_while_one_of_its_callers_waits(one_door, db, background):
    with db.holding("LOCK rows"):
        first = background(one_door.query, "single", [-1])
        db.wait_for_backend("Lock")
        calls = [background(one_door.query, "single", [-2], limit) for limit in (0.5, None)]
        time.sleep(0.2)
        db.sql("SELECT pg_cancel_backend(pid) FROM pg_locks WHERE NOT granted")
        first.result()
        time.sleep(0.6)
    assert statuses(calls[1].result()) == ["NOT_FOUND"]


def test_a_commit_is_waited_for_past_its_callers_deadline(one_door, db, new_id):
    key = new_id()
    [result] = one_door.update("lingering", [Write({"id": key})], timeout_s=1)
    stored = db.value("SELECT count(*) FROM lingering WHERE id = %s", key)
    assert (result.status, stored) in (("OK", 1), ("TIMEOUT", 0))


def test_equal_reads_of_a_large_row_are_not_all_copied_at_once(db, start_server, connect, new_id):
    key = new_id()
    db.sql("INSERT INTO rows VALUES (%s, repeat('x', 40 << 20))", key)
    server = start_server(CONFIG)
    assert statuses(connect(server).query("rows", [key] * 4)) == ["OK"] + ["TOO_LARGE"] * 3
    assert Metrics(server).total("carpool_batch_size_count", pipeline="rows") > 1


def test_a_commit_tagged_rollback_is_not_acknowledged(
    db, relay, start_server, connect, new_id, monkeypatch
):
    def abort_instead(link, _trap, data):
        link.server.sendall(data.replace(b"COMMIT", b"ABORT "))

    monkeypatch.setattr(Link, "_spring", abort_instead)
    door = connect(start_server(CONFIG, relay.conninfo))
    key = new_id()
    relay.trap(b"COMMIT", Fault.CUT_BEFORE)
    assert door.put("rows", {"id": key}).status == "INTERNAL"
    assert db.sql("SELECT FROM rows WHERE id = %s", key) == []
    assert door.put("rows", {"id": key}).status == "OK"


def test_a_commit_that_was_answered_is_ok_though_the_connection_then_ends(
    db, relay, start_server, connect, new_id, monkeypatch
):
    sync, flush, terminate = (kind + (4).to_bytes(4, "big") for kind in (b"S", b"H", b"X"))

    def end_before_the_sync(link, trap, data):
        assert data.endswith(sync)
        trap.sprung.set()
        link.server.sendall(data.removesuffix(sync) + flush + terminate)

    monkeypatch.setattr(Link, "_spring", end_before_the_sync)
    door = connect(start_server(CONFIG, relay.conninfo))
    key = new_id()
    trap = relay.trap(b"COMMIT", Fault.CUT_AFTER)
    assert door.put("rows", {"id": key}, "insert").status == "OK"
    assert trap.sprung.is_set()
    assert db.sql("SELECT id FROM rows WHERE id = %s", key) == [(key,)]


@pytest.mark.parametrize("op", ["upsert", "merge", "delete"])
def test_a_trigger_that_takes_a_write_over_runs_once(db, start_server, connect, op):
    db.sql(f"CREATE TABLE kept_{op} (id int PRIMARY KEY, day date); TRUNCATE diverted")
    door = connect(start_server(f"pipelines: {{p: {{table: kept_{op}}}}}"))
    door.put("p", {"id": 1})
    db.sql(
        f"CREATE TRIGGER divert BEFORE UPDATE OR DELETE ON kept_{op} "
        "FOR EACH ROW EXECUTE FUNCTION divert()"
    )
    assert door.put("p", {"id": 1, "day": "2024-02-29"}, op).status == "OK"
    assert db.sql("TABLE diverted") == [(1,)]
    absent = [Write({"id": 2, "day": day}, "merge") for day in ("2024-02-29", "someday")]
    assert statuses(door.update("p", absent)) == ["NOT_FOUND", "INVALID"]
