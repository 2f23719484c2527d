"""PostgreSQL decides when two keys are equal, however they are spelled."""

import itertools
import json
import random
from decimal import Decimal

import pytest
from doors import Json, Write, statuses

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

# The key's type, spellings of one key, and a different key that looks much like it.
KEYS = {
    "bigint": ("bigint", [7, "7", "007", Decimal(7)], -7),
    "text": ("text", ["a/b c?%2F#é"], "A/b c?%2F#é"),
    "varchar": ("varchar(3)", ["ab"], "ab "),
    "bytea": ("bytea", [b"\0\xff", "AP8="], b"\0"),
    "boolean": ("boolean", [True, "true"], False),
    "uuid": ("uuid", [UUID, UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}"], UUID[:-1] + "2"),
    "citext": ("citext", ["Ünï", "üNÏ", "ÜNÏ"], "uni"),
    "blind": ("text COLLATE blind", ["Abc", "aBC", "abc"], "abd"),
    "numeric": ("numeric", [Decimal("1.0"), Decimal("1.00"), 1, "1e0"], Decimal("1.0001")),
    "float": ("double precision", [Decimal("0"), "-0", "0e5"], Decimal("1e-300")),
    "char": ("char(4)", ["ab", "ab ", "ab  "], " ab"),
    "date": ("date", ["2024-02-29", "20240229", "2024-2-29"], "2024-03-01"),
    "zoned": ("timestamptz", ["2024-01-01T12:00:00Z", "2024-01-01T14:00:00+02:00"], "2024-01-01"),
    "zoneless": ("timestamp", ["2024-01-01T12:00:00Z", "2024-01-01T14:00:00+02:00"], "2024-01-01"),
    "interval": ("interval", ["1 day", "24 hours", "P1D"], "25 hours"),
    "inet": ("inet", ["2001:db8::1", "2001:DB8:0::1/128"], "2001:db8::1/64"),
    "enum": ("mood", ["happy"], "sad"),
    "domain": ("email", ["A@example.org", "a@EXAMPLE.org"], "b@example.org"),
    "money": ("money", ["1.50", "$1.5"], "15"),  # has no hash function
    "jsonb": ("jsonb", [Json('{"a":1,"b":2}'), Json('{"b": 2, "a": 1.0}')], Json('{"a":1}')),
    "array": ("integer[]", [Json("[1,2]"), Json("[1, 2]")], Json("[2,1]")),
}
SCHEMA = """
CREATE EXTENSION citext;
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE mood AS ENUM ('happy', 'sad');
CREATE DOMAIN email AS citext CHECK (VALUE LIKE '%@%');
CREATE TABLE rounded (k numeric(4,1) PRIMARY KEY, n int);
CREATE TABLE members (team int, name citext, n int, PRIMARY KEY (team, name));
CREATE TABLE dated (k int PRIMARY KEY, at timestamptz, n int);
CREATE TABLE scaled (k int PRIMARY KEY, at numeric, n int);
CREATE TABLE folded (k text NOT NULL, n int);
CREATE UNIQUE INDEX ON folded (k COLLATE blind);
CREATE TABLE pairs (a text, b text, n int, PRIMARY KEY (a, b));
""" + "".join(f"CREATE TABLE by_{n} (k {t[0]} PRIMARY KEY, n int);" for n, t in KEYS.items())
CONFIG = """
pipelines:
  rounded: {table: rounded}
  members: {table: members}
  dated: {table: dated, version: at}
  scaled: {table: scaled, version: at}
  folded: {table: folded, key: [k]}
  pairs: {table: pairs}
  versioned: {table: by_citext, version: n}
  small: {table: by_citext, batch_size: 3, max_concurrency: 4}
""" + "".join(f"  by_{name}: {{table: by_{name}}}\n" for name in KEYS)


@pytest.mark.parametrize("name", KEYS)
def test_spellings_of_a_key_share_a_row_and_an_order(one_door, db, name):
    _, spellings, other = KEYS[name]
    table = f"by_{name}"
    db.sql(f"TRUNCATE {table}")
    steps = [("merge", "NOT_FOUND"), ("insert", "OK"), ("insert", "ALREADY_EXISTS")]
    steps += [("delete", "OK"), ("delete", "NOT_FOUND"), *[("upsert", "OK"), ("merge", "OK")] * 3]
    keys = itertools.cycle(spellings)
    writes = [Write({"k": next(keys), "n": n}, op) for n, (op, _) in enumerate(steps)]
    assert statuses(one_door.update(table, writes)) == [status for _, status in steps]
    assert db.sql(f"SELECT n FROM {table}") == [(len(steps) - 1,)]
    found = [r.row and r.row["n"] for r in one_door.query(table, [other, *spellings, other])]
    assert found == [None, *[len(steps) - 1] * len(spellings), None]


@pytest.mark.parametrize("name", ["text", "bytea", "uuid", "citext", "numeric", "zoned"])
def test_keys_of_each_kind_pass_through_the_door(door, db, name):
    _, spellings, other = KEYS[name]
    table = f"by_{name}"
    db.sql(f"TRUNCATE {table}")
    door.update(table, [Write({"k": spellings[0], "n": 1}), Write({"k": other, "n": 2})])
    assert door.put(table, {"k": spellings[-1], "n": 3}, "merge").status == "OK"
    assert [door.get(table, key)["n"] for key in (spellings[0], other)] == [3, 2]


def test_spellings_keep_their_order_across_batches(one_door, db):
    db.sql("TRUNCATE by_citext")
    spellings = ["".join(word) for word in itertools.product(*zip("abcdef", "ABCDEF", strict=True))]
    writes = [Write({"k": k, "n": n}, ("insert", "delete")[n % 2]) for n, k in enumerate(spellings)]
    assert statuses(one_door.update("small", writes)) == ["OK"] * 64
    assert db.sql("SELECT * FROM by_citext") == []


def test_the_highest_version_wins_across_spellings(one_door, db):
    db.sql("TRUNCATE by_citext")
    writes = [Write({"k": k, "n": n}) for k, n in [("a", 2), ("A", 5), ("a", 3), ("A", 5)]]
    assert statuses(one_door.update("versioned", writes))[1:] == ["OK", "STALE", "STALE"]
    assert db.sql("SELECT n FROM by_citext") == [(5,)]


def test_an_update_keeps_the_stored_spelling(one_door, db):
    db.sql("TRUNCATE by_citext")
    one_door.put("by_citext", {"k": "Ada", "n": 1})
    assert one_door.put("by_citext", {"k": "ADA", "n": 2}, returning=True).row["k"] == "Ada"


def test_a_key_that_rounding_changes_is_still_answered(one_door, db):
    keys = ["1.04", "1.01", "2.06"]
    writes = [Write({"k": Decimal(key), "n": n}) for n, key in enumerate(keys)]
    rows = [result.row for result in one_door.update("rounded", writes, returning=True)]
    assert [(str(row["k"]), row["n"]) for row in rows] == [("1.0", 0), ("1.0", 1), ("2.1", 2)]
    assert db.sql("SELECT k::text, n FROM rounded ORDER BY k") == [("1.0", 1), ("2.1", 2)]
    assert one_door.put("rounded", {"k": Decimal("1.02")}, "insert").status == "ALREADY_EXISTS"
    assert one_door.get("rounded", Decimal("1.04")) is None  # as WHERE k = 1.04 finds nothing


def test_a_long_key_is_not_cut_to_match_a_short_one(one_door, db):
    db.sql("TRUNCATE by_varchar; INSERT INTO by_varchar VALUES ('abc', 1)")
    assert one_door.get("by_varchar", "abcd") is None
    for op in ("upsert", "merge", "delete"):
        result = one_door.put("by_varchar", {"k": "abcd", "n": 2}, op)
        assert result.status in ("INVALID", "NOT_FOUND")
    assert db.sql("SELECT * FROM by_varchar") == [("abc", 1)]


def test_a_key_that_does_not_parse_fails_alone(door, db):
    db.sql("TRUNCATE by_date")
    keys = ["2024-01-01", "2024-13-45", "2024-01-02"]
    written = door.update("by_date", [Write({"k": key}) for key in keys])
    for results in (written, door.query("by_date", keys)):
        assert statuses(results) == ["OK", "INVALID", "OK"]
        assert (results[1].field, results[1].sqlstate) == ("k", "22008")


def test_a_key_may_mix_exact_and_opaque_parts(door, new_id):
    red, blue = new_id(), new_id()
    rows = [(red, "Ada", 1), (blue, "ada", 2), (red, "ADA", 3)]
    door.update("members", [Write({"team": team, "name": name, "n": n}) for team, name, n in rows])
    results = door.query("members", [(red, "ada"), (blue, "ADA"), (red, "bob")])
    assert [result.row and result.row["n"] for result in results] == [3, 2, None]


def test_the_parts_of_a_key_do_not_run_together(door, db):
    db.sql("TRUNCATE pairs")
    keys = [("ab", "c"), ("a", "bc"), ("abc", ""), ("", "abc"), ("a/b", "c"), ("a", "b/c")]
    writes = [Write({"a": a, "b": b, "n": n}, "insert") for n, (a, b) in enumerate(keys)]
    assert statuses(door.update("pairs", writes)) == ["OK"] * 6
    assert [result.row["n"] for result in door.query("pairs", keys)] == list(range(6))


def test_key_parts_go_in_order_or_by_name(one_door):
    one_door.put("pairs", {"b": "second", "a": "first", "n": 1})
    keys = [("first", "second"), {"b": "second", "a": "first"}, ("second", "first"), "first"]
    assert statuses(one_door.query("pairs", keys)) == ["OK", "OK", "NOT_FOUND", "INVALID"]


def test_a_key_too_long_for_its_index_fails_alone(one_door):
    keys = ["before", random.Random(1).randbytes(9000).hex(), "after"]
    first, long, last = one_door.update("by_text", [Write({"k": key}) for key in keys])
    assert (first.status, long.sqlstate, last.status) == ("OK", "54000", "OK")


def test_an_index_with_a_collation_of_its_own_loses_no_write(one_door, db):
    results = one_door.update("folded", [Write({"k": k, "n": n}) for n, k in enumerate("aA")])
    outcome = (statuses(results), db.value("SELECT n FROM folded"))
    assert outcome in ((["OK", "OK"], 1), (["OK", "ALREADY_EXISTS"], 0))


@pytest.mark.parametrize(
    ("pipeline", "low", "high"),
    [("dated", "2024-01-01T13:00:00+02:00", "2024-01-01T12:00:00Z"), ("scaled", "9.5", "10")],
)
def test_postgresql_decides_which_version_is_higher(one_door, pipeline, low, high):
    writes = [Write({"k": 1, "at": at, "n": n}) for n, at in enumerate([low, high, low])]
    assert statuses(one_door.update(pipeline, writes))[1:] == ["OK", "STALE"]
    assert one_door.get(pipeline, 1)["n"] == 1


@pytest.mark.parametrize(("name", "keys"), [("jsonb", [1, [1], "[1]"]), ("array", [[1], [[1]]])])
def test_a_document_key_is_found_as_openapi_types_it(server, connect, db, name, keys):
    table, door = f"by_{name}", connect(server, "http")
    db.sql(f"TRUNCATE {table}")
    door.update(table, [Write({"k": Json(json.dumps(k)), "n": n}) for n, k in enumerate(keys)])
    paths = door.request("GET", "/openapi.json").json()["paths"]
    body = paths[f"/{table}/query"]["post"]["requestBody"]["content"]["application/json"]
    key_schema = body["schema"]["items"]
    assert (key_schema["type"], key_schema["minItems"], key_schema["maxItems"]) == ("array", 1, 1)
    rows = door.request("POST", f"/{table}/query", json.dumps([[key] for key in keys])).json()
    assert [row["k"] for row in rows] == keys
    assert paths[f"/{table}/{{k}}"]["parameters"][0]["schema"] == {"type": "string"}
    assert door.request("GET", f"/{table}/%5B1%5D").json()["k"] == (
        "[1]" if name == "jsonb" else [1]
    )
