"""The cache in memory, under `invalidate: ttl`, where only this process's own doings evict."""

import time

import pytest
from doors.door import CallError, Json, Write, statuses
from harness.relay import Fault
from harness.support import wait_until

SCHEMA = """
CREATE TABLE users (id bigint PRIMARY KEY, email text UNIQUE, name text);
CREATE TABLE rates (amount numeric PRIMARY KEY, name text);
CREATE TABLE days (day date PRIMARY KEY, name text);
CREATE TABLE shapes (id bigint PRIMARY KEY);
"""
CONFIG = """
pipelines:
  users: {table: users, cache: {invalidate: ttl}}
  plain: {table: public.users}
  by_email: {table: users, key: [email], cache: {invalidate: ttl}}
  brief: {table: users, cache: {invalidate: ttl, ttl: 200ms}}
  rates: {table: rates, cache: {invalidate: ttl}}
  days: {table: days, cache: {invalidate: ttl}}
  shapes: {table: shapes, cache: {invalidate: ttl}}
  named:
    params: {name: text, least: bigint}
    query: SELECT b.n, u.id FROM batch b JOIN users u ON u.name = b.name AND u.id >= b.least
    many: true
    cache: {invalidate: ttl, tables: [users]}
  inverse:
    params: {x: integer}
    query: SELECT b.n, 100 / b.x AS y FROM batch b
    cache: {invalidate: ttl}
  determinant: {plugin: determinant.so, cache: {ttl: 1m}}
"""


@pytest.fixture
def user(db, new_id):
    key = new_id()
    db.sql("INSERT INTO users VALUES (%s, %s, 'old')", key, f"{key}@example.org")
    return key


def counted(door, pipeline, name):
    [description] = door.describe(pipeline)
    return description[f"cache_{name}"]


def rename(db, key, name="new"):
    db.sql("UPDATE users SET name = %s WHERE id = %s", name, key)


def test_a_hit_a_bypass_and_an_eviction_through_every_door(door, db, user):
    hits, misses = counted(door, "users", "hits"), counted(door, "users", "misses")
    first = door.get("users", user)
    rename(db, user)
    assert door.get("users", user) == first
    [bypassed] = door.query("users", [user], bypass_cache=True)
    assert bypassed.row["name"] == "new"
    assert door.get("users", user) == first
    assert counted(door, "users", "hits") == hits + 2
    assert counted(door, "users", "misses") == misses + 1

    door.evict("users", [user + 10**9])
    assert door.get("users", user) == first
    door.evict("users", [user])
    assert door.get("users", user)["name"] == "new"
    rename(db, user, "newer")
    door.evict("users")
    assert counted(door, "users", "entries") == 0
    assert door.get("users", user)["name"] == "newer"


def test_evicting_needs_a_good_key_but_no_cache(door):
    door.evict("plain", [1])
    with pytest.raises(CallError, match="INVALID"):
        door.evict("users", ["x"])


@pytest.mark.parametrize("writer", ["users", "plain", "by_email"])
def test_a_write_is_seen_by_every_pipeline_on_its_table(one_door, user, writer):
    email, name = f"{user}@example.org", f"name {user}"

    def read():
        [named] = one_door.query("named", [(name, 0)])
        rows = one_door.get("users", user), one_door.get("by_email", email)
        return [row and row["name"] for row in rows], len(named.rows)

    assert read() == (["old", "old"], 0)
    assert one_door.put(writer, {"id": user, "email": email, "name": name}).status == "OK"
    assert read() == read() == ([name, name], 1)
    key = {"email": email} if writer == "by_email" else {"id": user}
    assert one_door.put(writer, key, op="delete").status == "OK"
    assert read() == ([None, None], 0)


def test_a_write_leaves_other_keys_cached(one_door, db, user, new_id):
    one_door.get("users", user)
    rename(db, user)
    one_door.put("plain", {"id": new_id()})
    assert one_door.get("users", user)["name"] == "old"


