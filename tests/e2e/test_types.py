"""Values keep every digit and character, and PostgreSQL decides what they mean."""

import re
from decimal import Decimal

import pytest
from doors import Json, Write, statuses
from harness.server import Server

AWKWARD = "a\"b'c\\d,{e}(f) \t\r\n%s $1 ;-- /* é 🚗 \u2028"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
NOON = "2024-02-29T12:00:00Z"


def decimals(*texts):
    return [Decimal(text) for text in texts]


def documents(*texts):
    return [Json(text) for text in texts]


# For each SQL type, values that come back as sent, and pairs of what is sent and what comes back.
GOOD = {
    "smallint": [-32768, 32767, ("12", 12)],
    "integer": [-(2**31), 2**31 - 1, 0, (Decimal(7), 7)],
    "bigint": [-(2**63), 2**63 - 1, 2**53 + 1, (str(2**63 - 1), 2**63 - 1)],
    "boolean": [True, False, ("true", True), ("false", False)],
    "numeric": decimals("17.90", "-0.000000000000000000001", "9" * 60 + ".10", "NaN", "-Infinity"),
    "numeric(6,2)": [(Decimal("1.005"), Decimal("1.01")), (5, Decimal("5.00"))],
    "real": [*decimals("0.1", "3.4028235e38", "Infinity"), ("1.5", Decimal("1.5"))],
    "double precision": decimals("0.30000000000000004", "5e-324", "1.7976931348623157e308", "NaN"),
    "text": ["", " ", "NULL", "null", "\\N", "{}", AWKWARD, "x" * 70_000, (42, "42")],
    "varchar(3)": ["abc", "🚗🚗🚗", ("abc  ", "abc")],
    "char(4)": [("ab", "ab  ")],
    "citext": ["MiXed"],
    "bytea": [b"", b"\0", bytes(range(256)), b"\\x41", ("AP8=", b"\0\xff")],
    "uuid": [UUID, (UUID.upper(), UUID), (UUID.replace("-", ""), UUID)],
    "date": ["2024-02-29", "0001-01-01", "infinity"],
    "interval month": [("6", "6 mons"), (6, "6 mons")],
    "interval month[]": [(Json('["6", 7]'), Json('["6 mons", "7 mons"]'))],
    "name": ["x" * 63],
    '"char"': ["a"],
    "smallint[]": [(Json('[[1.0, 1e3], ["2.00", null]]'), Json("[[1, 1000], [2, null]]"))],
    "bigint[]": [("{1,2}", Json("[1, 2]")), ("[1, 2]", Json("[1, 2]"))],
    "time": ["23:59:59.999999"],
    "timestamptz": [
        NOON,
        "2024-02-29T12:00:00.000001Z",
        "-infinity",
        ("2024-02-29T17:45:00+05:45", NOON),
        ("2024-02-29 12:00", NOON),
    ],
    "timestamp": [NOON, ("2024-02-29T07:00:00-05:00", NOON), ("2024-02-29T12:00:00", NOON)],
    "inet": ["192.0.2.1", "2001:db8::/32"],
    "bit(3)": ["101"],
    "int4range": [("[1,3]", "[1,4)")],
    "box": ["(2,2),(1,1)"],
    "pair": [('(1,"a b")', '(1,"a b")')],
    "mood": ["happy", 'so "so"'],
    "positive": [1, ("2", 2)],
    "code": ["abc"],
    "json": documents('{"b": 1, "a": [17.90, null]}', '"text"', "[[1], [2, 3]]", "1" * 30),
    "jsonb": [*documents('{"a": {"b": "\\"\\\\é"}}', "[]", "17.90", "true"), ("hi", Json('"hi"'))],
    "integer[]": documents("[]", "[1, null, 3]", "[[1, 2], [3, 4]]"),
    "text[]": documents('["", "NULL", null, "a,b", "{c}", "\\"", "\\\\", " é\\n"]'),
    "numeric[]": documents("[17.90, 123456789012345678901234567890]"),
    "boolean[]": documents("[true, false]"),
    "uuid[]": [(Json(f'["{UUID.upper()}"]'), Json(f'["{UUID}"]'))],
    "mood[]": documents('["happy"]'),
    "bytea[]": documents('["AP8=", null, ""]', "[]", '[["AA=="], ["/w=="]]', f'["{"/+Ab" * 40}"]'),
    "timestamptz[]": [(Json(f'["{NOON}"]'), Json('["2024-02-29T12:00:00+00:00"]'))],
    "jsonb[]": documents('[{"a": 1}, "b", 2]'),
    "varchar(2)[]": documents('["ab"]'),
    "double precision[]": documents('[0.30000000000000004, "NaN"]'),
    "timestamp[]": [(Json('["2024-02-29T14:00:00+02:00"]'), Json('["2024-02-29T12:00:00+00:00"]'))],
    "box[]": documents('["(2,2),(1,1)", "(4,4),(3,3)"]'),
    "pair[]": documents('[{"n": 1, "t": "a b"}]'),
    "positive[]": [(Json("[1, 2.0]"), Json("[1, 2]"))],
    "triple": documents("[1, 2, 3]"),
    "xml": ["<a>é</a>"],
    "tsvector": [("b a", "'a' 'b'")],
    "timetz": [("12:00:00+02:00", "12:00:00+02")],
}

