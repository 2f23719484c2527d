"""Two replicas, each with a relay of its own to one database that notes every write's effect."""

import contextlib
import random
import socket
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from harness.metrics import Metrics
from harness.postgres import Database, Postgres
from harness.redis import Redis
from harness.relay import Relay
from harness.server import Server

from chaos.checker import CACHED

TIMEOUT_S = 0.5
BATCH_MODES = ("merged", "auto")  # of each replica; the trigger makes `auto` stepwise

# The trigger runs while the row is locked, so positions give the order of one key's writes.
SCHEMA = """
CREATE TABLE cells (id bigint PRIMARY KEY, stamp bigint NOT NULL, ok boolean NOT NULL CHECK (ok));
CREATE TABLE effects (
    position bigserial, id bigint, stamp bigint, tx bigint DEFAULT txid_current(),
    is_guess boolean DEFAULT (current_query() LIKE '%NOT EXISTS%')
);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO effects (id, stamp) VALUES (NEW.id, NEW.stamp);
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT OR UPDATE ON cells FOR EACH ROW EXECUTE FUNCTION note();
CREATE TABLE job_effects (number bigint);
CREATE PUBLICATION carpool FOR TABLE cells;
"""
CONFIG = """
listen: {{grpc: '{self.grpc}', http: '{self.http}', shm: '{self.shm}'}}
pipelines:
  table: {{table: cells, batch_mode: {mode}, timeout: {timeout}}}
  versioned: {{table: cells, version: stamp, batch_mode: {mode}, timeout: {timeout}}}
  hot: {{table: cells, repeat_keys: true, batch_mode: {mode}, timeout: {timeout}}}
  new: {{table: cells, batch_mode: {mode}, timeout: {timeout}}}
  command:
    repeat_keys: true
    batch_mode: {mode}
    params: {{id: bigint, stamp: bigint, ok: boolean}}
    key: [id]
    timeout: {timeout}
    command: |
      INSERT INTO cells SELECT id, stamp, ok FROM batch ORDER BY id
      ON CONFLICT (id) DO UPDATE SET stamp = excluded.stamp
  cached: {{table: cells, read_only: true, timeout: {timeout}, cache: true}}
  shared: {{table: cells, read_only: true, timeout: {timeout}, cache: {{redis: '{redis}'}}}}
  unfed: {{table: cells, read_only: true, timeout: {timeout}, cache: {{invalidate: ttl}}}}
  job:
    params: {{number: bigint}}
    key: none
    jobs: {{max_running: 4, lease: 1s, max_attempts: 100, keep_for: 24h}}
    command: |
      WITH noted AS (INSERT INTO job_effects SELECT number FROM batch)
      SELECT n, number FROM batch, pg_sleep(0.05)
"""


def lasting_address() -> str:
    """Free, and below the ports that the kernel hands out, so still free after a restart."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(20_000, 32_000)))
            return "{}:{}".format(*probe.getsockname())


class Replica:
    """A carpoold that comes back at the same addresses. Doors take it in place of a Server."""

    def __init__(
        self, number: int, db: Database, redis: Redis, stack: contextlib.ExitStack
    ) -> None:
        self.number = number
        self.cache_hits: Counter[str] = Counter()
        self.grpc, self.http = lasting_address(), lasting_address()
        self.shm = stack.enter_context(tempfile.TemporaryDirectory(prefix="carpool-")) + "/socket"
        self.relay = stack.enter_context(Relay(db.postgres.socket_path))
        self._conninfo = db.conninfo_with(host="127.0.0.1", port=self.relay.port, sslmode="disable")
        mode = BATCH_MODES[number % len(BATCH_MODES)]
        self._config = CONFIG.format(self=self, mode=mode, timeout=f"{TIMEOUT_S}s", redis=redis.url)
        self._running = stack.enter_context(contextlib.ExitStack())
        self.start()

    def start(self) -> None:
        self.server = self._running.enter_context(Server(self._config, self._conninfo))

    def count_cache_hits(self) -> None:
        """Once in each process's life, shortly before its end."""
        metrics = Metrics(self.server)
        for name in CACHED:
            self.cache_hits[name] += int(metrics.total("carpool_cache_hits_total", pipeline=name))

    def stop(self) -> None:
        """SIGTERM. Fails on a sanitizer's report, or on an exit that was not asked for."""
        self.count_cache_hits()
        self._running.close()

    def kill(self) -> None:
        assert self.server.process.poll() is None, f"carpoold died:\n{self.server.log}"
        self.count_cache_hits()
        self.server.kill()
        self._running.close()


@dataclass
class Cluster:
    db: Database
    redis: Redis
    replicas: list[Replica]


@contextlib.contextmanager
def start_cluster(postgres: Postgres, replica_count: int = 2) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(postgres.database(SCHEMA))
        redis = stack.enter_context(contextlib.closing(Redis()))
        yield Cluster(db, redis, [Replica(n, db, redis, stack) for n in range(replica_count)])
