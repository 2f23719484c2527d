"""A connection to each door that repeats one request, encoded once so that Python keeps up."""

import abc
import http.client
import json
import socket
import threading
from collections.abc import Iterator, Sequence

import grpc
from doors import python_grpc
from doors.door import Write
from harness import ring
from harness.server import Server
from harness.stubs import pb
from harness.support import PATIENCE_S

# Without the first, channels to one address share a connection. With the last, gRPC does not read
# megabytes ahead of a caller that has stopped.
CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),
    *python_grpc.CHANNEL_OPTIONS,
    ("grpc.http2.bdp_probe", 0),
]


class Line(abc.ABC):
    """Made from a server, a pipeline, and the keys that it asks for."""

    def __init__(self, server: Server, pipeline: str, keys: Sequence[int]) -> None:
        self.server, self.pipeline, self.keys = server, pipeline, keys
        self.open()

    @abc.abstractmethod
    def open(self) -> None:
        """Connects."""

    @abc.abstractmethod
    def write(self) -> str:
        """Upserts the keys. The call's status, or the first among its items' that is not OK."""

    @abc.abstractmethod
    def ask_without_reading(self, count: int) -> None:
        """Sends so many reads of the keys, as far as the server takes them."""

    @abc.abstractmethod
    def close(self) -> None:
        """Leaves."""


class RingLine(Line):
    def open(self) -> None:
        self._client = ring.RingClient(self.server.shm)
        assert self._client.verdict == ring.WELCOME
        self._client.nap_ms = 100
        self._rows = [{"id": key} for key in self.keys]
        self._update = ring.request(1, ring.UPDATE, self.pipeline, *self._rows)

    def write(self) -> str:
        return self._client.call(self._update).status

    def ask_without_reading(self, count: int) -> None:
        for tag in range(count):
            self._client.send(ring.request(tag, ring.QUERY, self.pipeline, *self._rows))

    def close(self) -> None:
        self._client.close()


class GrpcLine(Line):
    def open(self) -> None:
        self._channel = grpc.insecure_channel(self.server.grpc, CHANNEL_OPTIONS)
        self._closed = threading.Event()
        self._call = self._channel.unary_unary("/carpool.v1.Carpool/Update")
        writes = [python_grpc.encode_write(Write({"id": key})) for key in self.keys]
        self._update = pb.UpdateRequest(pipeline=self.pipeline, writes=writes).SerializeToString()
        self._channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE_S)

    def write(self) -> str:
        try:
            results = pb.Answer.FromString(self._call(self._update, timeout=PATIENCE_S)).results
        except grpc.RpcError as error:
            return python_grpc.call_error(error).status
        return str(pb.Status.Name(next((one.status for one in results if one.status), pb.OK)))

    def ask_without_reading(self, count: int) -> None:
        keys = [python_grpc.encode_key(key) for key in self.keys]
        request = pb.StreamRequest(queries=[pb.QueryRequest(pipeline=self.pipeline, keys=keys)])

        def messages() -> Iterator[bytes]:
            yield from [request.SerializeToString()] * count
            self._closed.wait()

        self._unread = self._channel.stream_stream("/carpool.v1.Carpool/Stream")(messages())

    def close(self) -> None:
        self._closed.set()
        self._channel.close()


class HttpLine(Line):
    def open(self) -> None:
        self._connection = http.client.HTTPConnection(self.server.http, timeout=PATIENCE_S)
        self._connection.connect()
        self._update = json.dumps([{"id": key} for key in self.keys]).encode()

    def write(self) -> str:
        self._connection.request("POST", f"/{self.pipeline}", self._update)
        response = self._connection.getresponse()
        shown = json.loads(response.read())
        if response.status != 200:
            return str(shown["code"])
        return next((one["status"] for one in shown if one["status"] != "OK"), "OK")

    def ask_without_reading(self, count: int) -> None:
        body = json.dumps(list(self.keys))
        head = f"POST /{self.pipeline}/query HTTP/1.1\r\nHost: {self.server.http}\r\n"
        request = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
        self._connection.sock.send(request * count, socket.MSG_DONTWAIT)

    def close(self) -> None:
        self._connection.close()


LINES: list[type[Line]] = [RingLine, GrpcLine, HttpLine]
