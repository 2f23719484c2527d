"""Whatever another program stored is unchanged after it is read and written back."""

import json

import pytest
from doors import Json, Write, statuses
from harness import cli
from harness.server import Server

# Literals for each type. Every type is also tried as an array, in each of SHAPES.
TIMES = ["2024-02-29 12:00:00.000001", "0044-03-15 12:00 BC", "12345-01-01", "1900-01-01"]
TIMES += ["2024-09-29 02:30", "2024-04-07 02:30", "-infinity"]  # skipped and repeated in Auckland
DOCUMENTS = ["null", '"null"', '"a\\"é"', "[1,2]", "[3]", "[]", '{"b":null,"a":1.50}', "-0"]
DOCUMENTS += ["true", '{"$json":null}', '{"$json":{"$json":null}}', '{"$json":1}']
FLOATS = ["-0", "0.1", "1e-37", "NaN", "-Infinity"]
TEXTS = ["", "NULL", ' a"b\\c,{d} ', "[0:1]={1,2}", "é🚗"]
BUILT_IN = {
    "bool": ["t", "f"],
    "bytea": ["\\x", "\\x00ff5c"],
    '"char"': ["a", "", "\\", '"'],
    "name": TEXTS,
    "int2": ["-32768"],
    "int4": ["2147483647"],
    "int8": ["-9223372036854775808"],
    "int2vector": ["1 2 3", ""],
    "oidvector": ["1 2"],
    "text": TEXTS,
    "bpchar": ["a  "],
    "varchar": TEXTS,
    "oid": ["4294967295"],
    "tid": ["(1,2)"],
    "xid": ["7"],
    "xid8": ["7"],
    "cid": ["7"],
    "json": [*DOCUMENTS, '"\\u0000"'],
    "jsonb": DOCUMENTS,
    "jsonpath": ["$.a[*] ? (@ > 1)"],
    "xml": ["<a>é</a>", "a<b/>"],
    "point": ["(0.1,-0)"],
    "lseg": ["[(0,0),(1,1)]"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1))"],
    "box": ["(2,2),(1,1)"],
    "polygon": ["((0,0),(1,1),(1,0))"],
    "line": ["{1,2,3}"],
    "circle": ["<(1,1),2>"],
    "float4": FLOATS,
    "float8": [*FLOATS, "0.30000000000000004", "5e-324"],
    "numeric": ["17.90", "NaN", "Infinity", "9" * 50],
    "money": ["-1234567.89"],
    "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "inet": ["192.0.2.1/24"],
    "cidr": ["2001:db8::/32"],
    "aclitem": ["postgres=r/postgres"],
    "date": ["2024-02-29", "0044-03-15 BC", "0003-04-05", "5874897-12-31", "infinity"],
    "time": ["24:00:00"],
    "timetz": ["12:00:00.5-03:30:15"],
    "timestamp": TIMES,
    "timestamptz": [*TIMES, "2024-04-06 13:30+00", "0001-01-01 03:00", "10000-01-01 03:00"],
    "interval": ["-1 year +2 days -3 hours", "-1 day -2 hours", "-1 day +2 hours", "0"],
    "bit(3)": ["101"],
    "varbit": ["", "0010"],
    "refcursor": ["a b"],
    "regproc": ["now"],
    "regprocedure": ["abs(int4)"],
    "regoper": ["||/"],
    "regoperator": ["+(int4,int4)"],
    "regclass": ["pg_class"],
    "regcollation": ['"C"'],
    "regtype": ["int4"],
    "regrole": ["postgres"],
    "regnamespace": ["public"],
    "regconfig": ["english"],
    "regdictionary": ["simple"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "pg_lsn": ["16/B374D848"],
    "tsvector": ["a:1A 'b c'"],
    "tsquery": ["a & !b"],
    "txid_snapshot": ["10:20:14"],
    "pg_snapshot": ["10:20:14"],
    "int4range": ["empty", "[1,)"],
    "int8range": ["(,5)"],
    "numrange": ["(1.50,2]"],
    "daterange": ["[0044-03-15 BC,2024-03-04)"],
    "tsrange": ["[2024-09-29 02:30,2024-10-01 01:02:03.5)"],
    "tstzrange": ["[1800-01-01 00:00+00,2024-04-06 13:30+00)"],
    "int4multirange": ["{}", "{[1,2),[5,6)}"],
    "int8multirange": ["{[1,2)}"],
    "nummultirange": ["{[1.0,2)}"],
    "datemultirange": ["{[2024-01-02,2024-01-03),[2024-03-04,)}"],
    "tsmultirange": ["{[2024-01-02 03:04,)}"],
    "tstzmultirange": ["{[2024-01-02 03:04,)}"],
}
MADE = {
    "interval month": ["6 months", "-1 year"],
    "interval day to second(1)": ["1 day 00:00:01.5"],
    "numeric(6,2)": ["1.5"],
    "char(4)": ["ab"],
    "mood": ['so "so"', "NULL"],
    "positive": ["1"],
    "blob": ["\\x00ff"],
    "moment": TIMES,
    "document": DOCUMENTS,
    "numbers": ["{1,2}", "{3}", "{}", "[0:1]={1,2}", "{{1},{2}}"],
    "documents": ['{"[1]","[2]"}', '{"null"}', "{1,2}"],
    "visit": ['(2024-03-04,"2024-09-29 02:30",10.0.0.1,"1 year 2 mons 3 days")', "(,,,)"],
    "parcel": [
        '("{""a"": null}","{1,2}",)',
        "(null,,)",
        '("""s""","[0:1]={1,2}",)',
        '(,,"{[1],[2]}")',
        '(,,"{""[1, 2]"",3}")',
        '(,,"{""null""}")',
    ],
}
LITERALS = BUILT_IN | MADE
SHAPES = ["{@}", "{@,NULL,@}", "{{@},{@}}", "[0:1]={@,@}", "[1:1][-3:-2]={{@,@}}"]
TABLES = {sql_type: f"t{number}" for number, sql_type in enumerate(LITERALS)}
SCHEMA = """
CREATE TYPE mood AS ENUM ('so "so"', 'NULL');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE DOMAIN blob AS bytea;
CREATE DOMAIN moment AS timestamp;
CREATE DOMAIN document AS jsonb;
CREATE DOMAIN numbers AS integer[];
CREATE DOMAIN documents AS jsonb[];
CREATE TYPE visit AS (day date, at timestamp, origin inet, stay interval);
CREATE TYPE parcel AS (label jsonb, sizes int[], notes jsonb[]);
CREATE TABLE required (id int PRIMARY KEY, doc jsonb NOT NULL);
""" + "".join(
    f"CREATE TABLE {n} (id int PRIMARY KEY, one {t}, many {t}[]);" for t, n in TABLES.items()
)
MODES = ["merged", "stepwise"]
CONFIG = "pipelines:\n  required: {table: required}\n" + "".join(
    f"  {name}_{mode}: {{table: {name}, batch_mode: {mode}}}\n"
    for name in TABLES.values()
    for mode in MODES
)
SETTINGS = [
    "-cTimeZone=UTC",
    "-cTimeZone=Pacific/Auckland -cIntervalStyle=sql_standard",
    "-cTimeZone=America/St_Johns -cIntervalStyle=iso_8601",
]
COPY = 1000  # what is added to a row's id for its copy


