"""The servers under test. Each run starts its own, so that memory and CPU time are that run's."""

import json
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .model import Measure, Sample, Timing
from .pipelines import PRICES, Pipeline
from .postgres import BATCH_PLANNING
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
    with ExitStack() as profiler:
        if rig.attach is not None and server.daemon.name == "carpoold":
            profiler.enter_context(attached(rig.attach, server.daemon.process.pid))
        started, cpu_before = time.monotonic(), server.daemon.cpu_seconds()
        sample = load(rig, server, seconds)
        server.daemon.check_alive()
        cpu_seconds = server.daemon.cpu_seconds() - cpu_before
        sample.cpu_percent = 100 * cpu_seconds / (time.monotonic() - started)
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
