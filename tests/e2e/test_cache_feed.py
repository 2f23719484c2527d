"""`invalidate: wal`: changes made past Carpool, and all that the feed does not tell."""

import contextlib
import os
import re
import signal
import uuid

import pytest
from harness.postgres import SETTINGS
from harness.server import run_to_exit, startup_error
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


@contextlib.contextmanager
def absent_standby(db, names="absent"):
    db.sql("ALTER SYSTEM SET synchronous_standby_names = %s", names)
    db.sql("SELECT pg_reload_conf()")
    try:
        wait_until(lambda: db.value("SHOW synchronous_standby_names"), "the setting to apply")
        yield
    finally:
        db.sql("ALTER SYSTEM RESET synchronous_standby_names")
        db.sql("SELECT pg_reload_conf()")


def test_a_change_that_is_decoded_before_it_is_visible(one_door, db, user, background):
    update = "UPDATE users SET name = name || '!' WHERE id = %s"
    waits = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    sent = "SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= %s"
    with contextlib.closing(db.connect()) as writer:
        with absent_standby(db):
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


def test_start_up_gives_sql_that_works(postgres):
    schema = """
        CREATE ROLE follower LOGIN;
        CREATE TABLE keyed (id integer PRIMARY KEY);
        CREATE TABLE "No identity" (id integer UNIQUE);
        GRANT ALL ON keyed, "No identity" TO follower;
    """
    config = """
        pipelines:
          keyed: {table: keyed, cache: {}}
          again: {table: keyed, cache: {}}
          unique: {table: '"No identity"', key: [id], cache: {}}
    """
    with postgres.database(schema) as db:
        conninfo = db.conninfo_with(user="follower")
        error = startup_error(config, conninfo, ["--check"])
        assert "carpool.yaml:2" in error
        assert "`invalidate: ttl`" in error
        assert "ALTER ROLE follower REPLICATION;" in startup_error(config, conninfo)
        db.sql(re.search(r"run (.*;) or set", error)[1])
        db.sql('UPDATE "No identity" SET id = 1')
        assert run_to_exit(config, conninfo, ["--check"])[0] == 0


def test_start_up_asks_for_the_wal_level_and_a_restart(db, monkeypatch):
    def restart():
        db.postgres.stop()
        db.postgres.start()

    monkeypatch.delitem(SETTINGS, "wal_level")
    try:
        restart()
        error = startup_error(CONFIG, db.conninfo)
        sql = "ALTER SYSTEM SET wal_level = logical;"
        assert f"run {sql} and restart PostgreSQL, or set `invalidate: ttl`" in error
        db.sql(sql)
        restart()
        assert run_to_exit(CONFIG, db.conninfo, ["--check"])[0] == 0
    finally:
        monkeypatch.undo()
        restart()


@pytest.mark.parametrize(
    ("sql", "table", "words"),
    [
        ("CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY)", "fleeting", "not in the log"),
        ("CREATE VIEW seen AS SELECT 1", "seen", "not in the log"),
        ("SELECT", "absent", "cannot find table absent"),
        (
            "CREATE TABLE filtered (id int PRIMARY KEY);"
            "ALTER PUBLICATION carpool ADD TABLE filtered WHERE (id > 0)",
            "filtered",
            "row filter",
        ),
        (
            "CREATE TABLE secured (id int PRIMARY KEY);"
            "ALTER TABLE secured ENABLE ROW LEVEL SECURITY",
            "secured",
            "row-level security",
        ),
    ],
)
def test_start_up_refuses_what_the_feed_cannot_tell(db, sql, table, words):
    db.sql(
        "DO $$ BEGIN CREATE ROLE replicator LOGIN REPLICATION; EXCEPTION WHEN OTHERS THEN END $$"
    )
    db.sql(sql)
    config = f"""
        pipelines:
          q: {{params: {{x: int}}, query: "SELECT n, x FROM batch", cache: {{tables: [{table}]}}}}
    """
    assert words in startup_error(config, db.conninfo_with(user="replicator"), ["--check"])


def test_the_feed_never_passes_for_a_standby(db):
    with absent_standby(db, "*"):
        assert "synchronous_standby_names" in startup_error(CONFIG, db.conninfo, ["--check"])
