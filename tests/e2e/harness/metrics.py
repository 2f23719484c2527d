"""A server's /metrics, read as Prometheus would."""

import contextlib
import http.client
import re
from collections.abc import Mapping

from harness.server import Server
from harness.support import PATIENCE_S

SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def http_get(server: Server, path: str, headers: Mapping[str, str] | None = None) -> str:
    connection = http.client.HTTPConnection(server.http, timeout=PATIENCE_S)
    with contextlib.closing(connection):
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read().decode()


class Metrics:
    """One scrape."""

    def __init__(self, server: Server) -> None:
        self.text = http_get(server, "/metrics")
        self.samples = [
            (name, dict(LABEL.findall(labels)), float(value))
            for name, labels, value in SAMPLE.findall(self.text)
        ]

    def values(self, name: str, **labels: str) -> list[float]:
        """Of the samples that have at least these labels, in order."""
        return [
            value
            for found, has, value in self.samples
            if found == name and labels.items() <= has.items()
        ]

    def total(self, name: str, **labels: str) -> float:
        assert self.values(name), f"there is no {name}:\n{self.text}"
        return sum(self.values(name, **labels))
