"""HTTP clients that crowd, stall, leave or send too much cost the others nothing."""

import contextlib
import http.client
import os
import random
import resource
import select
import signal
import socket
import struct
import subprocess
import time

import pytest
from doors.http import assert_door_sleeps
from harness.server import startup_error
from harness.support import PATIENCE_S, wait_until

SCHEMA = """
CREATE TABLE notes (id bigint PRIMARY KEY, body text);
INSERT INTO notes VALUES (1, 'one'), (2, 'two'), (3, repeat('x', 1 << 20));
"""
CONFIG = """
pipelines:
  notes: {table: notes, returns: body}
  delayed: {table: notes, max_delay: 10m, timeout: 20m}
  held: {table: notes, max_delay: 10m, timeout: 20m}
"""
MIB = 1 << 20


def message(line, body="", **headers):
    headers = {"Host": "localhost", "Content-Length": len(body)} | headers
    lines = [f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", body]).encode()


def announcement(size, **headers):
    """The head of a write, without the body that it promises."""
    return message("POST /notes", **{"Content-Length": size}, **headers)


@pytest.fixture
def dial(cleanup):
    def open_socket(server, first_words=b""):
        host, _, port = server.http.rpartition(":")
        client = cleanup.enter_context(socket.create_connection((host, int(port)), PATIENCE_S))
        client.sendall(first_words)
        return client

    return open_socket


def read_reply(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response.status, response.read()


def read_to_end(client):
    received = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := client.recv(MIB):
            received += piece
    return received


def metric(door, pattern):
    lines = door.request("GET", "/metrics").body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if all(word in line for word in pattern))


def wait_for_delayed_writes(door, count):
    pattern = ("carpool_queue_depth{", 'pipeline="delayed"')
    wait_until(lambda: metric(door, pattern) == count, f"{count} queued writes")


def test_pipelined_requests_are_answered_in_order(server, dial):
    requests = [message(f"GET /notes/{1 + n % 2}") for n in range(500)]
    received = read_to_end(dial(server, b"".join(requests) + message("GET /", Connection="close")))
    assert received.split(b'"')[1:1000:2] == [b"one", b"two"] * 250


def test_expect_is_answered_before_the_body_is_sent(server, dial):
    body = b'{"id":4}'
    client = dial(server, announcement(len(body), Expect="100-continue"))
    assert client.recv(100).startswith(b"HTTP/1.1 100 ")
    client.sendall(body)
    assert read_reply(client) == (204, b"")


@pytest.mark.parametrize("headers", [{}, {"Expect": "100-continue"}], ids=repr)
def test_an_oversized_body_is_refused_unsent(server, dial, headers):
    received = read_to_end(dial(server, announcement(16 * MIB + 1, **headers)))
    assert received.startswith(b"HTTP/1.1 413 ")
    assert b"16 MiB" in received


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_client_that_sends_it_all_first_still_reads_the_refusal(server, connect, is_chunked):
    body = (b" " * MIB for _ in range(17)) if is_chunked else b" " * 17 * MIB
    assert connect(server, "http").request("POST", "/notes", body).problem["code"] == "TOO_LARGE"


@pytest.mark.parametrize(
    "rubbish",
    [
        b"\x16\x03\x01\x02\x00\x01\r\n\r\n",
        b"GET /notes/1 HTTP/9.9\r\n\r\n",
        message("GET /notes/1", Cookie="c" * 20_000),
        message("GET /notes/" + "1" * 20_000),
        announcement("many"),
        b"PUT /notes/1 HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    ],
    ids=["TLS", "version", "long header", "long path", "length", "chunk"],
)
def test_broken_http_ends_only_its_connection(server, dial, rubbish):
    assert read_to_end(dial(server, rubbish))[:10] in (b"", b"HTTP/1.1 4", b"HTTP/1.1 5")
    assert read_reply(dial(server, message("GET /notes/1"))) == (200, b'"one"')


def test_stalled_clients_are_cut_off_and_patient_ones_are_not(server, dial):
    stalls_before = server.log.count("has stalled")
    idle = dial(server, message("GET /notes/1"))
    read_reply(idle)
    waiting = dial(server, message("PUT /delayed/5", "{}"))
    deaf = dial(server, message("POST /notes/query", str([3] * 30)))
    wait_until(lambda: select.select([deaf], [], [], 0)[0], "the long answer to start")
    in_head, in_body = dial(server, b"GET / HTTP/1.1\r\nHo"), dial(server, announcement(100))
    dripping = dial(server, announcement(100_000))

    def drip_until_closed():
        with contextlib.suppress(ConnectionError):
            dripping.send(b" ")
        return select.select([dripping], [], [], 0.2)[0]

    wait_until(drip_until_closed, "the dripping client to be cut off")
    assert read_to_end(in_head) == read_to_end(in_body) == read_to_end(dripping) == b""
    # Its answer counts as moving while the kernel's buffers fill, and to read would revive it.
    wait_until(lambda: server.log.count("has stalled") >= stalls_before + 4, "all four to be cut")
    assert len(read_to_end(deaf)) < 30 * MIB
    idle.sendall(message("GET /notes/2"))
    assert read_reply(idle) == (200, b'"two"')
    assert read_reply(dial(server, message("PUT /_/delay/delayed", '{"delay_us":0}')))[0] == 204
    assert read_reply(waiting) == (204, b"")


def test_a_client_that_leaves_has_its_call_cancelled(start_server, connect, dial, db):
    server = start_server(CONFIG)
    door = connect(server, "http")
    leaver = dial(server, message("PUT /delayed/6", "{}"))
    wait_for_delayed_writes(door, 1)
    leaver.close()
    wait_for_delayed_writes(door, 0)
    server.stop()
    assert db.sql("SELECT 1 FROM notes WHERE id = 6") == []


def test_a_client_that_closes_its_sending_half_has_its_call_cancelled(server, dial, db):
    client = dial(server, message("PUT /held/10", "{}"))
    client.shutdown(socket.SHUT_WR)
    assert read_reply(client)[0] == 504
    assert db.sql("SELECT 1 FROM notes WHERE id = 10") == []


def test_clients_that_vanish_at_any_point_leave_nothing_behind(start_server, dial):
    server = start_server(CONFIG)
    chance = random.Random(1)
    requests = [message("GET /notes/1"), message("GET /notes/3"), message("PUT /notes/7", "{}")]
    requests += [message("PUT /delayed/7", "{}"), announcement(17 * MIB) + b"refused"]

    def count_descriptors():
        return len(os.listdir(f"/proc/{server.process.pid}/fd"))

    before = count_descriptors()
    for _ in range(200):
        request = chance.choice(requests) * chance.randint(1, 2)
        client = dial(server, request[: chance.choice([None, None, len(request) // 2])])
        client.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", chance.randint(0, 1), 0)
        )
        time.sleep(chance.choice([0, 0.002]))
        client.close()
    assert read_reply(dial(server, message("GET /notes/1"))) == (200, b'"one"')
    pool_size = 10
    wait_until(lambda: count_descriptors() <= before + pool_size + 1, "the sockets to be closed")


def spend_the_memory(server, dial):
    hoarders = [dial(server, announcement(16 * MIB)) for _ in range(16)]
    for hoarder in hoarders * 16:  # in turns, or a slow machine would make the first look stalled
        hoarder.sendall(b" " * (MIB - 2_000))

    def has_no_room():
        with dial(server, announcement(MIB, Expect="100-continue")) as client:
            return client.recv(100).startswith(b"HTTP/1.1 429 ")

    wait_until(has_no_room, "memory to run out")
    return hoarders


def test_metrics_have_a_reserve_of_memory_and_it_is_bounded(start_server, dial):
    pipelines = "".join(f"  {'p' * 60}{n}: {{table: notes}}\n" for n in range(100))
    server = start_server(CONFIG + pipelines)
    hoarders = spend_the_memory(server, dial)
    codes = []
    while 429 not in codes and len(codes) < 40:
        hoarders.append(dial(server, message("GET /metrics") * 8))
        codes.append(int(hoarders[-1].recv(12)[-3:]))
    assert (codes[0], codes[-1]) == (200, 429)
    for hoarder in hoarders:
        hoarder.close()


def test_memory_for_large_requests_is_bounded_and_small_ones_still_pass(server, connect, dial):
    ask = connect(server, "http").request
    hoarders = spend_the_memory(server, dial)
    assert ask("GET", "/notes/3").problem["code"] == "OVERLOADED"
    assert ask("GET", "/notes/1").code == 200
    written = ask("PATCH", "/notes/3", "{}", {"Prefer": "return=representation"})
    assert (written.code, written.headers["Carpool-Status"]) == (204, "OK")
    for hoarder in hoarders:
        hoarder.close()
    wait_until(lambda: ask("GET", "/notes/3").code == 200, "the memory to be given back")


def test_thousands_of_connections_get_their_own_answers(start_server, dial, cleanup):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    server = start_server(CONFIG)
    clients = [dial(server, message(f"GET /notes/{1 + n % 2}")) for n in range(2000)]
    assert [read_reply(client)[1] for client in clients] == [b'"one"', b'"two"'] * 1000


def test_a_connection_past_the_limit_is_closed_until_another_leaves(
    start_server, dial, monkeypatch
):
    launch = subprocess.Popen

    def launch_with_400_descriptors(command, **options):
        return launch(["prlimit", "--nofile=400", *command], **options)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", launch_with_400_descriptors)
        server = start_server(CONFIG)
    probe = message("GET /healthz", Connection="close")
    admitted = [dial(server, message("GET /healthz")) for _ in range(300)]
    assert [read_reply(client)[0] for client in admitted] == [200] * 300
    assert read_to_end(dial(server)) == b""
    wait_until(lambda: "it has 300, its limit" in server.log, "the warning")
    admitted[0].close()
    wait_until(lambda: read_to_end(dial(server, probe)), "room for another")


def test_the_door_sleeps_while_clients_idle_and_calls_wait(start_server, dial):
    server = start_server(CONFIG)
    read_reply(dial(server, message("GET /notes/1")))
    dial(server, message("PUT /delayed/8", "{}"))
    assert_door_sleeps(server)


def test_running_out_of_descriptors_only_delays_new_clients(start_server, dial):
    server = start_server(CONFIG)
    pid = server.process.pid
    early = dial(server, message("GET /healthz"))
    read_reply(early)
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    used = {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
    lowest_free = min(set(range(len(used) + 1)) - used)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    late = dial(server, message("GET /notes/2"))
    wait_until(lambda: "cannot accept" in server.log, "the warning")
    assert_door_sleeps(server)
    early.sendall(message("GET /healthz"))
    assert read_reply(early)[0] == 200
    assert server.log.count("cannot accept") == 1
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert read_reply(late) == (200, b'"two"')


def test_shutdown_delivers_admitted_answers(start_server, connect, dial, db):
    server = start_server(CONFIG)
    door = connect(server, "http")
    with db.holding("LOCK TABLE notes"):
        admitted = dial(server, message("GET /notes/1"))
        db.wait_for_backend("Lock")
        dial(server, announcement(100))
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: door.request("GET", "/readyz").code == 503, "shutdown to begin")
    assert read_reply(admitted) == (200, b'"one"')
    server.wait_for_exit()


def is_told_to_close(door):
    written = door.request("PUT", "/notes/9", "{}")
    assert written.code == 204
    return written.headers["Connection"] == "close"


def test_an_old_connection_ends_after_an_answer_and_a_young_one_stays(start_server, connect):
    listen = "listen: {grpc: off, shm: off, http: '127.0.0.1:0', max_connection_age: %s}"
    door = connect(start_server(CONFIG + listen % "300ms"), "http")
    ageless = connect(start_server(CONFIG + listen % "0"), "http")
    wait_until(lambda: is_told_to_close(door), "the connection to age")
    wait_until(lambda: not is_told_to_close(door), "a new connection to be kept")
    assert not is_told_to_close(ageless)


def test_a_draining_server_serves_and_asks_its_clients_to_move_on(start_server, connect):
    server = start_server(CONFIG + "drain_delay: 1m")
    door = connect(server, "http")
    assert not is_told_to_close(door)
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: is_told_to_close(door), "the drain to begin")
    assert door.request("GET", "/readyz").problem["detail"] == "shutting down"
    assert door.request("GET", "/notes/1").body == b'"one"'


def test_a_port_in_use_stops_start_up(server, db):
    config = CONFIG + f"listen: {{grpc: off, shm: off, http: '{server.http}'}}"
    assert f"{server.http}: Address already in use" in startup_error(config, db.conninfo)
