"""A database 2 ms away."""

import tempfile
from dataclasses import replace
from pathlib import Path

from .model import Contender, Measure, Sample, Timing
from .process import daemon
from .rig import Rig

ROUND_TRIP_US = 2000
SOCKET = ".s.PGSQL.5432"


def _relayed(near: Measure) -> Measure:
    def measure(rig: Rig, timing: Timing) -> Sample:
        with tempfile.TemporaryDirectory(dir=rig.scratch) as folder:
            sockets = [Path(folder, SOCKET), rig.postgres.sockets / SOCKET]
            with daemon([rig.binaries / "bench_relay", *sockets, ROUND_TRIP_US]) as relay:
                relay.wait_for_log(b"ready")
                postgres = replace(rig.postgres, sockets=Path(folder))
                sample = near(replace(rig, postgres=postgres), timing)
                sample.relay_ns = 1e9 * relay.cpu_seconds() / max(1, sample.successes)
                return sample

    return measure


def far(contender: Contender) -> Contender:
    """The same, with its every connection to the database passing the relay."""
    if callable(contender.measure):
        return replace(contender, measure=_relayed(contender.measure))
    return replace(
        contender, measure={name: _relayed(each) for name, each in contender.measure.items()}
    )
