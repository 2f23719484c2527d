"""`invalidate: wal` on a query: all that it reads is followed, whatever `tables` says."""

import re

import pytest
from harness.server import run_to_exit, startup_error
from harness.support import wait_until

SCHEMA = """
CREATE ROLE view_reader LOGIN REPLICATION;
CREATE TABLE listed (id int PRIMARY KEY);
CREATE PUBLICATION carpool FOR TABLE listed;
CREATE SCHEMA private;
"""
TABLES = """
DROP TABLE IF EXISTS names, others, private."Odd one" CASCADE;
DROP FUNCTION IF EXISTS name_of, inner_name, shout CASCADE;
CREATE TABLE names (id int PRIMARY KEY, name text);
CREATE TABLE others (LIKE names INCLUDING ALL);
CREATE TABLE private."Odd one" (LIKE names INCLUDING ALL);
INSERT INTO names VALUES (1, 'old');
INSERT INTO others VALUES (1, 'other');
INSERT INTO private."Odd one" VALUES (1, 'old');
ALTER PUBLICATION carpool ADD TABLE names, others, private."Odd one";
CREATE VIEW inner_view AS TABLE names;
CREATE VIEW outer_view AS TABLE inner_view;
CREATE VIEW private_view AS TABLE private."Odd one";
CREATE FUNCTION inner_name(int) RETURNS text LANGUAGE sql STABLE
    AS 'SELECT name FROM Outer_View WHERE id = $1';
CREATE FUNCTION name_of(int) RETURNS text LANGUAGE plpgsql STABLE
    AS 'BEGIN RETURN public.inner_name ($1); END';
CREATE FUNCTION shout(text) RETURNS text IMMUTABLE RETURN $1;
CREATE VIEW calling_view AS SELECT id, shout(name) AS name FROM names;
GRANT SELECT ON private_view TO view_reader;
"""


def config(name):
    """A query whose answer is the SQL expression `name`."""
    return f"""
    pipelines:
      q:
        params: {{id: int}}
        query: |
          SELECT b.n, {name} AS name FROM batch b
        cache: {{tables: [listed]}}
    """


def out_of(relation):
    return f"(SELECT name FROM {relation} t WHERE t.id = b.id)"


@pytest.fixture(autouse=True)
def tables(db):
    db.sql(TABLES)


def warm(door, name):
    """Returns once reads hit, and give that name."""

    def hits():
        before = door.describe("q")[0]["cache_hits"]
        [result] = door.query("q", [1])
        return result.rows == [{"name": name}] and door.describe("q")[0]["cache_hits"] > before

    wait_until(hits, f"a hit that gives {name}")


@pytest.mark.parametrize("name", [out_of("names"), out_of("outer_view"), "name_of(b.id)"])
def test_a_table_that_is_left_out_is_followed(start_server, connect, db, name):
    door = connect(start_server(config(name) + "  names: {table: names}"))
    warm(door, "old")
    db.sql("UPDATE names SET name = 'new'")
    warm(door, "new")
    door.put("names", {"id": 1, "name": "own"})
    assert door.get("q", 1) == {"name": "own"}


def test_a_table_in_a_schema_that_the_role_cannot_name(start_server, connect, db):
    conninfo = db.conninfo_with(user="view_reader")
    door = connect(start_server(config(out_of("private_view")), conninfo))
    warm(door, "old")
    db.sql("""UPDATE private."Odd one" SET name = 'new'""")
    warm(door, "new")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (out_of("outer_view"), "CREATE OR REPLACE VIEW inner_view AS TABLE others"),
        ("name_of(b.id)", "CREATE OR REPLACE VIEW inner_view AS TABLE others"),
        (
            "name_of(b.id)",
            "CREATE OR REPLACE FUNCTION inner_name(int) RETURNS text"
            " RETURN (SELECT name FROM others WHERE id = $1)",
        ),
        (
            out_of("calling_view"),
            "CREATE OR REPLACE FUNCTION shout(text) RETURNS text RETURN (SELECT name FROM others)",
        ),
        (out_of("names"), "ALTER TABLE names RENAME TO was; ALTER TABLE others RENAME TO names"),
    ],
)
def test_a_replaced_definition_shows_and_its_tables_are_followed(
    start_server, connect, db, cleanup, name, change
):
    cleanup.callback(db.sql, "DROP TABLE IF EXISTS was CASCADE")
    door = connect(start_server(config(name)))
    warm(door, "old")
    db.sql(change)
    warm(door, "other")
    db.sql(f"UPDATE {'names' if 'RENAME' in change else 'others'} SET name = 'new'")
    warm(door, "new")


def test_a_view_that_is_gone_for_a_while_leaves_the_feed_up(start_server, connect, db):
    server = start_server(config(out_of("outer_view")))
    door = connect(server)
    warm(door, "old")
    db.sql("DROP VIEW outer_view")
    wait_until(lambda: "names something that is gone" in server.log, "the reason to be logged")
    db.sql("CREATE VIEW outer_view AS TABLE others")
    warm(door, "other")
    assert "the change feed is down" not in server.log


def test_start_up_gives_the_sql_for_a_table_that_is_left_out(db):
    db.sql("ALTER PUBLICATION carpool DROP TABLE names")
    error = startup_error(config("name_of(b.id)"), db.conninfo)
    db.sql(re.search(r"run (ALTER PUBLICATION carpool ADD TABLE public.names;) or set", error)[1])
    assert run_to_exit(config("name_of(b.id)"), db.conninfo, ["--check"])[0] == 0


def test_a_column_that_is_named_like_a_table_is_not_taken_for_it(db):
    db.sql("ALTER PUBLICATION carpool DROP TABLE others")
    name = "(SELECT name AS others FROM names LIMIT 1)"
    assert run_to_exit(config(name), db.conninfo, ["--check"])[0] == 0


@pytest.mark.parametrize(
    ("sql", "name", "words"),
    [
        ("SELECT", "now()::text", "its query reads the clock"),
        (
            "CREATE OR REPLACE VIEW inner_view AS SELECT * FROM names WHERE now() > '2000-1-1'",
            "name_of(b.id)",
            "view public.inner_view reads the clock",
        ),
        (
            "CREATE OR REPLACE FUNCTION inner_name(int) RETURNS text LANGUAGE plpgsql"
            " AS $$ DECLARE r text; BEGIN EXECUTE 'TABLE na' || 'mes' INTO r; RETURN r; END $$",
            "name_of(b.id)",
            "function public.inner_name runs code that does not show which tables it reads",
        ),
        ("CREATE MATERIALIZED VIEW kept AS TABLE names", out_of("kept"), "not in the log"),
        ("SELECT", "(SELECT min(relname::text) FROM pg_class)", "not in the log"),
    ],
)
def test_start_up_refuses_a_query_that_changes_by_itself(db, sql, name, words):
    db.sql(sql)
    assert words in startup_error(config(name), db.conninfo, ["--check"])
    by_ttl = config(name).replace("tables: [listed]", "invalidate: ttl")
    assert run_to_exit(by_ttl, db.conninfo, ["--check"])[0] == 0
