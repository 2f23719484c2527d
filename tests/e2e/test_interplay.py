"""Random writes go through Carpool to tables whose rows act on each other. The answers and the
rows of all tables must be those of some one-at-a-time order.

    CARPOOL_SEED=7 CARPOOL_OPERATIONS=100000 pytest -s tests/e2e/test_interplay.py

The callers work in rounds of a few writes, so that every order of a round can be tried on a twin
database. The seed fixes the schemas and the requests, but not who shares a batch.
"""

import contextlib
import os
from collections import Counter
from random import Random

import pytest
from interplay.comparison import Call, Comparison, NoOrderError
from interplay.kinds import KINDS
from interplay.schema import Schema, random_schema
from interplay.tables import ROLE, Request, Table

SEED = int(os.environ.get("CARPOOL_SEED", "1"))
OPERATIONS = int(os.environ.get("CARPOOL_OPERATIONS", "3500"))
SCHEMAS_PER_KIND = max(1, OPERATIONS // (400 * len(KINDS)))
ROUND_SIZE = 8
LIST_SIZES = [[8], [4, 4], [6, 1, 1], [3, 3, 2], [3, 2, 1, 1, 1], [2, 2, 2, 2]]
ROUNDS = max(1, OPERATIONS // (ROUND_SIZE * SCHEMAS_PER_KIND * len(KINDS)))


@pytest.fixture(scope="module")
def databases(postgres, db):
    """Carpool's and the twin's. Both find rows by index, and so in the same order. The costs see
    to that in a command, for which Carpool turns the other scans on."""
    db.sql(f"CREATE ROLE {ROLE} LOGIN")
    settings = {"enable_seqscan": "off", "enable_bitmapscan": "off", "jit": "off"}
    for name, value in (settings | {"seq_page_cost": 1000, "random_page_cost": 0}).items():
        db.sql(f"ALTER ROLE {ROLE} SET {name} = {value}")
    with postgres.database() as twin_db:
        yield db, twin_db


def random_calls(schema, doors, clock, random):
    sizes = random.choice(LIST_SIZES)
    for size, door in zip(sizes, random.sample(doors, len(sizes)), strict=True):
        requests = schema.requests(size, clock, random)
        yield Call(door, requests, returning=random.random() < 0.4 and requests[0].table.can_return)


@pytest.mark.parametrize("kind", KINDS)
def test_some_order_explains_every_round(databases, kind):
    tally = Counter()
    for number in range(SCHEMAS_PER_KIND):
        random = Random(f"{SEED} {kind} {number}")
        schema = random_schema(kind, random)
        settings = random.choice([{}, {}, {"max_delay": "3ms"}, {"batch_size": 3}])
        with contextlib.ExitStack() as stack:
            comparison = Comparison(stack, databases, schema, settings, random.choice([1, 1, 2]))
            for clock in range(ROUNDS):
                tally += comparison.run_round(
                    *random_calls(schema, comparison.doors, clock, random)
                )
    print(f"seed {SEED}: {tally.total()} writes to {SCHEMAS_PER_KIND} schemas: {dict(tally)}")
    assert tally["OK"] > 0


def rows(op, *ids_and_refs):
    return [(op, key, {"ref": ref, "score": 2}) for key, ref in ids_and_refs]


TWO = rows("insert", (1, 3), (2, 3))
THREE = rows("insert", (1, 3), (2, 3), (3, 3))
CYCLE = rows("insert", (1, 2), (2, 1))
APART = rows("insert", (1, 1), (2, 2))

# For a kind: lists for the table, of which the last goes wrong if its writes share a statement.
SHOWS_MERGING = {
    "after_row_reads": [TWO],
    "after_row_writes": [TWO],
    "local_setting": [[("insert", 1, {"note": "ann"}), ("insert", 2, {"note": None})]],
    "statement_trigger_reads": [TWO],
    "self_reference": [CYCLE],
    "cascade_to_trigger": [APART, [("delete", 1, {}), ("delete", 2, {})]],
    "policy_refuses": [THREE],
    "rule_also": [TWO],
    "deferrable_unique": [APART, rows("merge", (1, 2), (2, 1))],
    "deferrable_foreign_key": [CYCLE],
    "deferred_trigger": [THREE],
    "function_in_check": [THREE],
    "function_in_default": [[("insert", 1, {"ref": 1}), ("insert", 2, {"ref": 1})]],
    "inheritance": [rows("merge", (1, 1), (2, 2))],
    "partition_trigger": [TWO],
}


def send_list(comparison, table, writes):
    comparison.run_round(Call(comparison.doors[0], [Request(table, *write) for write in writes]))


@pytest.mark.parametrize("batch_mode", ["default", "merged"])
@pytest.mark.parametrize("kind", SHOWS_MERGING)
def test_no_order_explains_what_is_merged_by_force(databases, cleanup, kind, batch_mode):
    """A lone caller's short list is one batch, so nothing here depends on timing."""
    is_forced = batch_mode == "merged"
    tables = [Table("a"), Table("b")] if kind == "cascade_to_trigger" else [Table("a")]
    schema = Schema(tables, [(kind, tables[0], tables[-1])], Random(1))
    settings = {"batch_mode": batch_mode} if is_forced else {}
    comparison = Comparison(cleanup, databases, schema, settings)
    *preparations, last = SHOWS_MERGING[kind]
    for table in tables:
        for writes in preparations:
            send_list(comparison, table, writes)
    with pytest.raises(NoOrderError) if is_forced else contextlib.nullcontext():
        send_list(comparison, tables[0], last)


class ReversingDoor:
    def __init__(self, door):
        self.door = door

    def update(self, pipeline, writes, returning):
        return self.door.update(pipeline, writes[::-1], returning)[::-1]


def test_keys_may_change_places_but_writes_to_one_key_may_not(databases, cleanup):
    table = Table("a")
    schema = Schema([table], [("after_row_reads", table, table)], Random(1))
    comparison = Comparison(cleanup, databases, schema, {})
    comparison.doors[0] = ReversingDoor(comparison.doors[0])
    send_list(comparison, table, THREE)
    with pytest.raises(NoOrderError):
        send_list(comparison, table, [("merge", 1, {"score": score}) for score in (4, 5)])
