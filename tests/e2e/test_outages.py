"""When the database or the way to it fails, a status still tells the truth about the write."""

import itertools
import threading

import pytest
from doors import Write, statuses
from harness.relay import Fault
from harness.support import wait_until

SCHEMA = """
CREATE TABLE rows (id bigint PRIMARY KEY, v text);
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_sleep(1);
    RETURN NEW;
END $$;
CREATE TRIGGER dawdle BEFORE INSERT ON rows FOR EACH ROW WHEN (NEW.v = 'slow')
    EXECUTE FUNCTION dawdle();
CREATE FUNCTION lose_remote() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE connection_failure;
END $$;
CREATE CONSTRAINT TRIGGER remote AFTER INSERT ON rows INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.v = 'remote') EXECUTE FUNCTION lose_remote();
CREATE TABLE tally (n int);
"""
CONFIG = """
pipelines:
  rows: {table: rows}
  brief: {table: rows, timeout: 1s}
  tally:
    params: {label: text}
    key: none
    command: INSERT INTO tally SELECT 1 FROM batch
"""
NOT_APPLIED = ("UNAVAILABLE", "TIMEOUT")


def wait_for_service(door):
    wait_until(lambda: door.put("rows", {"id": 0}).status == "OK", "Carpool to reconnect")


def stored(db, key):
    return [v for (v,) in db.sql("SELECT v FROM rows WHERE id = %s", key)]


@pytest.fixture
def relayed(relay, start_server, connect):
    """A door to a server whose way to the database can be broken."""
    door = connect(start_server(CONFIG, relay.conninfo))
    wait_for_service(door)
    return door


def test_callers_get_unavailable_until_the_database_is_back(door, db, postgres, new_id):
    key = new_id()
    wait_for_service(door)
    with postgres.down():
        assert statuses(door.query("rows", [key, 0])) == ["UNAVAILABLE"] * 2
        assert door.put("rows", {"id": key}).status == "UNAVAILABLE"
    wait_for_service(door)
    assert stored(db, key) == []


def test_every_status_is_true_across_a_crash(one_door, db, postgres, background, new_id):
    done = threading.Event()
    answers = {}

    def feed():
        while not done.is_set():
            keys = [new_id() for _ in range(5)]
            results = one_door.update("rows", [Write({"id": key}, "insert") for key in keys])
            answers.update(zip(keys, statuses(results), strict=True))

    def wait_for(status):
        seen = len(answers)
        wait_until(lambda: status in list(answers.values())[seen + 100 :], status)

    feeds = [background(feed) for _ in range(4)]
    try:
        wait_for("OK")
        with postgres.down(crash=True):
            wait_for("UNAVAILABLE")
        wait_for("OK")
    finally:
        done.set()
    for one in feeds:
        one.result()
    present = set(itertools.chain(*db.sql("SELECT id FROM rows")))
    assert {status for key, status in answers.items() if key in present} <= {"OK", "UNKNOWN"}
    assert {s for key, s in answers.items() if key not in present} <= {"UNAVAILABLE", "UNKNOWN"}


def test_a_commit_whose_answer_is_lost_is_unknown(db, relay, start_server, connect, door_name):
    db.sql("TRUNCATE tally")
    door = connect(start_server(CONFIG, relay.conninfo), door_name)
    assert door.put("tally", {"label": "warm"}).status == "OK"
    relay.trap(b"COMMIT", Fault.CUT_AFTER)
    assert door.put("tally", {"label": "doubtful"}).status == "UNKNOWN"
    wait_for_service(door)
    assert db.value("SELECT count(*) FROM tally") == 2


def test_a_commit_that_is_lost_is_not_acknowledged(relayed, relay, db, new_id):
    key = new_id()
    relay.trap(b"COMMIT", Fault.CUT_BEFORE)
    assert relayed.put("rows", {"id": key}).status == "UNKNOWN"
    wait_for_service(relayed)
    assert stored(db, key) == []


def test_a_commit_that_fails_on_the_databases_own_connection_is_unknown(one_door, new_id):
    """As with a foreign table, whose server may have committed."""
    wait_for_service(one_door)
    assert one_door.put("rows", {"id": new_id(), "v": "remote"}).status == "UNKNOWN"
    wait_for_service(one_door)


