"""The faults. Each strikes while the callers are busy, and has mended what it broke on return."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.relay import Fault
from harness.support import wait_until

from chaos.cluster import TIMEOUT_S, Cluster, Replica
from chaos.crowd import Crowd


@dataclass(frozen=True)
class Strike:
    """All that a fault may choose is drawn beforehand, so that a seed gives one schedule."""

    cluster: Cluster
    crowd: Crowd
    replica: Replica
    client: str
    length_s: float

    @staticmethod
    def draw(cluster: Cluster, crowd: Crowd, dice: random.Random) -> "Strike":
        length_s = TIMEOUT_S * dice.choice([0.1, 0.4, 1.3])
        client = dice.choice(["c_shm", "c_grpc"])
        return Strike(cluster, crowd, dice.choice(cluster.replicas), client, length_s)


def kill_server(strike: Strike) -> None:
    strike.replica.kill()
    strike.replica.start()


def kill_server_at_commit(strike: Strike) -> None:
    strike.replica.relay.trap(b"COMMIT", Fault.FREEZE_AFTER).wait()
    strike.replica.kill()
    strike.replica.relay.cut()
    strike.replica.start()


def terminate_server(strike: Strike) -> None:
    strike.replica.stop()
    strike.replica.start()


def kill_client(strike: Strike) -> None:
    callers = strike.crowd.callers
    [caller] = [c for c in callers if (c.name, c.replica) == (strike.client, strike.replica)]
    wait_until(caller.kill, "a client to kill")


def crash_database(strike: Strike) -> None:
    strike.cluster.db.postgres.stop(crash=True)
    strike.cluster.db.postgres.start()


def terminate_backends(strike: Strike) -> None:
    strike.cluster.db.sql(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()
           AND datname = current_database() AND backend_type = 'client backend'"""
    )


def freeze_database(strike: Strike) -> None:
    with strike.cluster.db.postgres.frozen():
        time.sleep(strike.length_s)


def cut_before_commit(strike: Strike) -> None:
    strike.replica.relay.trap(b"COMMIT", Fault.CUT_BEFORE).wait()


def cut_after_commit(strike: Strike) -> None:
    strike.replica.relay.trap(b"COMMIT", Fault.CUT_AFTER).wait()


def delay_commit(strike: Strike) -> None:
    """It may arrive after Carpool has given up on it."""
    strike.replica.relay.trap(b"COMMIT", Fault.FREEZE_BEFORE).wait()
    time.sleep(strike.length_s)
    strike.replica.relay.thaw()


def cut_feeds(strike: Strike) -> None:
    strike.cluster.db.sql(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datname = current_database() AND backend_type = 'walsender'"""
    )


def freeze_links(strike: Strike) -> None:
    """One replica's connections fall silent, its feed among them, at times past STALEST_S."""
    strike.replica.relay.freeze()
    time.sleep(strike.length_s * 5)
    strike.replica.relay.thaw()


def restart_redis(strike: Strike) -> None:
    """It comes back with what it held a while before."""
    strike.cluster.redis.command("SAVE")
    time.sleep(strike.length_s / 2)
    with strike.cluster.redis.down():
        time.sleep(strike.length_s / 2)


def freeze_redis(strike: Strike) -> None:
    with strike.cluster.redis.frozen():
        time.sleep(strike.length_s)


FAULTS: list[Callable[[Strike], None]] = [
    kill_server,
    kill_server_at_commit,
    terminate_server,
    kill_client,
    crash_database,
    terminate_backends,
    freeze_database,
    cut_before_commit,
    cut_after_commit,
    delay_commit,
    cut_feeds,
    freeze_links,
    restart_redis,
    freeze_redis,
]


def schedule(dice: random.Random, count: int) -> list[Callable[[Strike], None]]:
    """Each kind once, then each kind again, and so on."""
    rounds = (dice.sample(FAULTS, len(FAULTS)) for _ in range(0, count, len(FAULTS)))
    return [fault for faults in rounds for fault in faults][:count]
