"""What is particular to gRPC, seen through grpcio. The other modules run through this door too."""

import contextlib
import gzip
import os
import queue
import signal
import socket
import subprocess
import time

import grpc
import pytest
from harness.gate import GATE_FUNCTIONS, closed_gate, wait_at_gate
from harness.server import startup_error
from harness.stubs import pb, pb_grpc
from harness.support import PATIENCE_S, binary

SCHEMA = f"""
CREATE TABLE notes (id bigint PRIMARY KEY, body text);
CREATE TABLE words (word text PRIMARY KEY);
INSERT INTO notes VALUES (1, 'one'), (2, repeat('x', 100000));
INSERT INTO words VALUES ('a');
CREATE TABLE gated (id bigint PRIMARY KEY);
{GATE_FUNCTIONS}
CREATE TRIGGER gate BEFORE INSERT OR UPDATE ON gated EXECUTE FUNCTION gate();
"""
CONFIG = """
pipelines:
  notes: {table: notes, returns: body}
  words: {table: words}
  gated: {table: gated, max_concurrency: 1}
"""
SMALL, LARGE = 1, 2  # the notes above
MIB = 1 << 20
QUERY = "/carpool.v1.Carpool/Query"
STREAM = "/carpool.v1.Carpool/Stream"
SETTLE_S = 0.5  # long enough for a call to arrive, or for its cancellation to
Code = grpc.StatusCode


def open_channel(server, *options):
    """With a stock client's limit of 4 MiB, unless an option changes it."""
    return grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0), *options])


@pytest.fixture
def channel(server):
    with open_channel(server) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return pb_grpc.CarpoolStub(channel)


def read(*ids, **more):
    keys = [{"fields": [{"integer": one}]} for one in ids]
    return pb.QueryRequest(**{"pipeline": "notes", "keys": keys} | more)


def write(pipeline, key, body=None, **more):
    fields = [{"integer": key}] + ([] if body is None else [{"name": "body", "text": body}])
    return pb.UpdateRequest(pipeline=pipeline, writes=[{"fields": fields}], **more)


def body_of(answer):
    [result] = answer.results
    return result.rows[0].fields[0].text