def test_misses_and_errors_are_not_kept(one_door, db, new_id):
    key = new_id()
    assert one_door.get("users", key) is None
    db.sql("INSERT INTO users (id) VALUES (%s)", key)
    assert one_door.get("users", key) is not None
    for _ in range(2):
        assert statuses(one_door.query("inverse", [0, 4])) == ["INVALID", "OK"]
    assert counted(one_door, "inverse", "entries") == counted(one_door, "inverse", "hits") == 1


def test_every_input_is_part_of_the_key(one_door, db, user):
    rename(db, user, "twin")
    keys = [("twin", user), ("twin", user + 1), ("twin", None)]
    for _ in range(2):
        assert [len(result.rows) for result in one_door.query("named", keys)] == [1, 0, 0]


def test_an_entry_expires(one_door, db, user):
    one_door.get("brief", user)
    rename(db, user)
    time.sleep(0.2)
    assert one_door.get("brief", user)["name"] == "new"


def test_a_plug_in_is_cached(one_door):
    first, second = (one_door.get("determinant", Json("[[2, 0], [0, 3]]")) for _ in range(2))
    assert first == second
    assert counted(one_door, "determinant", "hits") == 1


def test_a_write_under_one_spelling_evicts_the_others(one_door):
    for name in ("old", "new"):
        one_door.put("rates", {"amount": "1.5", "name": name})
        for _ in range(2):
            assert one_door.get("rates", "1.500")["name"] == name
    assert counted(one_door, "rates", "hits") == 2


def test_a_key_that_means_another_day_tomorrow_is_not_kept(one_door, db):
    db.sql("INSERT INTO days SELECT current_date + n FROM generate_series(-1, 1) n")
    assert one_door.get("days", "Today") is not None
    assert counted(one_door, "days", "entries") == 0


def test_a_changed_table_empties_the_cache(one_door, db):
    db.sql("INSERT INTO shapes VALUES (1)")
    assert one_door.get("shapes", 1) == {"id": 1}
    db.sql("ALTER TABLE shapes ADD sides integer DEFAULT 3")
    assert one_door.put("shapes", {"id": 2, "sides": 4}).status == "OK"
    assert one_door.get("shapes", 1) == {"id": 1, "sides": 3}


def test_a_write_in_doubt_evicts(start_server, connect, relay, user):
    door = connect(start_server(CONFIG, relay.conninfo))
    door.get("users", user)
    relay.trap(b"COMMIT", Fault.CUT_AFTER)
    assert statuses(door.update("users", [Write({"id": user, "name": "new"})])) == ["UNKNOWN"]
    wait_until(lambda: door.get("users", user)["name"] == "new", "the write to show")


def test_hits_need_the_right_too(start_server, connect, tmp_path, user):
    for name in ("reader", "other"):
        (tmp_path / name).write_text(f"{name}-token")
    server = start_server(f"""
        access:
          - {{name: reader, token_file: {tmp_path}/reader, read: [users]}}
          - {{name: other, token_file: {tmp_path}/other, read: [plain]}}
        pipelines:
          users: {{table: users, cache: {{invalidate: ttl}}}}
          plain: {{table: users}}
    """)
    reader, other = (connect(server, token=f"{name}-token") for name in ("reader", "other"))
    assert reader.get("users", user) == reader.get("users", user)
    with pytest.raises(CallError, match="DENIED"):
        other.get("users", user)
    with pytest.raises(CallError, match="DENIED"):
        reader.evict("users")


def test_evicting_one_spelling_of_a_key_evicts_the_others(one_door, db):
    db.sql("INSERT INTO rates VALUES (77.5, 'old')")
    one_door.get("rates", "77.50")
    db.sql("UPDATE rates SET name = 'new' WHERE amount = 77.5")
    assert one_door.get("rates", "77.50")["name"] == "old"
    one_door.evict("rates", ["77.500"])
    assert one_door.get("rates", "77.50")["name"] == "new"
