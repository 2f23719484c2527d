"""The shared-memory door, with clients that misbehave beside one that must not notice."""

import contextlib
import os
import random
import re
import resource
import signal
import stat
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import ring
from harness.ring import QUERY, UPDATE, RingClient, request
from harness.server import startup_error
from harness.support import wait_until

MIB = 1 << 20
SMALL, PAGE, LARGE = 1, 2, 3
SCHEMA = f"""
    CREATE TABLE notes (id bigint PRIMARY KEY, body text);
    INSERT INTO notes VALUES
        ({SMALL}, 'small'), ({PAGE}, repeat('p', 4096)), ({LARGE}, repeat('l', {MIB}));
"""
CONFIG = "pipelines: {notes: {table: notes}, prices: {table: notes}}\n"
NOBODY = 65534
DESCRIBE = 2


def read(tag, *keys):
    return request(tag, QUERY, "notes", *({"": key} for key in keys))


def write(tag, key, body):
    return request(tag, UPDATE, "notes", {"id": key, "body": body})


def assert_served(client):
    assert client.call(read(99, SMALL)) == ring.Answer(99, "OK", [{"id": SMALL, "body": "small"}])


def segments(server):
    """The resident KiB of each segment that the server has mapped."""
    maps = Path(f"/proc/{server.process.pid}/smaps").read_text()
    return [int(size) for size in re.findall(r"memfd:carpool.*?\nRss: +(\d+)", maps, re.DOTALL)]


def client_sockets(server):
    """The server's ends of its clients' connections bear the listener's path."""
    return Path("/proc/net/unix").read_text().count(f" {server.shm}\n") - 1


def listening_on(path, mode="0600"):
    return CONFIG + f"listen: {{grpc: off, http: off, shm: '{path}', shm_mode: {mode}}}\n"


@pytest.fixture
def attach(cleanup):
    return lambda server, **options: cleanup.enter_context(
        contextlib.closing(RingClient(server.shm, **options))
    )


@pytest.fixture
def bystander(server):
    """Is served before and after the test. Once all have left, nothing of theirs may remain."""
    with contextlib.closing(RingClient(server.shm)) as client:
        assert_served(client)
        yield client
        assert_served(client)
    wait_until(lambda: not segments(server) and not client_sockets(server), "all to be freed")
    links = subprocess.run(["ls", "-l", f"/proc/{server.process.pid}/fd"], capture_output=True)
    assert b"socket:" in links.stdout
    assert b"memfd:" not in links.stdout


@pytest.fixture
def client(server, bystander):
    with contextlib.closing(RingClient(server.shm)) as client:
        yield client


def test_more_calls_than_the_rings_hold_are_each_answered_once(client):
    for tag in range(20_000):
        client.queue(read(tag, SMALL))
    answers = [client.receive() for _ in range(20_000)]
    assert sorted(answer.tag for answer in answers) == list(range(20_000))
    assert {answer.status for answer in answers} == {"OK"}


def test_a_request_of_exactly_the_limit_crosses_and_one_more_byte_is_refused(client, new_id):
    key = new_id()
    body = random.Random(1).randbytes(8 * MIB).hex()[len(write(0, key, "")) :]
    assert client.call(write(1, key, body)) == ring.Answer(1, "OK", [])
    assert client.call(write(2, key, body + "x")) == ring.Answer(2, "TOO_LARGE", [])
    intact = client.call(read(3, key)).rows == [{"id": key, "body": body}]
    assert intact


def test_an_answer_near_the_limit_crosses(client):
    answer = client.call(read(1, *[LARGE] * 63))
    assert answer.status == "OK"
    assert [row["body"].count("l") for row in answer.rows] == [MIB] * 63


@pytest.mark.parametrize(
    ("record", "tag"),
    [(b"", 0), (b"short", 0), (read(5, SMALL)[:-1], 5), (read(5, SMALL)[:20], 5)],
    ids=["empty", "no header", "cut item", "cut pipeline"],
)
def test_a_broken_record_is_invalid_and_the_ring_goes_on(client, record, tag):
    assert client.call(record) == ring.Answer(tag, "INVALID", [])
    assert_served(client)


@pytest.mark.parametrize("cursor", [0, 1 << 40, 1001], ids=["zeroed", "far ahead", "unaligned"])
def test_a_bad_request_cursor_drops_the_client(server, client, cursor):
    assert_served(client)
    client.store(ring.REQUESTS_WRITTEN, cursor)
    client.ring()
    wait_until(client.has_hung_up, "the hang-up")
    wait_until(lambda: "cursor is out of range" in server.log, "the log line")


