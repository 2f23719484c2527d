"""Every way into Carpool. A test that takes the `door` fixture runs once for each."""

from collections.abc import Callable

from doors.c_client import GrpcClientDoor, ShmClientDoor
from doors.door import CallError, Door, Json, Result, Ticket, Tls, Write, statuses
from doors.http import HttpDoor
from doors.python_grpc import StreamDoor, UnaryDoor

__all__ = ["DOORS", "CallError", "Door", "Json", "Result", "Ticket", "Tls", "Write", "statuses"]

DOORS: dict[str, Callable[..., Door]] = {
    "unary": UnaryDoor,
    "stream": StreamDoor,
    "c_shm": ShmClientDoor,
    "c_grpc": GrpcClientDoor,
    "http": HttpDoor,
}
