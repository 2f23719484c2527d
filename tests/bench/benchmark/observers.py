"""Those who watch carpoold: a Prometheus that scrapes it, and a collector for its traces."""

import http.client
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .pipelines import PRICES
from .process import Failure
from .rig import Rig
from .servers import LOOPBACK, Server, carpoold


def _scrape_each_second(address: str, stop: threading.Event) -> None:
    with closing(http.client.HTTPConnection(address, timeout=10)) as connection:
        while not stop.is_set():
            connection.request("GET", "/metrics")
            response = connection.getresponse()
            if b"carpool_" not in response.read():
                raise Failure(f"/metrics answered {response.status} with no metrics")
            stop.wait(1)


@contextmanager
def carpoold_scraped(rig: Rig) -> Iterator[Server]:
    stop = threading.Event()
    with carpoold()(rig) as server, ThreadPoolExecutor(1) as pool:
        scraper = pool.submit(_scrape_each_second, server.http, stop)
        try:
            yield server
        finally:
            stop.set()
        scraper.result()


@contextmanager
def _collector(received: threading.Event) -> Iterator[str]:
    """Accepts OTLP exports and throws them away."""

    class Sink(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            if self.rfile.read(int(self.headers["Content-Length"])):
                received.set()
            self.send_response_only(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer((LOOPBACK, 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever).start()
        try:
            yield f"http://{LOOPBACK}:{sink.server_port}"
        finally:
            sink.shutdown()


@contextmanager
def carpoold_traced(rig: Rig) -> Iterator[Server]:
    received = threading.Event()
    with _collector(received) as endpoint:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": "0.01",
        }
        with carpoold(PRICES, variables)(rig) as server:
            yield server
    if not received.is_set():
        raise Failure("no span reached the collector")
