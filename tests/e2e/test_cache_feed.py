"""`invalidate: wal`: changes made past Carpool, and all that the feed does not tell."""

import contextlib
import os
import signal
import uuid

import pytest
from harness.relay import Fault
from harness.support import wait_until

SCHEMA = """
CREATE TYPE mood AS ENUM ('glad', 'sad');
CREATE TABLE users (id bigint PRIMARY KEY, email text UNIQUE, name text);
CREATE TABLE "Odd ""keys" (name text, m mood, b bytea, f boolean, u uuid, t text, i smallint,
    PRIMARY KEY (i, t, u, f, b, m));
CREATE TABLE rates (amount numeric PRIMARY KEY, name text);
CREATE TABLE events (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (100);
CREATE TABLE high (name text, id bigint NOT NULL);
ALTER TABLE events ATTACH PARTITION high FOR VALUES FROM (100) TO (200);
CREATE TYPE tone AS ENUM ('low');
CREATE DOMAIN some_tone AS tone;
CREATE TYPE note AS (tone tone);
CREATE TABLE nested (id bigint PRIMARY KEY, tones some_tone[], note note);
CREATE PUBLICATION carpool FOR TABLE users, "Odd ""keys", rates, events, nested;
"""
CONFIG = """
pipelines:
  users: {table: users, cache: {}}
  by_email: {table: users, key: [email], cache: {}}
  odd: {table: '"Odd ""keys"', cache: {}}
  rates: {table: rates, cache: {}}
  events: {table: events, cache: {}}
  nested: {table: nested, cache: {}}
  count:
    params: {name: text}
    query: SELECT b.n, (SELECT count(*) FROM users u WHERE u.name = b.name) FROM batch b
    cache: {tables: [users]}
"""
WALSENDER = "SELECT active_pid FROM pg_replication_slots WHERE database = current_database()"


def state(door, pipeline="users"):
    [description] = door.describe(pipeline)
    return description


def warm(door, pipeline, key):
    """Returns the row once reads of it hit."""

    def hits():
        before = state(door, pipeline)["cache_hits"]
        assert door.get(pipeline, key) is not None
        return state(door, pipeline)["cache_hits"] > before

    wait_until(hits, "a hit")
    return door.get(pipeline, key)


def wait_for_name(door, pipeline, key, name):
    wait_until(lambda: (door.get(pipeline, key) or {}).get("name") == name, "the change to show")


def wait_for_live(door, is_live, pipeline="users"):
    wait_until(lambda: state(door, pipeline)["cache_live"] == is_live, f"live to be {is_live}")


@pytest.fixture
def user(db, new_id):
    key = new_id()
    db.sql("INSERT INTO users VALUES (%s, %s, 'old')", key, str(key))
    return key


def test_an_outside_change_shows_through_every_door(door, db, user):
    warm(door, "users", user)
    db.sql("UPDATE users SET name = 'new' WHERE id = %s", user)
    wait_for_name(door, "users", user, "new")


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM users WHERE id = {}",
        "UPDATE users SET id = -id, email = email || '!' WHERE id = {}",
        "TRUNCATE users",
    ],
)
@pytest.mark.parametrize("pipeline", ["users", "by_email"])
def test_a_key_that_goes_is_evicted(one_door, db, user, pipeline, change):
    warm(one_door, pipeline, user)
    db.sql(change.format(user))
    wait_for_name(one_door, pipeline, user, None)


def test_keys_of_every_exact_type_are_evicted_one_by_one(one_door, db):
    # A key this long is stored out of line, and left out of an UPDATE's new row.
    text = "é'" + os.urandom(1100).hex()
    keys = [(i, text, str(uuid.UUID(int=7)), True, b"\0\xff", "sad") for i in (-1, 2)]
    for key in keys:
        db.sql("""INSERT INTO "Odd ""keys" (i, t, u, f, b, m) VALUES %s""", key)
        warm(one_door, "odd", key)
    before = state(one_door, "odd")
    db.sql("""UPDATE "Odd ""keys" SET name = 'new' WHERE i = -1""")
    wait_for_name(one_door, "odd", keys[0], "new")
    assert state(one_door, "odd")["cache_evictions"] == before["cache_evictions"] + 1


