"""Loads made with Carpool's C client."""

import http.client
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from .load_report import sample_from
from .model import Door, Kind, Sample
from .process import daemon, output_of
from .rig import Rig
from .servers import PIPELINE, Load, Server, carpoold

IN_FLIGHT = 4096


def cli(
    door: Door,
    kind: Kind,
    in_flight: int = IN_FLIGHT,
    keys: int | None = None,
    flags: Sequence[str] = (),
) -> Load:
    def load(rig: Rig, server: Server, seconds: float) -> Sample:
        command = [
            *(rig.binaries / "carpool", f"--{door}", server.address(door)),
            *(
                "bench",
                PIPELINE,
                f"--{kind}",
                "--keys",
                min(keys or rig.rows, rig.rows),
                "--in-flight",
                in_flight,
            ),
            *("--seconds", seconds, "--json", "--yes", *flags),
            *(server.grpc_flags if door == "grpc" else ()),
        ]
        # It ends with 1 if an item failed, which the report shows.
        return sample_from(output_of(command, accepted=(0, 1)))

    return load


def workload(
    name: str,
    door: Door = "shm",
    *,
    keys: int | None = None,
    in_flight: int = IN_FLIGHT,
    length: int = 1,
    clients: int = 1,
    pipelines: int = 1,
    value_bytes: int = 0,
    rate: float | None = None,
) -> Load:
    """One of workloads.c's, on the whole table or on its first `keys`. `in_flight` counts the
    calls of all clients."""

    def load(rig: Rig, server: Server, seconds: float) -> Sample:
        command = [
            *(rig.binaries / "bench_generator", door, server.address(door)),
            *(name, keys or rig.rows, min(length, rig.rows), pipelines, value_bytes),
            *(seconds, in_flight // clients, clients, rate or 0),
        ]
        return replace(sample_from(output_of(command)), offered=rate)

    return load


@contextmanager
def carpoold_with_idle_clients(rig: Rig) -> Iterator[Server]:
    with (
        carpoold()(rig) as server,
        daemon([rig.binaries / "bench_idle_clients", server.shm, server.grpc]) as clients,
        closing(http.client.HTTPConnection(server.http)) as kept_alive,
    ):
        clients.wait_for_log(b"ready")
        kept_alive.request("GET", f"/{PIPELINE}/1")
        kept_alive.getresponse().read()
        yield server


def nothing(_rig: Rig, _server: Server, seconds: float) -> Sample:
    time.sleep(seconds)
    return Sample()