def test_a_bad_answer_cursor_drops_the_client(client):
    client.store(ring.ANSWERS_READ, 1 << 40)
    client.send(read(1, LARGE))
    wait_until(client.has_hung_up, "the hang-up")


@pytest.mark.parametrize("seed", range(6))
def test_rubbish_in_a_segment_harms_nobody_else(client, bystander, seed):
    chance = random.Random(seed)
    for tag in range(500):
        record = bytearray(read(tag, SMALL, PAGE))
        record[chance.randrange(len(record))] = chance.randrange(256)
        client.queue(bytes(record))
    client.push()
    for reach in [16 << 10] * 2000 + [2048] * 200:  # the records as they are read, then the cursors
        client.segment[chance.randrange(reach // 4, reach)] = chance.randrange(256)
    client.ring()
    assert_served(bystander)
    client.segment[:] = chance.randbytes(len(client.segment))
    client.ring()


def test_a_segment_cannot_be_truncated(client):
    with pytest.raises(PermissionError):
        os.ftruncate(client.descriptors[0], 0)
    assert_served(client)


def test_a_client_that_stops_reading_is_held_back_and_loses_nothing(client, bystander):
    for tag in range(2000):
        client.queue(read(tag, PAGE))
    wait_until(client.all_is_taken, "the reads to be taken")

    def is_held_back():
        client.send(read(1 << 32, SMALL))
        probes.append(1 << 32)
        for _ in range(5):
            assert_served(bystander)
        return not client.all_is_taken()

    probes = []
    wait_until(is_held_back, "back-pressure")
    answers = [client.receive() for _ in range(2000 + len(probes))]
    assert sorted(answer.tag for answer in answers) == [*range(2000), *probes]
    assert {answer.status for answer in answers} == {"OK"}


def test_past_the_hard_cap_unread_answers_become_overloaded(client, bystander, db):
    with db.holding("LOCK TABLE notes"):
        for tag in range(100):
            client.queue(read(tag, LARGE))
        wait_until(client.all_is_taken, "the reads to be taken")
    wait_until(lambda: client.load(ring.ANSWERS_WRITTEN), "the first answer")
    for _ in range(5):
        assert_served(bystander)
    statuses = [client.receive().status for _ in range(100)]
    assert set(statuses) == {"OK", "OVERLOADED"}
    assert statuses.count("OK") >= 64


def test_the_doors_budget_bounds_unread_answers_and_is_taken_back_from_the_stalled(
    start_server, attach, db
):
    server = start_server(CONFIG)
    bystander = attach(server)
    stalled = [attach(server) for _ in range(8)]
    with db.holding("LOCK TABLE notes"):  # so that most are answered in one go
        for client in stalled:
            client.send(read(1, *[LARGE] * 40))
            wait_until(client.all_is_taken, "the read to be taken")
    wait_until(lambda: sum(client.sip() for client in stalled) == len(stalled), "the answers")
    # Only six answers fit in 256 MiB, so the last clients have a short one.
    refused = min(stalled, key=lambda client: client.load(ring.ANSWERS_WRITTEN))
    assert refused.receive().status == "OVERLOADED"
    assert_served(bystander)
    wait_until(lambda: bystander.call(read(3, LARGE)).status == "OK", "the budget to come back")
    wait_until(lambda: "dropped a stalled shared-memory client" in server.log, "the warning")


def spend_budget(server, attach):
    """Gives clients that have each begun a record of the largest size."""
    starters = [attach(server) for _ in range(16)]
    for client in starters:
        client.unsent += (16 * MIB).to_bytes(4, sys.byteorder)
        wait_until(client.all_is_taken, "a record to be begun")
    return starters


def test_unfinished_requests_count_against_the_budget(start_server, attach, db, new_id):
    server = start_server(CONFIG)
    bystander = attach(server)
    starters = spend_budget(server, attach)
    key = new_id()
    assert bystander.call(write(1, key, "x" * MIB)) == ring.Answer(1, "OVERLOADED", [])
    assert db.value(f"SELECT count(*) FROM notes WHERE id = {key}") == 0
    assert bystander.call(write(2, key, "small")).status == "OK"
    assert bystander.call(read(2, *[PAGE] * 20)).status == "OK"  # it fits the ring
    starters[0].close()
    wait_until(lambda: bystander.call(write(3, key, "x" * MIB)).status == "OK", "room")


def test_with_the_budget_spent_a_writes_status_is_still_true(start_server, attach, db, new_id):
    server = start_server(
        """
        pipelines:
          notes: {table: notes}
          loud:
            params: {id: bigint}
            key: [id]
            command: >
              WITH added AS (INSERT INTO notes SELECT id FROM batch)
              SELECT n, repeat('x', 2 << 20) AS text FROM batch
        """
    )
    client = attach(server)
    spend_budget(server, attach)
    loud, listed = new_id(), [{"id": new_id()} for _ in range(1000)]
    answer = client.call(request(1, UPDATE, "loud", {"id": loud}, returning=True))
    assert answer == ring.Answer(1, "OK", [])
    assert client.call(request(2, UPDATE, "notes", *listed)).status == "OVERLOADED"
    assert db.sql("SELECT id FROM notes WHERE id >= %s", loud) == [(loud,)]


def test_an_unknown_op_is_invalid_and_writes_nothing(client, db, new_id):
    key = new_id()
    record = bytearray(write(1, key, "body"))
    record[len(request(1, UPDATE, "notes"))] = 99
    assert client.call(record).status == "INVALID"
    assert db.sql("SELECT id FROM notes WHERE id = %s", key) == []


def test_a_crowd_that_floods_is_held_to_equal_shares_and_loses_nothing(server, bystander, db):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(contextlib.closing(RingClient(server.shm))) for _ in range(8)]
        with db.holding("LOCK TABLE notes"):
            for client in crowd:
                for tag in range(24):
                    client.queue(request(tag, UPDATE, "notes", {"id": -1, "body": "x" * MIB}))

            def taken_mib():
                for client in crowd:
                    client.push()
                bystander.call(request(0, DESCRIBE, "notes"))
                return sum(client.load(ring.REQUESTS_READ) for client in crowd) / MIB

            wait_until(lambda: taken_mib() >= 64, "the shared part to fill")
            assert max(taken_mib() for _ in range(50)) < 64 + 2 * len(crowd)
            for client in crowd[1:]:
                client.close()
        assert {crowd[0].receive().status for _ in range(24)} == {"OK"}


def test_a_token_that_does_not_follow_its_size_is_hung_up_on(server, bystander):
    for size in (10, 1 << 20):
        with ring.dial(server.shm) as connection:
            connection.send(struct.pack("=8sII", b"CARPOOL", ring.LAYOUT_VERSION, size))
            assert connection.recv(16) == b""


def test_a_killed_client_leaves_nothing_behind(server, client, bystander, db, new_id):
    key = new_id()
    assert client.call(write(1, key, "before")).status == "OK"
    with db.holding(f"UPDATE notes SET body = 'held' WHERE id = {key}"):
        before = client.load(ring.ANSWERS_WRITTEN)
        client.send(read(2, LARGE, LARGE))  # more than the ring, but too little for back-pressure
        wait_until(lambda: client.load(ring.ANSWERS_WRITTEN) > before, "the answer to begin")
        client.send(write(3, key, "in flight"))
        client.queue(write(4, key, "x" * MIB))
        del client.unsent[MIB // 2 :]
        wait_until(client.all_is_taken, "half a record to be taken")
        heir = subprocess.Popen(["sleep", "60"], pass_fds=[client.socket.fileno()])
        client.close()
        assert_served(bystander)
        assert len(segments(server)) == 2
        heir.kill()
        heir.wait()
        wait_until(lambda: len(segments(server)) == 1, "the segment to be freed")
    assert bystander.call(write(5, key, "after")).status == "OK"
    assert db.value(f"SELECT body FROM notes WHERE id = {key}") == "after"


def test_quiet_clients_occupy_a_few_pages_and_are_not_polled(server, bystander):
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(contextlib.closing(RingClient(server.shm))) for _ in range(50)
        ]
        for _ in range(12):
            for client in clients:
                client.send(read(1, PAGE))
            assert {client.receive().status for client in clients} == {"OK"}
        assert max(segments(server)) <= 40
        wait_until(lambda: all(c.load(ring.SERVER_SLEEPS) for c in clients), "all to be parked")


def test_another_layout_version_is_told_ours(server, bystander):
    with contextlib.closing(RingClient(server.shm, version=2)) as client:
        assert (client.verdict, client.server_version) == (ring.WRONG_VERSION, ring.LAYOUT_VERSION)
        assert not client.descriptors


def test_a_stranger_is_hung_up_on(server, bystander):
    with ring.dial(server.shm) as stranger:
        stranger.send(b"GET / HTTP/1.0\r\n")
        assert stranger.recv(16) == b""


def test_a_client_that_never_greets_is_dropped_but_an_idle_one_is_not(server, bystander):
    with ring.dial(server.shm) as silent:
        assert silent.recv(16) == b""


def limit_descriptors(server, count):
    _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (count, hard))


