"""A shared-memory client that follows docs/ring.md and uses none of Carpool's code."""

import contextlib
import mmap
import os
import select
import socket
import struct
import time
from collections.abc import Mapping
from dataclasses import dataclass

from harness.support import PATIENCE_S

LAYOUT_VERSION = 1
WELCOME, WRONG_VERSION, DENIED, FULL = range(4)
RING_BYTES = 512 << 10
END_OF_LAP = 0xFFFFFFFF

# Offsets in the segment.
REQUESTS_WRITTEN, REQUESTS_READ, SERVER_SLEEPS = 0, 128, 256
ANSWERS_WRITTEN, ANSWERS_READ, CLIENT_SLEEPS = 512, 640, 768
DRAINING = 1024
REQUEST_RING, ANSWER_RING = 4096, 4096 + RING_BYTES

QUERY, UPDATE = range(2)
NULL, INTEGER, BOOLEAN, DECIMAL, TEXT = range(5)
STATUSES = [
    "OK",
    "STALE",
    "DUPLICATE",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "CONFLICT",
    "INVALID",
    "DENIED",
    "TOO_LARGE",
    "OVERLOADED",
    "UNAVAILABLE",
    "TIMEOUT",
    "UNKNOWN",
    "INTERNAL",
]

Row = Mapping[str, int | str | None]


def name(value: str) -> bytes:
    return bytes([len(value)]) + value.encode()


def text(value: bytes) -> bytes:
    return struct.pack("=I", len(value)) + value


def field(key: str, value: int | str | None) -> bytes:
    if isinstance(value, int):
        return name(key) + struct.pack("=Bq", INTEGER, value)
    return name(key) + (bytes([NULL]) if value is None else bytes([TEXT]) + text(value.encode()))


def request(tag: int, kind: int, pipeline: str, *rows: Row, returning: bool = False) -> bytes:
    head = bytes([0, returning])
    items = (head + text(b"".join(field(*pair) for pair in row.items())) for row in rows)
    return struct.pack("=QIIBB", tag, len(rows), 0, kind, 0) + name(pipeline) + b"".join(items)


class Reader:
    """Takes the parts of an answer off its front."""

    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, size: int) -> memoryview:
        assert size <= len(self.rest), "the record ends early"
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, code: str) -> int:
        return int(struct.unpack("=" + code, self.take(struct.calcsize(code)))[0])

    def text(self) -> "Reader":
        return Reader(self.take(self.number("I")))

    def outcome(self) -> str:
        status = self.number("B")
        for _ in range(3 if status & 0x80 else 0):
            self.text()
        return STATUSES[status & 0x7F]

    def value(self) -> int | str | None:
        kind = self.number("B")
        if kind in (INTEGER, BOOLEAN):
            return self.number("q")
        return None if kind == NULL else str(self.text().rest, "utf-8")

    def row(self) -> Row:
        fields, row = self.text(), {}
        while fields.rest:
            key = str(fields.take(fields.number("B")), "utf-8")
            row[key] = fields.value()
        return row


@dataclass
class Answer:
    tag: int
    status: str  # the call's, or if that is OK the first that is not among its items'
    rows: list[Row]


def parse_answer(record: bytes) -> Answer:
    reader = Reader(memoryview(record))
    tag, count, _flags = reader.number("Q"), reader.number("I"), reader.number("B")
    statuses, rows = [reader.outcome()], []
    for _ in range(count):
        statuses.append(reader.outcome())
        result = reader.text()
        while result.rest:
            rows.append(result.row())
    return Answer(tag, next((status for status in statuses if status != "OK"), "OK"), rows)


def dial(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE_S)
    connection.connect(path)
    return connection


