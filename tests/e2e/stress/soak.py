"""A light, mixed load whose connections come and go. Memory and descriptors must stay flat."""

import argparse
import contextlib
import statistics
import sys
import time

from chaos.caller import Shared
from chaos.checker import check, summarise
from chaos.cluster import start_cluster
from chaos.crowd import Crowd
from harness.postgres import Postgres

from stress.verdict import MIB, Verdict, announce

SAMPLES = 300
MOST_GROWTH_BYTES = 2 * MIB
MOST_MORE_DESCRIPTORS = 4


def judge(what: str, samples: list[float], most_growth: float) -> Verdict:
    """Takes the median of each fifth of the run. The first fifth is the warm-up."""
    size = len(samples) // 5
    fifths = [statistics.median(samples[n * size : (n + 1) * size]) for n in range(5)]
    shown = ", ".join(f"{median:.1f}" for median in fifths)
    text = f"{what}, by fifths: {shown}; may grow by {most_growth:g} after the second"
    return Verdict(text, max(fifths[2:]) - fifths[1] <= most_growth)


def soak(postgres: Postgres, seconds: float, seed: int) -> list[Verdict]:
    memory, descriptors = [], []
    with start_cluster(postgres, replica_count=1) as cluster:
        server = cluster.replicas[0].server
        with Crowd(cluster, seed, Shared(pause_s=0.04, calls_per_visit=30)).calling() as crowd:
            for _ in range(SAMPLES):
                time.sleep(seconds / SAMPLES)
                crowd.raise_failure()
                memory.append(server.resident_bytes / MIB)
                descriptors.append(float(server.descriptor_count))
        history = crowd.conclude()
    visits = sum(caller.visits for caller in crowd.callers)
    violations = summarise(check(history))
    load = f"{len(history.changes)} writes and {len(history.reads)} reads on {visits} connections"
    return [
        Verdict(f"{load}: {violations or 'every promise kept'}", not violations),
        judge("resident MiB", memory, MOST_GROWTH_BYTES / MIB),
        judge("descriptors", descriptors, MOST_MORE_DESCRIPTORS),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with contextlib.closing(Postgres()) as postgres:
        return 0 if announce(soak(postgres, options.minutes * 60, options.seed)) else 1


if __name__ == "__main__":
    sys.exit(main())
