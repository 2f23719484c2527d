"""Batching, capacity, time limits and shutdown. A closed gate keeps batches in the database."""

import signal
import time

import pytest
from doors import CallError, Write, statuses
from harness.gate import (
    GATE_FUNCTIONS,
    at_gate,
    closed_gate,
    wait_at_gate,
    wait_for_those_past_gate,
)
from harness.support import wait_until

SCHEMA = f"""
CREATE TABLE rows (id bigint PRIMARY KEY, n int);
{GATE_FUNCTIONS}
CREATE TRIGGER gate BEFORE INSERT OR UPDATE ON rows EXECUTE FUNCTION gate();
CREATE TABLE other (id bigint PRIMARY KEY);
"""
CONFIG = """
pipelines:
  rows: {table: rows, batch_size: 10, max_concurrency: 1}
  wide: {table: rows, batch_size: 1, max_concurrency: 3}
  failing: {table: rows, batch_size: 2, max_concurrency: 1, capacity: 4, when_full: fail}
  waiting: {table: rows, batch_size: 2, max_concurrency: 1, capacity: 4, when_full: wait}
  brief: {table: rows, max_concurrency: 1, timeout: 300ms}
  other: {table: other}
  gated_read:
    params: {id: bigint}
    query: SELECT b.n, r.n AS value FROM batch b JOIN rows r USING (id), pass_gate()
"""
SETTLE_S = 0.3  # long enough for something that must not happen to show itself


@pytest.fixture
def writes(new_id):
    return lambda count: [Write({"id": new_id(), "n": 1}) for _ in range(count)]


def transactions(db, writes):
    """The number of these rows that each transaction wrote."""
    query = "SELECT count(*) FROM rows WHERE id = ANY(%s) GROUP BY xmin::text ORDER BY min(id)"
    return [count for (count,) in db.sql(query, [write.fields["id"] for write in writes])]


def test_batch_size_is_a_maximum(door, db, writes):
    sent = writes(25)
    assert statuses(door.update("rows", sent)) == ["OK"] * 25
    assert transactions(db, sent) == [10, 10, 5]


def test_callers_who_arrive_while_the_slot_is_busy_ride_together(
    server, connect, door_name, db, background, writes
):
    first, *rest = writes(7)
    doors = [connect(server, door_name) for _ in range(7)]
    for door in doors:
        door.get("other", 1)
    with closed_gate(db):
        calls = [background(doors.pop().update, "rows", [first])]
        wait_at_gate(db)
        calls += [background(doors.pop().update, "rows", [write]) for write in rest]
        time.sleep(SETTLE_S)
    assert [statuses(call.result()) for call in calls] == [["OK"]] * 7
    assert transactions(db, [first]) == [1]
    assert len(transactions(db, rest)) <= 2


def test_max_concurrency_batches_are_in_flight(one_door, db, background, writes):
    with closed_gate(db):
        call = background(one_door.update, "wide", writes(8))
        wait_at_gate(db, count=3)
        time.sleep(SETTLE_S)
        assert len(at_gate(db)) == 3
    assert statuses(call.result()) == ["OK"] * 8


BORROWING = {
    "full batches borrow half of the pool": ("", 5),
    "a set max_concurrency is kept": (", max_concurrency: 2", 2),
    "a set batch_size keeps it too": (", batch_size: 1024", 2),
}


@pytest.mark.parametrize("case", BORROWING)
def test_slots_for_full_batches(db, start_server, connect, background, writes, new_id, case):
    settings, batches = BORROWING[case]
    config = f"pipelines: {{rows: {{table: rows{settings}}}, other: {{table: other}}}}"
    door = connect(start_server(config))
    with closed_gate(db):
        call = background(door.update, "rows", writes(8 * 1024))
        wait_at_gate(db, count=batches)
        assert statuses(door.update("other", [Write({"id": new_id()})])) == ["OK"]
        time.sleep(SETTLE_S)
        assert len(at_gate(db)) == batches
    assert set(statuses(call.result())) == {"OK"}


def test_two_slow_pipelines_leave_room_for_a_third(
    db, start_server, connect, background, writes, new_id
):
    door = connect(
        start_server("pipelines: {a: {table: rows}, b: {table: rows}, c: {table: other}}")
    )
    calls = []
    with closed_gate(db):
        for pipeline, batches in (("a", 5), ("b", 7)):
            calls.append(background(door.update, pipeline, writes(8 * 1024)))
            wait_at_gate(db, count=batches)
        assert statuses(door.update("c", [Write({"id": new_id()})], timeout_s=10)) == ["OK"]
    assert all(set(statuses(call.result())) == {"OK"} for call in calls)


def test_a_far_database_gets_more_slots(db, start_server, connect, relay, background, writes):
    relay.delay_s = 0.002
    door = connect(start_server("pipelines: {rows: {table: rows}}", relay.conninfo))
    calls = []
    with closed_gate(db):
        for write in writes(5):
            calls.append(background(door.update, "rows", [write]))
            wait_at_gate(db, count=len(calls))
    assert [statuses(call.result()) for call in calls] == [["OK"]] * 5


