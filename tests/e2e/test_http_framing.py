"""How the HTTP door cuts bytes into requests, and what it refuses to guess at."""

import http.client
import io
import socket
import subprocess

import pytest
from doors.http import Response
from harness.support import PATIENCE_S

SCHEMA = """
CREATE TABLE notes (name text PRIMARY KEY, body text);
INSERT INTO notes VALUES ('a', 'one'), ('é', 'two'), ('long', repeat('x', 100000));
"""
CONFIG = "pipelines: {notes: {table: notes, returns: body}}"
HEAD_LIMIT = 16 << 10

HOST = b"Host: localhost\r\n"
GET = b"GET /notes/a HTTP/1.1\r\n" + HOST
PUT = b"PUT /notes/b HTTP/1.1\r\n" + HOST
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
LAST = GET + b"Connection: close\r\n\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"


def converse(server, sent):
    """All that comes back until the server ends the connection."""
    host, _, port = server.http.rpartition(":")
    with socket.create_connection((host, int(port)), PATIENCE_S) as client:
        client.sendall(sent)
        return client.makefile("rb").read()


def responses(received):
    stream = io.BytesIO(received)
    while line := stream.readline():
        assert line.startswith(b"HTTP/1.1 ")
        headers = http.client.parse_headers(stream)
        body = stream.read(int(headers.get("Content-Length", 0)))
        yield Response(int(line.split()[1]), headers, body)


def padded(size):
    """A read whose line and headers take exactly `size` bytes."""
    return (GET + b"Cookie: ").ljust(size - 4, b"c") + b"\r\n\r\n"


SERVED = {
    "empty lines first": (b"\r\n\n" + GET + b"\r\n", 200),
    "a line end after the body": (PUT + b"Content-Length: 2\r\n\r\n{}\r\n", 204),
    "an empty header": (GET + b"Accept:\r\n\r\n", 200),
    "a body on a read": (GET + b"Content-Length: %d\r\n\r\n" % len(LAST) + LAST, 200),
    "the longest head": (padded(HEAD_LIMIT), 200),
    "chunk extensions": (PUT + CHUNKED + b'1;a=b\r\n{\r\n1;c="d"\r\n}\r\n0\r\n\r\n', 204),
    "a trailer is no header": (PUT + CHUNKED + b'2\r\n{}\r\n0\r\nIf-Match: "9"\r\n\r\n', 204),
    "many small chunks": (PUT + CHUNKED + b"1\r\n \r\n" * 20_000 + b"2\r\n{}\r\n0\r\n\r\n", 204),
    "an upgrade": (GET + UPGRADE + b"\r\n", 200),
    "an upgrade with a body": (PUT + UPGRADE + b"Content-Length: 2\r\n\r\n{}", 204),
    "an Expect without a body": (GET + b"Expect: 100-continue\r\n\r\n", 200),
    "HTTP/1.0 kept alive": (b"GET /notes/a HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", 200),
    "another method": (b"TRACE /notes/a HTTP/1.1\r\n" + HOST + b"\r\n", 405),
    "no path": (b"OPTIONS * HTTP/1.1\r\n" + HOST + b"\r\n", 404),
}


@pytest.mark.parametrize("case", SERVED)
def test_the_next_request_is_found(server, case):
    sent, code = SERVED[case]
    first, last = responses(converse(server, sent + LAST))
    assert (first.code, last.body) == (code, b'"one"')


