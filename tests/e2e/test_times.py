"""SQL runs in the connection's own time zone, and no date is read in an order that nobody chose."""

import contextlib

import pytest
from doors import DOORS, Json, Write, statuses
from harness.pgbouncer import pgbouncer
from harness.server import Server

SCHEMA = """
CREATE DOMAIN birthday AS date;
CREATE TYPE visit AS (n int, day date);
CREATE TABLE clocks (id int PRIMARY KEY, made timestamp DEFAULT now(), touched timestamp,
    zone text DEFAULT current_setting('TimeZone'), at timestamptz DEFAULT now(), local timestamp,
    ats timestamptz[], locals timestamp[]);
CREATE TABLE dates (id int PRIMARY KEY, day date, at timestamptz, local timestamp, born birthday,
    days date[], span daterange, spans tstzmultirange, visit visit, visits visit[]);
CREATE TABLE days (day date PRIMARY KEY, seen timestamp);
DO $$ BEGIN
    EXECUTE format('ALTER DATABASE %I SET TimeZone = ''Pacific/Auckland''', current_database());
END $$;
"""
CONFIG = """
pipelines:
  merged: {table: clocks, touch: touched, batch_mode: merged}
  stepwise: {table: clocks, touch: touched, batch_mode: stepwise}
  dates: {table: dates}
  days: {table: days, version: seen}
  echo:
    params: {day: date}
    query: SELECT n, day, current_setting('TimeZone') AS zone, day::timestamptz AS at FROM batch
"""
MODES = ["merged", "stepwise"]


@pytest.mark.parametrize("pooler", [False, True])
def test_defaults_stamps_and_own_sql_keep_one_clock(db, cleanup, connect, new_id, pooler):
    conninfo = cleanup.enter_context(pgbouncer(db)) if pooler else db.conninfo
    door = connect(cleanup.enter_context(Server(f"{CONFIG}pooler: {pooler}", conninfo)))
    key = new_id()
    row = door.put("merged", {"id": key, "local": "now"}, returning=True).row
    assert (row["zone"], row["touched"], row["local"]) == ("Pacific/Auckland", *[row["made"]] * 2)
    assert db.value("SELECT made = timezone(zone, at) FROM clocks WHERE id = %s", key)
    answer = {"day": "2024-01-01", "zone": "Pacific/Auckland", "at": "2023-12-31T11:00:00Z"}
    assert door.get("echo", "2024-01-01") == answer


# What is sent; what a timestamptz gives back, and what a timestamp does.
IN_AUCKLAND = [
    ("2024-02-29T12:00:00.5Z", "2024-02-29T12:00:00.5Z", "2024-03-01T01:00:00.5"),
    ("2024-03-01 01:00", "2024-02-29T12:00:00Z", "2024-03-01T01:00:00"),
    ("2024-09-29T02:30:00", "2024-09-28T14:30:00Z", "2024-09-29T02:30:00"),  # skipped
    ("2024-04-06T13:30:00Z", "2024-04-06T13:30:00Z", "2024-04-07T02:30:00"),  # repeated
    ("2024-04-06T14:30:00Z", "2024-04-06T14:30:00Z", "2024-04-07T02:30:00"),
    ("1800-01-01T00:00:00Z", "1800-01-01T00:00:00Z", "1800-01-01T11:39:04"),
    ("9999-12-31T23:00:00Z", "9999-12-31T23:00:00Z", "10000-01-01 12:00:00"),
    ("0001-01-01 00:00", "0001-12-31 12:20:56+00 BC", "0001-01-01T00:00:00"),
    ("infinity", "infinity", "infinity"),
]


@pytest.mark.parametrize("mode", MODES)
def test_a_timestamp_is_the_connections_clock_and_a_timestamptz_utc(one_door, new_id, mode):
    writes = [Write({"id": new_id(), "at": sent, "local": sent}) for sent, *_ in IN_AUCKLAND]
    rows = [result.row for result in one_door.update(mode, writes, returning=True)]
    assert [(row["at"], row["local"]) for row in rows] == [case[1:] for case in IN_AUCKLAND]


@pytest.mark.parametrize("mode", MODES)
def test_elements_follow_the_same_clocks(one_door, new_id, mode):
    sent = Json('[["2024-02-29T12:00:00Z", null], ["2024-09-29T02:30:00", "infinity"]]')
    row = one_door.put(mode, {"id": new_id(), "ats": sent, "locals": sent}, returning=True).row
    assert row["ats"].parse() == [
        ["2024-02-29T12:00:00+00:00", None],
        ["2024-09-28T14:30:00+00:00", "infinity"],
    ]
    assert row["locals"].parse() == [
        ["2024-03-01T01:00:00", None],
        ["2024-09-29T02:30:00", "infinity"],
    ]


@pytest.mark.parametrize("mode", MODES)
def test_a_bad_timestamp_is_invalid_even_with_no_row(one_door, new_id, mode):
    result = one_door.put(mode, {"id": new_id(), "local": "teatime"}, "merge")
    assert (result.status, result.field) == ("INVALID", "local")


