"""The C client's producer mode, and the outbox example."""

import contextlib
import json
import signal
import subprocess

import pytest
from doors import CallError, Write, statuses
from doors.c_client import UPDATE, ClientDoor, encode_write
from harness.cli import run
from harness.relay import Fault, Relay
from harness.support import PATIENCE_S, binary, free_port, wait_until

SCHEMA = """
CREATE TABLE views (place bigint GENERATED ALWAYS AS IDENTITY, page text, amount int);
CREATE TABLE counters (id bigint PRIMARY KEY, value bigint);
CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, page text, amount int);
"""
ADD = """
    params: {page: text, amount: integer}
    command: >
      WITH added AS (INSERT INTO views (page, amount) SELECT page, amount FROM batch)
      SELECT n FROM batch
"""
CONFIG = f"""
pipelines:
  counters: {{table: counters}}
  add_views:
    key: [page]{ADD}
  add_any:
    key: none{ADD}
"""


def view(amount, page="home", **more):
    return Write({"page": page, "amount": amount}, **more)


def amounts(db):
    return [amount for (amount,) in db.sql("SELECT amount FROM views ORDER BY place")]


# Numbers that took effect out of order may have moved to the archive.
RANGE_SIZES = """
SELECT upper(r) - lower(r) FROM unnest((
    SELECT range_agg(r) FROM (
        SELECT name, unnest(recent) FROM carpool.producers
        UNION ALL SELECT name, unnest(numbers) FROM carpool.archive) AS ranges(name, r)
    WHERE name = %s)) r
"""


@pytest.fixture(autouse=True)
def empty_table(db):
    db.sql("TRUNCATE views")


@pytest.fixture
def name(new_id):
    return f"producer-{new_id()}"


@pytest.fixture
def producer(cleanup, name):
    def open_client(transport, address):
        door = ClientDoor(f"--{transport}", address, str(int(PATIENCE_S * 1000)), producer=name)
        return cleanup.enter_context(contextlib.closing(door))

    return open_client


@pytest.mark.parametrize("transport", ["shm", "grpc"])
def test_a_crash_and_a_restart_fail_no_write_and_keep_their_order(
    db, start_server, producer, tmp_path_factory, transport
):
    place = {"shm": str(tmp_path_factory.mktemp("s") / "s"), "grpc": f"127.0.0.1:{free_port()}"}
    config = CONFIG + f"listen: {{grpc: '{place['grpc']}', shm: '{place['shm']}', http: off}}\n"
    server = start_server(config)
    client = producer(transport, place[transport])
    tags = [client.send_update("add_views", [view(amount)]) for amount in range(60)]
    wait_until(lambda: amounts(db), "the first write")
    server.kill()
    tags += [client.send_update("add_views", [view(amount)]) for amount in range(60, 120)]
    server = start_server(config)
    wait_until(lambda: len(amounts(db)) > 60, "the resends")
    server.process.send_signal(signal.SIGTERM)
    tags += [client.send_update("add_views", [view(amount)]) for amount in range(120, 150)]
    server.wait_for_exit()
    start_server(config)
    assert {client.receive(tag)[0].status for tag in tags} <= {"OK", "DUPLICATE"}
    assert amounts(db) == list(range(150))


def test_an_answer_lost_on_the_way_becomes_a_duplicate(db, server, producer, cleanup):
    relay = cleanup.enter_context(Relay(server.grpc))
    client = producer("grpc", relay.address)
    assert statuses(client.update("add_views", [view(1)])) == ["OK"]
    relay.trap(b"frozen", Fault.FREEZE_AFTER)
    tag = client.send_update("add_views", [view(2, "frozen")])
    wait_until(lambda: amounts(db) == [1, 2], "the commit")
    relay.cut()
    assert statuses(client.receive(tag)) == ["DUPLICATE"]
    assert amounts(db) == [1, 2]


