"""TLS and mutual TLS on the HTTP door: bad certificates, bad files and rotation."""

import signal
import socket
import ssl
import subprocess
import time

import pytest
from doors import CallError, Tls
from doors.http import assert_door_sleeps, tls_context
from harness.server import startup_error
from harness.support import PATIENCE_S, wait_until

SCHEMA = "CREATE TABLE notes (id bigint PRIMARY KEY, body text);"
CONFIG = """
tls: {cert: %(folder)s/cert, key: %(folder)s/key%(more)s}
listen: {grpc: off, shm: off, http: '127.0.0.1:0'}
pipelines: {notes: {table: notes, returns: body}}
"""


class Files:
    """The files of `tls:`, which a test may rewrite."""

    def __init__(self, folder, certificates):
        self.cert, self.key, self.ca = folder / "cert", folder / "key", folder / "ca"
        self.config = CONFIG % {"folder": folder, "more": ""}
        self.mutual_config = CONFIG % {"folder": folder, "more": f", client_ca: {self.ca}"}
        self.install(certificates.server)
        self.ca.write_bytes(certificates.ca.read_bytes())

    def install(self, pair):
        self.cert.write_bytes(pair.cert.read_bytes())
        self.key.write_bytes(pair.key.read_bytes())


@pytest.fixture
def files(tmp_path, certificates):
    return Files(tmp_path, certificates)


@pytest.fixture
def enter(connect, certificates):
    def open_door(server, pair=None):
        tls = Tls(certificates.ca, pair.cert, pair.key) if pair else Tls(certificates.ca)
        return connect(server, "http", tls=tls)

    return open_door


def dial(server):
    host, _, port = server.http.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE_S)


def shown_name(server, certificates):
    context = tls_context(Tls(certificates.ca))
    with context.wrap_socket(dial(server), server_hostname="localhost") as client:
        return client.getpeercert()["subject"][0][0][1]


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_small_and_large_calls_pass_and_plain_http_does_not(
    start_server, files, enter, connect, new_id
):
    server = start_server(files.config)
    door = enter(server)
    for body in ("small", "é" * (2 << 20)):
        key = new_id()
        assert door.put("notes", {"id": key, "body": body}).status == "OK"
        assert door.get("notes", key) == {"body": body}
    oversized = door.request("POST", "/notes", b" " * (17 << 20))
    assert oversized.problem["code"] == "TOO_LARGE"
    with pytest.raises(CallError):
        connect(server, "http").get("notes", key)


def test_pipelined_requests_and_long_answers_pass_whole(start_server, files, certificates, db):
    db.sql("INSERT INTO notes VALUES (1, repeat('x', 8 << 20))")
    server = start_server(files.config)
    request = "GET %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n"
    requests = request % ("/healthz", "") * 2000 + request % ("/notes/1", "Connection: close\r\n")
    context = tls_context(Tls(certificates.ca))
    options = {"server_hostname": "localhost", "suppress_ragged_eofs": False}
    with context.wrap_socket(dial(server), **options) as client:
        client.sendall(requests.encode())
        received = client.makefile("rb").read()
    assert received.count(b"HTTP/1.1 200 ") == 2001
    assert received.endswith(b'"' + b"x" * (8 << 20) + b'"')


def test_a_request_right_behind_a_change_of_keys_is_answered(start_server, files):
    server = start_server(files.config)
    command = ["openssl", "s_client", "-tls1_3", "-connect", server.http]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE) | {"stderr": subprocess.STDOUT}
    with subprocess.Popen(["timeout", str(PATIENCE_S), *command], bufsize=0, **pipes) as client:
        assert any(b"Verify return code" in line for line in client.stdout)
        server.process.send_signal(signal.SIGSTOP)  # so that one event brings both records
        try:
            client.stdin.write(b"k\n")
            assert any(b"KEYUPDATE" in line for line in client.stdout)
            client.stdin.write(b"GET /healthz HTTP/1.0\r\n\r\n")
            time.sleep(0.1)
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert any(b"HTTP/1.1 200 " in line for line in client.stdout)


def test_any_host_is_served_but_only_its_https_origin(start_server, files, enter):
    door = enter(start_server(files.config))
    origins = {"https://db.example": 200, "http://db.example": 403, "https://shop.example": 403}
    for origin, code in origins.items():
        headers = {"Host": "db.example", "Origin": origin}
        assert door.request("GET", "/_/describe", None, headers).code == code


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_nothing_older_than_tls_1_2_is_spoken(start_server, files, certificates):
    server = start_server(files.config)

    def shake_hands(version):
        context = tls_context(Tls(certificates.ca))
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        context.wrap_socket(dial(server), server_hostname="localhost").close()

    shake_hands(ssl.TLSVersion.TLSv1_2)
    with pytest.raises(OSError, match=r"EOF|reset"):
        shake_hands(ssl.TLSVersion.TLSv1_1)


