"""The guarantees hold under faults. CARPOOL_SEED and CARPOOL_FAULTS choose the run."""

import os
import random
from collections import Counter

from chaos.caller import Shared
from chaos.checker import CACHED, check, summarise
from chaos.cluster import start_cluster
from chaos.crowd import Crowd
from chaos.faults import FAULTS, Strike, schedule
from harness.support import wait_until

SEED = int(os.environ.get("CARPOOL_SEED", "1"))
FAULT_COUNT = int(os.environ.get("CARPOOL_FAULTS", len(FAULTS)))
SHORT_CUTS = """
SELECT count(*) - count(DISTINCT (id, tx)), count(*) FILTER (WHERE is_guess) FROM effects"""


def report(faults, history, cache_hits):
    attempts = [attempt for change in history.changes for attempt in change.attempts]
    counts = {
        "faults": Counter(fault.__name__ for fault in faults),
        "writes": Counter(change.pipeline for change in history.changes),
        "sends by door": Counter(attempt.door for attempt in attempts),
        "sends by status": Counter(attempt.status for attempt in attempts),
        "reads": Counter(f"{read.pipeline} {read.attempt.status}" for read in history.reads),
        "cache hits": cache_hits,
        "jobs": Counter(job.end for job in history.jobs),
    }
    for name, counter in counts.items():
        print(f"{counter.total()} {name}:", ", ".join(f"{n} {k}" for k, n in counter.most_common()))
    print(len(history.effects), "effects")


def test_the_history_keeps_every_promise(postgres):
    print(f"\nCARPOOL_SEED={SEED} CARPOOL_FAULTS={FAULT_COUNT}")
    dice = random.Random(SEED)
    faults = schedule(dice, FAULT_COUNT)
    shared = Shared(pause_s=0.005, calls_per_visit=200)
    with start_cluster(postgres) as cluster:
        with Crowd(cluster, SEED, shared).calling() as crowd:
            crowd.wait_for_service()
            for fault in faults:
                fault(Strike.draw(cluster, crowd, dice))
                # Otherwise the next fault strikes while this one is being recovered from.
                if dice.random() < 0.7:
                    crowd.wait_for_service()
            crowd.wait_for_service()
            print("followers, and keys guessed to be new:", *cluster.db.sql(SHORT_CUTS))
            wait_until(lambda: all(cluster.db.sql(SHORT_CUTS)[0]), "both short cuts to be taken")
            wait_until(shared.resends.empty, "the resends to be taken")
        history = crowd.conclude()
    cache_hits = sum((replica.cache_hits for replica in cluster.replicas), Counter())
    report(faults, history, cache_hits)
    violations = check(history)
    assert not violations, summarise(violations)
    assert set(cache_hits) == set(CACHED), "a cache was never hit, so its reads prove nothing"
