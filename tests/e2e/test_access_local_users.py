"""Without `access`, the loopback ports admit only carpoold's own user and root."""

import contextlib
import os
import pwd
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from doors import CallError, Tls
from doors.python_grpc import open_channel
from harness.postgres import unprivileged
from harness.relay import Relay
from harness.server import Server
from harness.stubs import generate
from harness.support import PATIENCE_S, ROOT, binary, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

health, health_grpc = generate(ROOT / "server/front/grpc/health.proto")

SCHEMA = "CREATE TABLE notes (id bigint PRIMARY KEY)"
CONFIG = "pipelines: {notes: {table: notes}}\n"
TCP_DOORS = ["unary", "stream", "c_grpc", "http"]
MAKE_SOCKET = """
import socket, sys
made = socket.socket(int(sys.argv[1]))
socket.send_fds(socket.socket(fileno=0), [b"."], [made.fileno()])
"""


def split(address):
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def connect_as(user, address, source=None):
    """A connection whose socket was made by a process of that user."""
    family = socket.AF_INET6 if address.startswith("[") else socket.AF_INET
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [sys.executable, "-IS", "-c", MAKE_SOCKET, str(int(family))]
        subprocess.run(command, stdin=theirs, user=pwd.getpwnam(user).pw_uid, cwd="/", check=True)
        _, [descriptor], _, _ = socket.recv_fds(ours, 1, 1)
    connection = socket.socket(fileno=descriptor)
    if source:
        connection.bind(source)
    connection.connect(split(address))
    return connection


class RelayOf(Relay):
    """To the server, whoever calls through this is `user`."""

    def __init__(self, user, target):
        self.user = user
        super().__init__(target)

    def _connect(self):
        return connect_as(self.user, self._target)


@pytest.fixture
def seen_by(cleanup):
    """Stands for a server in `connect`, so that the door calls as another user."""

    def relay(user, server, host=None):
        doors = {"grpc": server.grpc, "http": server.http}
        for name, address in doors.items():
            target = f"{host}:{split(address)[1]}" if host else address
            doors[name] = cleanup.enter_context(RelayOf(user, target)).address
        return SimpleNamespace(**doors)

    return relay


@pytest.fixture
def note(db, new_id):
    key = new_id()
    db.sql("INSERT INTO notes VALUES (%s)", key)
    return key


def listening(host="127.0.0.1", more=""):
    return CONFIG + f"listen: {{grpc: '{host}:0', http: '{host}:0', shm: off, {more}}}\n"


def assert_denied(door, note):
    for call in (
        lambda: door.get("notes", note),
        lambda: door.evict("notes"),
        door.describe,
    ):
        with pytest.raises(CallError) as refusal:
            call()
        assert refusal.value.status == "DENIED"
        assert "`listen.trusted_network: true`" in refusal.value.message


