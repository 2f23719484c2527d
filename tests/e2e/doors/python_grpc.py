"""The gRPC door, through a client that is not ours: grpcio and generated stubs."""

import abc
import itertools
import queue
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import grpc
from harness.server import Server
from harness.stubs import pb, pb_grpc
from harness.support import PATIENCE_S

from doors.door import CallError, Door, Json, Key, Result, Row, Value, Write

CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
STATUS_NAMES = {number: name for name, number in pb.Status.items()}


def encode_field(name: str, value: Value) -> dict[str, object]:
    match value:
        case None:
            return {"name": name, "is_null": True}
        case bool():
            return {"name": name, "boolean": value}
        case int():
            return {"name": name, "integer": value}
        case Decimal():
            return {"name": name, "decimal": str(value)}
        case bytes():
            return {"name": name, "binary": value}
        case Json():
            return {"name": name, "json": value.text}
    return {"name": name, "text": value}


def encode_key(key: Key) -> dict[str, object]:
    if isinstance(key, dict):
        return {"fields": [encode_field(name, value) for name, value in key.items()]}
    parts = key if isinstance(key, tuple) else (key,)
    return {"fields": [encode_field("", part) for part in parts]}


def encode_write(write: Write, returning: bool = False) -> dict[str, object]:
    return {
        "fields": [encode_field(name, value) for name, value in write.fields.items()],
        "op": write.op.upper(),
        "return_row": returning,
        "expected_version": write.expected_version,
    }


def decode_value(field: Any) -> Value:
    match kind := field.WhichOneof("value"):
        case "is_null":
            return None
        case "decimal":
            return Decimal(field.decimal)
        case "json":
            return Json(field.json)
    value: Value = getattr(field, kind)
    return value


def decode_row(row: Any) -> Row:
    return {field.name: decode_value(field) for field in row.fields}


def decode_result(result: Any) -> Result:
    rows = [decode_row(row) for row in result.rows]
    return Result(STATUS_NAMES[result.status], rows, result.message, result.field, result.sqlstate)


def properties(message: Any) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}


def decode_field_description(field: Any) -> dict[str, Any]:
    bounds = {"min": field.min, "max": field.max}
    return properties(field) | {name: Decimal(x) if x else None for name, x in bounds.items()}


def call_error(error: Any) -> CallError:
    """Carpool's status if it gave one, else gRPC's own; gRPC itself refuses a large message."""
    code = error.code().name
    fallback = "TOO_LARGE" if code == "RESOURCE_EXHAUSTED" else code
    trailers = dict(error.trailing_metadata() or ())
    return CallError(trailers.get("carpool-status", fallback), error.details())


class GrpcDoor(Door):
    def __init__(self, server: Server) -> None:
        self.channel = grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS)
        self.stub = pb_grpc.CarpoolStub(self.channel)

    @abc.abstractmethod
    def exchange(self, method: str, request: Any, timeout_s: float | None) -> Any:
        """Sends one request and waits for its answer."""

    def _call(self, method: str, request: Any, timeout_s: float | None = None) -> Any:
        try:
            answer = self.exchange(method, request, timeout_s)
        except grpc.RpcError as error:
            raise call_error(error) from None
        if answer.status != pb.OK:
            raise CallError(STATUS_NAMES[answer.status], answer.message)
        return answer

    def query(
        self, pipeline: str, keys: Sequence[Key], timeout_s: float | None = None
    ) -> list[Result]:
        request = pb.QueryRequest(pipeline=pipeline, keys=[encode_key(key) for key in keys])
        return [decode_result(one) for one in self._call("Query", request, timeout_s).results]

    def update(
        self,
        pipeline: str,
        writes: Sequence[Write],
        returning: bool = False,
        timeout_s: float | None = None,
    ) -> list[Result]:
        encoded = [encode_write(write, returning) for write in writes]
        request = pb.UpdateRequest(pipeline=pipeline, writes=encoded)
        return [decode_result(one) for one in self._call("Update", request, timeout_s).results]

    def describe(self, pipeline: str = "") -> list[dict[str, Any]]:
        return [
            properties(one) | {"fields": [decode_field_description(field) for field in one.fields]}
            for one in self._call("Describe", pb.DescribeRequest(pipeline=pipeline)).pipelines
        ]

    def set_max_delay(
        self, pipeline: str, delay_us: int | None, partition: str | None = None
    ) -> None:
        request = pb.SetMaxDelayRequest(pipeline=pipeline, delay_us=delay_us, partition=partition)
        [result] = self._call("SetMaxDelay", request).results
        if result.status != pb.OK:
            raise CallError(STATUS_NAMES[result.status], result.message)

    def close(self) -> None:
        self.channel.close()


class UnaryDoor(GrpcDoor):
    def exchange(self, method: str, request: Any, timeout_s: float | None) -> Any:
        request.timeout_ms = round((timeout_s or 0) * 1000)
        return getattr(self.stub, method)(request, timeout=PATIENCE_S)


class StreamDoor(GrpcDoor):
    """One stream for all its calls, and a new one if that ends."""

    LISTS = {
        "Query": "queries",
        "Update": "updates",
        "Describe": "describes",
        "SetMaxDelay": "max_delays",
    }

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._tags = itertools.count(1)
        self._open()

    def _open(self) -> None:
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._responses = self.stub.Stream(iter(self._requests.get, None), timeout=PATIENCE_S)

    def exchange(self, method: str, request: Any, timeout_s: float | None) -> Any:
        if self._responses.done():
            self._requests.put(None)
            self._open()
        request.tag = next(self._tags)
        request.timeout_ms = round((timeout_s or 0) * 1000)
        self._requests.put(pb.StreamRequest(**{self.LISTS[method]: [request]}))
        for response in self._responses:
            if response.closing:
                self._requests.put(None)
            for answer in response.answers or response.descriptions:
                assert answer.tag == request.tag
                return answer
        raise CallError("UNKNOWN", "the stream ended with no answer")

    def close(self) -> None:
        self._requests.put(None)
        super().close()
