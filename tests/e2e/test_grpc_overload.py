"""The gRPC door's bounds, against callers that speak HTTP/2 by hand and never read."""

import contextlib
import queue
import resource
import socket
import time
from collections import Counter

import grpc
import pytest
from doors.door import CallError, Write
from doors.python_grpc import open_channel
from harness.metrics import Metrics
from harness.stubs import pb, pb_grpc
from harness.support import PATIENCE_S, wait_until

SCHEMA = """
CREATE TABLE notes (id bigint PRIMARY KEY, body text);
INSERT INTO notes VALUES (1, 'one'), (2, repeat('x', 100000)), (3, repeat('x', 2000000));
CREATE TABLE stuck (id bigint PRIMARY KEY, body text);
"""
CONFIG = """
pipelines:
  notes: {table: notes, returns: body, timeout: 50s}
  other: {table: notes, returns: body, timeout: 50s}
  cached: {table: notes, returns: body, timeout: 50s, cache: {invalidate: ttl, ttl: 1h}}
  stuck: {table: stuck, timeout: 60s}
"""
SMALL, LARGE, HUGE = 1, 2, 3
MIB = 1 << 20
# Under AddressSanitizer, freed memory would otherwise stay resident.
LEAN = {"ASAN_OPTIONS": "quarantine_size_mb=1:malloc_context_size=0"}
CONNECTION_COUNT = 1000
READS_EACH = 30  # 3 GB of answers in all, over ten times the budget
DATA, HEADERS, RST_STREAM, SETTINGS, WINDOW_UPDATE = 0, 1, 3, 4, 8
CANCEL = 8
FIRST_WINDOW_BYTES, FRAME_BYTES = 65535, 16384
END_STREAM, ACK, END_HEADERS = 1, 1, 4


def frame(kind, flags, stream, payload=b""):
    head = len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big")
    return head + payload


def opening(stream, method):
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/carpool.v1.Carpool/{method}",
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = "".join(f"\0{chr(len(name))}{name}{chr(len(x))}{x}" for name, x in headers.items())
    return frame(HEADERS, END_HEADERS, stream, block.encode())


def call(number, method, message, flags=0):
    """The frames of a connection's call. The message must be small."""
    body = b"\0" + message.ByteSize().to_bytes(4, "big") + message.SerializeToString()
    stream = 2 * number + 1
    return opening(stream, method) + frame(DATA, flags, stream, body)


def dial(server, stack, frames=b""):
    host, port = server.grpc.split(":")
    connection = stack.enter_context(socket.create_connection((host, int(port)), PATIENCE_S))
    with contextlib.suppress(ConnectionError):
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0) + frames)
    return connection