WRITE = b"PUT /notes/refused HTTP/1.1\r\n" + HOST
CHUNKS = b"2\r\n{}\r\n0\r\n\r\n"
REFUSED = {
    "a NUL in the key": (b"DELETE /notes/a\0b HTTP/1.1\r\n" + HOST + b"\r\n", 400, "percent"),
    "a tab in the key": (b"DELETE /notes/a\tb HTTP/1.1\r\n" + HOST + b"\r\n", 400, "broken HTTP"),
    "UTF-8 in the method": ("GÉT /notes/a HTTP/1.1\r\n".encode() + HOST + b"\r\n", 400, "method"),
    "UTF-8 in the version": ("GET / HTTP/1.1é\r\n".encode() + HOST + b"\r\n", 400, "broken HTTP"),
    "a long path of UTF-8": (b"GET /notes/" + "é".encode() * HEAD_LIMIT, 414, "16 KiB"),
    "a NUL in a header": (GET + b"Authorization: a\0b\r\n\r\n", 400, "broken HTTP"),
    "a made-up method": (b"FETCH /notes/a HTTP/1.1\r\n" + HOST + b"\r\n", 400, "method"),
    "TLS": (b"\x16\x03\x01\x02\x00\x01", 400, "broken HTTP"),
    "HTTP/0.9": (b"GET /notes/a\r\n\r\n", 505, "HTTP/1.1"),
    "HTTP/2.0": (b"GET /notes/a HTTP/2.0\r\n" + HOST + b"\r\n", 505, "HTTP/1.1"),
    "the preface of HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505, "HTTP/1.1"),
    "no Host": (b"GET /notes/a HTTP/1.1\r\n\r\n", 400, "Host"),
    "no Host beside a URL": (b"GET http://localhost/notes/a HTTP/1.1\r\n\r\n", 400, "Host"),
    "two Hosts": (GET + HOST + b"\r\n", 400, "Host"),
    "LF after the first line": (b"GET /notes/a HTTP/1.1\n" + HOST + b"\r\n", 400, "broken HTTP"),
    "LF after a header": (GET + b"X: y\n\r\n", 400, "broken HTTP"),
    "LF after the head": (GET + b"\n", 400, "broken HTTP"),
    "LF after the chunks": (WRITE + CHUNKED + b"2\r\n{}\r\n0\r\n\n", 400, "broken HTTP"),
    "LF after a chunk's size": (WRITE + CHUNKED + b"2\n{}\r\n0\r\n\r\n", 400, "broken HTTP"),
    "CR between headers": (WRITE + b"X:\rx" + CHUNKED + CHUNKS, 400, "broken HTTP"),
    "CR after the head": (WRITE + b"Content-Length: 2\r\n\rx{}", 400, "broken HTTP"),
    "a folded header": (GET + b"X: y\r\n Content-Length: 2\r\n\r\n", 400, "broken HTTP"),
    "a folded length": (WRITE + b"Content-Length:\r\n\t2\r\n\r\n{}", 400, "broken HTTP"),
    "space before a colon": (WRITE + b"Content-Length : 2\r\n\r\n{}", 400, "broken HTTP"),
    "space in a name": (GET + b"X y: z\r\n\r\n", 400, "broken HTTP"),
    "a header without a name": (WRITE + b":Content-Length: 2\r\n\r\n{}", 400, "broken HTTP"),
    "a trailer without a name": (
        WRITE + CHUNKED + CHUNKS[:-2] + b": y\r\n\r\n",
        400,
        "broken HTTP",
    ),
    "CR in a header": (WRITE + b"X: y\rContent-Length: 2\r\n\r\n{}", 400, "broken HTTP"),
    "LF in a chunk extension": (WRITE + CHUNKED + b'2;a="\n"' + CHUNKS[1:], 400, "broken HTTP"),
    "two lengths": (WRITE + b"Content-Length: 2\r\n" * 2 + b"\r\n{}", 400, "Content-Length"),
    "a signed length": (WRITE + b"Content-Length: +2\r\n\r\n{}", 400, "Content-Length"),
    "a length past 64 bits": (WRITE + b"Content-Length: %d\r\n\r\n{}" % (2**64 + 2), 400, "Length"),
    "a length and chunks": (WRITE + b"Content-Length: 2\r\n" + CHUNKED + CHUNKS, 400, "Length"),
    "a length and no coding": (
        WRITE + b"Transfer-Encoding:\r\nContent-Length: 2\r\n\r\n{}",
        400,
        "Transfer-Encoding",
    ),
    "two codings": (WRITE + b"Transfer-Encoding: gzip\r\n" + CHUNKED + CHUNKS, 400, "Transfer"),
    "chunks in HTTP/1.0": (b"PUT /notes/refused HTTP/1.0\r\n" + CHUNKED + CHUNKS, 400, "HTTP/1.1"),
    "a chunk past its size": (WRITE + CHUNKED + b"2\r\n{}xx0\r\n\r\n", 400, "broken HTTP"),
    "a foreign site's body": (
        WRITE + b"Origin: null\r\nContent-Length: 2\r\n\r\n{}",
        403,
        "Origin",
    ),
    "CONNECT": (b"CONNECT localhost:1 HTTP/1.1\r\n" + HOST + b"\r\n", 404, "path"),
    "a head one byte too long": (padded(HEAD_LIMIT + 1), 431, "16 KiB"),
    "a long path": (b"GET /notes/" + b"a" * HEAD_LIMIT, 414, "16 KiB"),
    "a long chunk extension": (
        WRITE + CHUNKED + b"2;" + b"e" * HEAD_LIMIT + CHUNKS[1:],
        431,
        "KiB",
    ),
    "long trailers": (WRITE + CHUNKED + CHUNKS[:-2] + b"X: y\r\n" * 3000 + b"\r\n", 431, "16 KiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_doubtful_request_is_refused_and_nothing_after_it_is_read(server, db, case):
    sent, code, cause = REFUSED[case]
    [refusal] = responses(converse(server, sent + WRITE + CHUNKED + CHUNKS))
    assert (refusal.problem["status"], refusal.headers["Connection"]) == (code, "close")
    assert cause in refusal.problem["detail"]
    assert db.sql("SELECT name FROM notes WHERE name IN ('a', 'refused')") == [("a",)]


@pytest.mark.parametrize(
    ("asked", "answered"),
    [(b"", ["close"]), (b"Connection: keep-alive\r\n", ["keep-alive", "close"])],
)
def test_http_1_0_keeps_its_connection_only_if_it_asks(server, asked, answered):
    received = converse(server, b"GET /notes/a HTTP/1.0\r\n" + asked + b"\r\n" + LAST)
    assert [response.headers["Connection"] for response in responses(received)] == answered


@pytest.mark.parametrize("path", [b"/notes/a", b"/notes/long", b"/notes/missing", b"/"])
def test_head_leaves_no_body_before_the_next_answer(server, path):
    received = converse(server, b"HEAD %s HTTP/1.1\r\n" % path + HOST + b"\r\n" + LAST)
    [last] = responses(received.partition(b"\r\n\r\n")[2])
    assert last.body == b'"one"'


def test_the_last_answer_arrives_whole_though_more_was_sent(server):
    sent = b"GET /notes/long HTTP/1.0\r\n\r\n" + LAST * 20_000
    [response] = responses(converse(server, sent))
    assert response.json() == "x" * 100_000


def test_a_client_that_closes_its_sending_half_gets_its_quick_answers(server):
    host, _, port = server.http.rpartition(":")
    with socket.create_connection((host, int(port)), PATIENCE_S) as client:
        client.sendall((b"GET /healthz HTTP/1.1\r\n" + HOST + b"\r\n") * 1000)
        client.shutdown(socket.SHUT_WR)
        codes = [response.code for response in responses(client.makefile("rb").read())]
    assert codes == [200] * 1000


@pytest.mark.parametrize("key", ["é".encode(), b"\xc3%A9", b"%C3\xa9"])
def test_a_path_may_hold_raw_utf_8(server, key):
    sent = b"GET /notes/%s HTTP/1.1\r\n" % key + HOST + "X: é\r\n\r\n".encode()
    bodies = [response.body for response in responses(converse(server, sent * 2 + LAST))]
    assert bodies == [b'"two"', b'"two"', b'"one"']


@pytest.mark.parametrize("options", [[], ["--http2"]], ids=repr)
def test_curl_may_be_given_a_key_as_it_is_spelled(server, options):
    command = ["curl", "-sS", "--noproxy", "*", *options, f"{server.http}/notes/é"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b'"two"'