# The type, a value that it refuses, and the SQLSTATE where only PostgreSQL can tell.
BAD = [
    ("smallint", 32768, None),
    ("integer", -(2**31) - 1, None),
    ("integer", Decimal("1.5"), None),
    ("integer", True, None),
    ("bigint", "1; DROP TABLE typed", None),
    ("boolean", "perhaps", None),
    ("boolean", Json("[]"), None),
    ("numeric", "1,5", None),
    ("numeric(6,2)", 10_000, "22003"),
    ("real", Decimal("1e39"), "22003"),
    ("text", "a\0b", None),
    ("varchar(3)", "abcd", "22001"),
    ("char(4)", "abcde", "22001"),
    ("bit(3)", "1010", "22026"),
    ("code", "abcd", "22001"),
    ("varchar(2)[]", Json('["abc"]'), "22001"),
    ("bytea", "not base64!", None),
    ("bytea", 7, None),
    ("uuid", "a0eebc99", None),
    ("date", "2023-02-29", "22008"),
    ("timestamptz", "teatime", "22007"),
    ("mood", "furious", "22P02"),
    ("positive", 0, "23514"),
    ("triple", Json("[1]"), "23514"),
    ("jsonb", Json('"\\u0000"'), None),
    ("integer[]", Json('["one"]'), "22P02"),
    ("integer[]", Json("[1.5]"), "22P02"),
    ("smallint[]", Json("[1e5]"), "22003"),
    ("name", "x" * 64, "22001"),
    ('"char"', "ab", "22001"),
    ("integer[]", Json("[[1], [2, 3]]"), None),
    ("integer[]", Json('{"a": 1}'), None),
]


def column(sql_type):
    return "a_" + re.sub(r"\W+", "_", sql_type.replace("[]", " array"))


SCHEMA = f"""
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('happy', 'so "so"');
CREATE TYPE pair AS (n int, t text);
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE DOMAIN triple AS integer[] CHECK (cardinality(VALUE) = 3);
CREATE DOMAIN code AS varchar(3);
CREATE TABLE typed (id bigint PRIMARY KEY, {", ".join(f"{column(t)} {t}" for t in GOOD)});
CREATE TABLE stored (id bigint PRIMARY KEY, zoned timestamptz, zoneless timestamp, data jsonb,
    raw bytea, span interval);
DO $$ BEGIN
    EXECUTE format('ALTER DATABASE %I SET bytea_output = escape', current_database());
    EXECUTE format('ALTER DATABASE %I SET extra_float_digits = 0', current_database());
    EXECUTE format('ALTER DATABASE %I SET TimeZone = ''Etc/UTC''', current_database());
END $$;
"""
CONFIG = """
pipelines:
  typed: {table: typed, batch_mode: merged}
  stepwise: {table: typed, batch_mode: stepwise}
  stored: {table: stored}
  months:
    params: {one: interval month, many: "interval month[]"}
    query: SELECT n, one, many FROM batch
"""
BOTH_MODES = pytest.mark.parametrize("pipeline", ["typed", "stepwise"])


