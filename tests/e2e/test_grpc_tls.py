"""TLS on the gRPC door, through grpcio and through our own client, and connections that age."""

import contextlib
import queue
import shutil
import socket
import ssl
import subprocess
import time

import grpc
import pytest
from doors.door import CallError, Tls, Write
from doors.python_grpc import open_channel
from harness.certificates import Pair
from harness.server import Server, startup_error
from harness.stubs import pb, pb_grpc
from harness.support import PATIENCE_S, binary, wait_until

SCHEMA = """
CREATE TABLE notes (id bigint PRIMARY KEY, body text);
CREATE TABLE rising (id bigint PRIMARY KEY, n bigint);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'out of order'; END $$;
CREATE TRIGGER rises BEFORE UPDATE ON rising FOR EACH ROW WHEN (new.n <= old.n)
    EXECUTE FUNCTION refuse();
"""
PIPELINES = "pipelines: {notes: {table: notes, returns: body}, rising: {table: rising}}\n"


def config(pair=None, client_ca=None, age="5m"):
    text = PIPELINES + "listen: {grpc: '127.0.0.1:0', http: off, shm: off, "
    text += f"max_connection_age: {age}}}\n"
    if pair:
        mutual = f", client_ca: {client_ca}" if client_ca else ""
        text += f"tls: {{cert: {pair.cert}, key: {pair.key}{mutual}}}\n"
    return text


@pytest.fixture(scope="module")
def mutual(db, certificates):
    with Server(config(certificates.server, certificates.ca), db.conninfo) as server:
        yield server


def showing(certificates, pair):
    return Tls(certificates.ca, pair.cert, pair.key)


def put_with_cli(server, key, tls, *more):
    flags = ["--tls", "--ca-file", tls.ca] if tls else []
    flags += ["--cert-file", tls.cert, "--key-file", tls.key] if tls and tls.cert else []
    command = [binary("carpool"), "--grpc", server.grpc, *flags, *more]
    command += ["put", "notes", f'{{"id": {key}}}']
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


@pytest.fixture
def writes(db, connect, new_id):
    """Whether a caller gets a write through. Both clients and the table must agree."""

    def attempt(server, tls):
        keys = [new_id(), new_id()]
        verdicts = [False, put_with_cli(server, keys[1], tls).returncode == 0]
        with contextlib.suppress(CallError):
            verdicts[0] = connect(server, tls=tls).put("notes", {"id": keys[0]}).status == "OK"
        verdicts += [bool(db.sql("SELECT 1 FROM notes WHERE id = %s", key)) for key in keys]
        [verdict] = set(verdicts)
        return verdict

    return attempt


def test_a_caller_must_speak_tls_and_trust_the_server(start_server, certificates, writes):
    server = start_server(config(certificates.server))
    assert writes(server, Tls(certificates.ca))
    assert not writes(server, Tls(certificates.foreign_ca))
    assert not writes(server, None)


@pytest.mark.parametrize("name", ["expired", "wrong_host"])
def test_callers_refuse_a_servers_bad_certificate(start_server, certificates, writes, name):
    assert not writes(start_server(config(getattr(certificates, name))), Tls(certificates.ca))


def test_our_client_verifies_the_name_it_is_given(start_server, certificates, new_id):
    server, tls = start_server(config(certificates.wrong_host)), Tls(certificates.ca)
    assert put_with_cli(server, new_id(), tls, "--server-name", "elsewhere.invalid").returncode == 0
    assert put_with_cli(server, new_id(), tls, "--server-name", "other.invalid").returncode != 0


def test_our_client_does_not_trust_a_private_authority_unasked(start_server, certificates, new_id):
    server = start_server(config(certificates.server))
    assert put_with_cli(server, new_id(), None, "--tls").returncode != 0


@pytest.mark.parametrize("name", ["client", "expired", "foreign", None])
def test_mutual_tls_takes_only_a_good_certificate(mutual, certificates, writes, name):
    tls = showing(certificates, getattr(certificates, name)) if name else Tls(certificates.ca)
    assert writes(mutual, tls) == (name == "client")


def test_our_client_names_a_file_that_it_cannot_use(mutual, certificates, tmp_path):
    junk = tmp_path / "junk.pem"
    junk.write_text("not a certificate")
    for path in (junk, tmp_path / "missing.pem"):
        done = put_with_cli(mutual, 1, Tls(path))
        assert done.returncode != 0
        assert str(path) in done.stderr


def test_a_bad_file_stops_start_up(db, certificates, tmp_path):
    good, missing = certificates.server, tmp_path / "missing.pem"
    for pair, culprit in [
        (Pair(missing, good.key), missing),
        (Pair(good.cert, certificates.client.key), certificates.client.key),
    ]:
        assert str(culprit) in startup_error(config(pair), db.conninfo)


def name_served(server, certificates):
    context = ssl.create_default_context(cafile=certificates.ca)
    context.set_alpn_protocols(["h2"])
    host, port = server.grpc.split(":")
    with (
        socket.create_connection((host, int(port)), PATIENCE_S) as plain,
        context.wrap_socket(plain, server_hostname="localhost") as secure,
    ):
        return secure.getpeercert()["subject"][0][0][1]


