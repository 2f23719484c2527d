"""The carpool command, as a user runs it."""

import json
import os
import re
import subprocess

import pytest
from harness.cli import run
from harness.prices import PRICES_CONFIG, PRICES_SCHEMA
from harness.support import binary, free_port, wait_until

SCHEMA = f"""{PRICES_SCHEMA}
CREATE TABLE notes (name text PRIMARY KEY, body text);
CREATE TABLE settings (name jsonb PRIMARY KEY, place int);
CREATE TABLE events (tenant text, id int, body text, PRIMARY KEY (tenant, id));
"""
CONFIG = (
    PRICES_CONFIG
    + """
  notes: {table: notes}
  settings: {table: settings, returns: place}
  frozen: {table: notes, read_only: true}
  events: {table: events, partition_by: [tenant]}
  lengths:
    params: {word: text, extra: integer}
    query: SELECT n, length(word) + extra AS length FROM batch
"""
)
MIB = 1 << 20


@pytest.fixture
def carpool(server, db):
    db.sql("TRUNCATE product_prices, notes, events")
    return lambda *arguments, **options: run("--shm", server.shm, *arguments, **options)


def lines_of(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parsed(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("transport", ["shm", "grpc"])
def test_the_higher_version_stays_and_reads_come_in_order(server, new_id, transport):
    address = (f"--{transport}", getattr(server, transport))
    key = new_id()
    for version, price, status in [(3, "17.90", "OK"), (2, "5.00", "STALE")]:
        row = f'{{"productId":{key},"version":{version},"price":{price}}}'
        output, errors = run(*address, "put", "prices", row)
        assert (parsed(output), errors) == ([{"status": status}], "")
    output, _ = run(*address, "get", "prices", key, 998, key, 999)
    assert output == "17.90\nnull\n17.90\nnull\n"


def test_the_default_socket_is_used_if_it_exists(server):
    env = os.environ | {"XDG_RUNTIME_DIR": os.path.dirname(server.shm)}
    assert os.path.basename(server.shm) == "carpool.sock"
    assert run("get", "notes", "none", env=env)[0] == "null\n"


@pytest.mark.parametrize("key", ["007", "-5", "[1,2]", "{", "a b/'\"", "é", "", "null"])
def test_a_key_is_text(carpool, key):
    carpool("put", "notes", json.dumps({"name": key, "body": "x"}))
    assert parsed(carpool("get", "notes", key)[0]) == [{"name": key, "body": "x"}]


def test_json_keys_name_every_json_value(carpool, db):
    keys = ["7", '"7"', "1.5", "true", '"true"', "null", "[1]", '"[1]"', '{"a":1}', '"{"']
    rows = ",".join(f"('{key}', {place})" for place, key in enumerate(keys))
    db.sql(f"TRUNCATE settings; INSERT INTO settings VALUES {rows}")
    assert parsed(carpool("get", "settings", "--json-keys", *keys)[0]) == list(range(len(keys)))
    assert parsed(carpool("get", "settings", "7", "true", "[1]")[0]) == [1, 4, 6]


def test_json_keys_suit_other_keys_too(carpool):
    note, event = {"name": "[a", "body": "x"}, {"tenant": "acme", "id": 7, "body": "x"}
    carpool("put", "notes", json.dumps(note))
    carpool("put", "events", json.dumps(event))
    assert parsed(carpool("get", "notes", "--json-keys", '"[a"')[0]) == [note]
    assert parsed(carpool("get", "events", "--json-keys", '["acme",7]')[0]) == [event]
    assert "broken JSON" in carpool("get", "notes", "--json-keys", "a", code=2)[1]


def test_a_key_that_looks_like_an_option_follows_two_dashes(carpool):
    assert carpool("get", "notes", "--", "--help")[0] == "null\n"


def test_a_composite_key_is_a_json_array(carpool):
    row = {"tenant": "acme", "id": 7, "body": "x"}
    carpool("put", "events", json.dumps(row))
    assert parsed(carpool("get", "events", '["acme",7]', '["acme",8]')[0]) == [row, None]
    assert parsed(carpool("get", "lengths", '["abc",1]')[0]) == [{"length": 4}]
    assert '["acme",' in carpool("get", "events", '["acme",', code=2)[1]


def test_a_failed_key_keeps_its_line_and_is_named(carpool):
    output, errors = carpool("get", "prices", 1, "pear", 2, code=1)
    first, failed, last = parsed(output)
    assert (first, failed["status"], last) == (None, "INVALID", None)
    assert errors.startswith("carpool: pear: INVALID")


@pytest.mark.parametrize("transport", ["shm", "grpc"])
def test_put_takes_an_op_an_expected_version_and_returns_the_row(server, new_id, transport):
    key = new_id()

    def put(fields, *options, code=0):
        row = json.dumps({"productId": key, **fields})
        address = (f"--{transport}", getattr(server, transport))
        return parsed(run(*address, "put", "prices", row, *options, code=code)[0])[0]

    assert put({"version": 1}, "--op", "merge", code=1)["status"] == "NOT_FOUND"
    assert put({"version": 1, "price": 2.5}, "--op=insert", "--return")["row"] == 2.5
    assert put({"version": 3}, "--expect", 2, code=1)["status"] == "CONFLICT"
    assert put({"version": 3}, "--expect", 1)["status"] == "OK"
    assert put({}, "--op", "delete")["status"] == "OK"


def test_an_array_names_its_failed_items(carpool):
    output, errors = carpool("put", "notes", '[{"name":"a"},{"name":"b","nope":1}]', code=1)
    assert [result["status"] for result in parsed(output)] == ["OK", "INVALID"]
    assert re.fullmatch(r"carpool: item 2: INVALID: .*nope.*\n", errors)
    assert errors.count("nope") == 1


ROWS = [{"name": "a", "body": "é\n"}, {"name": "b", "body": None}]
SAVED_AS = {
    "clean": lines_of(*ROWS),
    "bom": "\ufeff" + lines_of(*ROWS),
    "joined files": "\ufeff\n" + "".join("\ufeff" + lines_of(row) for row in ROWS),
    "crlf": lines_of(*ROWS).replace("\n", "\r\n"),
    "blank lines": "\n \t\r\n" + lines_of(*ROWS).replace("\n", "\n\n"),
    "no last newline": lines_of(*ROWS).rstrip(),
    "one array": json.dumps(ROWS),
    "indented array": "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_input_as_people_save_it(carpool, db, form):
    output, errors = carpool("put", "notes", stdin=SAVED_AS[form])
    assert db.sql("SELECT * FROM notes ORDER BY name") == [("a", "é\n"), ("b", None)]
    assert output == ""
    assert re.search(r"2 rows in .* s, 2 OK\n$", errors)


def test_utf16_is_refused_by_name(carpool):
    assert "UTF-16" in carpool("put", "notes", stdin=lines_of(*ROWS).encode("utf-16"), code=1)[1]


def test_lines_that_end_in_cr_alone_are_refused_by_name(carpool):
    text = lines_of(*ROWS).replace("\n", "\r")
    assert "CR alone" in carpool("put", "notes", stdin=text, code=1)[1]


def test_bad_lines_are_named_in_order_and_the_rest_are_written(carpool, db):
    lines = [
        b'{"name":"a"}',
        b"",
        b'{"name":"b","nope":1}',
        b'{"name":',
        b'{"name":"\xff"}',
        b'{"name":"c","body":"' + b"x" * (17 * MIB) + b'"}',
        b'[{"name":"d"},{"body":"no key"}]',
        b'{"name":"e"}',
    ]
    _, errors = carpool("put", "notes", stdin=b"\n".join(lines), code=1)
    assert re.findall(r"carpool: (line [^:]*): (\w+)", errors) == [
        ("line 3", "INVALID"),
        ("line 4", "INVALID"),
        ("line 5", "INVALID"),
        ("line 6", "TOO_LARGE"),
        ("line 7, item 2", "INVALID"),
    ]
    assert db.sql("SELECT name FROM notes ORDER BY name") == [("a",), ("d",), ("e",)]


def test_long_input_keeps_its_order_in_the_table_and_in_the_output(carpool, db):
    rows = [{"name": str(i % 1000), "body": str(i)} for i in range(20_000)]
    output, _ = carpool("put", "notes", "--return", stdin=lines_of(*rows))
    assert [result["row"] for result in parsed(output)] == rows
    assert db.value("SELECT min(body::int) FROM notes") == 19_000


def test_slow_input_is_written_as_it_comes_with_progress(carpool, server, db, tmp_path):
    log = tmp_path / "log"
    command = [binary("carpool"), "--shm", server.shm, "put", "notes"]
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors, bufsize=0) as put,
    ):

        def shows_progress():
            put.stdin.write(b'{"name":"a"}\n')
            return re.search(r"\d+ OK \.\.\.\n", log.read_text())

        put.stdin.write(b'{"name":"first"}\n')
        wait_until(lambda: db.value("SELECT count(*) FROM notes"), "the first row")
        wait_until(shows_progress, "a line of progress")
    assert put.returncode == 0


@pytest.mark.parametrize(("pipeline", "status"), [("nope", "NOT_FOUND"), ("frozen", "DENIED")])
def test_put_stops_when_no_line_can_succeed(carpool, pipeline, status):
    _, errors = carpool("put", pipeline, stdin='{"name":"a"}\n' * 50_000, code=1)
    assert re.match(rf"carpool: lines 1-\d+: {status}", errors)
    assert "nothing after line" in errors
    assert len(errors.splitlines()) < 20


def test_describe_shows_settings_and_fields(carpool):
    [prices] = parsed(carpool("describe", "prices", "--json")[0])
    assert [field["name"] for field in prices["fields"]] == ["productId", "version", "price"]
    assert len(parsed(carpool("describe", "--json")[0])) == 6
    text, _ = carpool("describe")
    assert re.search(r"^prices: table \S*product_prices, for reads and writes$", text, re.M)
    assert re.search(r"^  productId +bigint +key .*min=1", text, re.M)
    assert "NOT_FOUND" in carpool("describe", "nope", code=1)[1]


def test_delay_sets_a_pipelines_or_a_partitions_wait(carpool):
    def put(tenant, code):
        row = json.dumps({"tenant": tenant, "id": 1})
        return carpool("put", "events", row, "--timeout", "10s", code=code)

    carpool("delay", "events", "1.5ms")
    assert parsed(carpool("describe", "events", "--json")[0])[0]["max_delay_us"] == 1500
    carpool("delay", "events", "20s", "--partition", "slow")
    put("quick", code=0)
    carpool("delay", "events", "default", "--partition", "slow")
    put("slow", code=0)
    carpool("delay", "events", "0")
    carpool("delay", "nope", "0", code=1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "name a command"),
        ("fetch p 1", "no command fetch"),
        ("get p", "get PIPELINE KEY..."),
        ("get p 1 --fast", "no option --fast"),
        ("get p 1 --yes", "get does not take --yes"),
        ("get p 1 --grpc h:1", "not both"),
        ("get p 1 --timeout 5", "--timeout needs a duration"),
        ("put p {} {}", "put PIPELINE"),
        ("put p --op update", "--op needs one of: upsert upsert_replace insert"),
        ("put p --growing", "--growing needs --producer"),
        ("put p {} --growing --producer x", "on standard input"),
        ("put p --expect", "--expect needs"),
        ("delay p 5", "not a duration"),
        ("delay p -1s", "not a duration"),
        ("delay p default", "needs --partition"),
        ("bench p", "--read or --write"),
        ("bench p --read --write", "--read or --write"),
        ("bench p --read --keys 0", "--keys needs"),
        ("bench p --read --in-flight 1e3", "--in-flight needs"),
        ("bench p --read --seconds nan", "--seconds needs"),
        ("bench p --write --yes=no", "takes no value"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why(tmp_path, arguments, complaint):
    output, errors = run("--shm", tmp_path / "none", *arguments.split(), code=2)
    assert output == ""
    assert complaint in errors


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_url_is_not_taken_for_a_grpc_address(scheme):
    url = f"{scheme}://127.0.0.1:{free_port()}"
    assert "is HOST:PORT, with no http://" in run("--grpc", url, "describe", code=2)[1]


def test_help_and_version_need_no_server():
    assert "bench PIPELINE" in run("put", "--help")[0]
    assert "bench PIPELINE" in run("help")[0]
    assert re.fullmatch(r"carpool \d+\.\d+\.\d+\n", run("--version")[0])


@pytest.mark.parametrize("command", ["get p 1", "put p {}", "put p", "bench p --read"])
def test_a_missing_server_is_named(command):
    address = f"127.0.0.1:{free_port()}"
    _, errors = run("--grpc", address, *command.split(), stdin="{}\n", code=1)
    assert f"UNAVAILABLE: cannot reach carpoold at {address}" in errors