def test_writes_leave_a_share_of_the_pool_for_reads(db, start_server, connect, background, writes):
    config = (
        "max_connections: 3\npipelines: {rows: {table: rows, batch_size: 1, max_concurrency: 9}}"
    )
    door = connect(start_server(config, db.conninfo + " application_name=small_pool"))
    sent = writes(9)
    with closed_gate(db):
        call = background(door.update, "rows", sent)
        wait_until(lambda: at_gate(db), "a batch")
        time.sleep(SETTLE_S)
        assert statuses(door.query("rows", [sent[0].fields["id"]], timeout_s=10)) == ["NOT_FOUND"]
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'small_pool'"
        assert 2 <= db.value(query) <= 3
    assert statuses(call.result()) == ["OK"] * 9


def test_a_read_does_not_join_a_batch_already_sent(one_door, db, background, new_id):
    key = new_id()
    db.sql("INSERT INTO rows VALUES (%s, 1)", key)
    with closed_gate(db):
        early = background(one_door.get, "gated_read", key)
        wait_at_gate(db)
        db.sql("SET session_replication_role = replica")  # so as to pass by the gate
        db.sql("UPDATE rows SET n = 2 WHERE id = %s; RESET session_replication_role", key)
        late = background(one_door.get, "gated_read", key)
        time.sleep(SETTLE_S)
    assert (early.result(), late.result()) == ({"value": 1}, {"value": 2})


def test_a_full_queue_that_fails_refuses_the_whole_call(door, one_door, db, background, writes):
    with closed_gate(db):
        calls = [background(one_door.update, "failing", writes(2))]
        wait_at_gate(db)
        calls += [background(one_door.update, "failing", writes(2)) for _ in range(3)]
        wait_until(lambda: any(call.done() for call in calls), "the queue to fill")
        refused = writes(2)
        with pytest.raises(CallError, match="OVERLOADED"):
            door.update("failing", refused)
        assert door.put("other", {"id": 1}).status == "OK"
    assert statuses(calls[0].result()) == ["OK"] * 2
    for call in calls:
        assert call.exception() is None or call.exception().status == "OVERLOADED"
    assert transactions(db, refused) == []
    assert statuses(door.update("failing", refused)) == ["OK"] * 2


def test_a_full_queue_that_waits_admits_in_slices(door, one_door, db, background, writes):
    with closed_gate(db):
        call = background(door.update, "waiting", writes(30))
        wait_at_gate(db)
        assert statuses(one_door.update("waiting", writes(1), timeout_s=0.05)) == ["TIMEOUT"]
        assert one_door.put("other", {"id": 1}).status == "OK"
    assert statuses(call.result()) == ["OK"] * 30


def test_a_deadline_ends_a_queued_write_for_good(door, one_door, db, background, writes):
    late = writes(2)

    def servers_answer():
        """None if the C client's own timer came first, as it may on a busy machine."""
        try:
            return door.update("rows", late, timeout_s=0.1)
        except CallError as error:
            assert error.status in ("TIMEOUT", "UNKNOWN")

    with closed_gate(db):
        first = background(one_door.update, "rows", writes(1))
        wait_at_gate(db)
        assert statuses(wait_until(servers_answer, "the server's answer")) == ["TIMEOUT"] * 2
    assert statuses(first.result() + door.update("rows", writes(1))) == ["OK"] * 2
    assert transactions(db, late) == []


def test_a_batch_already_sent_ends_at_its_callers_deadline(one_door, db, background, writes):
    sent = writes(1)
    with closed_gate(db):
        call = background(one_door.update, "rows", sent, False, 0.5)
        wait_at_gate(db)
        assert statuses(call.result(timeout=20)) == ["TIMEOUT"]
    wait_for_those_past_gate(db)
    assert transactions(db, sent) == []


def test_the_pipelines_timeout_ends_a_batch_that_hangs(door, db, writes):
    sent = writes(1)
    with closed_gate(db):
        [result] = door.update("brief", sent)
    wait_for_those_past_gate(db)
    assert result.status in ("TIMEOUT", "UNKNOWN")
    assert result.status == "UNKNOWN" or transactions(db, sent) == []
    wait_until(lambda: statuses(door.update("brief", writes(1))) == ["OK"], "the pipeline")


def test_sigterm_finishes_what_was_admitted_and_admits_no_more(
    db, start_server, connect, door_name, background, writes
):
    server = start_server(CONFIG)
    door, latecomer = connect(server, door_name), connect(server)
    sent = writes(35)

    def refused():
        try:
            latecomer.get("other", 1)
        except CallError as error:
            return error.status

    assert not refused()
    with closed_gate(db):
        call = background(door.update, "rows", sent)
        wait_at_gate(db)
        server.process.send_signal(signal.SIGTERM)
        assert wait_until(refused, "a refusal") in ("UNAVAILABLE", "CANCELLED")
        server.process.send_signal(signal.SIGTERM)  # a second one cuts nothing short
        assert server.process.poll() is None
    assert statuses(call.result()) == ["OK"] * 35
    server.wait_for_exit()
    assert sum(transactions(db, sent)) == 35
