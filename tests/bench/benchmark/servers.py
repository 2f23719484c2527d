"""The servers under test. Each run starts its own, so that memory and CPU time are that run's."""

import json
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .model import Door, Measure, Sample, Timing
from .pipelines import PRICES, Pipeline
from .postgres import BATCH_PLANNING, ns_each
from .process import Command, Daemon, attached, daemon
from .rig import Rig

LOOPBACK = "127.0.0.1"
PIPELINE = "prices"  # carpoold serves the pipeline under load by this name


@dataclass(frozen=True)
class Server:
    daemon: Daemon
    grpc: str
    http: str
    shm: Path | None = None
    grpc_flags: Command = ()  # what the carpool command needs to get in

    def address(self, door: Door) -> str:
        return {"shm": str(self.shm), "grpc": self.grpc, "http": self.http}[door]


Start = Callable[[Rig], AbstractContextManager[Server]]
Load = Callable[[Rig, Server, float], Sample]  # runs for that many seconds


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        ports = [each.getsockname()[1] for each in sockets]
    return [f"{LOOPBACK}:{port}" for port in ports]


def _accepts(address: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, int(address.rpartition(":")[2]))) == 0


def carpoold(
    pipeline: Pipeline = PRICES,
    variables: Mapping[str, str] | None = None,
    settings: Mapping[str, object] | None = None,
) -> Start:
    """`settings` are top-level keys of the configuration, and win over the usual ones."""

    @contextmanager
    def start(rig: Rig) -> Iterator[Server]:
        grpc, http = _free_addresses(2)
        shm = rig.scratch / "carpool.sock"
        config: dict[str, object] = {
            "database": rig.postgres.conninfo,
            "listen": {"grpc": grpc, "http": http, "shm": str(shm)},
            "pipelines": {PIPELINE: pipeline},
            **(settings or {}),
        }
        path = rig.scratch / "carpool.yaml"
        path.write_text(json.dumps(config, indent=2))
        with daemon([rig.binaries / "carpoold", "--config", path], variables) as running:
            running.wait_for_log(rb"\bready\b")
            yield Server(running, grpc, http, shm)

    return start


@contextmanager
def _peer(command: Command) -> Iterator[Server]:
    """A program with one door, whose address is its last argument."""
    [address] = _free_addresses(1)
    with daemon([*command, address], BATCH_PLANNING) as running:
        running.wait_until(lambda: _accepts(address))
        yield Server(running, address, address)


def empty_grpc(rig: Rig) -> AbstractContextManager[Server]:
    return _peer([rig.binaries / "empty_grpc"])


def go_batcher(*flags: str) -> Start:
    return lambda rig: _peer(
        [rig.binaries / "gobatcher", "-database", rig.postgres.conninfo, *flags, "-listen"]
    )


def _timed(rig: Rig, server: Server, load: Load, seconds: float) -> Sample:
    is_ours = server.daemon.name == "carpoold"  # whose first thread is the engine
    clocks = (
        time.monotonic,
        server.daemon.cpu_seconds,
        server.daemon.first_thread_cpu_seconds,
        rig.postgres.cpu_seconds,
    )
    with ExitStack() as profiler:
        if rig.attach is not None and is_ours:
            profiler.enter_context(attached(rig.attach, server.daemon.process.pid))
        starts = [clock() for clock in clocks]
        sample = load(rig, server, seconds)
        server.daemon.check_alive()
        wall, cpu, engine, postgres = (
            clock() - start for clock, start in zip(clocks, starts, strict=True)
        )
    sample.cpu_percent = 100 * cpu / wall
    if sample.rate:
        sample.engine_ns = 1e9 * engine / sample.successes if is_ours else None
        sample.postgres_ns = ns_each(postgres, sample.successes)
    sample.resident_mib = server.daemon.peak_resident_mib()
    return sample


def served(start: Start, load: Load, warm_up_reads: Load | None = None) -> Measure:
    """A load warms the server up itself, unless it would use up its rows."""

    def measure(rig: Rig, timing: Timing) -> Sample:
        with start(rig) as server:
            warm_up = (warm_up_reads or load)(rig, server, timing.warm_up_seconds)
            sample = _timed(rig, server, load, timing.seconds)
        if warm_up_reads is None:
            sample.add_counts(warm_up)
        return sample

    return measure