def test_a_key_with_many_spellings_is_evicted(one_door, db):
    db.sql("INSERT INTO rates VALUES (1.5, 'old')")
    warm(one_door, "rates", "1.500")
    db.sql("UPDATE rates SET name = 'new'")
    wait_for_name(one_door, "rates", "1.500", "new")


def test_an_insert_reaches_a_query(one_door, db, new_id):
    assert warm(one_door, "count", "counted") == {"count": 0}
    db.sql("INSERT INTO users (id, name) VALUES (%s, 'counted')", new_id())
    wait_until(lambda: one_door.get("count", "counted") == {"count": 1}, "the insert to show")


@pytest.mark.parametrize("via_root", [False, True])
def test_partitions(one_door, db, via_root):
    db.sql(f"ALTER PUBLICATION carpool SET (publish_via_partition_root = {via_root})")
    for change, name in [
        ("UPDATE high SET name = 'new'", "new"),
        ("UPDATE events SET id = 1 WHERE id = 101", None),
        ("TRUNCATE high", None),
        ("ALTER TABLE events DETACH PARTITION high", None),
    ]:
        db.sql("DELETE FROM events; INSERT INTO events VALUES (101, 'old')")
        wait_for_name(one_door, "events", 101, "old")
        warm(one_door, "events", 101)
        db.sql(change)
        wait_for_name(one_door, "events", 101, name)
    db.sql("ALTER TABLE events ATTACH PARTITION high FOR VALUES FROM (100) TO (200)")


def test_ddl_that_rewrites_rows_shows(one_door, db, user):
    warm(one_door, "users", user)
    db.sql("ALTER TABLE users ALTER name TYPE text USING upper(name)")
    wait_for_name(one_door, "users", user, "OLD")


@pytest.mark.parametrize(
    "change",
    ["ALTER TYPE tone RENAME VALUE 'low' TO 'deep'", "ALTER TYPE note ADD ATTRIBUTE beats integer"],
)
def test_a_change_to_a_type_within_a_type_shows(one_door, db, new_id, change):
    key = new_id()
    db.sql(
        "INSERT INTO nested (id, tones, note.tone) SELECT %s, ARRAY[t::some_tone], t"
        " FROM enum_first(NULL::tone) t",
        key,
    )
    old = warm(one_door, "nested", key)
    db.sql(change)
    wait_until(lambda: one_door.get("nested", key) != old, "the change to show", 10)


def test_a_table_that_leaves_the_publication_is_read_from_the_database(server, one_door, db, user):
    warm(one_door, "users", user)
    db.sql("ALTER PUBLICATION carpool DROP TABLE users; UPDATE users SET name = 'new'")
    wait_for_live(one_door, False)
    assert one_door.get("users", user)["name"] == "new"
    fix = "ALTER PUBLICATION carpool ADD TABLE public.users;"
    wait_until(lambda: fix in server.log, "the fix to be logged")
    db.sql(fix)
    warm(one_door, "users", user)


def test_changes_show_after_the_table_has_got_another_key(db, start_server, connect):
    db.sql(
        "CREATE TABLE rekeyed (id int PRIMARY KEY, code int NOT NULL, name text);"
        "INSERT INTO rekeyed VALUES (1, 2, 'old'); ALTER PUBLICATION carpool ADD TABLE rekeyed"
    )
    door = connect(start_server("pipelines: {p: {table: rekeyed, cache: {}}}"))
    warm(door, "p", 1)
    db.sql("ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey, ADD PRIMARY KEY (code)")
    db.sql("ALTER TABLE rekeyed REPLICA IDENTITY FULL")
    wait_until(lambda: door.query("p", [2])[0].status == "OK", "the new key")
    warm(door, "p", 2)
    db.sql("UPDATE rekeyed SET name = 'new'")
    wait_for_name(door, "p", 2, "new")


