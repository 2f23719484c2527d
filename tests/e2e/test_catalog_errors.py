"""What only the database can check stops start-up too, with the line and the fix."""

import re

import pytest
from harness.server import run_to_exit, startup_error

SCHEMA = """
CREATE TABLE items (id int PRIMARY KEY, name text, price numeric, changed timestamptz, data json);
CREATE TABLE heap (id int);
CREATE VIEW seen AS TABLE items;
CREATE TABLE stamped (at timestamptz PRIMARY KEY);
CREATE TABLE partial (id int);
CREATE UNIQUE INDEX ON partial (id) WHERE id > 0;
CREATE TABLE lowered (id text);
CREATE UNIQUE INDEX ON lowered (lower(id));
CREATE TABLE canary (id int);
CREATE TABLE secrets (id int PRIMARY KEY, pin text);
CREATE TABLE guarded (id int PRIMARY KEY, owner text);
INSERT INTO guarded VALUES (1, 'reader'), (2, 'another');
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON guarded USING (owner = current_user);
CREATE ROLE reader LOGIN;
GRANT SELECT ON items TO reader;
GRANT SELECT (id) ON secrets TO reader;
GRANT ALL ON guarded TO reader;
"""
QUERY = "params: {x: int}\nquery: "
COMMAND = "params: {x: int}\nkey: [x]\ncommand: "

# A pipeline's lines, of which the last is at fault, and words that the error must hold.
MISTAKES = {
    "missing table": ("table: itmes", ["itmes"]),
    "table name that is SQL": ("table: items; DROP TABLE canary", ["items; DROP"]),
    "view": ("table: seen", ["seen", "not a table", "query"]),
    "no primary key": ("table: heap", ["heap", "primary key"]),
    "key that is not unique": ("table: items\nkey: [name]", ["UNIQUE INDEX"]),
    "key with a partial index": ("table: partial\nkey: [id]", ["unique"]),
    "key with an expression index": ("table: lowered\nkey: [id]", ["unique"]),
    "missing key": ("table: items\nkey: [ident]", ["ident"]),
    "fields without the key": ("table: items\nfields: {name: {}}", ["leaves out `id`"]),
    "key that is touched": ("touch: at\ntable: stamped", ["`at` is part of the key"]),
    "missing column": ("table: items\nfields:\n  id: {}\n  cost: {column: prise}", ["prise"]),
    "array with a comment after its semicolon": (
        QUERY + "SELECT n, ARRAY[x] AS v FROM batch; -- why",
        ["returns an array", "before a comment"],
    ),
    "missing version": ("table: items\nversion: revision", ["revision"]),
    "version with no order": ("table: items\nversion: data", ["data"]),
    "version in the key": ("table: items\nversion: id", ["outside the key"]),
    "missing touch": ("table: items\ntouch: updated", ["updated"]),
    "touch that is not a time": ("table: items\ntouch: price", ["price"]),
    "missing created": ("table: items\ncreated: born", ["born"]),
    "missing return": ("table: items\nreturns: [id, colour]", ["colour"]),
    "rule on text": ("table: items\nfields:\n  id: {}\n  name: {min: 1}", ["name", "min"]),
    "partition outside the key": ("table: items\npartition_by: [name]", ["name", "key"]),
    "delay of no partition": (
        "table: items\npartition_delays: {one: 1s}\npartition_by: [id]",
        ["`one`", "integer"],
    ),
    "query that does not parse": (QUERY + "SELEC n FROM batch", ["SELEC"]),
    "query on a missing column": (QUERY + "SELECT n, colour FROM batch, items", ["colour"]),
    "query without n": (QUERY + "SELECT x FROM batch", [r"\bn\b"]),
    "query of two statements": (QUERY + "SELECT n FROM batch; DROP TABLE canary", []),
    "query with a name twice": (QUERY + "SELECT n, x, 1 AS x FROM batch", ["two columns", "`x`"]),
    "query with a $ parameter": (QUERY + "SELECT n, $3::int FROM batch", ["params from `batch`"]),
    "query that writes": (QUERY + "DELETE FROM items USING batch RETURNING n", ["command"]),
    "command on a missing table": (COMMAND + "DELETE FROM itmes USING batch", ["itmes"]),
    "command that returns no n": (COMMAND + "DELETE FROM items RETURNING id", [r"\bn\b"]),
    "missing param type": ("query: SELECT n FROM batch\nparams: {x: intt}", ["intt"]),
    "missing type of a key": ("key: [x]\ncommand: SELECT\nparams: {x: intt}", ["intt"]),
    "param type that is SQL": ("query: SELECT n FROM batch\nparams: {x: 'int) --'}", ["int"]),
}
MISSING_PRIVILEGES = {
    "to write": ("table: items", ["GRANT", "INSERT", "read_only"]),
    "to read": ("read_only: true\ntable: secrets", ["GRANT", "SELECT"]),
    "in a query": (QUERY + "SELECT n, pin FROM batch, secrets", ["secrets"]),
    "in a command": (COMMAND + "DELETE FROM items USING batch WHERE id = x", ["items"]),
}


def config(lines):
    return "pipelines:\n  p:\n" + "".join(f"    {line}\n" for line in lines.splitlines())


def assert_refused(conninfo, lines, words, arguments=()):
    error = startup_error(config(lines), conninfo, arguments)
    assert re.search(rf"carpool\.yaml(:|, line ){2 + len(lines.splitlines())}\b", error), error
    assert [word for word in words if not re.search(word, error)] == [], error


@pytest.mark.parametrize(("lines", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_stops_start_up(db, lines, words):
    assert_refused(db.conninfo, lines, words)
    assert db.value("SELECT to_regclass('canary')::text") == "canary"


@pytest.mark.parametrize(("lines", "words"), MISSING_PRIVILEGES.values(), ids=MISSING_PRIVILEGES)
def test_a_missing_privilege_stops_start_up(db, lines, words):
    assert_refused(db.conninfo_with(user="reader"), lines, words)


@pytest.mark.parametrize("mistake", ["missing table", "query that does not parse"])
def test_check_finds_what_start_up_would(db, mistake):
    assert_refused(db.conninfo, *MISTAKES[mistake], ["--check"])


def test_check_passes_a_good_command_without_running_it(db):
    lines = COMMAND + "INSERT INTO canary VALUES (1)"
    code, output = run_to_exit(config(lines), db.conninfo, ["--check"])
    assert code == 0, output
    assert db.sql("TABLE canary") == []


@pytest.mark.parametrize("lines", ["table: items", "table: secrets\nfields: {id: {}}"])
def test_a_read_only_pipeline_needs_only_to_read_its_columns(db, start_server, connect, lines):
    server = start_server(config(lines + "\nread_only: true"), db.conninfo_with(user="reader"))
    assert connect(server).get("p", 1) is None


def test_row_level_security_holds(db, start_server, connect):
    door = connect(start_server(config("table: guarded"), db.conninfo_with(user="reader")))
    assert [result.status for result in door.query("p", [1, 2])] == ["OK", "NOT_FOUND"]
    assert door.put("p", {"id": 2}, "delete").status == "NOT_FOUND"
    assert door.put("p", {"id": 3, "owner": "another"}).sqlstate == "42501"
    assert door.put("p", {"id": 2, "owner": "reader"}).status not in ("OK", "TIMEOUT")
    assert db.sql("TABLE guarded ORDER BY id") == [(1, "reader"), (2, "another")]