@pytest.mark.parametrize("fault", list(Fault), ids=lambda fault: fault.name)
@pytest.mark.parametrize("marker", [b"marked", b"COMMIT"], ids=bytes.decode)
def test_a_status_is_true_wherever_the_connection_breaks(relayed, relay, db, new_id, marker, fault):
    key = new_id()
    trap = relay.trap(marker, fault)
    status = relayed.put("brief", {"id": key, "v": "marked"}, "insert").status
    trap.wait()
    relay.thaw()
    wait_for_service(relayed)
    possible = ("OK", "UNKNOWN") if stored(db, key) else (*NOT_APPLIED, "UNKNOWN")
    assert status in possible


def test_a_read_on_a_hung_connection_ends_at_the_timeout(relayed, relay):
    relay.freeze()
    assert statuses(relayed.query("brief", [0]))[0] in ("OK", *NOT_APPLIED)
    wait_until(lambda: statuses(relayed.query("brief", [0])) == ["OK"], "a new connection")


def test_a_connection_attempt_that_hangs_is_given_up(relayed, relay):
    greeting = relay.trap(b"user\0postgres", Fault.FREEZE_BEFORE)
    relay.cut()
    wait_until(lambda: relayed.query("brief", [0]) and greeting.sprung.is_set(), "an attempt")
    assert relayed.describe("rows")
    assert statuses(relayed.query("brief", [0]))[0] in ("OK", *NOT_APPLIED)
    wait_for_service(relayed)


@pytest.mark.parametrize("fault", [Fault.CUT_BEFORE, Fault.FREEZE_AFTER], ids=lambda f: f.name)
@pytest.mark.parametrize(
    "marker", [b"enable_seqscan = on", b"is_table", b"format_type"], ids=bytes.decode
)
def test_a_break_while_the_catalog_is_read_again_only_delays_the_change(
    relayed, relay, db, new_id, marker, fault
):
    key = new_id()
    row = {"id": key, f"added_{key}": 1}
    trap = relay.trap(marker, fault)
    db.sql(f"ALTER TABLE rows ADD added_{key} int")
    first = relayed.put("brief", {"id": key}, "insert").status
    trap.wait()
    assert first in (("OK",) if stored(db, key) else NOT_APPLIED)
    wait_until(lambda: relayed.put("brief", row).status == "OK", "the new column")
    assert db.value(f"SELECT added_{key} FROM rows WHERE id = %s", key) == 1


def test_an_abandoned_statement_cannot_overwrite_a_later_write(relayed, relay, db, new_id):
    key = new_id()
    relayed.put("rows", {"id": new_id(), "v": "prepared"})
    relay.trap(b"slow", Fault.ABANDON)
    relayed.put("rows", {"id": key, "v": "slow"})
    wait_until(lambda: relayed.put("rows", {"id": key, "v": "later"}).status == "OK", "the write")
    busy = "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid()"
    wait_until(lambda: not db.sql(busy + " AND datname = %s", db.name), "the backend to finish")
    assert stored(db, key) == ["later"]


def test_idle_connections_that_were_closed_cost_no_write(one_door, db, new_id):
    wait_for_service(one_door)
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    db.sql(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}")
    assert one_door.put("rows", {"id": new_id()}).status in ("OK", "UNAVAILABLE")
    wait_for_service(one_door)


def test_sigterm_is_obeyed_while_the_database_is_down(postgres, start_server, connect):
    server = start_server(CONFIG)
    with postgres.down():
        assert statuses(connect(server).query("rows", [0])) == ["UNAVAILABLE"]
        server.stop()


def test_a_database_that_takes_no_writes_is_unavailable_for_them(db, start_server, connect):
    conninfo = db.conninfo + " options='-c default_transaction_read_only=on'"
    door = connect(start_server(CONFIG, conninfo))
    assert statuses(door.query("rows", [-1])) == ["NOT_FOUND"]
    assert door.put("brief", {"id": -1}).status in NOT_APPLIED