def test_a_table_that_is_dropped_and_made_again_gives_no_old_row(db, start_server, connect):
    create = "CREATE TABLE phoenix (id int PRIMARY KEY, name text); INSERT INTO phoenix VALUES %s"
    publish = "ALTER PUBLICATION carpool ADD TABLE phoenix"
    db.sql(f"{create}; {publish}", (1, "old"))
    server = start_server("pipelines: {p: {table: phoenix, cache: {}}}")
    door = connect(server)
    warm(door, "p", 1)
    db.sql("DROP TABLE phoenix")
    wait_until(lambda: "phoenix is gone" in server.log, "the reason to be logged")
    wait_for_live(door, False, "p")
    assert door.query("p", [1])[0].status == "UNAVAILABLE"
    db.sql(create, (1, "new"))
    assert door.get("p", 1)["name"] == "new"
    db.sql(publish)
    assert warm(door, "p", 1)["name"] == "new"


@pytest.mark.parametrize(
    "marker", [b"pg_current_xact_id", b"START_REPLICATION", b"is_published"], ids=bytes.decode
)
def test_a_feed_that_breaks_as_it_returns_tries_again(
    db, relay, start_server, connect, user, marker
):
    door = connect(start_server("pipelines: {users: {table: users, cache: {}}}", relay.conninfo))
    warm(door, "users", user)
    trap = relay.trap(marker, Fault.CUT_BEFORE)
    relay.cut()
    trap.wait()
    db.sql("UPDATE users SET name = 'new' WHERE id = %s", user)
    wait_until(lambda: door.query("users", [user])[0].status == "OK", "the pool to connect")
    assert warm(door, "users", user)["name"] == "new"


def test_a_cut_feed_returns_with_an_empty_cache(one_door, db, user):
    warm(one_door, "users", user)
    assert db.sql("SELECT temporary FROM pg_replication_slots WHERE active") == [(True,)]
    # A new slot waits for this transaction.
    with db.holding("UPDATE users SET name = 'new' WHERE id = %s", user):
        db.sql(f"SELECT pg_terminate_backend(({WALSENDER}))")
        wait_for_live(one_door, False)
        assert one_door.get("users", user)["name"] == "old"
    assert one_door.get("users", user)["name"] == "new"
    wait_for_live(one_door, True)
    assert state(one_door)["cache_entries"] == 0


@pytest.mark.parametrize("crash", [False, True])
def test_the_feed_outlives_a_restart_of_the_database(server, one_door, db, user, crash):
    warm(one_door, "users", user)
    with db.postgres.down(crash):
        wait_for_live(one_door, False)
    db.sql("UPDATE users SET name = 'unheard' WHERE id = %s", user)
    wait_for_live(one_door, True)
    wait_until(server.is_ready, "the pool to connect")
    assert warm(one_door, "users", user)["name"] == "unheard"
    db.sql("UPDATE users SET name = 'new' WHERE id = %s", user)
    wait_for_name(one_door, "users", user, "new")


def test_a_silent_feed_is_not_trusted(one_door, db, user):
    warm(one_door, "users", user)
    walsender = db.value(WALSENDER)
    os.kill(walsender, signal.SIGSTOP)
    try:
        db.sql("UPDATE users SET name = 'new' WHERE id = %s", user)
        wait_for_name(one_door, "users", user, "new")
        assert not state(one_door)["cache_live"]
        assert state(one_door)["feed_lag_us"] >= 2_000_000
    finally:
        os.kill(walsender, signal.SIGCONT)
    wait_for_live(one_door, True)
    assert state(one_door)["cache_entries"] == 0


@pytest.mark.parametrize("count", [1, 70_000], ids=["one row", "more than are evicted by key"])
def test_a_change_that_is_decoded_before_it_is_visible(one_door, db, count, background):
    db.sql("TRUNCATE users")
    db.sql("INSERT INTO users (id, name) SELECT generate_series(1, %s), 'old'", count)
    user = count  # the last to change
    update = "UPDATE users SET name = name || '!' WHERE id <= %s"
    waits = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    sent = "SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= %s"
    with contextlib.closing(db.connect()) as writer:
        with db.absent_standby():
            # Commits wait only once the checkpointer, too, has read the setting.
            while True:
                commit = background(writer.cursor().execute, update, [user])
                wait_until(lambda c=commit: c.done() or db.sql(waits), "the commit to wait")
                if not commit.done():
                    break
            position = db.value("SELECT pg_current_wal_flush_lsn()")
            wait_until(lambda: db.sql(sent, position), "the change to be decoded")
            old = warm(one_door, "users", user)["name"]
        commit.result()
    wait_for_name(one_door, "users", user, old + "!")
