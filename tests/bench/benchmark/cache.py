"""The read cache: its hits, how soon it sees an outside change, and its memory."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg2

from .calls import Caller
from .clients import cli
from .latency import percentiles
from .model import Sample, Timing
from .pipelines import PRICES, Pipeline
from .process import PATIENCE_SECONDS, Failure, output_of
from .rig import Rig
from .servers import PIPELINE, Load, Server, carpoold, served

KEYS = 100_000
MAX_SIZE_BYTES_PER_ROW = 32  # less than any entry takes, so that reading the table fills the cache


def _counters(rig: Rig, server: Server) -> Any:
    command = [rig.binaries / "carpool", "--shm", server.shm, "describe", PIPELINE, "--json"]
    return json.loads(output_of(command))


@contextmanager
def _carpoold_caching(rig: Rig, cache: Pipeline) -> Iterator[Server]:
    rig.postgres.sql("DROP PUBLICATION IF EXISTS carpool")
    rig.postgres.sql("CREATE PUBLICATION carpool FOR TABLE product_prices")
    with carpoold({**PRICES, "cache": cache})(rig) as server:
        server.daemon.wait_until(lambda: bool(_counters(rig, server)["cache_live"]))
        yield server


@contextmanager
def carpoold_warm(rig: Rig) -> Iterator[Server]:
    def is_filled() -> bool:
        cli("shm", "read", keys=KEYS)(rig, server, 0.3)
        return bool(_counters(rig, server)["cache_entries"] >= min(KEYS, rig.rows))

    with _carpoold_caching(rig, {"invalidate": "wal"}) as server:
        server.daemon.wait_until(is_filled)
        yield server


def hitting(load: Load) -> Load:
    """The same load, which fails unless the cache answered it."""

    def checked(rig: Rig, server: Server, seconds: float) -> Sample:
        before = _counters(rig, server)["cache_hits"]
        sample = load(rig, server, seconds)
        if _counters(rig, server)["cache_hits"] - before < 0.99 * sample.successes:
            raise Failure("over 1% of the reads missed the cache")
        return sample

    return checked


def _lag_us(caller: Caller, cursor: Any, key: int) -> int:
    """The key must be in the cache, and not have been changed lately."""
    path = f"/{PIPELINE}/{key}"
    old = caller.call("GET", path)
    cursor.execute("UPDATE product_prices SET price = price + 1 WHERE product_id = %s", [key])
    committed = time.monotonic()
    while caller.call("GET", path) == old:
        if time.monotonic() - committed > PATIENCE_SECONDS:
            raise Failure("an outside change never showed")
    return round((time.monotonic() - committed) * 1e6)


def outside_changes(rig: Rig, server: Server, seconds: float) -> Sample:
    keys = list(range(1, min(KEYS, rig.rows) + 1))
    random.Random(0).shuffle(keys)
    lags_us: list[int] = []
    with (
        closing(Caller(server)) as caller,
        closing(psycopg2.connect(rig.postgres.conninfo)) as connection,
    ):
        connection.autocommit = True
        end = time.monotonic() + seconds
        while keys and time.monotonic() < end:
            lags_us.append(_lag_us(caller, connection.cursor(), keys.pop()))
    if _counters(rig, server)["cache_evictions"] == 0:
        raise Failure("no change met a cached row")
    return percentiles(lags_us)


def memory(rig: Rig, timing: Timing) -> Sample:
    max_bytes = rig.rows * MAX_SIZE_BYTES_PER_ROW

    @contextmanager
    def carpoold_overflowing(rig: Rig) -> Iterator[Server]:
        with _carpoold_caching(rig, {"max_size": f"{max_bytes >> 10}KiB"}) as server:
            yield server
            if _counters(rig, server)["cache_bytes"] < 0.8 * max_bytes:
                raise Failure("the cache did not fill")

    uncached = served(carpoold(), cli("shm", "read"))(rig, timing)
    sample = served(carpoold_overflowing, cli("shm", "read"))(rig, timing)
    assert sample.resident_mib is not None
    assert uncached.resident_mib is not None
    sample.growth = (sample.resident_mib - uncached.resident_mib) * 2**20 / max_bytes
    return sample