def array(shape, text, sql_type):
    element = '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return shape.replace(",", ";" if sql_type == "box" else ",").replace("@", element)


@pytest.fixture(scope="module")
def originals(db):
    """For each table, the ids of its rows."""
    db.sql("SET TimeZone = 'Pacific/Auckland'")
    ids = {}
    for sql_type, table in TABLES.items():
        rows = [(None, None), (None, "{}")]
        rows += [
            (text, array(shape, text, sql_type)) for text in LITERALS[sql_type] for shape in SHAPES
        ]
        for key, row in enumerate(rows):
            db.sql(f"INSERT INTO {table} VALUES (%s, %s, %s)", key, *row)
        ids[table] = list(range(len(rows)))
    return ids


@pytest.fixture(scope="module", params=SETTINGS)
def server(db, request):
    with Server(CONFIG, db.conninfo, env={"PGOPTIONS": request.param}) as server:
        yield server


def assert_copies_are_exact(db, table):
    stored = f"SELECT id % {COPY}, one::text, many::text FROM {table} WHERE id"
    originals, copies = (db.sql(f"{stored} {side} {COPY} ORDER BY id") for side in ("<", ">="))
    db.sql(f"DELETE FROM {table} WHERE id >= {COPY}")
    assert copies == originals


def test_every_built_in_type_is_tried(db):
    """But for those with no array or no input, which only the catalog holds."""
    query = """SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace
        AND typtype IN ('b', 'r', 'm') AND typarray <> 0 AND oid <> ALL (%s::regtype[])"""
    assert db.sql(query, list(BUILT_IN)) == [("gtsvector",)]


