"""A cached read sees what this process's acknowledged writes did to other rows than their own."""

import pytest
from doors import Write
from harness.support import wait_until

SCHEMA = """
CREATE TABLE owners (id int PRIMARY KEY, n int);
CREATE TABLE totals (id int PRIMARY KEY REFERENCES owners ON DELETE CASCADE, n int DEFAULT 0);
CREATE TABLE entries (id int PRIMARY KEY, n int);
CREATE FUNCTION add() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE totals SET n = n + 1 WHERE id = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER add AFTER INSERT ON entries FOR EACH ROW EXECUTE FUNCTION add();
"""
# No feed, so nothing but the write itself can evict.
CONFIG = """
pipelines:
  owners: {table: owners}
  entries: {table: entries}
  totals: {table: totals, returns: [n], cache: {invalidate: ttl}}
  add:
    params: {id: int}
    key: [id]
    command: UPDATE totals t SET n = t.n + 1 FROM batch b WHERE t.id = b.id
"""


@pytest.fixture
def cached(one_door, db, new_id):
    """A key whose total is in the cache."""
    key = new_id()
    db.sql("INSERT INTO owners VALUES (%s); INSERT INTO totals VALUES (%s)", key, key)
    wait_until(lambda: is_hit(one_door, key), "a hit")
    return key


def is_hit(door, key):
    before = door.describe("totals")[0]["cache_hits"]
    door.get("totals", key)
    return door.describe("totals")[0]["cache_hits"] > before


@pytest.mark.parametrize(
    ("pipeline", "op", "row"),
    [("add", "upsert", {"n": 1}), ("entries", "upsert", {"n": 1}), ("owners", "delete", None)],
)
def test_a_command_a_trigger_or_a_cascade_evicts(one_door, cached, pipeline, op, row):
    assert one_door.update(pipeline, [Write({"id": cached}, op)])[0].status == "OK"
    assert one_door.get("totals", cached) == row


def test_an_update_that_sets_off_no_cascade_evicts_nothing(one_door, cached):
    assert one_door.put("owners", {"id": cached, "n": 1}).status == "OK"
    assert is_hit(one_door, cached)