def test_rotation_waits_for_a_whole_pair(start_server, certificates, connect, tmp_path):
    old, new = certificates.server, certificates.client
    live = Pair(shutil.copy(old.cert, tmp_path / "crt"), shutil.copy(old.key, tmp_path / "key"))
    server = start_server(config(live))
    stream = connect(server, "stream", tls=Tls(certificates.ca))
    assert stream.get("notes", 0) is None

    def old_one_is_kept(count):
        assert name_served(server, certificates) == "server"
        time.sleep(0.1)
        return server.log.count("gRPC keeps") == count

    live.cert.write_text(new.cert.read_text()[:300])
    wait_until(lambda: old_one_is_kept(1), "the half-written certificate to be seen")
    shutil.copy(new.cert, live.cert)
    wait_until(lambda: old_one_is_kept(2), "the mismatched key to be seen")
    shutil.copy(new.key, live.key)
    wait_until(lambda: name_served(server, certificates) == "client", "the new certificate")
    assert stream.get("notes", 0) is None


def test_an_aged_stream_is_asked_to_leave_and_is_still_served(start_server):
    server = start_server(config(age="1s"))
    requests = queue.SimpleQueue()
    with open_channel(server.grpc, None) as channel:
        responses = pb_grpc.CarpoolStub(channel).Stream(iter(requests.get, None), PATIENCE_S)
        try:
            assert next(responses).closing
            time.sleep(0.3)
            requests.put(pb.StreamRequest(describes=[{}]))
        finally:
            requests.put(None)
        [last] = responses
        assert (last.descriptions[0].status, responses.code()) == (pb.OK, grpc.StatusCode.OK)


def callers_ports(server):
    port = f":{int(server.grpc.split(':')[1]):04X}"
    rows = []
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as lines:
            rows += [line.split() for line in lines]
    return {row[2] for row in rows if row[1].endswith(port) and row[3] == "01"}


@pytest.mark.parametrize("name", ["unary", "stream"])
def test_callers_move_on_with_no_failed_call(start_server, connect, db, new_id, name):
    server, key = start_server(config(age="1s")), new_id()
    door, ports, count = connect(server, name), set(), 0
    deadline = time.monotonic() + PATIENCE_S
    while len(ports) < 2:
        assert time.monotonic() < deadline
        count += 1
        [result] = door.update("notes", [Write({"id": key, "body": str(count)})])
        assert result.status == "OK"
        ports |= callers_ports(server)
    assert db.value("SELECT body FROM notes WHERE id = %s", key) == str(count)


def test_our_client_keeps_writes_in_order_as_it_moves_on(start_server, db):
    server = start_server(config(age="1s"))
    command = [binary("carpool"), "--grpc", server.grpc, "put", "rising"]
    ports, count = set(), 0
    deadline = time.monotonic() + PATIENCE_S
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as put:
        while len(ports) < 2 and time.monotonic() < deadline:
            put.stdin.writelines(f'{{"id": {key}, "n": {count}}}\n' for key in range(500))
            count += 1
            ports |= callers_ports(server)
        _, report = put.communicate(timeout=PATIENCE_S)
    assert (len(ports), put.returncode) == (2, 0), report
    assert db.value("SELECT count(*) FROM rising WHERE n = %s", count - 1) == 500


def test_a_slow_write_holds_up_nothing_when_our_client_ages(start_server, connect, db, new_id):
    server, locked, free = start_server(config(age="1s")), new_id(), new_id()
    db.sql("INSERT INTO notes VALUES (%s, 'old')", locked)
    door = connect(server, "c_grpc")
    with db.holding("SELECT FROM notes WHERE id = %s FOR UPDATE", locked):
        slow = door.send_update("notes", [Write({"id": locked, "body": "new"})])
        db.wait_for_backend("Lock")
        ports = callers_ports(server)
        time.sleep(1.3)
        assert door.query("notes", [locked], timeout_s=10)[0].rows == [{"body": "old"}]
        assert door.update("notes", [Write({"id": free})], timeout_s=10)[0].status == "OK"
    assert door.receive(slow)[0].status == "OK"
    assert door.get("notes", locked) == {"body": "new"}
    wait_until(lambda: not ports & callers_ports(server), "the aged connection to be left")


def test_an_aged_stream_is_told_again_when_the_server_stops(start_server):
    server = start_server(config(age="100ms"))
    requests = queue.SimpleQueue()
    with open_channel(server.grpc, None) as channel:
        responses = pb_grpc.CarpoolStub(channel).Stream(iter(requests.get, None), PATIENCE_S)
        try:
            assert next(responses) == pb.StreamResponse(closing=True)
            server.process.terminate()
            assert next(responses) == pb.StreamResponse(closing=True, stopping=True)
        finally:
            requests.put(None)
    server.wait_for_exit()