def failure(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        list(call(*arguments, timeout=PATIENCE_S, **options))
    return caught.value


def drain(responses):
    """Every answer of a stream, and the code that it ends with."""
    answers = []
    with contextlib.suppress(grpc.RpcError):
        for response in responses:
            answers += response.answers
    return answers, responses.code()


class Stream:
    def __init__(self, channel):
        self._requests = queue.SimpleQueue()
        stub = pb_grpc.CarpoolStub(channel)
        self.responses = stub.Stream(iter(self._requests.get, None), timeout=PATIENCE_S)

    def send(self, **lists):
        self._requests.put(pb.StreamRequest(**lists))

    def half_close(self):
        self._requests.put(None)

    def finish(self):
        self.half_close()
        return drain(self.responses)


@pytest.fixture
def open_stream(cleanup):
    def opened(channel):
        stream = Stream(channel)
        cleanup.callback(stream.half_close)
        return stream

    return opened


@pytest.fixture
def stream(channel, open_stream):
    return open_stream(channel)


@contextlib.contextmanager
def blocked(db, stub, key):
    """The one batch of `gated` waits in the database, so further writes wait in the queue."""
    with closed_gate(db):
        blocker = stub.Update.future(write("gated", key), timeout=PATIENCE_S)
        wait_at_gate(db)
        yield
    assert blocker.result().results[0].status == pb.OK


def assert_never_written(db, stub, key, later_key):
    assert stub.Update(write("gated", later_key), timeout=PATIENCE_S).results[0].status == pb.OK
    assert db.sql("SELECT 1 FROM gated WHERE id = %s", key) == []


def test_a_failed_unary_call_has_a_code_and_carpools_status(stub):
    error = failure(stub.Query, read(SMALL, pipeline="nowhere"))
    assert error.code() == Code.NOT_FOUND
    assert "nowhere" in error.details()
    assert dict(error.trailing_metadata())["carpool-status"] == "NOT_FOUND"


def test_an_unknown_method_is_refused_at_once(channel):
    assert failure(channel.unary_unary("/carpool.v1.Carpool/No"), b"").code() == Code.UNIMPLEMENTED


@pytest.mark.parametrize(
    "path",
    [
        QUERY,
        STREAM,
        "/grpc.health.v1.Health/Check",
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    ],
)
@pytest.mark.parametrize(
    ("message", "compression", "code"),
    [
        (b"\xff\xff\xff", None, Code.INVALID_ARGUMENT),
        (bytes(16 * MIB + 1), None, Code.RESOURCE_EXHAUSTED),
        (bytes(17 * MIB), grpc.Compression.Gzip, Code.RESOURCE_EXHAUSTED),
    ],
    ids=["broken", "oversized", "oversized once inflated"],
)
def test_a_bad_message_fails_its_call_alone(channel, stub, path, message, compression, code):
    assert failure(channel.unary_stream(path), message, compression=compression).code() == code
    assert body_of(stub.Query(read(SMALL), timeout=PATIENCE_S)) == "one"


def test_a_unary_call_with_no_message_is_invalid(channel):
    assert failure(channel.stream_stream(QUERY), iter([])).code() == Code.INVALID_ARGUMENT


def test_a_write_with_a_field_that_has_no_value_is_not_applied(stub, db, new_id):
    key = new_id()
    request = write("notes", key)
    request.writes[0].fields.add(name="body")
    assert failure(stub.Update, request).code() == Code.INVALID_ARGUMENT
    assert db.sql("SELECT 1 FROM notes WHERE id = %s", key) == []


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda packed: packed, 0),
        (lambda packed: packed[:-4], 3),
        (lambda packed: packed + b"more", 3),
        (lambda packed: packed[:-8] + bytes(8), 3),
    ],
    ids=["whole", "cut short", "too long", "wrong checksum"],
)
def test_only_a_whole_compressed_write_is_applied(server, db, new_id, spoil, code):
    key = new_id()
    packed = spoil(gzip.compress(write("notes", key, "packed").SerializeToString()))
    command = ["nghttp", "--verbose", "--data=-", f"http://{server.grpc}/carpool.v1.Carpool/Update"]
    for header in ("content-type: application/grpc", "te: trailers", "grpc-encoding: gzip"):
        command += ["--header", header]
    body = b"\1" + len(packed).to_bytes(4, "big") + packed
    assert b"grpc-status: %d" % code in subprocess.check_output(
        command, input=body, timeout=PATIENCE_S
    )
    assert db.value("SELECT count(*) FROM notes WHERE id = %s", key) == (code == 0)


def test_a_compression_bomb_is_not_inflated(start_server):
    server = start_server(CONFIG)
    before = server.resident_bytes
    with open_channel(server) as channel:
        call = channel.unary_unary(QUERY)
        error = failure(call, bytes(200 * MIB), compression=grpc.Compression.Gzip)
    assert error.code() == Code.RESOURCE_EXHAUSTED
    assert server.peak_resident_bytes - before < 150 * MIB


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests_are_understood(stub, db, new_id, compression):
    key, body = new_id(), "squeeze " * 50_000
    stub.Update(write("notes", key, body), compression=compression, timeout=PATIENCE_S)
    assert db.value("SELECT body FROM notes WHERE id = %s", key) == body


def test_a_request_of_exactly_the_limit_is_taken(stub, new_id):
    key = new_id()
    overhead = write("notes", key, "x" * 15 * MIB).ByteSize() - 15 * MIB
    request = write("notes", key, "x" * (16 * MIB - overhead))
    assert request.ByteSize() == 16 * MIB
    assert stub.Update(request, timeout=PATIENCE_S).results[0].status == pb.OK


def test_text_is_not_cut_at_a_nul(stub):
    keys = [{"fields": [{"text": word}]} for word in ("a", "a\0b")]
    answer = stub.Query(pb.QueryRequest(pipeline="words", keys=keys), timeout=PATIENCE_S)
    assert [result.status for result in answer.results] == [pb.OK, pb.INVALID]
    assert failure(stub.Query, read(SMALL, pipeline="notes\0x")).code() == Code.NOT_FOUND


