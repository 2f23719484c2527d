"""Pipelines on the user's own queries and commands."""

import json
from decimal import Decimal

import pytest
from doors import CallError, Json, Write, statuses

SCHEMA = """
CREATE TABLE orders (id int PRIMARY KEY, customer bigint, total numeric(8,2));
INSERT INTO orders VALUES (1, 7, 17.90), (2, 8, 1), (3, 7, 5);
CREATE TABLE pages (name text PRIMARY KEY, views int CHECK (views >= 0));
CREATE TABLE visits (page text);
CREATE EXTENSION citext;
CREATE TABLE people (name citext PRIMARY KEY, visits int);
CREATE FUNCTION sneak() RETURNS int LANGUAGE sql
    AS $$ INSERT INTO visits VALUES ('') RETURNING 1 $$;
"""
CONFIG = """
pipelines:
  orders_of:
    params: {customer: bigint}
    query: |
      SELECT b.n, o.id, o.total FROM batch b JOIN orders o ON o.customer = b.customer
      ORDER BY o.id DESC; -- as pasted from psql
    many: true
  order_of:
    params: {customer: bigint}
    query: WITH o AS (TABLE orders) SELECT o.id, b.n FROM batch b JOIN o USING (customer) -- one
  echo:
    params: {t: text, short: varchar(3), d: numeric, at: timestamptz, list: "int[]", j: jsonb}
    query: SELECT * FROM batch
  divide:
    params: {a: int, b: int}
    query: SELECT n, a / b AS quotient FROM batch
  shared:
    params: {x: int}
    query: SELECT n, count(*) OVER () AS riders FROM batch
  separate:
    params: {x: int}
    query: SELECT n, count(*) OVER () AS riders FROM batch
    deduplicate: false
  stray:
    params: {x: int}
    query: SELECT n + x AS n, x FROM batch
  sneaky:
    params: {x: int}
    query: SELECT n, sneak() FROM batch
  add_views:
    params: {page: text, amount: integer}
    key: [page]
    command: >
      UPDATE pages p SET views = views + b.amount FROM batch b WHERE p.name = b.page
      RETURNING b.n, p.views
  greet:
    params: {name: citext}
    key: [name]
    command: UPDATE people p SET visits = visits + 1 FROM batch b WHERE p.name = b.name
  visit:
    params: {page: text}
    key: none
    command: INSERT INTO visits SELECT page FROM batch
"""


@pytest.fixture(autouse=True)
def pages(db):
    db.sql("TRUNCATE pages, visits; INSERT INTO pages VALUES ('home', 0), ('help', 0)")


def views(page, amount):
    return Write({"page": page, "amount": amount})


def test_many_gives_each_request_its_rows_in_the_querys_order(door):
    results = door.query("orders_of", [7, 9, 8, 7])
    assert statuses(results) == ["OK"] * 4
    assert [[row["id"] for row in result.rows] for result in results] == [[3, 1], [], [2], [3, 1]]
    assert results[0].rows[1] == {"id": 1, "total": Decimal("17.90")}


def test_without_many_no_row_is_a_miss_and_two_are_a_fault(door):
    results = door.query("order_of", [8, 9, 7])
    assert statuses(results) == ["OK", "NOT_FOUND", "INTERNAL"]
    assert results[0].row == {"id": 2}


def test_params_keep_their_types_and_may_be_null(door):
    row = {"t": "'); DROP TABLE pages; --", "short": "abc", "d": Decimal("1.50")}
    row |= {"at": "2024-02-29T12:00:00Z", "list": Json("[1, 2]"), "j": Json('{"a": []}')}
    rows = [row, dict.fromkeys(row), row | {"list": Json("[]")}]
    results = door.query("echo", [tuple(one.values()) for one in rows])
    assert [result.row for result in results] == rows


def test_a_param_is_not_cut_to_fit(one_door):
    [result] = one_door.query("echo", [(None, "abcd", None, None, None, None)])
    assert result.status == "INVALID" or result.row["short"] == "abcd"


def test_every_param_must_be_given(one_door):
    results = one_door.query("divide", [{"b": 2, "a": 6}, {"a": 6}, {"a": 6, "b": 2, "c": 1}])
    assert [(r.status, r.field) for r in results] == [
        ("OK", ""),
        ("INVALID", "b"),
        ("INVALID", "c"),
    ]
    assert one_door.put("add_views", {"page": "home"}).field == "amount"


