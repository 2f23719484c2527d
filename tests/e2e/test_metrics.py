"""/metrics after known traffic."""

import re
import subprocess

import pytest
from doors import CallError, Write, statuses
from harness.metrics import Metrics
from harness.support import ROOT, wait_until

SCHEMA = """
CREATE TABLE notes (id text PRIMARY KEY, body text CHECK (body <> 'refused'));
INSERT INTO notes VALUES ('one', 'text'), ('locked', 'text');
CREATE SEQUENCE attempts;
CREATE FUNCTION fails_once() RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('attempts') = 1 THEN RAISE serialization_failure; END IF;
    RETURN 1;
END $$;
"""
CONFIG = """
pipelines:
  notes: {table: notes}
  sized: {table: notes, batch_size: 10}
  split: {table: notes}
  locked: {table: notes}
  delayed: {table: notes, max_delay: 200ms}
  tenants: {table: notes, partition_by: [id]}
  slow:
    params: {seconds: float8}
    query: SELECT b.n, 1 AS one FROM batch b, pg_sleep(b.seconds)
  flaky:
    params: {id: text}
    key: [id]
    command: UPDATE notes SET body = fails_once() FROM batch b WHERE notes.id = b.id RETURNING b.n
"""


def note(key, body="text"):
    return {"id": key, "body": body}


def test_items_are_counted_by_pipeline_door_direction_and_status(server, door, door_name):
    before = Metrics(server)
    door.query("notes", ["one", "one", "absent"])
    door.update("notes", [Write(note("a")), Write(note("b", "refused")), Write(note("c"))])
    after = Metrics(server)

    label = next((name for name in ("http", "shm") if name in door_name), "grpc")
    grown = {
        (has["pipeline"], has["door"], has["direction"], has["status"]): growth
        for name, has, value in after.samples
        if name == "carpool_items_total" and (growth := value - before.total(name, **has))
    }
    assert grown == {
        ("notes", label, "read", "OK"): 2,
        ("notes", label, "read", "NOT_FOUND"): 1,
        ("notes", label, "write", "OK"): 2,
        ("notes", label, "write", "INVALID"): 1,
    }


def test_batch_sizes(server, one_door):
    one_door.query("sized", [str(key) for key in range(24)])
    metrics = Metrics(server)
    lane = {"pipeline": "sized", "direction": "read"}
    assert metrics.values("carpool_batch_size_bucket", **lane) == [0, 0, 1, 1] + [3] * 12
    assert metrics.total("carpool_batch_size_bucket", le="4", **lane) == 1
    assert metrics.total("carpool_batch_size_sum", **lane) == 24
    assert metrics.total("carpool_batch_size_count", **lane) == 3
    assert metrics.total("carpool_database_seconds_count", **lane) == 3
    assert metrics.total("carpool_queue_wait_seconds_count", **lane) == 24


def test_time_is_put_down_to_the_queue_or_the_database_in_seconds(server, one_door):
    one_door.get("slow", "0.2")
    one_door.put("delayed", note("late"))
    metrics = Metrics(server)
    for pipeline, name in [("slow", "database"), ("delayed", "queue_wait")]:
        histogram = f"carpool_{name}_seconds"
        assert 0.19 <= metrics.total(f"{histogram}_sum", pipeline=pipeline) < 60
        assert metrics.total(f"{histogram}_bucket", pipeline=pipeline, le="0.131072") == 0
        assert metrics.total(f"{histogram}_bucket", pipeline=pipeline, le="33.554432") == 1


def test_splits_and_retries(server, one_door):
    results = one_door.update("split", [Write(note("good")), Write(note("bad", "refused"))])
    assert statuses(results) == ["OK", "INVALID"]
    assert one_door.put("flaky", {"id": "good"}).status == "OK"
    metrics = Metrics(server)
    assert metrics.total("carpool_splits_total", pipeline="split") == 1
    assert metrics.total("carpool_retries_total", pipeline="flaky") == 1
    assert metrics.total("carpool_retries_total", pipeline="split") == 0


def test_a_locked_row_shows_as_queued_and_set_aside(server, db, one_door, background):
    def total(name):
        return Metrics(server).total(name, pipeline="locked")

    with db.holding("SELECT FROM notes WHERE id = 'locked' FOR UPDATE"):
        write = background(one_door.put, "locked", note("locked"))
        wait_until(lambda: total("carpool_rows_set_aside_total"), "the row to be set aside")
        assert total("carpool_queue_depth") == 1
    assert write.result().status == "OK"
    assert (total("carpool_queue_depth"), total("carpool_batches_in_flight")) == (0, 0)


def test_the_pool_shows_a_lost_connection_and_its_successor(start_server, connect, relay):
    server = start_server(f"max_connections: 4\n{CONFIG}", relay.conninfo)
    door = connect(server)
    door.get("notes", "one")
    before = Metrics(server)
    assert before.total("carpool_database_up") == 1
    assert before.total("carpool_pool_connections_max") == 4
    assert 1 <= before.total("carpool_pool_connections_idle") <= 4
    assert before.total("carpool_pool_connections_lost_total") == 0

    relay.cut()
    wait_until(lambda: statuses(door.query("notes", ["one"])) == ["OK"], "a new connection")
    after = Metrics(server)
    assert after.total("carpool_pool_connections_lost_total") >= 1
    assert after.total("carpool_pool_connects_total") > before.total("carpool_pool_connects_total")


def test_labels_hold_nothing_that_a_caller_sent(server, one_door):
    assert one_door.put("tenants", note("secret", "secret")).status == "OK"
    with pytest.raises(CallError):
        one_door.get("secret", "secret")
    assert "secret" not in Metrics(server).text


def test_promtool_accepts_it(server):
    command = ["promtool", "check", "metrics"]
    run = subprocess.run(command, input=Metrics(server).text, capture_output=True, text=True)
    assert (run.returncode, run.stdout + run.stderr) == (0, "")


def test_the_manual_lists_every_metric(server):
    served = re.findall(r"^# TYPE (\w+)", Metrics(server).text, re.MULTILINE)
    manual = (ROOT / "docs/observability.md").read_text()
    assert re.findall(r"^\| `((?:carpool|process)_\w+)`", manual, re.MULTILINE) == served
