"""The direct yardstick: one prepared statement a row."""

import math
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from .latency import percentiles
from .model import Kind, Measure, Sample, Timing
from .process import CORES, Command, number_in, output_of
from .rig import Rig

MAX_CLIENTS = 256

_READ = r"""
\set id random(1, :rows)
SELECT price FROM {table} WHERE product_id = :id
"""

# Each client counts its own versions, so it has keys of its own.
_WRITE = r"""
\set id 1 + :client_id + :clients * random(0, :rows / :clients - 1)
\set version :version + 1
UPDATE {table} SET version = :version, price = 17.90, updated_at = now()
WHERE product_id = :id AND version < :version
"""


def _latencies_us(logs: Iterable[Path], since: float) -> Iterator[int]:
    for log in logs:
        for line in log.read_text().splitlines():
            _client, _number, latency_us, _script, seconds, microseconds, *_lag = line.split()
            if int(seconds) + int(microseconds) / 1e6 >= since:
                yield int(latency_us)


def direct(
    kind: Kind,
    clients: int,
    rate: float | None = None,
    launcher: Command = (),
    table: str = "product_prices",
) -> Measure:
    """pgbench counts in whole seconds, and its first one is the warm-up. With a `rate`, it times
    each statement from when it was due."""
    pace = ["--sampling-rate=0.1"] if rate is None else [f"--rate={rate}"]

    def measure(rig: Rig, timing: Timing) -> Sample:
        seconds = math.ceil(timing.seconds)
        started = time.time()
        with tempfile.TemporaryDirectory(dir=rig.scratch) as folder:
            script = _READ if kind == "read" else _WRITE
            Path(folder, "script.sql").write_text(script.format(table=table))
            command = [
                *launcher,
                *(rig.postgres.binaries / "pgbench", "--no-vacuum", "--protocol=prepared"),
                *(f"--client={clients}", f"--jobs={min(clients, CORES)}", "--file=script.sql"),
                *(f"--time={1 + seconds}", "--progress=1", "--log", *pace),
                *(f"-Drows={rig.rows}", f"-Dclients={clients}", f"-Dversion={started * 1e6:.0f}"),
                rig.postgres.conninfo,
            ]
            output = output_of(command, cwd=folder)
            logs = Path(folder).glob("pgbench_log.*")
            sample = percentiles(_latencies_us(logs, started + 1))
        total = int(number_in(output, r"actually processed: (\d+)"))
        first_second = number_in(output, r"progress: [\d.]+ s, ([\d.]+) tps")
        errors = int(number_in(output, r"failed transactions: (\d+)"))
        achieved = (total - first_second) / seconds
        return replace(sample, rate=achieved, offered=rate, successes=total, errors=errors)

    return measure


def at_client_counts(
    kind: Kind, clients_per_core: Iterable[int], table: str = "product_prices"
) -> dict[str, Measure]:
    counts = {min(MAX_CLIENTS, CORES * each) for each in clients_per_core}
    return {f"{count} clients": direct(kind, count, table=table) for count in sorted(counts)}