@pytest.mark.parametrize("name", ["é" * 200, "x" + "é" * 200, "€" * 100])
def test_a_message_that_quotes_a_long_name_is_still_utf8(stream, name):
    writes = [{"fields": [{"integer": 1}, {"name": name, "integer": 1}]}]
    stream.send(updates=[{"tag": 1, "pipeline": "notes", "writes": writes}])
    stream.send(queries=[read(SMALL, pipeline=name, tag=2)])
    answers, code = stream.finish()
    assert code == Code.OK
    by_tag = {answer.tag: answer for answer in answers}
    assert (by_tag[1].results[0].status, by_tag[2].status) == (pb.INVALID, pb.NOT_FOUND)


def test_a_write_whose_deadline_passes_in_the_queue_is_dropped(stub, db, new_id):
    key = new_id()
    with blocked(db, stub, new_id()):
        try:
            answer = stub.Update(write("gated", key), timeout=0.3)
        except grpc.RpcError as error:
            assert error.code() == Code.DEADLINE_EXCEEDED
        else:
            assert answer.results[0].status == pb.TIMEOUT
        time.sleep(SETTLE_S)
    assert_never_written(db, stub, key, new_id())


def test_a_cancelled_call_or_stream_is_dropped_from_the_queue(stub, stream, db, new_id):
    keys = [new_id(), new_id()]
    with blocked(db, stub, new_id()):
        call = stub.Update.future(write("gated", keys[0]))
        stream.send(updates=[write("gated", keys[1])])
        time.sleep(SETTLE_S)
        assert call.cancel()
        assert stream.responses.cancel()
        time.sleep(SETTLE_S)
    for key in keys:
        assert_never_written(db, stub, key, new_id())


def test_a_stream_answers_out_of_order_and_times_each_request_alone(stub, stream, db, new_id):
    with blocked(db, stub, new_id()):
        stream.send(updates=[write("gated", new_id(), tag=1)])
        stream.send(updates=[write("gated", new_id(), tag=2, timeout_ms=50)])
        [early] = next(stream.responses).answers
        assert (early.tag, early.results[0].status) == (2, pb.TIMEOUT)
        stream.half_close()
    [late], code = drain(stream.responses)
    assert (late.tag, late.results[0].status, code) == (1, pb.OK, Code.OK)


def test_a_failed_request_leaves_its_stream_open(stream):
    no_value = read(tag=2, keys=[{"fields": [{"name": "id"}]}])
    stream.send(queries=[read(SMALL, tag=1, pipeline="nowhere"), no_value])
    stream.send()
    stream.send(queries=[read(SMALL, tag=3)])
    answers, code = stream.finish()
    assert {one.tag: one.status for one in answers} == {1: pb.NOT_FOUND, 2: pb.INVALID, 3: pb.OK}
    assert code == Code.OK


def test_a_broken_message_ends_a_stream_after_its_answers(channel):
    good = pb.StreamRequest(queries=[read(SMALL)]).SerializeToString()
    call = channel.stream_stream(STREAM, response_deserializer=pb.StreamResponse.FromString)
    [answer], code = drain(call(iter([good, b"\xff"]), timeout=PATIENCE_S))
    assert (body_of(answer), code) == ("one", Code.INVALID_ARGUMENT)


def test_one_message_may_hold_more_than_a_streams_allowance(stream, db, new_id):
    key, count = new_id(), 40_000
    stream.send(queries=[read(SMALL, tag=tag) for tag in range(count)])
    stream.send(
        updates=[write("notes", key, str(tag), tag=tag) for tag in range(count, count + 50)]
    )
    answers, code = stream.finish()
    assert sorted(answer.tag for answer in answers) == list(range(count + 50))
    assert {answer.results[0].status for answer in answers} == {pb.OK}
    assert db.value("SELECT body FROM notes WHERE id = %s", key) == str(count + 49)
    assert code == Code.OK


def test_large_answers_come_in_messages_that_a_stock_client_takes(stream):
    stream.send(queries=[read(LARGE, tag=tag) for tag in range(200)])
    answers, code = stream.finish()
    assert ([len(body_of(answer)) for answer in answers], code) == ([100_000] * 200, Code.OK)


