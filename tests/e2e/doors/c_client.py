"""The C client over each of its transports, through the program in driver.c."""

import itertools
import json
import queue
import subprocess
import threading
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from harness.server import Server
from harness.support import PATIENCE_S, binary

from doors.door import CallError, Door, Json, Key, Result, Row, Value, Write

QUERY, UPDATE, DESCRIBE, SET_MAX_DELAY = range(4)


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
    """Besides what every door does, `send_*` and `receive` keep many calls in flight."""

    def __init__(self, *arguments: str) -> None:
        self.process = subprocess.Popen(
            [binary("driver"), *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE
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
    ) -> int:
        """Returns a tag for `receive`."""
        tag = next(self._tags)
        request = {
            "tag": tag,
            "kind": kind,
            "pipeline": pipeline,
            "timeout_ms": round((timeout_s or 0) * 1000),
            "traceparent": traceparent,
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
    ) -> int:
        items = [encode_write(write, returning) for write in writes]
        return self.send(UPDATE, pipeline, items, timeout_s)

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
        self, pipeline: str, keys: Sequence[Key], timeout_s: float | None = None
    ) -> list[Result]:
        return self.receive(self.send_query(pipeline, keys, timeout_s))

    def update(
        self,
        pipeline: str,
        writes: Sequence[Write],
        returning: bool = False,
        timeout_s: float | None = None,
    ) -> list[Result]:
        return self.receive(self.send_update(pipeline, writes, returning, timeout_s))

    def describe(self, pipeline: str = "") -> list[dict[str, Any]]:
        results = self.receive(self.send(DESCRIBE, pipeline, []))
        return [{**result.rows[0], "fields": list(result.rows[1:])} for result in results]

    def set_max_delay(
        self, pipeline: str, delay_us: int | None, partition: str | None = None
    ) -> None:
        fields: Row = {"delay_us": delay_us}
        if partition is not None:
            fields["partition"] = partition
        [result] = self.receive(self.send(SET_MAX_DELAY, pipeline, [encode_key(fields)]))
        if result.status != "OK":
            raise CallError(result.status, result.message)

    def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        code = self.process.wait(PATIENCE_S)
        self._reader.join()
        assert code == 0, f"the driver exited with {code}"


class ShmClientDoor(ClientDoor):
    def __init__(self, server: Server) -> None:
        super().__init__("--shm", server.shm)


class GrpcClientDoor(ClientDoor):
    def __init__(self, server: Server) -> None:
        super().__init__("--grpc", server.grpc)
