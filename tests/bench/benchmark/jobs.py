"""Job queues: looks at tickets, the gap between jobs, and a heavy job beside light reads."""

import itertools
import json
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from .calls import Caller
from .latency import percentiles
from .load_report import sample_from
from .model import Sample
from .pipelines import PRICES, Pipeline
from .process import Failure, output_of
from .rig import Rig
from .servers import PIPELINE, Load, Server, Start, carpoold

SLEEP: Pipeline = {
    "params": {"seconds": "integer"},
    "query": "SELECT n, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint AS started_us"
    " FROM batch, pg_sleep(seconds)",
    "jobs": {"max_running": 1, "capacity": 200_000, "time_limit": "1h"},
}
DETERMINANT: Pipeline = {"plugin": "determinant.so", "jobs": {"max_running": 1}}
MATRIX_SIZE = 1500
HANDOVERS_PER_SECOND = 200


@contextmanager
def _carpoold_with(rig: Rig, name: str, pipeline: Pipeline) -> Iterator[Server]:
    """With no tickets from earlier runs."""
    rig.postgres.sql("DROP SCHEMA IF EXISTS carpool CASCADE")
    with carpoold(settings={"pipelines": {PIPELINE: PRICES, name: pipeline}})(rig) as server:
        yield server


@contextmanager
def _blocked(server: Server) -> Iterator[None]:
    """Meanwhile no other job starts."""
    path = f"/sleep/blocker-{time.time_ns()}"
    with closing(Caller(server)) as caller:
        caller.call("PUT", path, b'{"seconds": 600}')
        server.daemon.wait_until(lambda: str(caller.call("GET", path)["state"]) == "running")
    try:
        yield
    finally:
        with closing(Caller(server)) as caller:
            caller.call("DELETE", path)


def _bench(rig: Rig, server: Server, *arguments: object) -> Sample:
    return sample_from(output_of([rig.binaries / "bench_jobs", server.shm, *arguments]))


def carpoold_sleeping(rig: Rig) -> AbstractContextManager[Server]:
    return _carpoold_with(rig, "sleep", SLEEP)


def queued(count: int) -> Start:
    @contextmanager
    def start(rig: Rig) -> Iterator[Server]:
        with carpoold_sleeping(rig) as server, _blocked(server):
            if _bench(rig, server, "submit", count).successes != count:
                raise Failure("not every job was queued")
            yield server

    return start


def looks(count: int) -> Load:
    return lambda rig, server, seconds: _bench(rig, server, "look", count, seconds)


def waiting(clients: int) -> Load:
    return lambda rig, server, seconds: _bench(rig, server, "wait", clients, seconds)


def _result(caller: Caller, path: str) -> Any:
    while (ticket := caller.call("GET", f"{path}?watch"))["state"] in ("queued", "running"):
        pass
    if ticket["state"] != "done":
        raise Failure(f"a job ended as {ticket}")
    return ticket["result"]


def handovers(_rig: Rig, server: Server, seconds: float) -> Sample:
    """The jobs do nothing, so the time between two starts is at least what a free slot waits."""
    run = time.time_ns()
    paths = [f"/sleep/{run}-{n}" for n in range(2 + round(seconds * HANDOVERS_PER_SECOND))]
    with closing(Caller(server)) as caller:
        with _blocked(server):
            for path in paths:
                caller.call("PUT", path, b'{"seconds": 0}')
        # The last first, so that only one watch is under way while they run.
        starts_us = sorted(_result(caller, path)["started_us"] for path in reversed(paths))
    return percentiles(b - a for a, b in itertools.pairwise(starts_us))


def _compute(server: Server, is_running: threading.Event, stop: threading.Event) -> None:
    """Keeps one determinant running, and the next one queued."""
    draw = random.Random(0)
    matrix = [draw.choices(range(10), k=MATRIX_SIZE) for _ in range(MATRIX_SIZE)]
    body = json.dumps({"matrix": matrix}, separators=(",", ":")).encode()
    with closing(Caller(server)) as caller:
        caller.call("PUT", "/determinant/0", body)
        for number in itertools.count():
            caller.call("PUT", f"/determinant/{number + 1}", body)
            is_running.set()
            _result(caller, f"/determinant/{number}")
            if stop.is_set():
                caller.call("DELETE", f"/determinant/{number + 1}")
                return


@contextmanager
def carpoold_computing(rig: Rig) -> Iterator[Server]:
    is_running, stop = threading.Event(), threading.Event()
    with _carpoold_with(rig, "determinant", DETERMINANT) as server, ThreadPoolExecutor(1) as pool:
        computer = pool.submit(_compute, server, is_running, stop)
        try:
            server.daemon.wait_until(lambda: is_running.is_set() or computer.done())
            yield server
        finally:
            stop.set()
        computer.result()
