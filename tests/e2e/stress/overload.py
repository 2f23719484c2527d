"""Offers a pipeline ten times what it can serve, on many connections and beside slow readers.

A trigger makes each of its batches slow, so that one machine can offer that much. Both settings of
`when_full` are tried. Then the server is left with too few descriptors.
"""

import argparse
import contextlib
import functools
import math
import resource
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from doors import DOORS, CallError
from harness import ring
from harness.metrics import Metrics
from harness.postgres import Database, Postgres
from harness.server import Server
from harness.support import wait_until

from stress.lines import LINES, Line
from stress.verdict import MIB, Verdict, announce

SCHEMA = """
CREATE TABLE slow (id bigint PRIMARY KEY, at timestamptz);
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_sleep(0.05);
    RETURN NULL;
END $$;
CREATE TRIGGER dawdle AFTER INSERT OR UPDATE ON slow FOR EACH ROW WHEN (NEW.id % 100 = 0)
    EXECUTE FUNCTION dawdle();
CREATE TABLE wide (id bigint PRIMARY KEY, body text);
INSERT INTO wide SELECT n, repeat('x', 16384) FROM generate_series(0, 63) n;
CREATE TABLE other AS SELECT 1 AS id;
ALTER TABLE other ADD PRIMARY KEY (id);
"""
CONFIG = """
pipelines:
  fail: {table: slow, touch: at, batch_size: 100, capacity: 2000, when_full: fail}
  wait: {table: slow, touch: at, batch_size: 100, capacity: 2000, timeout: 1s}
  wide: {table: wide}
  other: {table: other}
"""
LIST_SIZE = 200
OVERLOAD = 10
LEAST_THROUGHPUT = 0.8
QUICK_S = 0.1
WIDE_KEYS = range(64)  # 1 MiB of rows


@dataclass(frozen=True)
class Scale:
    connections: int = 1000
    slow_readers: int = 4  # on each door
    unread_mib: int = 512  # that each of them asks for
    seconds: float = 10

    @property
    def memory_bound_mib(self) -> int:
        """The doors' terms in docs/guarantees.md, and 128 MiB in place of all the others."""
        rings = self.connections / len(LINES) + self.slow_readers
        return round(320 + 1.1 * rings) + 768 + 256 + 128


@dataclass(frozen=True)
class Call:
    status: str
    ended: float
    took_s: float


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[int(len(values) * share)] if values else math.inf


@contextlib.contextmanager
def open_lines(server: Server, pipeline: str, count: int) -> Iterator[list[Line]]:
    """Through each door in turn, with keys of their own."""
    with contextlib.ExitStack() as stack:
        lines = []
        for n in range(count):
            keys = WIDE_KEYS if pipeline == "wide" else range(n * LIST_SIZE, (n + 1) * LIST_SIZE)
            line = LINES[n % len(LINES)](server, pipeline, keys)
            lines.append(stack.enter_context(contextlib.closing(line)))
        yield lines


def repeat(line: Line, first: float, interval_s: float, end: float) -> list[Call]:
    """Keeps to a timetable as far as the answers let it."""
    calls, due = [], first
    while max(due, time.monotonic()) < end:
        time.sleep(max(0, due - time.monotonic()))
        sent = time.monotonic()
        status = line.write()
        calls.append(Call(status, time.monotonic(), time.monotonic() - sent))
        due += interval_s
    return calls


@dataclass(frozen=True)
class Load:
    calls: list[Call]
    items_per_s: float  # that the database took, over the second half
    items_written: float  # in all
    bystander_s: list[float]


def written(server: Server, pipeline: str) -> float:
    return Metrics(server).total("carpool_items_total", pipeline=pipeline, status="OK")


def watch_bystander(server: Server, end: float) -> list[float]:
    """How long reads of another pipeline take."""
    with contextlib.closing(DOORS["http"](server)) as door:
        times: list[float] = []
        while not times or time.monotonic() < end:
            sent = time.monotonic()
            assert door.get("other", 1) == {"id": 1}
            times.append(time.monotonic() - sent)
            time.sleep(0.01)
        return times


def offer(server: Server, lines: list[Line], calls_per_s: float, seconds: float) -> Load:
    at_first = written(server, lines[0].pipeline)
    start = time.monotonic() + len(lines) / 1000
    end, interval_s = start + seconds, len(lines) / calls_per_s
    with ThreadPoolExecutor(len(lines) + 1) as pool:
        bystander = pool.submit(watch_bystander, server, end)
        runs = [
            pool.submit(repeat, line, start + n / calls_per_s, interval_s, end)
            for n, line in enumerate(lines)
        ]
        marks = []
        for moment in (start + seconds / 2, end):
            time.sleep(max(0, moment - time.monotonic()))
            marks.append((time.monotonic(), written(server, lines[0].pipeline)))
    (before, few), (after, many) = marks
    calls = [call for run in runs for call in run.result()]
    in_all = written(server, lines[0].pipeline) - at_first
    return Load(calls, (many - few) / (after - before), in_all, bystander.result())