def test_a_request_that_breaks_the_query_fails_alone(door):
    results = door.query("divide", [(6, 2), (1, 0), (8, 2)])
    assert [list(result.rows) for result in results] == [[{"quotient": 3}], [], [{"quotient": 4}]]
    assert (results[1].status, results[1].sqlstate) == ("INVALID", "22012")


@pytest.mark.parametrize(("pipeline", "riders"), [("shared", 2), ("separate", 4)])
def test_equal_requests_run_once_unless_told_otherwise(one_door, pipeline, riders):
    assert [r.row for r in one_door.query(pipeline, [1, 2, 1, 1])] == [{"riders": riders}] * 4


@pytest.mark.parametrize("offset", [1000, -1000, None])
def test_a_row_for_nobody_is_given_to_nobody(one_door, offset):
    [result] = one_door.query("stray", [offset])
    assert result.status in ("INTERNAL", "NOT_FOUND")


def test_a_query_runs_read_only(one_door, db):
    [result] = one_door.query("sneaky", [1])
    assert (result.status != "OK", result.sqlstate) == (True, "25006")
    assert db.sql("TABLE visits") == []


def test_a_key_appears_once_in_a_statement_so_no_increment_is_lost(door, db):
    writes = [views("home", 1), views("help", 5), views("home", 1), views("gone", 1)]
    results = door.update("add_views", [*writes, views("home", -9), views("home", 1)], True)
    assert statuses(results) == ["OK", "OK", "OK", "NOT_FOUND", "INVALID", "OK"]
    assert [row["views"] for result in results for row in result.rows] == [1, 5, 2, 3]
    assert db.sql("SELECT * FROM pages ORDER BY name") == [("help", 5), ("home", 3)]


def test_no_increment_is_lost_among_many_callers(one_door, db, background):
    writes = [views("home", 1), views("help", 2)] * 10
    for call in [background(one_door.update, "add_views", writes) for _ in range(8)]:
        assert statuses(call.result()) == ["OK"] * 20
    assert db.sql("SELECT views FROM pages ORDER BY name") == [(160,), (80,)]


def test_spellings_of_a_commands_key_are_one_key(one_door, db):
    db.sql("INSERT INTO people VALUES ('Ada', 0)")
    results = one_door.update("greet", [Write({"name": n}) for n in ("ada", "ADA", "bob", "Ada")])
    assert statuses(results) == ["OK"] * 4  # without RETURNING, a miss cannot be seen
    assert db.value("SELECT visits FROM people") == 3


def test_a_command_with_no_key_runs_equal_requests_together(door, db):
    assert statuses(door.update("visit", [Write({"page": "home"})] * 5)) == ["OK"] * 5
    assert db.sql("SELECT count(*), count(DISTINCT xmin::text) FROM visits") == [(5, 1)]


def test_a_command_does_not_take_a_delete_for_a_write(one_door, db):
    assert one_door.put("visit", {"page": "home"}, "delete").status == "INVALID"
    assert db.sql("TABLE visits") == []


def test_a_query_cannot_be_written_nor_a_command_read(door):
    with pytest.raises(CallError, match="INVALID"):
        door.put("orders_of", {"customer": 7})
    with pytest.raises(CallError, match="INVALID"):
        door.query("add_views", ["home"])


def test_describe_tells_params_from_columns(one_door):
    [pipeline] = one_door.describe("orders_of")
    assert (pipeline["kind"], pipeline["many"], pipeline["writable"]) == ("query", True, False)
    assert [(f["name"], f["input"], f["output"]) for f in pipeline["fields"]] == [
        ("customer", True, False),
        ("id", False, True),
        ("total", False, True),
    ]


@pytest.mark.parametrize("pair", ["x", "ARRAY[x, x]"])
@pytest.mark.parametrize(
    "sql",
    [
        "-- why\nWITH b AS (TABLE batch) SELECT n, {} AS v FROM b",
        "/* why */ WITH /* and */ RECURSIVE b AS (TABLE batch) SELECT n, {} AS v FROM b",
        "SELECT n, {} AS v FROM batch ;\n",
        "SELECT n, {} AS v FROM batch -- why",
    ],
)
def test_sql_may_be_pasted_with_its_comments_and_semicolon(start_server, connect, sql, pair):
    query = json.dumps(sql.format(pair))
    door = connect(start_server(f"pipelines: {{p: {{params: {{x: int}}, query: {query}}}}}"))
    assert door.get("p", 4) == {"v": 4 if pair == "x" else Json("[4, 4]")}
