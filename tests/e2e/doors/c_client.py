"""The C client over each of its transports, through the program in driver.c."""

import itertools
import json
import os
import queue
import subprocess
import threading
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from harness.server import Server
from harness.support import PATIENCE_S, binary

from doors.door import CallError, Door, Json, Key, Result, Row, Ticket, Tls, Value, Write

QUERY, UPDATE, DESCRIBE, SET_MAX_DELAY, RESERVE_SEQUENCES, EVICT = range(6)
SUBMIT_JOB, LOOK_AT_JOB, WATCH_JOB, CANCEL_JOB = range(6, 10)


def encode_value(value: Value) -> dict[str, object]:
    match value:
        case None:
            return {"null": 0}
        case bool():
            return {"boolean": int(value)}
        case int() if -(2**63) <= value < 2**63:
            return {"integer": value}
        case int() | Decimal():
            return {"decimal": str(value).encode().hex()}
        case bytes():
            return {"bytes": value.hex()}
        case Json():
            return {"json": value.text.encode(errors="surrogatepass").hex()}
    return {"text": str(value).encode(errors="surrogatepass").hex()}


def encode_fields(fields: Mapping[str, Value]) -> list[dict[str, object]]:
    return [{"name": name, **encode_value(value)} for name, value in fields.items()]


def encode_key(key: Key) -> dict[str, object]:
    if isinstance(key, dict):
        return {"fields": encode_fields(key)}
    return {"fields": [encode_value(part) for part in (key if isinstance(key, tuple) else (key,))]}


def encode_write(write: Write, returning: bool) -> dict[str, object]:
    item = {"op": write.op, "return_row": int(returning), "fields": encode_fields(write.fields)}
    if write.expected_version is not None:
        item["expected"] = encode_value(write.expected_version)
    if write.sequence is not None:
        item["sequence"] = write.sequence
    return item


def decode_value(field: dict[str, Any]) -> Value:
    match field:
        case {"integer": int(integer)}:
            return integer
        case {"boolean": boolean}:
            return bool(boolean)
        case {"decimal": digits}:
            return Decimal(bytes.fromhex(digits).decode())
        case {"text": text}:
            return bytes.fromhex(text).decode()
        case {"bytes": data}:
            return bytes.fromhex(data)
        case {"json": text}:
            return Json(bytes.fromhex(text).decode())
    return None


def decode_row(fields: list[dict[str, Any]]) -> Row:
    return {field["name"]: decode_value(field) for field in fields}


