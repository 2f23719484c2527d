"""`invalidate: wal`: what start-up says when the database cannot feed a cache."""

import contextlib
import re

import psycopg2
import pytest
from harness.pgbouncer import pgbouncer
from harness.postgres import SETTINGS
from harness.server import run_to_exit, startup_error
from harness.support import wait_until

SCHEMA = """
CREATE TABLE users (id bigint PRIMARY KEY);
CREATE PUBLICATION carpool FOR TABLE users;
"""
CONFIG = "pipelines: {users: {table: users, cache: {}}}"


def restart(postgres):
    postgres.stop()
    postgres.start()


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
    monkeypatch.delitem(SETTINGS, "wal_level")
    try:
        restart(db.postgres)
        error = startup_error(CONFIG, db.conninfo)
        sql = "ALTER SYSTEM SET wal_level = logical;"
        assert f"run {sql} and restart PostgreSQL, or set `invalidate: ttl`" in error
        db.sql(sql)
        restart(db.postgres)
        assert run_to_exit(CONFIG, db.conninfo, ["--check"])[0] == 0
    finally:
        monkeypatch.undo()
        restart(db.postgres)


@pytest.mark.parametrize(
    ("sql", "table", "words"),
    [
        ("CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY)", "fleeting", "not in the log"),
        ("CREATE VIEW seen AS SELECT 1", "seen", "not in the log"),
        ("SELECT", "absent", "cannot find table absent"),
        pytest.param(
            "CREATE TABLE filtered (id int PRIMARY KEY);"
            "ALTER PUBLICATION carpool ADD TABLE filtered WHERE (id > 0)",
            "filtered",
            "row filter",
            marks=pytest.mark.needs_postgres(15),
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
    with db.absent_standby("*"):
        assert "synchronous_standby_names" in startup_error(CONFIG, db.conninfo, ["--check"])


def test_a_publication_that_leaves_out_deletes_is_given_its_fix(db):
    db.sql("ALTER PUBLICATION carpool SET (publish = 'insert, update')")
    db.sql(re.search(r"run (.*;) or set", startup_error(CONFIG, db.conninfo))[1])
    assert run_to_exit(CONFIG, db.conninfo, ["--check"])[0] == 0


def test_start_up_asks_for_more_slots(db):
    with contextlib.closing(db.connect()) as holder:  # its slots go with it
        holder.cursor().execute(
            "SELECT pg_create_physical_replication_slot('taken_' || i, temporary => true)"
            " FROM generate_series(1, %s::int) i",
            [SETTINGS["max_replication_slots"]],
        )
        error = startup_error(CONFIG, db.conninfo)
    wait_until(lambda: not db.sql("TABLE pg_replication_slots"), "the slots to go")
    assert "SET max_replication_slots = 30; and restart PostgreSQL" in error


def test_start_up_asks_for_more_senders(db):
    with contextlib.ExitStack() as senders:
        for _ in range(int(SETTINGS["max_wal_senders"])):
            senders.callback(psycopg2.connect(db.conninfo, replication="database").close)
        error = startup_error(CONFIG, db.conninfo)
    wait_until(lambda: not db.sql("TABLE pg_stat_replication"), "the senders to go")
    assert "SET max_wal_senders = 30; and restart PostgreSQL" in error


def test_start_up_sees_a_pooler_that_the_config_does_not_mention(db):
    with pgbouncer(db) as conninfo:
        assert "with no pooler" in startup_error(CONFIG, conninfo, ["--check"])


def test_start_up_sees_a_standby(db):
    mark = db.postgres.folder / "data/standby.signal"
    mark.touch()
    try:
        restart(db.postgres)
        error = startup_error(CONFIG.replace("cache:", "read_only: true, cache:"), db.conninfo)
    finally:
        mark.unlink()
        restart(db.postgres)
    assert "is a standby; connect to its primary" in error


NEEDS_18 = pytest.mark.needs_postgres(18)
STORED = "twice int GENERATED ALWAYS AS (v * 2) STORED"
VIRTUAL = "twice int GENERATED ALWAYS AS (v * 2) VIRTUAL"
PARTITIONED = " PARTITION BY HASH (k); CREATE TABLE p PARTITION OF t FOR VALUES WITH"
PARTITIONED += " (MODULUS 1, REMAINDER 0)"
BY_KEY = "pipelines: {t: {table: t, key: [k], cache: {}}}"


def advice_in(log):
    """The statements that a refusal or a warning says to run."""
    found = re.search(r"run ((?:ALTER|CREATE) .*;)", log)
    return re.findall(r"\S[^;]*;", found[1]) if found else []


def take_writes(db):
    for table in db.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        db.sql(f"UPDATE {table[0]} SET v = v; DELETE FROM {table[0]}")


@pytest.mark.parametrize(
    ("table", "outcome"),
    [
        ("(id int PRIMARY KEY, k int UNIQUE, v int)", "evicts by key"),
        (f"(id int PRIMARY KEY, k int NOT NULL UNIQUE, v int, {STORED})", "evicts by key"),
        (f"(k int NOT NULL UNIQUE, v int, {STORED})", "evicts by key"),
        ("(id int, k int UNIQUE, v int, PRIMARY KEY (k, id))" + PARTITIONED, "evicts by key"),
        ("(k int UNIQUE, v int)" + PARTITIONED, "each new partition would refuse"),
        (
            "(k int UNIQUE, v int); CREATE TABLE child () INHERITS (t)",
            "evicts by key",
        ),
        (
            "(k int PRIMARY KEY, v int); CREATE TABLE keyless (v int);"
            "CREATE PUBLICATION carpool FOR TABLE t, keyless WITH (publish = 'insert')",
            "rename it",
        ),
        pytest.param(
            "(id int PRIMARY KEY, k int UNIQUE, v int); CREATE PUBLICATION other FOR TABLE t (id)",
            "empties its cache",
            marks=pytest.mark.needs_postgres(15),
        ),
        *(
            pytest.param(table, outcome, marks=NEEDS_18)
            for table, outcome in [
                (f"(id int PRIMARY KEY, k int NOT NULL UNIQUE, v int, {VIRTUAL})", "evicts by key"),
                (f"(id int PRIMARY KEY, k int UNIQUE, v int, {STORED})", "empties its cache"),
                (f"(id int PRIMARY KEY, k int UNIQUE, v int, {VIRTUAL})", "empties its cache"),
                (f"(k int UNIQUE, v int, {STORED})", "give it a primary key"),
                (f"(k int UNIQUE, v int, {STORED}, PRIMARY KEY (k, twice))", "evicts by key"),
                (
                    f"(k int UNIQUE, v int, {STORED}); ALTER TABLE t REPLICA IDENTITY FULL",
                    "evicts by key",
                ),
                (
                    f"(k int PRIMARY KEY, v int, {VIRTUAL}); ALTER TABLE t REPLICA IDENTITY FULL",
                    "evicts by key",
                ),
            ]
        ),
    ],
)
def test_no_step_of_any_advice_breaks_a_table(postgres, table, outcome):
    with postgres.database(f"CREATE TABLE t {table}") as db:
        for _ in range(3):
            code, log = run_to_exit(BY_KEY, db.conninfo, ["--check"])
            for statement in advice_in(log):
                db.sql(statement)
                take_writes(db)
        assert not advice_in(log)
        if outcome == "evicts by key":
            assert code == 0, log
            assert "empties its cache" not in log
        else:
            assert outcome in log


def test_the_feed_leaves_when_it_could_pass_for_a_standby(
    db, start_server, connect, background, cleanup
):
    server = start_server(CONFIG)
    door = connect(server)
    wait_until(lambda: door.describe()[0]["cache_live"], "the cache to be live")
    writer = cleanup.enter_context(contextlib.closing(db.connect()))
    with db.absent_standby("*"):
        wait_until(lambda: "synchronous_standby_names" in server.log, "the reason to be logged")
        commit = background(writer.cursor().execute, "INSERT INTO users VALUES (1)")
        waiting = (
            "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query ~ '^INSERT'"
        )
        wait_until(lambda: db.sql(waiting), "the commit to wait for a standby")
        wait_until(lambda: not door.describe()[0]["cache_live"], "the cache to be left")
        assert not commit.done()
    commit.result()
    wait_until(lambda: door.describe()[0]["cache_live"], "the feed to return")
