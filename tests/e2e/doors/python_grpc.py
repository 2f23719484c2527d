"""The gRPC door, through a client that is not ours: grpcio and generated stubs."""

import abc
import itertools
import queue
import threading
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import grpc
from harness.server import Server
from harness.stubs import pb, pb_grpc
from harness.support import PATIENCE_S

from doors.door import (
    CallError,
    Door,
    Json,
    Key,
    NoAnswerError,
    Result,
    Row,
    Ticket,
    Tls,
    Value,
    Write,
)

CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
STATUS_NAMES = {number: name for name, number in pb.Status.items()}


def open_channel(address: str, tls: Tls | None, *more: tuple[str, object]) -> Any:
    options = [*CHANNEL_OPTIONS, *more]
    if tls is None:
        return grpc.insecure_channel(address, options)
    pems = [path.read_bytes() if path else None for path in (tls.ca, tls.key, tls.cert)]
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems), options)


def encode_fields(fields: Mapping[str, Value]) -> list[dict[str, object]]:
    return [encode_field(name, value) for name, value in fields.items()]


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
        return {"fields": encode_fields(key)}
    parts = key if isinstance(key, tuple) else (key,)
    return {"fields": [encode_field("", part) for part in parts]}


def encode_write(write: Write, returning: bool = False) -> dict[str, object]:
    return {
        "fields": encode_fields(write.fields),
        "op": write.op.upper(),
        "return_row": returning,
        "expected_version": write.expected_version,
        "sequence": write.sequence,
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


def decode_ticket(ticket: Any) -> Ticket:
    if ticket.status != pb.OK:
        return Ticket(STATUS_NAMES[ticket.status], message=ticket.message)
    return Ticket(
        "OK",
        pb.Ticket.State.Name(ticket.state).lower(),
        ticket.position if ticket.HasField("position") else None,
        Json(ticket.result) if ticket.HasField("result") else None,
        ticket.error if ticket.HasField("error") else None,
    )


def properties(message: Any) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}


def decode_field_description(field: Any) -> dict[str, Any]:
    bounds = {"min": field.min, "max": field.max}
    return properties(field) | {name: Decimal(x) if x else None for name, x in bounds.items()}


def decode_pipeline(pipeline: Any) -> dict[str, Any]:
    unsaid = ("cache_", "feed_") if pipeline.cache == "off" else ()
    said = {name: x for name, x in properties(pipeline).items() if not name.startswith(unsaid)}
    return said | {"fields": [decode_field_description(field) for field in pipeline.fields]}


def call_error(error: Any) -> CallError:
    """Carpool's status if it gave one, else gRPC's own."""
    trailers = dict(error.trailing_metadata() or ())
    if "carpool-status" in trailers:
        return CallError(trailers["carpool-status"], error.details())
    return NoAnswerError(error.code().name, error.details())


def check(results: Sequence[Any]) -> None:
    for result in results:
        if result.status != pb.OK:
            raise CallError(STATUS_NAMES[result.status], result.message)


