"""The C client, when its caller or its server sends what makes no sense."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from doors import CallError, Write
from doors.c_client import (
    LOOK_AT_JOB,
    RESERVE_SEQUENCES,
    SET_MAX_DELAY,
    SUBMIT_JOB,
    ClientDoor,
    encode_key,
)
from harness.stubs import pb

SCHEMA = "CREATE TABLE rows (id bigint PRIMARY KEY)"
CONFIG = """
pipelines:
  rows: {table: rows, partition_by: [id]}
  work: {params: {x: int}, query: SELECT n FROM batch, jobs: {}}
"""
MALFORMED = {
    "no delay": (SET_MAX_DELAY, "rows", [], {}),
    "two delays": (SET_MAX_DELAY, "rows", [{"delay_us": 1}] * 2, {}),
    "a delay under another name": (SET_MAX_DELAY, "rows", [{"delay": 1}], {}),
    "a partition in bytes": (SET_MAX_DELAY, "rows", [{"delay_us": 1, "partition": b"1"}], {}),
    "no count": (RESERVE_SEQUENCES, "", [{"number": 1}], {"producer": "me"}),
    "a job with no input": (SUBMIT_JOB, "work", [], {"job": "a"}),
    "a look with an input": (LOOK_AT_JOB, "work", [{"x": 1}], {"job": "a"}),
}


def status_of(client, tag):
    """Of the call or of its one item."""
    try:
        [result] = client.receive(tag)
    except CallError as error:
        return error.status
    return result.status


@pytest.mark.parametrize("door_name", ["c_shm", "c_grpc"])
@pytest.mark.parametrize(("kind", "pipeline", "rows", "more"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_call_is_invalid_and_spares_the_others(
    door, db, new_id, kind, pipeline, rows, more
):
    with db.holding("LOCK rows"):
        write = door.send_update("rows", [Write({"id": new_id()})])
        malformed = door.send(kind, pipeline, [encode_key(row) for row in rows], **more)
        assert status_of(door, malformed) == "INVALID"
    assert status_of(door, write) == "OK"


@pytest.fixture
def client_of(cleanup):
    """A client whose server answers each message with `answer(tag)`, as bytes."""

    def start(answer):
        def stream(messages, context):
            context.send_initial_metadata([("carpool-version", "9.9.9")])
            for message in messages:
                yield from (answer(one.tag) for one in [*message.queries, *message.updates])

        method = grpc.stream_stream_rpc_method_handler(stream, pb.StreamRequest.FromString)
        service = grpc.method_handlers_generic_handler("carpool.v1.Carpool", {"Stream": method})
        server = grpc.server(ThreadPoolExecutor(4), [service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        cleanup.callback(server.stop, None)
        door = ClientDoor("--grpc", f"127.0.0.1:{port}", "60000")
        return cleanup.enter_context(contextlib.closing(door))

    return start


def field_of_an_unknown_type(tag):
    answer = {"tag": tag, "results": [{"rows": [{"fields": [{"name": "id"}]}]}]}
    return pb.StreamResponse(answers=[answer]).SerializeToString()


@pytest.mark.parametrize(
    "answer", [lambda _: b"\xff\xff", field_of_an_unknown_type], ids=["rubbish", "unknown type"]
)
def test_an_unreadable_answer_leaves_a_write_unknown_and_fails_a_read(client_of, answer):
    client = client_of(answer)
    with pytest.raises(CallError, match="UNKNOWN"):
        client.put("rows", {"id": 1})
    with pytest.raises(CallError, match="UNAVAILABLE.*cannot read"):
        client.get("rows", 1)