def exactly(value):
    """Tells 17.90 from 17.9, and True from 1."""
    return value.as_tuple() if isinstance(value, Decimal) else (type(value), value)


@pytest.mark.parametrize("sql_type", GOOD)
@BOTH_MODES
def test_values_survive_the_round_trip(door, new_id, pipeline, sql_type):
    field = column(sql_type)
    pairs = [case if isinstance(case, tuple) else (case, case) for case in [*GOOD[sql_type], None]]
    keys = [new_id() for _ in pairs]
    writes = [Write({"id": key, field: sent}) for key, (sent, _) in zip(keys, pairs, strict=True)]
    expected = [exactly(back) for _, back in pairs]
    for results in (
        door.update(pipeline, writes, returning=True),
        door.update(pipeline, [Write(write.fields, "merge") for write in writes], returning=True),
        door.query(pipeline, keys),
    ):
        assert [exactly(result.row[field]) for result in results] == expected


@pytest.mark.parametrize(("sql_type", "value", "sqlstate"), BAD, ids=repr)
@BOTH_MODES
def test_a_value_that_its_type_refuses_fails_alone(
    door, new_id, pipeline, sql_type, value, sqlstate
):
    keys = [new_id() for _ in range(3)]
    field = column(sql_type)
    writes = [Write({"id": key, field: value if key == keys[1] else None}) for key in keys]
    results = door.update(pipeline, writes)
    assert statuses(results) == ["OK", "INVALID", "OK"]
    assert results[1].field in (field, f"{sql_type}_check")
    assert sqlstate in (None, results[1].sqlstate)
    assert statuses(door.query("typed", keys)) == ["OK", "NOT_FOUND", "OK"]


def test_a_param_is_parsed_with_its_interval_fields(one_door):
    assert one_door.get("months", ("6", Json("[7]"))) == {
        "one": "6 mons",
        "many": Json('["7 mons"]'),
    }


def test_of_many_fields_the_bad_one_is_named(one_door, new_id):
    row = {"id": new_id(), "a_text": "ok", "a_date": "2023-02-29", "a_mood": "happy"}
    assert one_door.put("typed", row).field == "a_date"


@pytest.mark.parametrize("text", ["{", "[1,]", "1 2", ""])
def test_broken_json_is_invalid(one_door, new_id, text):
    assert one_door.put("typed", {"id": new_id(), "a_json": Json(text)}).status == "INVALID"


def test_json_null_is_not_sql_null(one_door, db, new_id):
    keys = [new_id(), new_id()]
    one_door.put("stored", {"id": keys[0], "data": Json("null")})
    one_door.put("stored", {"id": keys[1], "data": None})
    query = "SELECT data IS NULL FROM stored WHERE id = ANY(%s) ORDER BY id"
    assert db.sql(query, keys) == [(False,), (True,)]
    assert [result.row["data"] for result in one_door.query("stored", keys)] == [Json("null"), None]


def test_other_programs_see_the_same_values(door, db, new_id):
    key, moment = new_id(), "2024-02-29T14:00:00+02:00"
    row = {"id": key, "zoned": moment, "zoneless": moment, "raw": b"\0\\", "span": "P1DT2H"}
    assert door.put("stored", row).status == "OK"
    query = "SELECT zoned::text, zoneless::text, encode(raw, 'hex'), span::text FROM stored"
    assert db.sql(query + " WHERE id = %s", key) == [
        ("2024-02-29 12:00:00+00", "2024-02-29 12:00:00", "005c", "1 day 02:00:00")
    ]