class GrpcDoor(Door):
    def __init__(self, server: Server, token: str | None = None, tls: Tls | None = None) -> None:
        self.channel = open_channel(server.grpc, tls)
        self.stub = pb_grpc.CarpoolStub(self.channel)
        self.metadata = [] if token is None else [("authorization", f"Bearer {token}")]

    @abc.abstractmethod
    def exchange(self, method: str, request: Any, timeout_s: float | None) -> Any:
        """Sends one request and waits for its answer."""

    def _call(self, method: str, request: Any, timeout_s: float | None = None) -> Any:
        try:
            answer = self.exchange(method, request, timeout_s)
        except grpc.RpcError as error:
            raise call_error(error) from None
        check([answer])
        return answer

    def query(
        self,
        pipeline: str,
        keys: Sequence[Key],
        timeout_s: float | None = None,
        bypass_cache: bool = False,
    ) -> list[Result]:
        encoded = [encode_key(key) for key in keys]
        request = pb.QueryRequest(pipeline=pipeline, keys=encoded, bypass_cache=bypass_cache)
        return [decode_result(one) for one in self._call("Query", request, timeout_s).results]

    def update(
        self,
        pipeline: str,
        writes: Sequence[Write],
        returning: bool = False,
        timeout_s: float | None = None,
        producer: str | None = None,
    ) -> list[Result]:
        encoded = [encode_write(write, returning) for write in writes]
        request = pb.UpdateRequest(pipeline=pipeline, writes=encoded, producer=producer)
        return [decode_result(one) for one in self._call("Update", request, timeout_s).results]

    def reserve(self, producer: str, count: int) -> int:
        request = pb.ReserveSequencesRequest(producer=producer, count=count)
        [result] = self._call("ReserveSequences", request).results
        check([result])
        [first] = result.rows[0].fields
        assert first.name == "first"
        return int(first.integer)

    def evict(self, pipeline: str, keys: Sequence[Key] = ()) -> None:
        request = pb.EvictRequest(pipeline=pipeline, keys=[encode_key(key) for key in keys])
        check(self._call("Evict", request).results)

    def submit_job(self, pipeline: str, job: str, fields: Mapping[str, Value]) -> Ticket:
        request = pb.SubmitJobRequest(pipeline=pipeline, job=job, input=encode_fields(fields))
        return decode_ticket(self._call("SubmitJob", request).ticket)

    def _ask(self, method: str, pipeline: str, job: str, timeout_s: float | None = None) -> Ticket:
        request = pb.JobRequest(pipeline=pipeline, job=job)
        return decode_ticket(self._call(method, request, timeout_s).ticket)

    def look_at_job(self, pipeline: str, job: str) -> Ticket:
        return self._ask("LookAtJob", pipeline, job)

    def watch_job(self, pipeline: str, job: str, timeout_s: float) -> Ticket:
        return self._ask("WatchJob", pipeline, job, timeout_s)

    def cancel_job(self, pipeline: str, job: str) -> Ticket:
        return self._ask("CancelJob", pipeline, job)

    def describe(self, pipeline: str = "") -> list[dict[str, Any]]:
        description = self._call("Describe", pb.DescribeRequest(pipeline=pipeline))
        return [decode_pipeline(one) for one in description.pipelines]

    def set_max_delay(
        self, pipeline: str, delay_us: int | None, partition: str | None = None
    ) -> None:
        request = pb.SetMaxDelayRequest(pipeline=pipeline, delay_us=delay_us, partition=partition)
        [result] = self._call("SetMaxDelay", request).results
        check([result])

    def close(self) -> None:
        self.channel.close()


class UnaryDoor(GrpcDoor):
    def exchange(self, method: str, request: Any, timeout_s: float | None) -> Any:
        request.timeout_ms = round((timeout_s or 0) * 1000)
        return getattr(self.stub, method)(request, timeout=PATIENCE_S, metadata=self.metadata)


class StreamDoor(GrpcDoor):
    """One stream for all its calls, and a new one if that ends."""

    LISTS = {
        "Query": "queries",
        "Update": "updates",
        "Describe": "describes",
        "SetMaxDelay": "max_delays",
        "ReserveSequences": "reservations",
        "Evict": "evictions",
        "SubmitJob": "job_submits",
        "LookAtJob": "job_looks",
        "WatchJob": "job_watches",
        "CancelJob": "job_cancels",
    }

    def __init__(self, server: Server, token: str | None = None, tls: Tls | None = None) -> None:
        super().__init__(server, token, tls)
        self._tags = itertools.count(1)
        self._open()

    def _open(self) -> None:
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_closing = False
        requests: Iterator[Any] = iter(self._requests.get, None)
        self._responses = self.stub.Stream(requests, metadata=self.metadata)

    def exchange(self, method: str, request: Any, timeout_s: float | None) -> Any:
        if self._is_closing or self._responses.done():
            self._requests.put(None)
            self._open()
        request.tag = next(self._tags)
        request.timeout_ms = round((timeout_s or 0) * 1000)
        self._requests.put(pb.StreamRequest(**{self.LISTS[method]: [request]}))
        patience = threading.Timer(PATIENCE_S, self._responses.cancel)  # each call has its own
        patience.start()
        try:
            return self._answer_to(request.tag)
        finally:
            patience.cancel()

    def _answer_to(self, tag: int) -> Any:
        for response in self._responses:
            if response.closing:
                self._is_closing = True
                self._requests.put(None)
            for answer in response.answers or response.descriptions or response.job_answers:
                assert answer.tag == tag
                return answer
        raise NoAnswerError("UNKNOWN", "the stream ended with no answer")

    def close(self) -> None:
        self._requests.put(None)
        super().close()
