"""A trace collector on loopback. It decodes by OTLP's field numbers, and not by our .proto."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KINDS = {1: "internal", 2: "server", 3: "client", 5: "consumer"}
STATUS_ERROR = 2

Fields = dict[int, list[Any]]
Attributes = dict[str, str | int]


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def fields(data: bytes) -> Fields:
    """A protobuf message's values by field number: numbers, and bytes for all else."""
    found: Fields = defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == 1:
            found[number].append(int.from_bytes(data[at : at + 8], "little"))
            at += 8
            continue
        assert wire_type in (0, 2), wire_type
        value, at = read_varint(data, at)
        found[number].append(value if wire_type == 0 else data[at : at + value])
        at += 0 if wire_type == 0 else value
    assert at == len(data)
    return found


def attributes(pairs: list[bytes]) -> Attributes:
    found: Attributes = {}
    for pair in map(fields, pairs):
        value = fields(pair[2][0])
        found[pair[1][0].decode()] = value[1][0].decode() if value[1] else value[3][0]
    assert len(found) == len(pairs)
    return found


@dataclass(frozen=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    kind: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    links: list[tuple[str, str]]
    dropped_links: int
    failed: bool
    resource: Attributes

    @property
    def context(self) -> tuple[str, str]:
        return self.trace_id, self.span_id


def decode_span(data: bytes, resource: Attributes) -> Span:
    span = fields(data)
    return Span(
        trace_id=span[1][0].hex(),
        span_id=span[2][0].hex(),
        parent_id=b"".join(span[4]).hex(),
        name=span[5][0].decode(),
        kind=KINDS[span[6][0]],
        start_ns=span[7][0],
        end_ns=span[8][0],
        attributes=attributes(span[9]),
        links=[(link[1][0].hex(), link[2][0].hex()) for link in map(fields, span[13])],
        dropped_links=sum(span[14]),
        failed=fields(b"".join(span[15]))[3] == [STATUS_ERROR],
        resource=resource,
    )


def decode_request(body: bytes) -> list[Span]:
    return [
        decode_span(span, attributes(fields(group[1][0])[1]))
        for group in map(fields, fields(body)[1])
        for scope in map(fields, group[2])
        for span in scope[2]
    ]


@dataclass(frozen=True)
class Post:
    path: str
    headers: Message
    body: bytes
    status: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Collector"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.posts.append(Post(self.path, self.headers, body, status))
        self.server.answering.wait()
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        """Says nothing."""


class Collector(ThreadingHTTPServer):
    """Answers with each of `statuses` and then 200. Clear `answering` to make it hang."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts: list[Post] = []
        self.statuses: list[int] = []
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def spans(self, kind: str | None = None) -> list[Span]:
        """Those it has accepted."""
        bodies = [post.body for post in self.posts if post.status == 200]
        spans = [span for body in bodies for span in decode_request(body)]
        return [span for span in spans if kind in (None, span.kind)]

    def close(self) -> None:
        self.answering.set()
        self.shutdown()
        self.server_close()