def test_clients_get_half_of_the_descriptors(start_server, attach):
    server = start_server(CONFIG)
    limit_descriptors(server, 128)
    clients = [attach(server) for _ in range(65)]
    assert [client.verdict for client in clients] == [ring.WELCOME] * 64 + [ring.FULL]
    clients[0].close()
    wait_until(lambda: attach(server).verdict == ring.WELCOME, "the place to be free again")
    assert_served(clients[1])


def test_running_out_of_descriptors_only_delays_a_new_client(start_server, attach, background):
    server = start_server(CONFIG)
    early = attach(server)
    assert_served(early)
    limit_descriptors(server, 3)
    late = background(attach, server)
    wait_until(lambda: "cannot accept" in server.log, "the warning")
    assert early.call(b"").status == "INVALID"
    time.sleep(0.3)  # it tries again several times
    assert server.log.count("cannot accept") == 1
    limit_descriptors(server, 1024)
    assert_served(late.result())


def test_shutdown_is_announced_and_waits_for_a_slow_reader(start_server, attach):
    server = start_server(CONFIG)
    client, idle = attach(server), attach(server)
    client.send(read(1, LARGE, LARGE))
    wait_until(lambda: client.load(ring.ANSWERS_WRITTEN), "the answer to begin")
    server.process.send_signal(signal.SIGTERM)
    assert idle.socket.recv(1)
    assert idle.load(ring.DRAINING) == 1
    assert not Path(server.shm).exists()
    client.send(read(2, SMALL))
    time.sleep(0.1)
    assert len(client.receive().rows) == 2
    assert client.receive() == ring.Answer(2, "UNAVAILABLE", [])
    server.wait_for_exit()