def test_one_answer_may_be_larger_than_that(server, open_stream):
    with open_channel(server, ("grpc.max_receive_message_length", -1)) as channel:
        stream = open_stream(channel)
        stream.send(queries=[read(*[LARGE] * 100)])
        [answer], code = stream.finish()
    assert (len(answer.results), code) == (100, Code.OK)


def test_a_caller_that_does_not_read_is_not_read_either(server, stub, db, new_id, open_stream):
    key = new_id()
    with open_channel(server, ("grpc.http2.bdp_probe", 0)) as channel:
        slow = open_stream(channel)
        slow.send(queries=[read(LARGE)] * 200)
        assert len(next(slow.responses).answers) > 0
        time.sleep(SETTLE_S)
        slow.send(updates=[write("notes", key, "late")])
        time.sleep(SETTLE_S)
        assert body_of(stub.Query(read(SMALL), timeout=PATIENCE_S)) == "one"
        assert db.sql("SELECT 1 FROM notes WHERE id = %s", key) == []
        assert slow.finish()[1] == Code.OK
    assert db.value("SELECT body FROM notes WHERE id = %s", key) == "late"


def test_answers_past_the_cap_on_unread_ones_are_overloaded(stream):
    stream.send(queries=[read(LARGE)] * 4000)
    time.sleep(2 * SETTLE_S)
    stream.half_close()
    statuses = [answer.status for response in stream.responses for answer in response.answers]
    assert (len(statuses), set(statuses)) == (4000, {pb.OK, pb.OVERLOADED})


def test_frequent_pings_are_all_answered(server):
    def frame(kind, payload=b""):
        return len(payload).to_bytes(3, "big") + bytes([kind]) + bytes(5) + payload

    settings, ping, goaway, ack = 4, 6, 7, 1
    host, port = server.grpc.split(":")
    with socket.create_connection((host, int(port)), PATIENCE_S) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settings))
        incoming = connection.makefile("rb")
        for _ in range(10):
            connection.sendall(frame(ping, bytes(8)))
            head = bytes(9)
            while (head[3], head[4]) != (ping, ack):
                head = incoming.read(9)
                incoming.read(int.from_bytes(head[:3], "big"))
                assert head[3] != goaway


def test_our_client_ignores_a_proxy_in_the_environment(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = os.environ | {"grpc_proxy": proxy, "no_grpc_proxy": "", "no_proxy": ""}
        command = [binary("carpool"), "--grpc", server.grpc, "get", "notes", str(SMALL)]
        assert subprocess.check_output(command, env=env, timeout=PATIENCE_S) == b'"one"\n'


def test_a_port_in_use_stops_start_up(server, db):
    config = CONFIG + f"listen: {{grpc: '{server.grpc}', http: off, shm: off}}\n"
    assert f"gRPC cannot listen on {server.grpc}" in startup_error(config, db.conninfo)


def test_shutdown_delivers_what_was_admitted(start_server, db, new_id, open_stream):
    server = start_server(CONFIG)
    with open_channel(server) as channel:
        stream, idle = open_stream(channel), open_stream(channel)
        with blocked(db, pb_grpc.CarpoolStub(channel), new_id()):
            stream.send(updates=[write("gated", new_id(), tag=1)], queries=[read(SMALL, tag=2)])
            assert [answer.tag for answer in next(stream.responses).answers] == [2]
            server.process.send_signal(signal.SIGTERM)
            assert next(stream.responses).closing
            assert drain(idle.responses) == ([], Code.UNAVAILABLE)
        [answer], code = drain(stream.responses)
        assert (answer.tag, answer.results[0].status, code) == (1, pb.OK, Code.UNAVAILABLE)
        server.wait_for_exit()


def test_a_caller_that_never_reads_does_not_hold_up_shutdown(start_server, open_stream):
    server = start_server(CONFIG)
    with open_channel(server, ("grpc.http2.bdp_probe", 0)) as channel:
        stream = open_stream(channel)
        stream.send(queries=[read(LARGE)] * 200)
        next(stream.responses)
        server.stop()
        assert drain(stream.responses)[1] == Code.UNAVAILABLE
