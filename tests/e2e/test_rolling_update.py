"""Replicas come and go behind a balancer, as in Kubernetes, and callers do not notice."""

import collections
import contextlib
import http.client
import itertools
import signal
import threading

import pytest
from balancer import Balancer, probe
from doors.c_client import ClientDoor
from doors.door import Write
from harness.metrics import Metrics
from harness.support import PATIENCE_S, wait_until

# No key, so that a write applied twice would show as two rows.
SCHEMA = "CREATE TABLE effects (caller text, number bigint)"
CONFIG = """
drain_delay: %s
listen: {grpc: '127.0.0.1:0', http: '127.0.0.1:0', shm: off, max_connection_age: %s}
pipelines:
  record:
    params: {caller: text, number: bigint}
    key: none
    command: |
      WITH recorded AS (INSERT INTO effects SELECT caller, number FROM batch) SELECT n FROM batch
"""
CALLS_IN_FLIGHT = 32


class Producer:
    """A C client in producer mode that keeps writing until `finish`."""

    def __init__(self, name, balancer, background, cleanup):
        self.name = name
        self.statuses = []
        self._finishing = threading.Event()
        client = ClientDoor("--grpc", balancer.address, producer=name)
        self._writing = background(self._write, client)
        cleanup.callback(self._finishing.set)

    def _write(self, client):
        tags = collections.deque()
        numbers = itertools.count()
        with contextlib.closing(client):
            while tags or not self._finishing.is_set():
                while len(tags) < CALLS_IN_FLIGHT and not self._finishing.is_set():
                    write = Write({"caller": self.name, "number": next(numbers)})
                    tags.append(client.send_update("record", [write]))
                self.statuses += [result.status for result in client.receive(tags.popleft())]

    def wait_for_progress(self):
        goal = len(self.statuses) + 2 * CALLS_IN_FLIGHT
        wait_until(lambda: len(self.statuses) >= goal or self._writing.done(), "more answers")

    def finish(self, db):
        """No call failed, and each write took effect once."""
        self._finishing.set()
        self._writing.result(PATIENCE_S)
        assert "OK" in self.statuses
        assert set(self.statuses) <= {"OK", "DUPLICATE"}
        effects = db.sql("SELECT number FROM effects WHERE caller = %s ORDER BY 1", self.name)
        assert [number for (number,) in effects] == list(range(len(self.statuses)))


@pytest.fixture
def start_replica(start_server):
    def start(balancer, drain_delay="0", age="0"):
        replica = start_server(CONFIG % (drain_delay, age))
        balancer.replicas.append(replica)
        wait_until(lambda: replica in balancer.ready, "the balancer to take the replica in")
        return replica

    return start


@pytest.fixture
def balancer(start_replica, request):
    """In front of gRPC, unless told otherwise. Asks for `start_replica` so as to close first."""
    with Balancer(getattr(request, "param", "grpc")) as balancer:
        yield balancer


@pytest.fixture
def start_producer(balancer, background, cleanup, new_id):
    def start():
        producer = Producer(f"caller-{new_id()}", balancer, background, cleanup)
        producer.wait_for_progress()
        return producer

    return start


def has_written(replica):
    return Metrics(replica).total("carpool_items_total", pipeline="record", status="OK") > 0


def stop_gently(replica, balancer):
    """The drain delay is an hour, which no slow machine misses. The second signal ends it."""
    replica.process.send_signal(signal.SIGTERM)
    wait_until(lambda: replica not in balancer.ready, "readiness to fall")
    assert probe(replica, "/healthz")
    replica.stop()


def crash(replica, _balancer):
    replica.kill()


@pytest.mark.parametrize("end", [stop_gently, crash])
def test_replicas_are_replaced_in_turn_and_no_call_fails(
    db, balancer, start_replica, start_producer, end
):
    old = [start_replica(balancer, drain_delay="1h") for _ in range(3)]
    producers = [start_producer() for _ in old]
    assert all(has_written(replica) for replica in old)
    for replica in old:
        start_replica(balancer)
        end(replica, balancer)
        for producer in producers:
            producer.wait_for_progress()
    for producer in producers:
        producer.finish(db)


def test_an_aged_stream_moves_to_a_new_replica(db, balancer, start_replica, start_producer):
    old = start_replica(balancer, age="300ms")
    producer = start_producer()
    new = start_replica(balancer)
    wait_until(lambda: has_written(new), "a write through the new replica")
    assert old in balancer.ready
    producer.finish(db)


def test_a_stream_that_does_not_age_stays(db, balancer, start_replica, start_producer):
    start_replica(balancer)
    producer = start_producer()
    new = start_replica(balancer)
    for _ in range(10):
        producer.wait_for_progress()
    producer.finish(db)
    assert not has_written(new)


@pytest.mark.parametrize("balancer", ["http"], indirect=True)
def test_an_aged_http_connection_moves_to_a_new_replica(balancer, start_replica, cleanup, new_id):
    start_replica(balancer, age="300ms")
    connection = http.client.HTTPConnection(balancer.address, timeout=PATIENCE_S)
    cleanup.callback(connection.close)

    def write():
        body = f'{{"caller": "http", "number": {new_id()}}}'
        connection.request("POST", "/record", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert (response.read(), response.status) == (b"", 204)

    write()
    new = start_replica(balancer)
    wait_until(lambda: write() or has_written(new), "a write through the new replica")


def test_an_outage_makes_replicas_unready_but_not_dead(db, balancer, start_replica, start_producer):
    replicas = [start_replica(balancer) for _ in range(3)]
    with db.postgres.down(crash=True):
        wait_until(lambda: not balancer.ready, "every replica to be unready")
        assert all(probe(replica, "/healthz") for replica in replicas)
    wait_until(lambda: balancer.ready == replicas, "the same processes to be ready again")
    start_producer().finish(db)