def cancel_midway(server, stack, size):
    """Sends that much of a 15 MiB call, cancels it, and leaves the connection open."""
    prefix = b"\0" + (15 * MIB).to_bytes(4, "big")
    connection = dial(server, stack, opening(1, "Update") + frame(DATA, 0, 1, prefix))
    windows = [FIRST_WINDOW_BYTES - len(prefix)] * 2  # the connection's and the call's
    with connection.makefile("rb") as incoming:
        for _ in range(size // FRAME_BYTES):
            while min(windows) < FRAME_BYTES:
                head = incoming.read(9)
                payload = incoming.read(int.from_bytes(head[:3], "big"))
                if head[3] == WINDOW_UPDATE:
                    windows[head[8]] += int.from_bytes(payload, "big")
                elif head[3] == SETTINGS and payload:
                    connection.sendall(frame(SETTINGS, ACK, 0))
            connection.sendall(frame(DATA, 0, 1, bytes(FRAME_BYTES)))
            windows = [window - FRAME_BYTES for window in windows]
    connection.sendall(frame(RST_STREAM, 0, 1, CANCEL.to_bytes(4, "big")))


def status_of(door, pipeline, keys):
    try:
        return door.query(pipeline, keys)[0].status
    except CallError as error:
        return error.status


def note(key, size):
    return {"fields": [{"integer": key}, {"name": "body", "text": "x" * size}]}


def answers_to(stream, updates):
    responses = stream(iter([pb.StreamRequest(updates=updates)]), PATIENCE_S)
    return [answer for response in responses for answer in response.answers]


@pytest.fixture
def many_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.usefixtures("many_descriptors")
@pytest.mark.parametrize("name", ["stream", "unary"])
def test_a_thousand_callers_that_do_not_read_stay_within_the_bound(start_server, connect, name):
    server = start_server(CONFIG, env=LEAN)
    door = connect(server, name)
    read = pb.QueryRequest(pipeline="notes", keys=[{"fields": [{"integer": LARGE}]}])
    if name == "stream":
        frames = call(0, "Stream", pb.StreamRequest(queries=[read] * READS_EACH))
    else:
        frames = b"".join(call(i, "Query", read, END_STREAM) for i in range(READS_EACH))
    with contextlib.ExitStack() as crowd:
        for _ in range(CONNECTION_COUNT):
            dial(server, crowd, frames)
        wait_until(lambda: "short of memory" in server.log, "the budget to fill")
        # A read queues behind the crowd's, so its answer shows that theirs have been made.
        wait_until(lambda: status_of(door, "notes", [LARGE]) in ("OK", "OVERLOADED"), "its turn")
        assert door.get("other", SMALL) == {"body": "one"}
        assert Metrics(server).total("carpool_database_up") == 1
    wait_until(lambda: status_of(door, "notes", [LARGE] * 400) == "OK", "room")
    assert server.peak_resident_bytes < 1024 * MIB


@pytest.mark.parametrize("pipeline", ["notes", "cached"])
def test_many_reads_of_one_huge_row_stay_within_the_bound(start_server, connect, pipeline):
    server = start_server(CONFIG, env=LEAN)
    door = connect(server, "stream")
    if pipeline == "cached":  # The other must not learn the size of its rows beforehand.
        assert status_of(door, pipeline, [HUGE]) == "OK"
    read = pb.QueryRequest(pipeline=pipeline, keys=[{"fields": [{"integer": HUGE}]}])
    responses = door.stub.Stream(iter([pb.StreamRequest(queries=[read] * 500)]), PATIENCE_S)
    results = Counter(
        (answer.status or answer.results[0].status, any(r.rows for r in answer.results))
        for response in responses
        for answer in response.answers
    )
    assert (results.total(), set(results)) == (500, {(pb.OK, True), (pb.OVERLOADED, False)})
    assert server.peak_resident_bytes < 800 * MIB  # of 1 GB asked for
    assert {result.status for result in door.query(pipeline, [HUGE] * 2)} == {"OK"}


def test_stalled_readers_are_dropped_when_room_is_short(start_server, connect, cleanup):
    server = start_server(CONFIG, env=LEAN)
    read = pb.QueryRequest(pipeline="notes", keys=[{"fields": [{"integer": LARGE}]}] * 100)
    for _ in range(30):
        dial(server, cleanup, call(0, "Stream", pb.StreamRequest(queries=[read])))
    wait_until(lambda: "answers are not being read" in server.log, "a reader to be dropped")
    door = connect(server)
    wait_until(lambda: status_of(door, "notes", [LARGE] * 500) == "OK", "room")


def test_calls_that_wait_fill_the_budget_and_spare_other_pipelines(start_server, connect, db):
    server = start_server(CONFIG, env=LEAN)
    door = connect(server)
    request = pb.UpdateRequest(pipeline="stuck", writes=[note(1, 15 * MIB)])
    stub = pb_grpc.CarpoolStub(door.channel)
    with db.holding("LOCK stuck"):
        calls = []
        while not any(one.done() for one in calls):
            assert len(calls) < 40
            calls.append(stub.Update.future(request, PATIENCE_S))
            time.sleep(0.03)
            assert door.get("other", SMALL) == {"body": "one"}
        refused = next(one for one in calls if one.done())
        assert dict(refused.trailing_metadata())["carpool-status"] == "OVERLOADED"
        # On a stream: a call too large for its share, and calls that would wait for their turn.
        stream = stub.Stream
        [answer] = answers_to(stream, [request])
        assert answer.status == pb.OVERLOADED
        modest = pb.UpdateRequest(pipeline="other", writes=[note(4, 20_000)])
        large = pb.UpdateRequest(pipeline="other", writes=[note(5, 15 * MIB)])
        answers = answers_to(stream, [modest, large])
        assert Counter(answer.status for answer in answers) == {pb.OK: 1, pb.OVERLOADED: 1}
        assert db.sql("SELECT id FROM notes WHERE id IN (4, 5)") == [(4,)]
        for one in calls:
            one.cancel()


def test_a_huge_message_costs_only_its_own_connection(start_server, connect, cleanup, new_id):
    server = start_server(CONFIG, env=LEAN)
    bystander = connect(server, "stream")
    idle = queue.SimpleQueue()
    cleanup.callback(idle.put, None)
    older = bystander.stub.Stream(iter(idle.get, None), PATIENCE_S)
    assert older.initial_metadata()
    with open_channel(server.grpc, None, ("grpc.use_local_subchannel_pool", 1)) as channel:
        huge = channel.unary_unary("/carpool.v1.Carpool/Update").future(bytes(700 * MIB))
        while not huge.done():
            assert bystander.update("notes", [Write({"id": new_id()})])[0].status == "OK"
    assert huge.code() == grpc.StatusCode.UNAVAILABLE
    wait_until(lambda: "unfinished messages" in server.log, "the log to say why")
    assert not older.done()
    assert server.peak_resident_bytes < 600 * MIB


def test_finished_messages_are_not_held_against_a_connection(start_server, connect):
    server = start_server(CONFIG, env=LEAN)
    for name in ("unary", "stream"):
        door = connect(server, name)
        for _ in range(20):
            assert status_of(door, "nowhere", [bytes(15 * MIB)]) == "NOT_FOUND"
    assert "unfinished messages" not in server.log
    assert "short of memory" not in server.log


def test_calls_cancelled_midway_are_not_held_against_other_connections(
    start_server, connect, cleanup
):
    server = start_server(CONFIG, env=LEAN)
    for _ in range(40):
        cancel_midway(server, cleanup, 7 * MIB)
    door = connect(server)
    for _ in range(20):
        assert status_of(door, "nowhere", [bytes(15 * MIB)]) == "NOT_FOUND"
    assert "unfinished messages" not in server.log


@pytest.mark.parametrize("room", [100, -8], ids=["through this door", "through something else"])
def test_running_out_of_descriptors_is_survived(start_server, connect, room):
    server = start_server(CONFIG)
    early = connect(server, "stream")
    assert early.get("notes", SMALL) == {"body": "one"}
    limit = server.descriptor_count + room
    with server.descriptors_limited(limit), contextlib.ExitStack() as crowd:
        for _ in range(150):
            dial(server, crowd)
        if room > 0:
            wait_until(lambda: "short of file descriptors" in server.log, "a refusal")
        assert early.get("notes", SMALL) == {"body": "one"}
    with open_channel(server.grpc, None, ("grpc.use_local_subchannel_pool", 1)) as channel:
        describe = pb_grpc.CarpoolStub(channel).Describe
        assert describe(pb.DescribeRequest(), PATIENCE_S, wait_for_ready=True).pipelines
