"""Traces, as a collector receives them. Stopping a server flushes them, so each test does."""

import contextlib
import random
import socket
import time

import pytest
from doors import CallError, Write, statuses
from doors.c_client import QUERY, encode_key
from harness.collector import Collector
from harness.metrics import Metrics, http_get
from harness.server import startup_error
from harness.stubs import pb
from harness.support import PATIENCE_S, wait_until

SCHEMA = """
CREATE TABLE notes (id text PRIMARY KEY, body text CHECK (body NOT LIKE '%refused'));
INSERT INTO notes VALUES ('one', 'text');
"""
CONFIG = """
pipelines:
  notes: {table: notes}
  small: {table: notes, batch_size: 10}
  full: {table: notes, batch_size: 200, max_delay: 25s}
  slow:
    params: {seconds: float8}
    query: SELECT b.n, 1 AS one FROM batch b, pg_sleep(b.seconds)
"""
DIRECT = {"no_proxy": "*"}
PROMPTLY = {"OTEL_BSP_SCHEDULE_DELAY": "0"}
PARENT = "b7ad6b7169203331"
IDS = random.Random(4)


def new_trace():
    return IDS.randbytes(16).hex()


def header(trace, flags="01"):
    return f"00-{trace}-{PARENT}-{flags}"


def read(traceparent="", key="one"):
    keys = [{"fields": [{"text": key}]}]
    return pb.QueryRequest(pipeline="notes", keys=keys, traceparent=traceparent)


def send_together(door, **requests):
    """Sends lists of requests as one message of a stream, and waits for every answer."""
    responses = door.stub.Stream(iter([pb.StreamRequest(**requests)]), timeout=PATIENCE_S)
    answers = [answer for response in responses for answer in response.answers]
    assert [answer.status for answer in answers] == [pb.OK] * sum(map(len, requests.values()))


@pytest.fixture
def collector(cleanup):
    return cleanup.enter_context(contextlib.closing(Collector()))


@pytest.fixture
def start(collector, start_server, connect):
    def start(**env):
        server = start_server(f"traces: {collector.url}\n{CONFIG}", env=DIRECT | env)
        return server, connect(server)

    return start


def test_every_door_carries_the_callers_trace(start, collector, connect):
    server, door = start()
    ways = ["grpc metadata", "grpc field", "grpc stream", "grpc client", "shm client", "http"]
    traces = {way: new_trace() for way in ways}
    door.stub.Query(read(), metadata=[("traceparent", header(traces["grpc metadata"]))])
    door.stub.Query(read(header(traces["grpc field"])))
    send_together(door, queries=[read(header(traces["grpc stream"]))])
    for name in ("grpc", "shm"):
        client = connect(server, f"c_{name}")
        traceparent = header(traces[f"{name} client"])
        client.receive(client.send(QUERY, "notes", [encode_key("one")], traceparent=traceparent))
    http_get(server, "/notes/one", {"Traceparent": header(traces["http"])})
    server.stop()

    calls = [span for span in collector.spans("server") if span.name == "query notes"]
    seen = [(span.trace_id, span.parent_id, span.attributes["carpool.door"]) for span in calls]
    assert seen == [(traces[way], PARENT, way.split()[0]) for way in ways]


def test_a_call_covers_its_batch_and_the_batch_its_database_time(start, collector):
    server, door = start()
    before_ns = time.time_ns()
    assert door.get("slow", "0.1") == {"one": 1}
    after_ns = time.time_ns()
    server.stop()

    [call], [batch], [database] = map(collector.spans, ["server", "consumer", "client"])
    names = ["query slow", "batch read slow", "postgresql read slow"]
    assert [call.name, batch.name, database.name] == names
    assert (call.parent_id, batch.parent_id) == ("", "")
    assert batch.trace_id != call.trace_id
    assert (database.trace_id, database.parent_id) == batch.context
    assert (batch.links, call.links) == ([call.context], [batch.context])
    times = [call.start_ns, batch.start_ns, database.start_ns]
    times += [database.end_ns, batch.end_ns, call.end_ns]
    assert times == sorted(times)
    assert before_ns - 10**9 < call.start_ns < call.end_ns < after_ns + 10**9
    assert call.end_ns - call.start_ns >= 10**8
    assert call.attributes == {
        "carpool.pipeline": "slow",
        "carpool.items": 1,
        "carpool.door": "grpc",
        "carpool.status": "OK",
        "carpool.queue_wait_us": (batch.start_ns - call.start_ns) // 1000,
    }
    assert database.attributes["db.system.name"] == "postgresql"
    assert call.resource["service.name"] == "carpool"


