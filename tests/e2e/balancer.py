"""A loopback balancer that treats replicas as a Kubernetes Service treats pods."""

import contextlib
import http.client
import itertools
import socket
import threading

from harness.relay import Relay
from harness.server import Server
from harness.support import PATIENCE_S

PROBE_PERIOD_S = 0.05


def probe(server: Server, path: str) -> bool:
    connection = http.client.HTTPConnection(server.http, timeout=PATIENCE_S)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


class Balancer(Relay):
    """Gives each new connection to the next replica that was ready when last probed. An open
    connection stays where it is."""

    def __init__(self, door: str) -> None:
        super().__init__("")
        self.replicas: list[Server] = []
        self.ready: list[Server] = []
        self._door = door
        self._turns = itertools.count()
        self._closing = threading.Event()
        self._prober = threading.Thread(target=self._follow_readiness)
        self._prober.start()

    def _follow_readiness(self) -> None:
        while not self._closing.wait(PROBE_PERIOD_S):
            self.ready = [replica for replica in list(self.replicas) if probe(replica, "/readyz")]

    def _connect(self) -> socket.socket:
        if not (ready := self.ready):
            raise ConnectionRefusedError("no replica is ready")
        host, _, port = getattr(ready[next(self._turns) % len(ready)], self._door).rpartition(":")
        server = socket.create_connection((host, int(port)))
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return server

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._prober.join()
        super().__exit__(*exception)
