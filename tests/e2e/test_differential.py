"""Random writes go through Carpool concurrently and into a twin table one plain statement at a
time. Statuses, returned rows, reads and the final tables must agree.

    CARPOOL_SEED=7 CARPOOL_OPERATIONS=1000000 pytest -s tests/e2e/test_differential.py

Each caller has keys of its own, so the outcome does not depend on timing, while its writes
share batches with everyone's.
"""

import contextlib
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from random import Random

import pytest
from differential.tables import Table
from differential.twin import Twin
from differential.values import PRELUDE
from doors import DOORS
from harness.server import Server

SCHEMA = f"""{PRELUDE}
CREATE TABLE writes (name text, key jsonb, tx bigint, is_guess boolean);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO writes
    SELECT TG_ARGV[0], jsonb_build_array(r->'k0', r->'k1', r->'k2'), txid_current(),
           current_query() LIKE '%NOT EXISTS%'
    FROM to_jsonb(NEW) AS r;
    RETURN NULL;
END $$;
"""
NOTED = """CREATE TRIGGER note AFTER INSERT OR UPDATE ON {0}
           FOR EACH ROW EXECUTE FUNCTION note('{0}')"""
SEED = int(os.environ.get("CARPOOL_SEED", "1"))
OPERATIONS = int(os.environ.get("CARPOOL_OPERATIONS", "12000"))
TABLES = max(12, OPERATIONS // 5000)
CALLERS = 4


def comparable(row, table):
    """The stored fields, with 17.90 told from 17.9."""
    return row and {
        column.name: str(value) if isinstance(value := row[column.name], Decimal) else value
        for column in table.stored
    }


class Caller:
    """Any write to any of its keys. So many fail that Carpool takes no short cut for long."""

    sizes = (1, 5, 40, 200)

    def __init__(self, table, number, door, connection):
        self.table, self.door, self.twin = table, door, Twin(table, connection)
        self.random = Random(f"{SEED} {table.name} {number}")
        self.keys = range(number, CALLERS * self.random.choice([3, 30, 150]), CALLERS)
        self.tally = Counter()
        self.count = 0

    def operation(self, moment):
        key = self.random.choice(self.keys)
        return self.table.operation(key, moment // len(self.keys), self.random)

    def run(self, count):
        self.count, sent = count, 0
        while sent < count:
            size = min(self.random.choice(self.sizes), count - sent)
            self.write(range(sent, sent + size))
            self.read(self.random.choices(self.keys, k=3))
            sent += size
        return self.tally

    def write(self, moments):
        table, random = self.table, self.random
        operations = [self.operation(moment) for moment in moments]
        returning = random.random() < 0.3
        results = self.door.update(table.name, [one.write() for one in operations], returning)
        for operation, result in zip(operations, results, strict=True):
            right, row = self.twin.write(operation)
            assert result.status in right, f"statuses differ: {operation}, {result}"
            if returning and row:
                assert comparable(result.row, table) == comparable(row, table), "returns differ"
            self.tally[result.status] += 1

    def read(self, numbers):
        keys = [self.table.spell_key(number, self.random) for number in numbers]
        sent = [tuple(part.sent for part in key.values()) for key in keys]
        found = [comparable(r.row, self.table) for r in self.door.query(self.table.name, sent)]
        assert found == [comparable(self.twin.read(key), self.table) for key in keys], (
            "reads differ"
        )


class HotKeysCaller(Caller):
    """A failure keeps writes apart for a while, so any write is allowed only in the second half."""

    sizes = (5, 40)

    def operation(self, moment):
        table, random = self.table, self.random
        if moment < 3:
            return table.sound_operation("upsert", self.keys[moment], moment, random)
        key = random.choice(self.keys[:3])
        if moment > self.count // 2 and random.random() < 0.02:
            return table.operation(key, moment - 3, random)
        op = random.choice(["upsert", "upsert_replace", "merge", "replace"])
        return table.sound_operation(op, key, moment, random)


class NewKeysCaller(Caller):
    """Long runs of new keys, each ended by any write to an old one, or a risky one to a new one."""

    sizes = (1, 2, 5)

    def operation(self, moment):
        table, random = self.table, self.random
        key = self.keys.start + CALLERS * moment
        if random.random() < 0.02:
            return table.operation(key - CALLERS * random.randint(0, min(moment, 3)), 0, random)
        op = random.choice(["upsert", "upsert_replace", "insert"])
        return table.sound_operation(op, key, 1, random)


def compare(db, table, count, open_door, extra_sql="SELECT", kind=Caller):
    """Runs `count` writes, and gives the number of each status."""
    print(f"seed {SEED}: {table.create(table.name)}\n{table.config()}")
    db.sql(f"{table.create(table.name)}; {table.create(table.twin)}; {extra_sql}")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Server(table.config(), db.conninfo))
        callers = []
        for number in range(CALLERS):
            door = stack.enter_context(contextlib.closing(open_door(server)))
            connection = stack.enter_context(contextlib.closing(db.connect()))
            callers.append(kind(table, number, door, connection))
        pool = stack.enter_context(ThreadPoolExecutor(CALLERS))
        tally = sum(pool.map(lambda caller: caller.run(count // CALLERS), callers), Counter())
    served, twin = (f"SELECT r::text FROM {name} r ORDER BY 1" for name in (table.name, table.twin))
    assert db.sql(served) == db.sql(twin), "final rows differ"
    return tally


def test_carpool_agrees_with_plain_statements(db):
    tally = Counter()
    for number in range(TABLES):
        table = Table(f"table_{number}", Random(f"{SEED} {number}"))
        door = list(DOORS)[number % len(DOORS)]
        print(f"through {door}")
        tally += compare(db, table, OPERATIONS // TABLES, DOORS[door])
    print(f"seed {SEED}: {tally.total()} writes to {TABLES} tables agree: {dict(tally)}")
    assert {"OK", "STALE", "NOT_FOUND", "ALREADY_EXISTS", "CONFLICT", "INVALID"} <= tally.keys()


def test_stepwise_batches_agree_with_plain_statements(db):
    kinds = [Caller, HotKeysCaller, NewKeysCaller]
    for number in range(TABLES // 2):
        table = Table(f"stepwise_{number}", Random(f"{SEED} stepwise {number}"))
        table.settings["batch_mode"] = "stepwise"
        door = DOORS[list(DOORS)[number % len(DOORS)]]
        compare(db, table, OPERATIONS // TABLES // 2, door, kind=kinds[number % len(kinds)])


# The callers that lead to each, and how many writes took it.
SHORT_CUTS = {
    "hot_keys": (HotKeysCaller, "count(*) - count(DISTINCT (name, key, tx))"),
    "new_keys": (NewKeysCaller, "count(*) FILTER (WHERE is_guess)"),
}


@pytest.mark.parametrize("short_cut", SHORT_CUTS)
def test_a_short_cut_agrees_with_plain_statements(db, short_cut):
    kind, taken = SHORT_CUTS[short_cut]
    tally = Counter()
    for number in range(TABLES // 2):
        exact_keys = number % 3 < 2
        table = Table(f"{short_cut}_{number}", Random(f"{SEED} {short_cut} {number}"), exact_keys)
        table.settings |= {"repeat_keys": True, "batch_mode": "merged"}  # despite the trigger
        door = DOORS[list(DOORS)[number % len(DOORS)]]
        tally += compare(db, table, OPERATIONS // TABLES, door, NOTED.format(table.name), kind)
    count = db.value(f"SELECT {taken} FROM writes WHERE starts_with(name, %s)", short_cut)
    print(f"seed {SEED}: {tally.total()} writes agree, {count} by the short cut: {dict(tally)}")
    assert count > tally.total() // 20


class ReversingDoor(DOORS["unary"]):
    def update(self, pipeline, writes, returning):
        return super().update(pipeline, writes[::-1], returning)[::-1]


def test_the_comparison_notices_writes_out_of_order(db):
    with pytest.raises(AssertionError, match="differ"):
        compare(db, Table("reversed", Random(1)), 1000, ReversingDoor)


def test_the_comparison_notices_a_write_that_is_acknowledged_and_lost(db):
    sabotage = """
    CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
    CREATE TRIGGER lose BEFORE UPDATE ON lossy FOR EACH ROW EXECUTE FUNCTION lose()"""
    with pytest.raises(AssertionError, match="differ|status="):
        compare(db, Table("lossy", Random(1)), 1000, DOORS["unary"], sabotage)