def test_links_name_each_call_once_and_are_bounded(start, collector):
    server, door = start()
    door.query("small", [str(key) for key in range(100)])
    writes = [[{"fields": [{"name": "id", "text": f"rider {n}"}]}] for n in range(200)]
    send_together(door, updates=[pb.UpdateRequest(pipeline="full", writes=one) for one in writes])
    server.stop()

    long_call, *riders = collector.spans("server")
    *small_batches, full_batch = collector.spans("consumer")
    assert [batch.links for batch in small_batches] == [[long_call.context]] * 10
    assert (len(long_call.links), long_call.dropped_links) == (4, 6)
    assert (len(set(full_batch.links)), full_batch.dropped_links) == (128, 72)
    assert set(full_batch.links) < {rider.context for rider in riders}
    assert full_batch.attributes["carpool.items"] == 200
    assert len({span.span_id for span in collector.spans()}) == len(collector.spans())


def test_failures_show_without_keys_or_values(start, collector):
    server, door = start()
    assert door.put("notes", {"id": "secret key", "body": "secret refused"}).status == "INVALID"
    with pytest.raises(CallError):
        door.get("secret pipeline", "secret key")
    assert statuses(door.update("full", [Write({"id": "late"})], timeout_s=0.05)) == ["TIMEOUT"]
    server.stop()

    calls = collector.spans("server")
    assert [(span.name, span.attributes["carpool.status"], span.failed) for span in calls] == [
        ("update notes", "INVALID", False),
        ("query", "NOT_FOUND", False),
        ("update full", "TIMEOUT", True),
    ]
    refused = collector.spans("client")[0]
    assert (refused.failed, refused.attributes["db.response.status_code"]) == (True, "23514")
    assert not any(b"secret" in post.body for post in collector.posts)


LOW, HIGH = "ab" * 8 + "10" * 8, "ab" * 8 + "f0" * 8
SAMPLERS = {
    # The parents followed, and the least and the most traced of 1,000 calls with no valid parent.
    "parentbased_always_on": ([(LOW, "01"), (HIGH, "01")], 1000, 1000),
    "parentbased_traceidratio": ([(LOW, "01"), (HIGH, "01")], 150, 350),
    "traceidratio": ([(LOW, "01"), (LOW, "00")], 150, 350),
    "always_off": ([], 0, 0),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_sampler_decides(start, collector, sampler):
    server, door = start(OTEL_TRACES_SAMPLER=sampler, OTEL_TRACES_SAMPLER_ARG="0.25")
    parents = [(trace, flags) for trace in (LOW, HIGH) for flags in ("01", "00")]
    for number, (trace, flags) in enumerate(parents, 1):
        door.stub.Query(read(f"00-{trace}-{number:016x}-{flags}"))
    send_together(door, queries=[read(), read(header("0" * 32))] * 500)
    server.stop()

    followed, least, most = SAMPLERS[sampler]
    calls = collector.spans("server")
    assert [parents[int(span.parent_id, 16) - 1] for span in calls if span.parent_id] == followed
    assert least <= len({span.trace_id for span in calls if not span.parent_id}) <= most
    assert all(batch.links for batch in collector.spans("consumer"))


def test_the_variables_alone_turn_it_on(start_server, connect, collector):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{collector.url}/otlp/",
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20secret",
        "OTEL_SERVICE_NAME": "gateway",
        "OTEL_RESOURCE_ATTRIBUTES": "zone=z%C3%BCrich",
    }
    server = start_server(CONFIG, env=DIRECT | PROMPTLY | env)
    connect(server).get("notes", "one")
    wait_until(lambda: Metrics(server).total("carpool_spans_exported_total") == 3, "the export")

    post = collector.posts[0]
    assert post.path == "/otlp/v1/traces"
    assert post.headers["Content-Type"] == "application/x-protobuf"
    assert post.headers["Authorization"] == "Bearer secret"
    resource = collector.spans()[0].resource
    assert (resource["service.name"], resource["zone"]) == ("gateway", "zürich")
    assert "secret" not in server.log