def test_openapi_promises_no_offset_for_a_local_time(server, connect):
    document = connect(server, "http").request("GET", "/openapi.json").json()
    body = document["paths"]["/dates/{id}"]["put"]["requestBody"]["content"]["application/json"]
    fields = body["schema"]["properties"]
    assert (fields["at"].get("format"), fields["local"].get("format")) == ("date-time", None)


AMBIGUOUS = ["04/03/1990", "25/11/1985", "04.03.1990", "4-3-90", "04-03-05", "04 03 1990"]
AMBIGUOUS += ["Sun 04/03/1990", "12:00 04/03/1990", "04/03/1990 12:00:00+02", " 4/3/1990 AD"]
AMBIGUOUS += ["+1200 04/03/1990"]
CLEAR = ["1990-03-04", "1990/3/4", "1990.03.04", "19900304", "March 4, 1990", "4 Mar 90"]
CLEAR += ["04-Mar-1990", "1990-03-04 05:06:07.8 +09", "Sun Mar 4 05:06:07 1990 +0900", "1990.063"]


def holders(date):
    """A value with the date in it, for each field that can hold one."""
    quoted = f'"{date}"'
    return {
        **dict.fromkeys(["day", "at", "local", "born"], date),
        "days": Json('["1990-01-01", ' + quoted.replace("/", "\\/") + "]"),
        "span": f"[1980-01-01,{quoted})",
        "spans": f"{{[{quoted},)}}",
        "visit": f"(1,{quoted})",
        "visits": Json(f'[{{"n": 1, "day": {quoted}}}]'),
    }


@pytest.mark.parametrize("date", AMBIGUOUS)
def test_an_ambiguous_date_is_refused_wherever_it_stands(one_door, new_id, date):
    fields = holders(date)
    writes = [Write({"id": new_id(), name: value}) for name, value in fields.items()]
    results = one_door.update("dates", writes)
    results += one_door.query("days", [date]) + one_door.query("echo", [date])
    results += [one_door.put("days", {"day": "1990-01-01", "seen": date})]
    assert [result.field for result in results] == [*fields, "day", "day", "seen"]
    for result in results:
        assert result.status == "INVALID"
        assert "YYYY-MM-DD" in result.message and "DateStyle" in result.message


@pytest.mark.parametrize("date", CLEAR)
def test_a_date_with_one_reading_needs_no_order(one_door, new_id, date):
    row = one_door.put("dates", {"id": new_id(), **holders(date)}, returning=True).row
    assert row["day"] == "1990-03-04"


@pytest.mark.parametrize(
    ("altered", "env", "read_as"),
    [
        (None, {"PGDATESTYLE": "MDY"}, "1990-04-03"),
        (None, {"PGOPTIONS": "-c DateStyle=ISO,DMY"}, "1990-03-04"),
        (None, {"PGOPTIONS": "-c DateStyle=ISO"}, None),
        (("DATABASE {}", "German"), {}, "1990-03-04"),
        (("ROLE postgres IN DATABASE {}", "'ISO, MDY'"), {}, "1990-04-03"),
        (("DATABASE {}", "ISO"), {}, None),
        (("DATABASE {}", "MDY"), {"PGDATESTYLE": "DMY"}, "1990-03-04"),
    ],
)
@pytest.mark.parametrize("pooler", [False, True])
def test_an_order_that_is_stated_is_followed(postgres, altered, env, read_as, pooler):
    if pooler and "PGOPTIONS" in env:
        env = {"PGDATESTYLE": env["PGOPTIONS"].split("=")[1]}  # PgBouncer refuses options
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(postgres.database(SCHEMA))
        if altered:
            db.sql(f"ALTER {altered[0].format(db.name)} SET DateStyle = {altered[1]}")
        conninfo = stack.enter_context(pgbouncer(db)) if pooler else db.conninfo
        server = stack.enter_context(Server(f"{CONFIG}pooler: {pooler}", conninfo, env=env))
        door = stack.enter_context(contextlib.closing(DOORS["unary"](server)))
        written = door.update("dates", [Write({"id": 1, "day": "04/03/1990"})])
        assert statuses(written) == ["OK" if read_as else "INVALID"]
        assert db.sql("SELECT day::text FROM dates") == ([(read_as,)] if read_as else [])


def test_a_date_of_six_digits_is_refused(one_door, new_id):
    assert one_door.put("dates", {"id": new_id(), "day": "040305"}).status == "INVALID"
    assert one_door.put("dates", {"id": new_id(), "day": "20040305"}).status == "OK"


def test_two_moments_never_become_one_version(one_door):
    """In Auckland, both 13:50 and 14:50 UTC were 02:50 that night."""
    moments = ["12:50", "13:50", "14:10", "14:50"]
    writes = [Write({"day": "2024-04-06", "seen": f"2024-04-06T{at}:00Z"}) for at in moments]
    results = one_door.update("days", writes)
    assert statuses(results) == ["OK", "INVALID", "OK", "OK"]
    assert "timestamptz" in results[1].message and results[1].field == "seen"
