"""The doors share one memory quota, and all answer alike when it is full."""

import contextlib
import sys

import pytest
from doors import CallError, Write, statuses
from harness.ring import RingClient
from harness.server import Server
from harness.support import wait_until

MIB = 1 << 20
SMALL, LARGE = 1, 2
SCHEMA = f"""
CREATE TABLE notes (id bigint PRIMARY KEY, body text DEFAULT repeat('x', {3 * MIB}));
INSERT INTO notes VALUES ({SMALL}, 'small'), ({LARGE}, DEFAULT);
"""
CONFIG = "pipelines: {notes: {table: notes}}\n"


@contextlib.contextmanager
def quota_filled(server: Server):
    """By ring clients that have each begun a request of the largest size."""
    with contextlib.ExitStack() as stack:
        for _ in range(16):
            client = stack.enter_context(contextlib.closing(RingClient(server.shm)))
            client.unsent += (16 * MIB).to_bytes(4, sys.byteorder)
            wait_until(client.all_is_taken, "a request to be begun")
        yield


def read_large(door):
    try:
        return door.query("notes", [LARGE])[0].status
    except CallError as error:
        return error.status


def test_with_the_quota_full_a_write_loses_its_rows_and_a_read_is_overloaded(
    server, door, db, new_id
):
    keys = [new_id(), new_id()]
    with quota_filled(server):
        results = door.update("notes", [Write({"id": key}) for key in keys], returning=True)
        assert (statuses(results), [len(result.rows) for result in results]) == (["OK"] * 2, [0, 0])
        assert read_large(door) == "OVERLOADED"
        with pytest.raises(CallError, match="OVERLOADED"):
            door.put("notes", {"id": SMALL, "body": "x" * 3 * MIB})
        assert door.get("notes", SMALL) == {"id": SMALL, "body": "small"}
    assert db.value("SELECT count(*) FROM notes WHERE id = ANY(%s)", keys) == 2
    wait_until(lambda: read_large(door) == "OK", "the memory to be given back")
    assert len(door.put("notes", {"id": new_id()}, returning=True).row["body"]) == 3 * MIB