def test_unfinished_handshakes_cost_no_time_and_do_not_hold_up_shutdown(start_server, files, enter):
    server = start_server(files.config)
    with dial(server), dial(server) as halfway:
        halfway.sendall(b"\x16\x03\x01\x02\x00\x01")
        assert enter(server).request("GET", "/healthz").code == 200
        assert_door_sleeps(server)
        server.stop()


def test_mutual_tls_lets_only_a_good_certificate_write(
    start_server, files, enter, certificates, db, new_id
):
    server = start_server(files.mutual_config)
    note = {"id": new_id(), "body": "signed"}
    for pair, status in [
        (certificates.expired, "UNAVAILABLE"),
        (certificates.foreign, "UNAVAILABLE"),
        (None, "DENIED"),
    ]:
        with pytest.raises(CallError, match=status):
            enter(server, pair).put("notes", note)
    assert db.value(f"SELECT count(*) FROM notes WHERE id = {note['id']}") == 0
    wait_until(lambda: "has expired" in server.log and "did not issue" in server.log, "the causes")
    assert enter(server, certificates.client).put("notes", note).status == "OK"


def test_a_caller_without_a_certificate_reaches_only_the_probes(start_server, files, enter):
    door = enter(start_server(files.mutual_config))
    for path in ("/healthz", "/readyz"):
        assert door.request("GET", path, None, {"Host": "10.1.2.3:5080"}).code == 200
    for path in ("/", "/metrics", "/openapi.json", "/_/describe", "/notes/1", "/healthz/1"):
        assert "client certificate" in door.request("GET", path).problem["detail"]


def test_a_new_pair_is_used_only_once_it_is_whole(start_server, files, enter, certificates):
    server = start_server(files.config)
    earlier = enter(server)
    renewed = certificates.authority.issue("renewed")

    def keeps_the_old_pair(cause):
        assert shown_name(server, certificates) == "server"
        return cause in server.log

    files.cert.write_bytes(renewed.cert.read_bytes())
    wait_until(lambda: keeps_the_old_pair("is not the key of"), "the mismatch to be seen")
    files.key.write_bytes(renewed.key.read_bytes()[:100])
    wait_until(lambda: keeps_the_old_pair("does not hold a whole"), "the half key to be seen")
    files.install(renewed)
    wait_until(lambda: shown_name(server, certificates) == "renewed", "the new pair")
    assert earlier.request("GET", "/healthz").code == 200


def test_a_new_client_ca_replaces_the_old(start_server, files, enter, certificates):
    server = start_server(files.mutual_config)

    def admits(pair):
        try:
            return bool(enter(server, pair).describe())
        except CallError:
            return False

    assert admits(certificates.client)
    files.ca.write_bytes(certificates.foreign_ca.read_bytes())
    wait_until(lambda: admits(certificates.foreign), "the new authority")
    assert not admits(certificates.client)


def test_files_with_a_bom_and_crlf_serve_as_well(start_server, files, enter, certificates):
    for path in (files.cert, files.key, files.ca):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert enter(start_server(files.mutual_config), certificates.client).describe()


BAD_FILES = {
    "a missing certificate": (lambda files, _: files.cert.unlink(), "tls.cert", "No such file"),
    "half a certificate": (lambda files, _: cut_in_half(files.cert), "tls.cert", "whole PEM"),
    "half a chain": (
        lambda files, _: files.cert.write_text(files.cert.read_text() + files.ca.read_text()[:200]),
        "tls.cert",
        "whole PEM",
    ),
    "half a key": (lambda files, _: cut_in_half(files.key), "tls.key", "PEM key"),
    "another's key": (
        lambda files, other: files.key.write_bytes(other.key.read_bytes()),
        "tls.key",
        "is not the key of",
    ),
    "an empty authority": (lambda files, _: files.ca.write_text(""), "tls.client_ca", "whole PEM"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_stops_start_up(db, files, certificates, case):
    spoil, key, cause = BAD_FILES[case]
    spoil(files, certificates.client)
    error = startup_error(files.mutual_config, db.conninfo)
    assert f"carpool.yaml:1: {key}: " in error
    assert cause in error
