"""A loopback relay that breaks connections at a chosen moment."""

import contextlib
import enum
import socket
import threading
import time
from dataclasses import dataclass, field

from harness.support import PATIENCE_S


class Fault(enum.Enum):
    CUT_BEFORE = "the bytes are lost, and both sides see the connection close"
    CUT_AFTER = "the bytes arrive, and the connection closes in place of the reply"
    FREEZE_BEFORE = "the bytes are held back, and both sides stay connected"
    FREEZE_AFTER = "the bytes arrive, the reply is held back, and both sides stay connected"
    ABANDON = "the bytes arrive, and only the client sees the connection close"


@dataclass
class Trap:
    """Springs once, on the first bytes from a client that contain `marker`."""

    marker: bytes
    fault: Fault
    sprung: threading.Event = field(default_factory=threading.Event)

    def wait(self) -> None:
        assert self.sprung.wait(PATIENCE_S), f"no client sent {self.marker!r}"


def hang_up(*sockets: socket.socket) -> None:
    for one in sockets:
        with contextlib.suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)


class Link:
    """One relayed connection."""

    def __init__(self, relay: "Relay", client: socket.socket, server: socket.socket) -> None:
        self.relay, self.client, self.server = relay, client, server
        self.flowing = threading.Event()
        self.flowing.set()
        self.fault: Fault | None = None
        threading.Thread(target=self._forward_requests, daemon=True).start()
        threading.Thread(target=self._forward_replies, daemon=True).start()

    def _forward_requests(self) -> None:
        with contextlib.suppress(OSError):
            while data := self.client.recv(1 << 16):
                time.sleep(self.relay.delay_s)
                self.flowing.wait()
                if trap := self.relay.take_trap(data):
                    self._spring(trap, data)
                else:
                    self.server.sendall(data)
        self.flowing.wait()
        if self.fault is not Fault.ABANDON:
            self.cut()

    def _spring(self, trap: Trap, data: bytes) -> None:
        self.fault = trap.fault
        if trap.fault in (Fault.FREEZE_BEFORE, Fault.FREEZE_AFTER):
            self.flowing.clear()
        trap.sprung.set()
        if trap.fault is Fault.CUT_BEFORE:
            self.cut()
            return
        if trap.fault is Fault.FREEZE_BEFORE:
            self.flowing.wait()
        self.server.sendall(data)
        if trap.fault is Fault.ABANDON:
            hang_up(self.client)

    def _forward_replies(self) -> None:
        with contextlib.suppress(OSError):
            while (data := self.server.recv(1 << 16)) and self.fault is not Fault.CUT_AFTER:
                self.flowing.wait()
                if self.fault is not Fault.ABANDON:
                    self.client.sendall(data)
        self.cut()

    def cut(self) -> None:
        hang_up(self.client, self.server)
        self.flowing.set()


class Relay:
    """Listens on 127.0.0.1:`port`, and forwards to a Unix socket's path or to HOST:PORT."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.delay_s = 0.0  # for each piece that a client sends
        self._links: list[Link] = []
        self._traps: list[Trap] = []
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def _connect(self) -> socket.socket:
        if not self._target.startswith("/"):
            host, _, port = self._target.rpartition(":")
            return socket.create_connection((host, int(port)))
        server = socket.socket(socket.AF_UNIX)
        server.connect(self._target)
        return server

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                try:
                    self._links.append(Link(self, client, self._connect()))
                except OSError:
                    client.close()

    def trap(self, marker: bytes, fault: Fault) -> Trap:
        with self._lock:
            self._traps.append(Trap(marker, fault))
            return self._traps[-1]

    def take_trap(self, data: bytes) -> Trap | None:
        with self._lock:
            trap = next((trap for trap in self._traps if trap.marker in data), None)
            if trap:
                self._traps.remove(trap)
            return trap

    def freeze(self) -> None:
        """The open connections pass nothing more, and stay open. New ones work."""
        for link in self._links:
            link.flowing.clear()

    def thaw(self) -> None:
        for link in self._links:
            link.flowing.set()

    def cut(self) -> None:
        """Closes the open connections. New ones work."""
        for link in self._links:
            link.cut()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *exception: object) -> None:
        hang_up(self._listener)
        self._listener.close()
        self.cut()