def test_a_wrong_setting_stops_start_up(db, collector):
    config = f"traces: {collector.url}\n{CONFIG}"
    said = startup_error(config, db.conninfo, env={"OTEL_TRACES_SAMPLER": "sometimes"})
    assert "OTEL_TRACES_SAMPLER must be always_on" in said


def test_a_busy_collector_is_asked_again_and_one_that_refuses_is_not(start, collector):
    collector.statuses = [401, 503]
    server, door = start(OTEL_BSP_MAX_EXPORT_BATCH_SIZE="3", OTEL_BSP_SCHEDULE_DELAY="60000")
    door.get("notes", "one")
    door.get("notes", "one")
    wait_until(lambda: "again" in server.log, "the collector to recover")
    server.stop()

    refused, busy, taken = (post.body for post in collector.posts)
    assert refused != busy == taken
    assert "it answered HTTP 401" in server.log


def test_a_hanging_collector_holds_up_neither_callers_nor_shutdown(start, collector):
    collector.answering.clear()
    server, door = start(OTEL_EXPORTER_OTLP_TIMEOUT="0", OTEL_BSP_MAX_QUEUE_SIZE="50", **PROMPTLY)
    door.get("notes", "one")
    wait_until(lambda: collector.posts, "the first export")
    send_together(door, queries=[read()] * 1000)
    assert Metrics(server).total("carpool_spans_dropped_total") >= 950
    server.stop()
    assert len(collector.posts) == 1


def test_a_plug_ins_run_is_not_called_a_trip_to_postgresql(collector, start_server, connect):
    config = f"traces: {collector.url}\npipelines: {{matrices: {{plugin: determinant.so}}}}"
    server = start_server(config)
    assert connect(server, "http").request("POST", "/matrices/query", "[[[[2]]]]").code == 200
    server.stop()
    (batch,), (run,) = collector.spans("consumer"), collector.spans("internal")
    assert (run.name, run.parent_id) == ("plugin read matrices", batch.span_id)
    assert "db.system.name" not in run.attributes
    assert collector.spans("client") == []


def test_a_collector_on_loopback_is_reached_without_the_proxy(start, collector, cleanup):
    proxy = cleanup.enter_context(contextlib.closing(Collector()))
    server, door = start(http_proxy=proxy.url, no_proxy="", NO_PROXY="")
    door.get("notes", "one")
    server.stop()
    assert [span.name for span in collector.spans("server")] == ["query notes"]
    assert proxy.posts == []


def test_a_dead_collector_is_logged_without_its_password(start_server, connect, cleanup):
    not_listening = cleanup.enter_context(socket.socket())
    not_listening.bind(("127.0.0.1", 0))
    url = f"http://me:secret@127.0.0.1:{not_listening.getsockname()[1]}"
    server = start_server(f"traces: {url}\n{CONFIG}", env=DIRECT | PROMPTLY)
    door = connect(server)
    door.get("notes", "one")
    wait_until(lambda: Metrics(server).total("carpool_spans_failed_total"), "the export to fail")
    assert door.get("notes", "one") == {"id": "one", "body": "text"}
    server.stop()
    assert server.log.count("cannot export traces to http://127.0.0.1:") == 1
    assert "secret" not in server.log
