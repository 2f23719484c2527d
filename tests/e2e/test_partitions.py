"""Partitions take turns and never share a batch, and writes can be told to wait for company."""

import time

import pytest
from doors import CallError, Write, statuses
from doors.c_client import SET_MAX_DELAY, encode_key
from harness.support import wait_until

SCHEMA = """
CREATE TABLE events (tenant text, id bigint, turn bigint DEFAULT txid_current(), v text,
    PRIMARY KEY (tenant, id));
CREATE TABLE regions (region text, shard int, id bigint, PRIMARY KEY (region, shard, id));
CREATE EXTENSION citext;
CREATE TABLE names (name citext PRIMARY KEY, n int);
"""
CONFIG = """
pipelines:
  events: {table: events, partition_by: [tenant], batch_size: 10, max_concurrency: 1}
  hashed: {table: events, partition_by: [tenant], partitions: 4}
  named:
    table: events
    partition_by: [tenant]
    partitions: 1
    batch_size: 10
    partition_delays: {archive: 1h}
    timeout: 2h
  brief: {table: events, max_delay: 400ms}
  patient: {table: events, max_delay: 1h, timeout: 2h, batch_size: 10}
  tuned: {table: events, partition_by: [tenant], timeout: 2h}
  regions:
    table: regions
    partition_by: [region, shard]
    partition_delays: {eu/2: 1h}
    timeout: 2h
  names: {table: names, partition_by: [name], max_concurrency: 4}
  mates:
    params: {tenant: text, id: bigint}
    key: [tenant, id]
    partition_by: [tenant]
    query: SELECT n, (SELECT count(DISTINCT tenant) FROM batch) AS tenants FROM batch
"""
HOUR_US = 3600 * 10**6
SETTLE_S = 0.2  # long enough for something that must not happen to show itself


@pytest.fixture
def events(db, new_id):
    """Empties the table, and makes a write for each tenant given."""
    db.sql("TRUNCATE events")
    return lambda tenants: [Write({"tenant": tenant, "id": new_id()}) for tenant in tenants]


def batches(db):
    """The tenants of the rows of each transaction, earliest first."""
    query = "SELECT array_agg(tenant ORDER BY id) FROM events GROUP BY turn ORDER BY turn"
    return [tenants for (tenants,) in db.sql(query)]


def still_waits(call):
    time.sleep(SETTLE_S)
    return not call.done()


def test_a_batch_never_mixes_partitions(door, db, events):
    assert statuses(door.update("events", events("abcabcabc"))) == ["OK"] * 9
    assert sorted(batches(db)) == [["a"] * 3, ["b"] * 3, ["c"] * 3]


def test_reads_are_partitioned_too(one_door):
    results = one_door.query("mates", [(tenant, n) for n in range(3) for tenant in "abc"])
    assert [result.row for result in results] == [{"tenants": 1}] * 9


def test_values_are_hashed_into_the_number_of_partitions(one_door, db, events):
    tenants = [f"tenant {n}" for n in range(60)]
    assert statuses(one_door.update("hashed", events(tenants * 2))) == ["OK"] * 120
    assert len(batches(db)) == 4
    assert sum(len(set(batch)) for batch in batches(db)) == len(tenants)


def test_a_hot_partition_starves_no_other(one_door, db, events):
    one_door.update("events", events(["hot"] * 200 + ["cold", "cool"]))
    assert {batch[0] for batch in batches(db)[:4]} == {"hot", "cold", "cool"}


def test_spellings_of_an_opaque_partition_keep_their_order(one_door, db):
    spellings = ["ada", "ADA", "Ada", "adA"] * 5
    writes = [Write({"name": k}, ("insert", "delete")[n % 2]) for n, k in enumerate(spellings)]
    assert statuses(one_door.update("names", writes)) == ["OK"] * 20
    assert db.sql("SELECT * FROM names") == []


def test_a_write_waits_out_the_delay(one_door, events):
    started = time.monotonic()
    assert statuses(one_door.update("brief", events("a"))) == ["OK"]
    assert time.monotonic() - started >= 0.39


def test_a_full_batch_leaves_at_once_and_reads_never_wait(one_door, db, events, background):
    early = background(one_door.update, "patient", events("a" * 9))
    assert still_waits(early)
    assert one_door.get("patient", ("a", 1)) is None
    assert statuses(one_door.update("patient", events("b")) + early.result()) == ["OK"] * 10
    assert [len(batch) for batch in batches(db)] == [10]


def test_a_delayed_write_still_ends_at_its_deadline(one_door, db, events):
    assert statuses(one_door.update("patient", events("a"), timeout_s=0.1)) == ["TIMEOUT"]
    assert batches(db) == []