class ClientDoor(Door):
    """Besides what every door does, `send_*` and `receive` keep many calls in flight.

    With `producer`, the client is in producer mode.
    """

    def __init__(
        self,
        *arguments: str,
        token: str | None = None,
        tls: Tls | None = None,
        producer: str | None = None,
    ) -> None:
        options = {"TOKEN": token, "PRODUCER": producer}
        files = {"CA": tls.ca, "CERT": tls.cert, "KEY": tls.key} if tls else {}
        env = {f"DRIVER_{name}": str(value) for name, value in (options | files).items() if value}
        self.process = subprocess.Popen(
            [binary("driver"), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | env,
        )
        self._tags = itertools.count(1)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._answers: dict[int, dict[str, Any]] = {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")

    def send(
        self,
        kind: int,
        pipeline: str,
        items: Sequence[object],
        timeout_s: float | None = None,
        traceparent: str = "",
        **more: str | int | None,
    ) -> int:
        """Returns a tag for `receive`."""
        tag = next(self._tags)
        request = {
            "tag": tag,
            "kind": kind,
            "pipeline": pipeline,
            "timeout_ms": round((timeout_s or 0) * 1000),
            "traceparent": traceparent,
            **{name: value for name, value in more.items() if value is not None},
            "items": items,
        }
        assert self.process.stdin
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return tag

    def send_query(self, pipeline: str, keys: Sequence[Key], timeout_s: float | None = None) -> int:
        return self.send(QUERY, pipeline, [encode_key(key) for key in keys], timeout_s)

    def send_update(
        self,
        pipeline: str,
        writes: Sequence[Write],
        returning: bool = False,
        timeout_s: float | None = None,
        producer: str | None = None,
    ) -> int:
        items = [encode_write(write, returning) for write in writes]
        return self.send(UPDATE, pipeline, items, timeout_s, producer=producer)

    def receive(self, tag: int) -> list[Result]:
        while tag not in self._answers:
            line = self._lines.get(timeout=PATIENCE_S)
            assert line, f"the driver exited with {self.process.wait()}"
            answer = json.loads(line)
            assert answer["tag"] not in self._answers, "a call was answered twice"
            self._answers[answer["tag"]] = answer
        answer = self._answers.pop(tag)
        if answer["status"] != "OK":
            raise CallError(answer["status"], answer.get("message", ""))
        return [
            Result(**result | {"rows": [decode_row(row) for row in result["rows"]]})
            for result in answer["results"]
        ]

    def query(
        self,
        pipeline: str,
        keys: Sequence[Key],
        timeout_s: float | None = None,
        bypass_cache: bool = False,
    ) -> list[Result]:
        items = [encode_key(key) for key in keys]
        return self.receive(
            self.send(QUERY, pipeline, items, timeout_s, bypass_cache=int(bypass_cache))
        )

    def update(
        self,
        pipeline: str,
        writes: Sequence[Write],
        returning: bool = False,
        timeout_s: float | None = None,
        producer: str | None = None,
    ) -> list[Result]:
        return self.receive(self.send_update(pipeline, writes, returning, timeout_s, producer))

    def _succeed(self, tag: int) -> list[Result]:
        results = self.receive(tag)
        for result in results:
            if result.status != "OK":
                raise CallError(result.status, result.message)
        return results

    def reserve(self, producer: str, count: int) -> int:
        item = encode_key({"count": count})
        [result] = self._succeed(self.send(RESERVE_SEQUENCES, "", [item], producer=producer))
        first = result.rows[0]["first"]
        assert isinstance(first, int)
        return first

    def evict(self, pipeline: str, keys: Sequence[Key] = ()) -> None:
        self._succeed(self.send(EVICT, pipeline, [encode_key(key) for key in keys]))

    def _ticket(self, tag: int) -> Ticket:
        [result] = self.receive(tag)
        row: dict[str, Any] = result.rows[0] if result.rows else {}
        return Ticket(result.status, message=result.message, **row)

    def submit_job(self, pipeline: str, job: str, fields: Mapping[str, Value]) -> Ticket:
        return self._ticket(self.send(SUBMIT_JOB, pipeline, [encode_key(dict(fields))], job=job))

    def look_at_job(self, pipeline: str, job: str) -> Ticket:
        return self._ticket(self.send(LOOK_AT_JOB, pipeline, [], job=job))

    def watch_job(self, pipeline: str, job: str, timeout_s: float) -> Ticket:
        return self._ticket(self.send(WATCH_JOB, pipeline, [], timeout_s, job=job))

    def cancel_job(self, pipeline: str, job: str) -> Ticket:
        return self._ticket(self.send(CANCEL_JOB, pipeline, [], job=job))

    def describe(self, pipeline: str = "") -> list[dict[str, Any]]:
        results = self.receive(self.send(DESCRIBE, pipeline, []))
        return [{**result.rows[0], "fields": list(result.rows[1:])} for result in results]

    def set_max_delay(
        self, pipeline: str, delay_us: int | None, partition: str | None = None
    ) -> None:
        fields: Row = {"delay_us": delay_us}
        if partition is not None:
            fields["partition"] = partition
        self._succeed(self.send(SET_MAX_DELAY, pipeline, [encode_key(fields)]))

    def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        code = self.process.wait(PATIENCE_S)
        self._reader.join()
        assert code == 0, f"the driver exited with {code}"


class ShmClientDoor(ClientDoor):
    def __init__(
        self,
        server: Server,
        token: str | None = None,
        tls: Tls | None = None,
        producer: str | None = None,
    ) -> None:
        del tls  # The socket is as it is, whatever guards the other doors.
        super().__init__("--shm", server.shm, token=token, producer=producer)


class GrpcClientDoor(ClientDoor):
    def __init__(
        self,
        server: Server,
        token: str | None = None,
        tls: Tls | None = None,
        producer: str | None = None,
    ) -> None:
        super().__init__("--grpc", server.grpc, token=token, tls=tls, producer=producer)