def http_status(connection, request):
    connection.sendall(f"{request} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    with connection, connection.makefile("rb") as reply:
        return int(reply.readline().split()[1])


@pytest.mark.parametrize("name", TCP_DOORS)
def test_another_user_is_denied(server, connect, seen_by, db, note, name):
    door = connect(seen_by("nobody", server), name)
    assert_denied(door, note)
    with pytest.raises(CallError, match="DENIED"):
        door.put("notes", {"id": note}, "delete")
    assert connect(server, name).get("notes", note) == {"id": note}


@pytest.mark.parametrize("name", ["unary", "http"])
@pytest.mark.parametrize(
    ("listens_on", "dialled"),
    [("[::1]", "[::1]"), ("127.0.0.1", "[::ffff:127.0.0.1]"), ("[::ffff:127.0.0.1]", "127.0.0.1")],
)
def test_every_kind_of_address(start_server, connect, seen_by, note, name, listens_on, dialled):
    server = start_server(listening(listens_on))
    assert_denied(connect(seen_by("nobody", server, dialled), name), note)
    assert connect(seen_by("root", server, dialled), name).get("notes", note) == {"id": note}


@pytest.mark.parametrize("name", ["unary", "http"])
def test_under_tls(start_server, connect, seen_by, certificates, note, name):
    pair, tls = certificates.server, Tls(certificates.ca)
    server = start_server(CONFIG + f"tls: {{cert: {pair.cert}, key: {pair.key}}}")
    assert_denied(connect(seen_by("nobody", server), name, tls=tls), note)
    assert connect(server, name, tls=tls).get("notes", note) == {"id": note}


def test_probes_and_metrics_stay_open(server, seen_by):
    expected = {"/healthz": 200, "/readyz": 200, "/metrics": 200, "/openapi.json": 403}
    for path, status in expected.items():
        assert http_status(connect_as("nobody", server.http), f"GET {path}") == status
    with open_channel(seen_by("nobody", server).grpc, None) as channel:
        answer = health_grpc.HealthStub(channel).Check(health.HealthCheckRequest(), PATIENCE_S)
    assert answer.status == health.HealthCheckResponse.SERVING


@pytest.mark.parametrize("name", ["unary", "http"])
def test_a_token_or_a_trusted_network_admits_others(
    start_server, connect, seen_by, tmp_path, note, name
):
    trusting = start_server(listening(more="trusted_network: true"))
    assert connect(seen_by("nobody", trusting), name).get("notes", note) == {"id": note}
    (tmp_path / "token").write_text("a-long-token")
    access = f"access: [{{name: app, token_file: {tmp_path}/token, read: [notes]}}]"
    door = connect(seen_by("nobody", start_server(CONFIG + access)), name, token="a-long-token")
    assert door.get("notes", note) == {"id": note}


@contextlib.contextmanager
def suspended(server):
    """So that it accepts a connection only after the block."""
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_caller_that_has_closed_does_not_pass_for_root(start_server, connect, db, note):
    server = start_server(CONFIG)
    with suspended(server), connect_as("nobody", server.http) as connection:
        connection.sendall(f"DELETE /notes/{note} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    connect(server, "http").describe()
    server.stop()  # which finishes whatever it has admitted
    assert db.sql("SELECT id FROM notes WHERE id = %s", note) == [(note,)]


def test_a_caller_that_has_only_finished_sending_is_known(server):
    with suspended(server):
        connection = connect_as("root", server.http)
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        connection.shutdown(socket.SHUT_WR)
    with connection:
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_two_users_on_one_port_are_not_taken_for_each_other(server, connect, cleanup, note):
    other = connect_as("nobody", server.grpc, ("127.0.0.2", 0))
    relay = cleanup.enter_context(Relay(server.grpc))
    relay._connect = lambda: other
    door = connect(SimpleNamespace(grpc=relay.address))
    assert_denied(door, note)
    with connect_as("root", server.grpc, ("127.0.0.3", other.getsockname()[1])) as own:
        assert own.recv(1) == b""
    assert_denied(door, note)


def test_the_servers_own_user_need_not_be_root(db, connect, seen_by, cleanup, monkeypatch, note):
    # That user may have no way to the program's folder, nor to the config's.
    program = cleanup.enter_context(open(binary("carpoold"), "rb")).fileno()  # noqa: SIM115
    popen = subprocess.Popen

    def popen_unprivileged(command, **options):
        os.chmod(os.path.dirname(command[2]), 0o755)
        command[0] = f"/proc/self/fd/{program}"
        return popen(command, pass_fds=[program], **options, **unprivileged())

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", popen_unprivileged)
        server = Server(listening(), db.conninfo)
    cleanup.callback(server.discard)
    wait_until(server.is_ready, "carpoold to start")
    for name in ("unary", "http"):
        for user in ("nobody", "root"):
            assert connect(seen_by(user, server), name).get("notes", note) == {"id": note}
        assert_denied(connect(seen_by("daemon", server), name), note)