def judge(pipeline: str, load: Load, peak: float, scale: Scale) -> Iterator[Verdict]:
    counts = Counter(call.status for call in load.calls)
    offered = len(load.calls) * LIST_SIZE / scale.seconds / peak
    refusal = "OVERLOADED" if pipeline == "fail" else "TIMEOUT"
    name = f"when_full: {pipeline},"
    yield Verdict(f"{name} calls: {dict(counts)}", set(counts) <= {"OK", refusal, "UNKNOWN"})
    yield Verdict(f"{name} offered {offered:.1f} times the peak", offered > OVERLOAD * 0.9, True)
    share = load.items_per_s / peak
    text = f"{name} served {share:.0%} of the peak of {peak:.0f} writes a second"
    yield Verdict(text, share >= LEAST_THROUGHPUT, True)
    whole = counts["OK"] * LIST_SIZE / max(1, load.items_written)
    text = f"{name} {whole:.0%} of the writes served were in lists that succeeded whole"
    yield Verdict(text, whole >= LEAST_THROUGHPUT, True)
    waits = {"another pipeline's reads": load.bystander_s}
    if pipeline == "fail":
        waits["refusals"] = [call.took_s for call in load.calls if call.status == refusal]
    for what, times in waits.items():
        median, tail = percentile(times, 0.5), percentile(times, 0.99)
        text = f"{name} {what} took {median * 1000:.1f} ms, {tail * 1000:.1f} ms at p99"
        yield Verdict(text, tail < QUICK_S, True)


def overload(db: Database, scale: Scale) -> Iterator[Verdict]:
    with Server(CONFIG, db.conninfo) as server:
        with open_lines(server, "fail", 6) as lines:
            peak = offer(server, lines, math.inf, scale.seconds / 2).items_per_s
        with open_lines(server, "wide", scale.slow_readers * len(LINES)) as readers:
            for reader in readers:
                reader.ask_without_reading(scale.unread_mib)
            for pipeline in ("fail", "wait"):
                with open_lines(server, pipeline, scale.connections) as lines:
                    load = offer(server, lines, OVERLOAD * peak / LIST_SIZE, scale.seconds)
                yield from judge(pipeline, load, peak, scale)
        used_mib = server.peak_resident_bytes // MIB
        text = f"peak memory: {used_mib} MiB, against a bound of {scale.memory_bound_mib}"
        yield Verdict(text, used_mib <= scale.memory_bound_mib, True)


def serves(server: Server, door_name: str) -> bool:
    with contextlib.suppress(CallError), contextlib.closing(DOORS[door_name](server)) as door:
        return door.query("other", [1], timeout_s=1)[0].status == "OK"
    return False


def dial(server: Server, door: str) -> socket.socket:
    if door == "shm":
        return ring.dial(server.shm)
    host, _, port = getattr(server, door).rpartition(":")
    return socket.create_connection((host, int(port)))


def run_out_of_descriptors(db: Database) -> Verdict:
    """Callers that are in keep being served, and the others once there is room again."""
    with Server(CONFIG, db.conninfo) as server, contextlib.ExitStack() as crowd:
        insider = crowd.enter_context(contextlib.closing(DOORS["c_shm"](server)))
        assert insider.get("other", 1)
        limit = server.descriptor_count + 16
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        for door in ("grpc", "http", "shm"):
            for _ in range(24):
                crowd.enter_context(dial(server, door))
        wait_until(lambda: server.descriptor_count >= limit, "descriptors to run out")
        for door in ("grpc", "http", "shm"):
            crowd.enter_context(dial(server, door))
        assert insider.get("other", 1)
        crowd.close()
        for name in DOORS:
            wait_until(functools.partial(serves, server, name), f"{name} to be served again")
    return Verdict("out of descriptors: every door recovered", True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=Scale.connections)
    parser.add_argument("--seconds", type=float, default=Scale.seconds)
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with contextlib.closing(Postgres()) as postgres, postgres.database(SCHEMA) as db:
        scale = Scale(connections=options.connections, seconds=options.seconds)
        outcomes = announce(overload(db, scale)), announce([run_out_of_descriptors(db)])
        return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