class RingClient:
    """Python has no fence, so this client always rings, and never sleeps for long."""

    def __init__(self, path: str, version: int = LAYOUT_VERSION) -> None:
        self.socket = dial(path)
        with contextlib.suppress(BrokenPipeError):
            self.socket.send(struct.pack("=8sII", b"CARPOOL", version, WELCOME))
        greeting, self.descriptors, _, _ = socket.recv_fds(self.socket, 16, 1)
        _, self.server_version, self.verdict = struct.unpack("=8sII", greeting)
        self.nap_ms = 2
        self.unsent = bytearray()
        self._received = bytearray()
        self._written = self._read = 0
        self._hung_up = False
        if self.verdict == WELCOME:
            self.segment = mmap.mmap(self.descriptors[0], 0)

    def load(self, offset: int) -> int:
        return memoryview(self.segment).cast("Q")[offset // 8]

    def store(self, offset: int, value: int) -> None:
        memoryview(self.segment).cast("Q")[offset // 8] = value

    def ring(self) -> None:
        with contextlib.suppress(ConnectionError):
            self.socket.send(b"\0")

    def queue(self, record: bytes) -> None:
        self.unsent += text(record) + bytes(-len(record) % 4)

    def push(self) -> bool:
        """Publishes as much of what is queued as fits. False if that is nothing."""
        offset = self._written % RING_BYTES
        room = RING_BYTES - (self._written - self.load(REQUESTS_READ))
        size = min(len(self.unsent), room, RING_BYTES - offset)
        if size == 0:
            return False
        self.segment[REQUEST_RING + offset : REQUEST_RING + offset + size] = self.unsent[:size]
        del self.unsent[:size]
        self._written += size
        self.store(REQUESTS_WRITTEN, self._written)
        self.ring()
        return True

    def send(self, record: bytes) -> None:
        self.queue(record)
        while self.push():
            pass

    def all_is_taken(self) -> bool:
        """Sends what it can, and says whether the server has read all that was queued."""
        return not self.push() and not self.unsent and self.load(REQUESTS_READ) == self._written

    def sip(self) -> bool:
        """Reads just enough not to count as stalled, and says whether an answer has begun."""
        self._pull(1024)
        return self._read > 0

    def _pull(self, most_bytes: int = RING_BYTES) -> bool:
        offset = self._read % RING_BYTES
        size = min(self.load(ANSWERS_WRITTEN) - self._read, RING_BYTES - offset, most_bytes)
        if size == 0:
            return False
        self._received += self.segment[ANSWER_RING + offset : ANSWER_RING + offset + size]
        self._read += size
        self.store(ANSWERS_READ, self._read)
        self.ring()
        return True

    def _take_record(self) -> bytes | None:
        while len(self._received) >= 4:
            size = struct.unpack_from("=I", self._received)[0]
            lap_left = RING_BYTES - (self._read - len(self._received)) % RING_BYTES
            span = lap_left if size == END_OF_LAP else 4 + size + -size % 4
            if len(self._received) < span:
                break
            frame = bytes(self._received[:span])
            del self._received[:span]
            if size != END_OF_LAP:
                return frame[4 : 4 + size]
        return None

    def has_hung_up(self) -> bool:
        """Waits a moment for the doorbell."""
        doorbell = select.poll()
        doorbell.register(self.socket, select.POLLIN)
        if doorbell.poll(self.nap_ms):
            try:
                self._hung_up = not self.socket.recv(4096)
            except ConnectionResetError:
                self._hung_up = True
        return self._hung_up

    def receive_record(self) -> bytes:
        deadline = time.monotonic() + PATIENCE_S
        while (record := self._take_record()) is None:
            if not self._pull() and not self.push():
                assert not self._hung_up, "the server hung up"
                assert time.monotonic() < deadline, "no answer came"
                self.store(CLIENT_SLEEPS, 1)
                if not self._pull():
                    self.has_hung_up()
        return record

    def receive(self) -> Answer:
        return parse_answer(self.receive_record())

    def call(self, record: bytes) -> Answer:
        self.send(record)
        return self.receive()

    def close(self) -> None:
        self.socket.close()
        if self.descriptors:
            self.segment.close()
            os.close(self.descriptors.pop())
