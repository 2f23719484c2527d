"""Short of connections or descriptors, carpoold serves what it can, and recovers by itself."""

import itertools
import os

import pytest
from doors import Json, Write, statuses
from harness.metrics import Metrics
from harness.ring import FULL, RingClient
from harness.support import wait_until

SCHEMA = """
CREATE TABLE rows (id bigint PRIMARY KEY);
CREATE ROLE rationed LOGIN CONNECTION LIMIT 1;
GRANT ALL ON rows TO rationed;
"""
CONFIG = """
pipelines:
  rows: {table: rows, batch_size: 1, max_concurrency: 4}
  determinant: {plugin: determinant.so}
"""
NONE_LEFT = 3


def wait_for_service(door):
    wait_until(lambda: door.put("rows", {"id": 0}).status == "OK", "a write to succeed")


def stored(db, key):
    return db.value("SELECT count(*) FROM rows WHERE id = %s", key)


def lowest_free_descriptor(server):
    taken = os.listdir(f"/proc/{server.process.pid}/fd")
    return next(number for number in itertools.count() if str(number) not in taken)


def test_a_database_that_allows_one_connection_gets_all_the_work_on_it(
    db, start_server, connect, background, new_id
):
    server = start_server(CONFIG, db.conninfo_with(user="rationed"))
    writes = [Write({"id": new_id()}) for _ in range(8)]
    with db.holding("LOCK rows"):
        call = background(connect(server).update, "rows", writes)
        wait_until(lambda: "too many connections for role" in server.log, "the warning")
        assert Metrics(server).total("carpool_database_up") == 1
    assert statuses(call.result()) == ["OK"] * 8
    assert "the database is down" not in server.log


def test_with_no_descriptor_a_lost_connection_is_replaced_later(db, start_server, connect, new_id):
    server = start_server(CONFIG, db.conninfo + " application_name=starved")
    door, key = connect(server), new_id()
    wait_for_service(door)
    with server.descriptors_limited(NONE_LEFT):
        db.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE application_name = 'starved'"
        )
        wait_until(lambda: "no file descriptor" in server.log, "the reason to be logged")
        assert door.put("rows", {"id": key}).status == "UNAVAILABLE"
    wait_for_service(door)
    assert stored(db, key) == 0


@pytest.mark.parametrize("work", ["a plug-in", "a producer's first write"])
def test_work_that_needs_a_thread_is_refused_until_there_is_a_descriptor(
    db, start_server, connect, new_id, work
):
    server = start_server(CONFIG)
    door, key = connect(server), new_id()

    def ask():
        if work == "a plug-in":
            return door.query("determinant", [{"matrix": Json("[[2]]")}])[0]
        return door.update("rows", [Write({"id": key}, sequence=key)], producer="feed")[0]

    wait_for_service(door)
    with server.descriptors_limited(NONE_LEFT):
        refusal = ask()
        assert (refusal.status, stored(db, key)) == ("UNAVAILABLE", 0)
        assert "no file descriptor" in refusal.message
        assert door.put("rows", {"id": new_id()}).status == "OK"
    assert ask().status == "OK"


def test_a_ring_client_that_can_get_no_segment_is_told_so(start_server, connect):
    server = start_server(CONFIG)
    with server.descriptors_limited(lowest_free_descriptor(server) + 1):  # for its socket alone
        client = RingClient(server.shm)
        client.close()
    assert client.verdict == FULL
    wait_until(
        lambda: "cannot give a shared-memory client its segment" in server.log, "the warning"
    )
    assert connect(server, "c_shm").get("rows", -1) is None