def test_a_request_that_crosses_the_news_of_shutdown_is_refused_in_words(start_server, attach):
    server = start_server(CONFIG)
    client = attach(server)
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: client.load(ring.DRAINING), "the news")
    assert client.call(read(1, SMALL)) == ring.Answer(1, "UNAVAILABLE", [])
    server.wait_for_exit()


def test_a_client_that_has_not_greeted_does_not_hold_up_shutdown(start_server):
    server = start_server(CONFIG)
    with ring.dial(server.shm) as silent:
        RingClient(server.shm).close()  # accepted after it
        server.stop()
        assert silent.recv(1) == b""


def test_a_live_socket_is_refused_and_a_stale_one_replaced(start_server, attach, db):
    first = start_server(CONFIG)
    assert stat.S_IMODE(Path(first.shm).stat().st_mode) == 0o600
    assert "another server listens" in startup_error(listening_on(first.shm), db.conninfo)
    assert_served(attach(first))
    first.kill()
    assert Path(first.shm).is_socket()
    assert_served(attach(start_server(listening_on(first.shm))))


def test_a_file_in_the_sockets_place_is_kept(db, tmp_path):
    path = tmp_path / "notes"
    path.write_text("precious")
    assert "not a socket" in startup_error(listening_on(path), db.conninfo)
    assert path.read_text() == "precious"


GREET = """
import socket, struct
connection = socket.socket(socket.AF_UNIX)
connection.connect("socket")
try:
    connection.send(struct.pack("=8sII", b"CARPOOL", 1, 0))
finally:
    print(struct.unpack("=8sII", connection.recv(16))[2])
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a client as another user")
@pytest.mark.parametrize(
    ("mode", "groups", "verdict"),
    [
        ("0600", [os.getegid()], ring.DENIED),
        ("0660", [], ring.DENIED),
        ("0660", [os.getegid()], ring.WELCOME),
        ("0666", [], ring.WELCOME),
    ],
)
def test_the_mode_decides_who_is_admitted(start_server, tmp_path, mode, groups, verdict):
    path = tmp_path / "socket"
    start_server(listening_on(path, mode))
    assert stat.S_IMODE(path.stat().st_mode) == int(mode, 8)
    tmp_path.chmod(0o755)
    path.chmod(0o666)  # leaves the decision to the server's own check
    other_user = {"user": NOBODY, "group": NOBODY, "extra_groups": groups}
    greeted = subprocess.run(
        ["/usr/bin/python3", "-c", GREET], cwd=tmp_path, capture_output=True, **other_user
    )
    assert int(greeted.stdout) == verdict