def test_connections_that_age_fail_no_write(db, start_server, producer, cleanup):
    listen = "listen: {grpc: '127.0.0.1:0', http: off, shm: off, max_connection_age: 100ms}\n"
    relay = cleanup.enter_context(Relay(start_server(CONFIG + listen).grpc))
    client = producer("grpc", relay.address)
    client.describe()
    tags = []
    for _ in range(3):
        # The first attempt at each new connection fails, too.
        redialled = relay.trap(b"PRI * HTTP/2.0", Fault.CUT_BEFORE)
        while not redialled.sprung.wait(0.01):
            tags.append(client.send_update("add_views", [view(len(tags))]))
            assert len(tags) < 100 * PATIENCE_S
    assert {client.receive(tag)[0].status for tag in tags} == {"OK"}
    assert amounts(db) == list(range(len(tags)))


@pytest.mark.parametrize(
    ("fault", "status"), [(Fault.CUT_BEFORE, "OK"), (Fault.CUT_AFTER, "DUPLICATE")]
)
def test_a_lost_commit_of_the_latest_write_is_settled(
    db, start_server, relay, producer, fault, status
):
    client = producer("shm", start_server(CONFIG, relay.conninfo).shm)
    assert statuses(client.update("add_views", [view(1)])) == ["OK"]
    trap = relay.trap(b"COMMIT", fault)
    assert statuses(client.update("add_views", [view(2)])) == [status]
    assert trap.sprung.is_set()
    assert amounts(db) == [1, 2]


def test_clients_of_one_name_never_share_a_number(db, server, producer):
    first, second = producer("shm", server.shm), producer("grpc", server.grpc)
    for client in (first, second, first, second):
        assert statuses(client.update("add_any", [view(1), view(1)])) == ["OK", "OK"]
    first.close()
    assert statuses(producer("shm", server.shm).update("add_any", [view(1)])) == ["OK"]
    assert len(amounts(db)) == 9


def test_own_numbers_outlive_the_client_and_message_ids_do_not(db, server, producer):
    def send(client, pipeline="add_any"):
        tagged = encode_write(view(3), False) | {"message_id": "order-7"}
        own = encode_write(view(2, sequence=41), False)
        return statuses(
            client.receive(
                client.send(UPDATE, pipeline, [encode_write(view(1), False), own, tagged])
            )
        )

    client = producer("shm", server.shm)
    assert send(client) == ["OK", "OK", "OK"]
    assert send(client) == ["OK", "DUPLICATE", "DUPLICATE"]
    assert send(client, "add_views") == ["OK", "DUPLICATE", "OK"]
    assert send(producer("grpc", server.grpc)) == ["OK", "DUPLICATE", "OK"]
    assert sorted(amounts(db)) == [1, 1, 1, 1, 2, 3, 3, 3]


def test_a_message_id_outside_producer_mode_is_refused(db, server, connect):
    client = connect(server, "c_shm")
    item = encode_write(view(1), False) | {"message_id": "order-7"}
    with pytest.raises(CallError, match="INVALID"):
        client.receive(client.send(UPDATE, "add_any", [item]))
    assert amounts(db) == []


def test_threads_that_share_a_handle_are_one_producer(db, server, name):
    command = [binary("client_crowd"), "--shm", server.shm, "threads", "1", "16", "5", name]
    subprocess.run(command, timeout=PATIENCE_S, check=True)
    assert db.sql(RANGE_SIZES, name) == [(16 * 5,)]


def test_the_outbox_example_survives_its_own_crash(db, server):
    db.sql("INSERT INTO outbox (page, amount) SELECT 'p' || n, n FROM generate_series(1, 520) n")
    command = [binary("carpool-outbox"), db.conninfo, server.shm]
    with db.holding("SELECT FROM outbox WHERE id = 3 FOR UPDATE"):
        with subprocess.Popen(command) as first:
            wait_until(lambda: db.value("SELECT min(id) FROM outbox") == 3, "it to get stuck")
            first.kill()
        assert len(amounts(db)) == 500
    subprocess.run(command, timeout=PATIENCE_S, check=True)
    assert sorted(amounts(db)) == list(range(1, 521))
    assert db.value("SELECT count(*) FROM outbox") == 0


def test_bench_writes_as_a_producer(db, server, name):
    options = ["--write", "--yes", "--seconds", "0.2", "--json", "--producer", name]
    report = json.loads(run("--shm", server.shm, "bench", "counters", *options)[0])
    assert db.sql(RANGE_SIZES, name) == [(report["statuses"]["OK"],)]