@pytest.mark.parametrize("mode", MODES)
def test_through_each_door(door, db, originals, mode):
    for sql_type, table in TABLES.items():
        pipeline = f"{table}_{mode}"
        rows = [result.row for result in door.query(pipeline, originals[table])]
        results = door.update(pipeline, [Write(row | {"id": row["id"] + COPY}) for row in rows])
        assert [r.message for r in results if r.status != "OK"] == [], sql_type
        assert_copies_are_exact(db, table)


@pytest.mark.parametrize("sql_type", ["json", "jsonb", "int4", "float8", "timestamp", "parcel"])
def test_through_the_cli(server, db, originals, sql_type):
    table = TABLES[sql_type]
    pipeline, address = f"{table}_merged", ["--shm", server.shm]
    lines = cli.run("get", *address, pipeline, *originals[table])[0].splitlines()
    copies = [line.replace(f'"id":{n},', f'"id":{n + COPY},') for n, line in enumerate(lines)]
    cli.run("put", *address, pipeline, stdin="\n".join(copies))
    assert_copies_are_exact(db, table)


@pytest.mark.parametrize(
    ("sql_type", "literal", "answer"),
    [
        ("int4", "{{1,2},{3,4}}", [[1, 2], [3, 4]]),
        ("int4", "[0:2]={7,8,9}", "[0:2]={7,8,9}"),
        ("jsonb", '{"[1, 2]","[3, 4]",NULL}', [[1, 2], [3, 4], None]),
        ("jsonb", "{{1,2},{3,4}}", "{{1,2},{3,4}}"),
        ("jsonb", '{"null"}', '{"null"}'),
        ("numbers", '{"{1,2}","{3}"}', [[1, 2], [3]]),
        ("blob", '{"\\\\x00ff"}', ["AP8="]),
        (
            "parcel",
            '{"(\\"{\\"\\"a\\"\\": null}\\",{1},)"}',
            [{"label": {"a": None}, "sizes": [1], "notes": None}],
        ),
    ],
)
def test_an_array_is_a_literal_only_where_json_would_change_it(
    one_door, db, sql_type, literal, answer
):
    table = TABLES[sql_type]
    db.sql(f"INSERT INTO {table} VALUES (-1, NULL, %s)", literal)
    row = one_door.get(f"{table}_merged", -1)
    db.sql(f"DELETE FROM {table} WHERE id = -1")
    assert json.loads(row["many"].text) == answer


def test_json_keeps_its_spacing(server, connect, db):
    table, text = TABLES["json"], '{ "a" :1,\t"a":[ 1e3, "\\u00e9" ] }'
    db.sql(f"INSERT INTO {table} VALUES (-1, %s, ARRAY[%s::json])", text, text)
    http, grpc = connect(server, "http"), connect(server)
    path = f"/{table}_merged/-1"
    assert http.request("PUT", path, http.request("GET", path).body).code == 204
    assert grpc.put(f"{table}_merged", grpc.get(f"{table}_merged", -1)).status == "OK"
    stored = db.sql(f"DELETE FROM {table} WHERE id = -1 RETURNING one::text, many[1]::text")
    assert stored == [(text, text)]


def test_null_is_json_null_where_the_column_takes_no_other(door, db, new_id):
    key = new_id()
    db.sql("INSERT INTO required VALUES (%s, 'null')", key)
    row = door.get("required", key)
    assert row["doc"] in (None, Json("null"))
    assert statuses(door.update("required", [Write(row), Write(row | {"doc": None})])) == ["OK"] * 2
    assert db.value("SELECT doc::text FROM required WHERE id = %s", key) == "null"