def test_what_is_read_can_be_written_back(one_door, db, new_id):
    original, copy = new_id(), new_id()
    values = "'0044-03-15 12:00 BC', '12345-01-01', '{}', '', '-1 year 2 days -3 hours'"
    db.sql(f"INSERT INTO stored VALUES (%s, {values})", original)
    assert one_door.put("stored", one_door.get("stored", original) | {"id": copy}).status == "OK"
    query = "SELECT count(DISTINCT (zoned, zoneless, data, raw, span)) FROM stored"
    assert db.value(query + " WHERE id IN (%s, %s)", original, copy) == 1


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_need_not_be_in_utf_8(postgres, cleanup, connect, encoding):
    schema = r"""
    CREATE TABLE words (id int PRIMARY KEY, word text);
    INSERT INTO words VALUES (1, convert_from('\xe9', getdatabaseencoding()))"""
    db = cleanup.enter_context(postgres.database(schema, encoding))
    door = connect(cleanup.enter_context(Server("pipelines: {words: {table: words}}", db.conninfo)))
    written = door.update("words", [Write({"id": 2, "word": "é"}), Write({"id": 3, "word": "🚗"})])
    stored, ours = door.query("words", [1, 2])
    assert ours.row["word"] == "é"
    if encoding == "LATIN1":
        assert (statuses(written), stored.row["word"]) == (["OK", "INVALID"], "é")
    else:
        assert (statuses(written), stored.sqlstate) == (["OK", "OK"], "22021")


def test_bytes_in_an_array_are_stored_as_bytes(db, start_server, connect):
    db.sql("CREATE TABLE blobs (id int PRIMARY KEY, parts bytea[])")
    door = connect(start_server("pipelines:\n  blobs: {table: blobs}\n"))
    assert door.put("blobs", {"id": 1, "parts": Json('["AAE=", "\\/w=="]')}).status == "OK"
    assert db.value("SELECT parts = ARRAY['\\x0001', '\\xff']::bytea[] FROM blobs")
    refused = door.put("blobs", {"id": 1, "parts": Json('["not base64!"]')})
    assert (refused.status, refused.field) == ("INVALID", "parts")


def test_keys_that_the_encoding_stores_alike_are_one_key(postgres, cleanup, connect):
    schema = "CREATE TABLE marks (k text PRIMARY KEY, n int)"
    db = cleanup.enter_context(postgres.database(schema, "EUC_JP"))
    door = connect(cleanup.enter_context(Server("pipelines: {marks: {table: marks}}", db.conninfo)))
    keys = ["\u00a6", "\uffe4"]
    writes = [Write({"k": keys[n % 2], "n": n}) for n in range(6)]
    assert statuses(door.update("marks", writes)) == ["OK"] * 6
    assert db.sql("SELECT n FROM marks") == [(5,)]
    assert [result.row["n"] for result in door.query("marks", keys)] == [5, 5]


def test_an_unknown_attribute_in_an_array_is_not_dropped(one_door, new_id):
    for text in ('[{"n": 1, "typo": "x"}]', '[[{"n": 1}], [{"typo": "x"}]]'):
        refused = one_door.put("typed", {"id": new_id(), "a_pair_array": Json(text)})
        assert (refused.status, refused.field) == ("INVALID", "a_pair_array")
        assert "typo" in refused.message


def test_an_array_of_a_type_with_its_own_json_form_can_be_written_back(db, start_server, connect):
    db.sql("CREATE EXTENSION hstore; CREATE TABLE maps (id int PRIMARY KEY, maps hstore[])")
    db.sql("INSERT INTO maps VALUES (1, ARRAY['a=>NULL, b=>1'::hstore])")
    door = connect(start_server("pipelines: {maps: {table: maps}}"))
    assert door.put("maps", door.get("maps", 1) | {"id": 2}).status == "OK"
    assert db.value("SELECT count(DISTINCT maps) FROM maps") == 1
