"""Redis on a Unix socket, loaded by its own redis-benchmark."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .cache import KEYS
from .model import Measure, Sample, Timing
from .process import Daemon, Failure, daemon, number_in, output_of
from .rig import Rig

TRIAL_ROUND_TRIPS = 200


@contextmanager
def _filled(rig: Rig) -> Iterator[tuple[Daemon, Path]]:
    socket = rig.scratch / "redis.sock"
    options = ["--port", 0, "--unixsocket", socket, "--save", "", "--dir", rig.scratch]
    # These are the names that redis-benchmark draws from.
    fill = f"for n = 0, {KEYS - 1} do redis.call('SET', string.format('key:%012d', n), '17.90') end"
    with daemon(["redis-server", *options]) as server:
        server.wait_for_log(b"(?i)ready to accept connections")
        output_of(["redis-cli", "-s", socket, "EVAL", fill, 0])
        yield server, socket


def _run(socket: Path, connections: int, depth: int, count: int) -> Sample:
    command = ["redis-benchmark", "-s", socket, "-t", "get", "-r", KEYS, "--csv"]
    output = output_of([*command, "-c", connections, "-P", depth, "-n", count])
    [report] = csv.DictReader(output.splitlines())
    p50_us, p99_us = (1000 * float(report[f"{each}_latency_ms"]) for each in ("p50", "p99"))
    return Sample(float(report["rps"]), p50_us, p99_us, successes=count)


def gets(connections: int, depth: int) -> Measure:
    """redis-benchmark runs for a count, so each run's rate sizes the next."""

    def measure(rig: Rig, timing: Timing) -> Sample:
        with _filled(rig) as (server, socket):
            sample = _run(socket, connections, depth, 10_000 + TRIAL_ROUND_TRIPS * depth)
            for seconds in (timing.warm_up_seconds, timing.seconds):
                sample = _run(socket, connections, depth, round((sample.rate or 0) * seconds))
            statistics = output_of(["redis-cli", "-s", socket, "INFO", "stats"])
            if number_in(statistics, r"keyspace_misses:(\d+)") > 0:
                raise Failure("some of Redis's reads missed")
            sample.resident_mib = server.peak_resident_mib()
        return sample

    return measure


def pipelined() -> dict[str, Measure]:
    return {
        f"{connections} × {depth}": gets(connections, depth)
        for connections, depth in ((1, 1024), (4, 256), (4, 1024), (16, 256))
    }
