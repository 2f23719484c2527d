"""carpool bench: the keys and values that it makes up, and what it reports."""

import json
import pty
import subprocess

import pytest
from harness.cli import run
from harness.prices import PRICES_CONFIG, PRICES_SCHEMA
from harness.support import PATIENCE_S, binary

SCHEMA = f"""{PRICES_SCHEMA}
CREATE TABLE notes (name text PRIMARY KEY, body text);
CREATE TABLE events (tenant text, id int, body text, PRIMARY KEY (tenant, id));
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE wide (
    id uuid PRIMARY KEY, version int NOT NULL, small smallint NOT NULL, code varchar(1) NOT NULL,
    label text UNIQUE NOT NULL, flag boolean NOT NULL, amount numeric(3,2) NOT NULL,
    ratio float8 NOT NULL, raw bytea NOT NULL, data jsonb NOT NULL, tags text[] NOT NULL,
    seen timestamptz NOT NULL, day date NOT NULL, host inet, mood mood,
    temper mood NOT NULL, twice int GENERATED ALWAYS AS (small * 2) STORED);
CREATE TABLE counts (id int PRIMARY KEY, version smallint);
CREATE TABLE hosts (id bigint PRIMARY KEY, host inet NOT NULL);
"""
CONFIG = (
    PRICES_CONFIG
    + """
  notes: {table: notes}
  frozen: {table: notes, read_only: true}
  events: {table: events, partition_by: [tenant]}
  wide: {table: wide, version: version}
  counts: {table: counts, version: version, timeout: 200ms}
  blind: {table: counts, version: version, returns: [id]}
  hosts: {table: hosts}
  lengths:
    params: {word: text, extra: integer}
    query: SELECT n, length(word) + extra AS length FROM batch
"""
)


@pytest.fixture
def carpool(server, db):
    db.sql("TRUNCATE product_prices, notes, events, wide")
    return lambda *arguments, **options: run("--shm", server.shm, *arguments, **options)


def bench(carpool, pipeline, *options, keys=20, in_flight=16, code=0):
    sizes = ("--keys", keys, "--in-flight", in_flight, "--seconds", 0.2)
    return json.loads(carpool("bench", pipeline, *sizes, "--json", *options, code=code)[0])


@pytest.mark.parametrize("pipeline", ["prices", "wide"])
def test_bench_writes_versions_above_those_of_earlier_runs(carpool, pipeline):
    for _ in range(2):
        report = bench(carpool, pipeline, "--write", "--yes", keys=2, in_flight=1)
        assert report["statuses"] == {"OK": report["operations"]}


@pytest.mark.parametrize(
    ("pipeline", "keys"),
    [
        ("notes", "SELECT name FROM notes"),
        ("events", "SELECT tenant FROM events WHERE tenant = id::text"),
        ("wide", "SELECT ('x' || right(id::text, 12))::bit(48)::bigint::text FROM wide"),
    ],
)
def test_bench_spells_the_keys_one_to_n_in_each_type(carpool, db, pipeline, keys):
    bench(carpool, pipeline, "--write", "--yes", keys=17, in_flight=500)
    assert {key for (key,) in db.sql(keys)} == {str(n) for n in range(1, 18)}
    report = bench(carpool, pipeline, "--read", keys=17)
    assert report["statuses"] == {"OK": report["operations"]}


def test_bench_counts_misses_as_reads_and_failures_as_errors(carpool):
    reads = bench(carpool, "prices", "--read")
    assert (reads["errors"], list(reads["statuses"])) == (0, ["NOT_FOUND"])
    assert reads["ops_per_second"] == pytest.approx(reads["operations"] / reads["seconds"], 0.01)
    assert 0 < reads["p50_us"] <= reads["p99_us"] <= reads["p999_us"]
    assert bench(carpool, "lengths", "--read")["errors"] == 0
    merges = bench(carpool, "prices", "--write", "--yes", "--op", "merge", code=1)
    assert (merges["errors"], merges["ops_per_second"]) == (merges["operations"], 0)


def test_bench_names_a_field_that_it_cannot_fill(carpool):
    assert "host, of type inet" in carpool("bench", "hosts", "--write", "--yes", code=1)[1]


@pytest.mark.parametrize(("typed", "code", "rows"), [(b"yes\n", 0, 1), (b"\n", 2, 0)])
def test_bench_writes_only_after_a_typed_yes(carpool, server, db, typed, code, rows):
    arguments = ["bench", "notes", "--write", "--keys", "1", "--seconds", "0.05", "--in-flight=1"]
    assert "--yes" in carpool(*arguments, stdin="yes\n", code=2)[1]
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(typed)
        command = [binary("carpool"), "--shm", server.shm, *arguments]
        assert subprocess.call(command, stdin=stdin, timeout=PATIENCE_S) == code
    assert db.value("SELECT count(*) FROM notes") == rows


@pytest.mark.parametrize(
    ("pipeline", "complaint"),
    [("frozen", "frozen takes no writes"), ("blind", "bench must read it")],
)
def test_bench_says_why_it_cannot_write(carpool, pipeline, complaint):
    assert complaint in carpool("bench", pipeline, "--write", "--yes", code=1)[1]


def test_bench_writes_nothing_if_it_cannot_read_the_versions(carpool, db):
    with db.holding("LOCK counts"):
        _, errors = carpool("bench", "counts", "--write", "--yes", "--keys", 2, code=1)
    assert "cannot read the stored versions" in errors
    assert db.sql("TABLE counts") == []