def test_a_named_value_has_a_partition_and_a_delay_of_its_own(one_door, db, events, background):
    archived = background(one_door.update, "named", events(["archive"]))
    assert statuses(one_door.update("named", events("ab"))) == ["OK"] * 2
    assert still_waits(archived)
    one_door.update("named", events(["archive"] * 9))
    assert statuses(archived.result()) == ["OK"]
    assert batches(db) == [["a", "b"], ["archive"] * 10]


def test_a_partition_of_several_fields_is_named_with_slashes(one_door, background):
    held = background(one_door.put, "regions", {"region": "eu", "shard": 2, "id": 1})
    assert one_door.put("regions", {"region": "eu", "shard": 1, "id": 1}).status == "OK"
    assert still_waits(held)
    one_door.set_max_delay("regions", 0, "eu/2")
    assert held.result().status == "OK"


def test_one_partitions_delay_changes_while_running(door, one_door, events, background):
    door.set_max_delay("tuned", HOUR_US, "slow")
    held = background(one_door.update, "tuned", events(["slow"]))
    assert statuses(door.update("tuned", events(["quick"]))) == ["OK"]
    assert still_waits(held)
    door.set_max_delay("tuned", None, "slow")
    assert statuses(held.result()) == ["OK"]


def test_the_default_delay_changes_while_running(door, one_door, events, background):
    door.set_max_delay("tuned", HOUR_US)
    assert door.describe("tuned")[0]["max_delay_us"] == HOUR_US
    held = background(one_door.update, "tuned", events("a"))
    assert still_waits(held)
    door.set_max_delay("tuned", 0)
    assert statuses(held.result()) == ["OK"]


def test_a_new_delay_keeps_the_order_of_queued_writes(one_door, db, events, background):
    one_door.set_max_delay("hashed", 20 * 10**6)
    first = background(one_door.put, "hashed", {"tenant": "moved", "id": 1, "v": "first"})
    assert still_waits(first)
    one_door.set_max_delay("hashed", 0, "moved")
    second = background(one_door.put, "hashed", {"tenant": "moved", "id": 1, "v": "second"})
    time.sleep(SETTLE_S)
    one_door.set_max_delay("hashed", 0)
    assert (first.result().status, second.result().status) == ("OK", "OK")
    one_door.set_max_delay("hashed", None, "moved")
    assert db.sql("SELECT v FROM events") == [("second",)]


@pytest.mark.parametrize(
    ("pipeline", "delay_us", "partition", "status"),
    [
        ("absent", 0, None, "NOT_FOUND"),
        ("tuned", -1, None, "INVALID"),
        ("brief", 0, "a", "INVALID"),
        ("mates", 0, None, "INVALID"),
        ("regions", 0, "eu", "INVALID"),
        ("regions", 0, "eu/two", "INVALID"),
        pytest.param("tuned", 0, "x" * 2000, "INVALID", id="a long name"),
    ],
)
def test_a_delay_that_makes_no_sense_is_refused(door, pipeline, delay_us, partition, status):
    with pytest.raises(CallError, match=status):
        door.set_max_delay(pipeline, delay_us, partition)


def test_only_so_many_partitions_have_a_delay_of_their_own(start_server, connect):
    door = connect(start_server(CONFIG), "c_shm")
    delays = [encode_key({"delay_us": 1, "partition": str(n)}) for n in range(10_001)]
    tags = [door.send(SET_MAX_DELAY, "tuned", [delay]) for delay in delays]
    assert [door.receive(tag)[0].status for tag in tags] == ["OK"] * 10_000 + ["TOO_LARGE"]
    door.set_max_delay("tuned", 2, "0")
    door.set_max_delay("tuned", None, "1")
    door.set_max_delay("tuned", 1, "another")


def test_shutdown_flushes_delayed_writes(db, start_server, connect, door_name, events, background):
    server = start_server(CONFIG)
    call = background(connect(server, door_name).update, "named", events(["archive", "a"]))
    wait_until(lambda: batches(db) == [["a"]], "the write that is not delayed")
    server.stop()
    assert statuses(call.result()) == ["OK"] * 2
    assert batches(db) == [["a"], ["archive"]]


def test_an_idle_partition_costs_no_memory(start_server, connect):
    server = start_server(CONFIG, env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    door = connect(server)

    def visit(rounds):
        for n in rounds:
            keys = [(f"{n} {m} ".ljust(8000, "x"), 1) for m in range(100)]
            assert statuses(door.query("events", keys)) == ["NOT_FOUND"] * 100

    visit(range(10))
    before = server.resident_bytes
    visit(range(10, 50))  # 32 MB of partition names
    assert server.resident_bytes - before < 16_000_000
