"""`carpool put --producer` writes each line once, or refuses before it writes any."""

import hashlib
import json
import random
import subprocess
from collections import Counter

import pytest
from doors import Write, statuses
from harness.cli import run
from harness.relay import Fault
from harness.support import PATIENCE_S, binary, wait_until

SCHEMA = """
CREATE TABLE views (
    place bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    page text, amount int CHECK (amount <> 13));
CREATE TABLE latest (id int PRIMARY KEY, amount int)
"""
PIPELINE = """
    params: {page: text, amount: integer}
    key: none
    command: >
      WITH added AS (INSERT INTO views (page, amount) SELECT page, amount FROM batch)
      SELECT n FROM batch
"""
CONFIG = f"""
pipelines:
  views: {{table: views}}
  latest: {{table: latest}}
  add:{PIPELINE}
"""
BROKEN = "oops"  # which the command refuses
WRONG = "x"  # which carpoold refuses
UNLUCKY = 13  # which PostgreSQL refuses

modes = pytest.mark.parametrize("mode", [[], ["--growing"]], ids=["whole", "growing"])


def row(amount):
    if isinstance(amount, list):
        return [row(each) for each in amount]
    return {"page": "home", "amount": amount}


def lines(*values):
    return "".join((each if each == BROKEN else json.dumps(row(each))) + "\n" for each in values)


def amounts(db):
    return sorted(amount for (amount,) in db.sql("SELECT amount FROM views"))


@pytest.fixture(autouse=True)
def empty_table(db):
    db.sql("TRUNCATE views")


@pytest.fixture
def name(new_id):
    return f"import-{new_id()}"


@pytest.fixture
def put(server, name):
    def put(text, *more, pipeline="add", **options):
        command = ("--shm", server.shm, "put", pipeline, "--producer", name, *more)
        return run(*command, stdin=text, **options)[1]

    return put


@pytest.fixture
def follow(server, name, cleanup):
    """Starts a run with --growing on a pipe that stays open."""

    def start(text, through=server):
        command = [binary("carpool"), "--shm", through.shm, "put", "add", "--producer", name]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        follower = cleanup.enter_context(subprocess.Popen([*command, "--growing"], **pipes))
        cleanup.callback(follower.kill)
        print(text, end="", file=follower.stdin, flush=True)
        return follower

    return start


CONTINUED = {
    "the same": ([1, 1, 2], [1, 1, 2]),
    "appended to": ([1, 1], [1, 1, 1, 2]),
    "a broken line mended": ([1, BROKEN, 2], [1, 5, 2]),
    "a value mended": ([1, WRONG, 2, UNLUCKY], [1, 5, 2, 6]),
    "mended to equal the next": ([1, WRONG, 1, 2], [1, 1, 1, 2]),
    "the first line mended": ([BROKEN, 1], [5, 1]),
    "bad lines removed": ([BROKEN, 1, WRONG, UNLUCKY, 2, WRONG], [1, 2]),
    "removed among equal lines": ([1, WRONG, 1, 1], [1, 1, 1]),
    "mended, removed and appended to": ([1, WRONG, 2, BROKEN, 3], [1, 5, 2, 3, 4]),
    "a bad line mended at the end": ([1, WRONG, 2], [1, 2, 5]),
    "replaced when nothing was written": ([WRONG, UNLUCKY], [7, 8, 9]),
}


@modes
@pytest.mark.parametrize("change", CONTINUED)
def test_only_what_is_new_is_written(db, put, mode, change):
    first, second = CONTINUED[change]
    put(lines(*first), *mode, code=int(bool({BROKEN, WRONG, UNLUCKY} & set(first))))
    for _ in range(2):
        totals = put(lines(*second), *mode)
        assert amounts(db) == sorted(second)
    assert totals.endswith(f" s, {len(second)} DUPLICATE\n")


REFUSED = {
    "a written line edited": ([1, 5, 9, 3], "line 3 is not"),
    "a written line broken": ([1, 5, BROKEN, 3], "line 3 is not"),
    "a written line removed": ([5, 2, 3], "line 1 is not"),
    "a line inserted": ([1, 5, 2, 6, 3], "line 4 is not"),
    "reordered": ([1, 5, 3, 2], "line 3 is not"),
    "truncated": ([1, 5, 2], "ends before"),
    "emptied": ([], "ends before"),
    "rotated, shorter": ([7], "line 1 is not"),
    "rotated, as long": ([6, 7, 8, 9], "line 1 is not"),
    "rotated, longer, with the same first line": ([1, 6, 7, 8, 9, 10], "line 3 is not"),
    "rotated, with the old lines among others": ([3, 1, 1, 2, 2, 3, 3], "line 1 is not"),
}


@modes
@pytest.mark.parametrize("change", REFUSED)
def test_other_input_is_refused_before_anything_is_written(db, put, mode, change):
    second, reason = REFUSED[change]
    put(lines(1, WRONG, 2, 3), *mode, code=1)
    errors = put(lines(*second), *mode, code=1)
    assert reason in errors and "a new name" in errors and "nothing was written" in errors
    assert amounts(db) == [1, 2, 3]
    assert put(lines(1, 5, 2, 3), *mode).endswith(" s, 1 OK, 3 DUPLICATE\n")


SAVED_AS = {
    "with a BOM, CRLF and blank lines": "\ufeff" + lines(1, 1, 2).replace("\n", "\r\n\r\n"),
    "without its last newline": lines(1, 1, 2).strip(),
    "compact and sorted": "".join(f'{{"amount":{n},"page":"h\\u006fme"}}\n' for n in (1, 1, 2)),
    "as a document": json.dumps(row([1, 1, 2]), indent=2),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_same_rows_saved_another_way_are_duplicates(put, form):
    put(lines(1, 1, 2))
    assert put(SAVED_AS[form]).endswith(" s, 3 DUPLICATE\n")


def test_a_name_goes_on_with_or_without_growing_and_through_any_door(db, server, name, put):
    put(lines(1))
    put(lines(1, 2), "--growing")
    run("--grpc", server.grpc, "put", "add", "--producer", name, stdin=lines(1, 2, 3))
    assert amounts(db) == [1, 2, 3]


def test_another_op_is_refused_and_another_pipeline_is_another_import(db, put):
    put(lines(1), "--op", "insert", pipeline="views")
    assert "--op" in put(lines(1), pipeline="views", code=1)
    assert amounts(db) == [1]
    put(lines(1))
    assert amounts(db) == [1, 1]


def test_a_list_is_mended_item_by_item(db, server, name, put):
    errors = put(lines([1, WRONG, 2, UNLUCKY, WRONG, 3]), code=1)
    assert "line 1, item 4: INVALID" in errors
    argument = json.dumps(row([1, 5, 2, 6, WRONG, 3]))
    output, errors = run("--shm", server.shm, "put", "add", "--producer", name, argument, code=1)
    results = [json.loads(line)["status"] for line in output.splitlines()]
    assert results == ["DUPLICATE", "OK", "DUPLICATE", "OK", "INVALID", "DUPLICATE"]
    assert "item 5: INVALID" in errors
    assert amounts(db) == [1, 2, 3, 5, 6]


def test_an_argument_of_one_object_is_known_by_its_content(db, put):
    for amount in (1, 2, 1, 2):
        put("", lines(amount))
    assert amounts(db) == [1, 2]


@pytest.mark.parametrize(
    "first",
    [lines(1, 2)[:-5], lines(1, [8, 9]), "[\n" + lines(9) + "]\n"],
    ids=["half a line", "a list", "a document"],
)
def test_what_a_growing_file_may_not_hold_is_tried_again(db, put, first):
    put(first, "--growing", code=1)
    put(lines(1, 2, 3), "--growing")
    assert amounts(db) == [1, 2, 3]


def test_whole_input_that_breaks_off_within_a_line_writes_nothing(db, put):
    assert "breaks off within line 2" in put(lines(1, 2)[:-5], code=1)
    assert amounts(db) == []


def test_a_followed_file_is_written_before_it_ends(db, put, follow):
    put(lines(1, WRONG, 2, WRONG, WRONG), "--growing", code=1)
    follower = follow(lines(1, 5, 2))
    wait_until(lambda: amounts(db) == [1, 2, 5], "the mended line")
    follower.communicate(lines(6), PATIENCE_S)
    assert (follower.returncode, amounts(db)) == (0, [1, 2, 5, 6])


def test_a_followed_file_that_was_rotated_is_refused_before_it_ends(db, put, follow):
    put(lines(1, 2, 3), "--growing")
    assert follow(lines(1, 7)).wait(PATIENCE_S) == 1
    assert amounts(db) == [1, 2, 3]


def test_an_interrupted_import_is_finished_by_running_it_again(db, server, name, put, tmp_path):
    numbers = list(range(100, 70_100))
    path = tmp_path / "views.jsonl"
    path.write_text(lines(WRONG, *numbers))
    command = [binary("carpool"), "--shm", server.shm, "put", "add", "--producer", name]
    # Nobody reads its results, so it cannot get to the end.
    with (
        path.open() as file,
        subprocess.Popen([*command, "--return"], stdin=file, stdout=subprocess.PIPE) as first,
    ):
        wait_until(lambda: db.value("SELECT count(*) FROM views"), "the import to begin")
        first.kill()
    totals = put(lines(5, *numbers)).splitlines()[-1]
    assert " OK" in totals and " DUPLICATE" in totals
    assert put(lines(5, *numbers)).endswith(" s, 70001 DUPLICATE\n")
    assert amounts(db) == [5, *numbers]


def test_runs_of_one_file_at_once_share_its_lines(db, put, background):
    numbers = list(range(100, 10_100))
    for each in [background(put, lines(*numbers)) for _ in range(3)]:
        each.result()
    assert amounts(db) == numbers


def test_of_two_runs_with_different_lines_the_later_line_is_refused(db, follow):
    first = follow(lines(1, 2))
    wait_until(lambda: amounts(db) == [1, 2], "the first run to write")
    second = follow(lines(1, 2, 3))
    wait_until(lambda: amounts(db) == [1, 2, 3], "the second run to write")
    assert "another run" in first.communicate(lines(4), PATIENCE_S)[1]
    second.communicate(timeout=PATIENCE_S)
    assert (first.returncode, second.returncode, amounts(db)) == (1, 0, [1, 2, 3])


def test_a_line_that_was_replaced_on_its_way_is_not_written(db, put, follow, relay, start_server):
    slow = start_server(CONFIG, relay.conninfo)
    trap = relay.trap(b"INSERT INTO views", Fault.FREEZE_BEFORE)
    first = follow(lines(1), through=slow)
    trap.wait()
    put(lines(2), "--growing")
    relay.thaw()
    first.communicate(timeout=PATIENCE_S)
    assert (first.returncode, amounts(db)) == (1, [2])


def test_a_written_line_stays_a_duplicate_when_a_rule_is_tightened(db, name, put, start_server):
    put(lines(1), pipeline="views")
    fields = "{place: {}, page: {}, amount: {min: 2}}"
    strict = start_server(f"pipelines: {{views: {{table: views, fields: {fields}}}}}")
    text = '{"page": "home", "amount": 1}'
    errors = run("--shm", strict.shm, "put", "views", "--producer", name, stdin=text)[1]
    assert errors.endswith(" s, 1 DUPLICATE\n")


def forget_idle_producers(db):
    db.sql("SELECT carpool.forget_idle_producers(3600e6::bigint)")


def test_a_name_is_remembered_while_it_is_run_and_refused_once_forgotten(db, name, put):
    age = "UPDATE carpool.producers SET used_at = now() - interval '2h' WHERE name LIKE %s"
    put(lines(1, 2))
    db.sql(age, f"{name}/%")
    put(lines(1, 2))
    forget_idle_producers(db)
    put(lines(1, 2))
    db.sql(age, f"{name}/%")
    forget_idle_producers(db)
    assert (
        db.value("SELECT count(*) FROM carpool.manifests WHERE producer LIKE %s", f"{name}/%") == 0
    )
    assert "remember_producers" in put(lines(1, 2, 3), code=1)
    assert amounts(db) == [1, 2]


def test_an_import_keeps_all_its_numbers_past_the_ledgers_bound(db, name, put):
    every_other = [amount for n in range(100, 400) for amount in (n, WRONG)]
    put(lines(1), "--growing")
    producer = db.value("SELECT name FROM carpool.producers WHERE name LIKE %s", f"{name}/%")
    db.sql("UPDATE carpool.producers SET archived_ranges = 1 << 20 WHERE name = %s", producer)
    put(lines(1, *every_other), "--growing", code=1)
    assert put(lines(1, *every_other), code=1).endswith(" s, 301 DUPLICATE, 300 INVALID\n")
    mended = [5 if amount == WRONG else amount for amount in every_other]
    assert put(lines(1, *mended)).endswith(" s, 300 OK, 301 DUPLICATE\n")


@pytest.fixture
def put_without_manifest(one_door, name):
    """As the command of version 0.1.0 does. With `text`, which it digests; else --growing."""

    def put(values, text=""):
        digest = hashlib.blake2b(f"add\nupsert\nany\n{text}".encode(), digest_size=16).hexdigest()
        numbered = enumerate(each for each in values if each != BROKEN or not text)
        writes = [Write(row(each), sequence=n) for n, each in numbered if each != BROKEN]
        return statuses(one_door.update("add", writes, producer=f"{name}/{digest}"))

    return put


def test_an_import_begun_without_a_manifest_is_finished(db, put, put_without_manifest):
    values = [1, BROKEN, WRONG, 2, 3, 4]
    put_without_manifest(values[:4], lines(*values))
    assert "older carpool" in put(lines(1, 5, 6, 2, 3, 4), code=1)
    assert amounts(db) == [1, 2]
    assert put(lines(*values), code=1).endswith(" s, 2 OK, 2 DUPLICATE, 2 INVALID\n")
    put(lines(1, 6, 2, 3, 4))
    assert amounts(db) == [1, 2, 3, 4, 6]


def test_a_growing_file_begun_without_a_manifest_goes_on(db, put, put_without_manifest):
    put_without_manifest([1, BROKEN, 2])
    assert "older carpool" in put(lines(1, 5, 2, 3), code=1)
    assert "ends before" in put(lines(7), "--growing", code=1)
    put(lines(1, 5, 2, 3), "--growing")
    assert put_without_manifest([1, 5, 2, 3, 4]) == ["DUPLICATE"] * 4 + ["OK"]
    put(lines(1, 5, 2, 3, 4, 6), "--growing")
    assert "line 1 is not" in put(lines(*range(20, 30)), "--growing", code=1)
    assert amounts(db) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_never_double_or_lose_a_line(db, server, name, seed):
    draw = random.Random(seed)
    kinds = [1, 1, 2, 3, WRONG, BROKEN]
    accepted = []
    for _ in range(25):
        edited = [
            new
            for old in accepted
            for new in draw.choices(
                [[old], [], [draw.choice(kinds)], [old, 1]],
                [1, 1, 1, 0] if old in (WRONG, BROKEN) else [400, 1, 1, 1],
            )[0]
        ] + draw.choices(kinds, k=draw.randrange(15))
        command = [binary("carpool"), "--shm", server.shm, "put", "add", "--producer", name]
        command += draw.choice([[], ["--growing"]])
        done = subprocess.run(
            command, input=lines(*edited), capture_output=True, text=True, timeout=PATIENCE_S
        )
        if "nothing was written" in done.stderr:
            assert done.returncode == 1
        else:
            accepted = edited
        assert Counter(amounts(db)) == Counter(n for n in accepted if n not in (WRONG, BROKEN))
    assert len(accepted) > 20


@modes
def test_a_mended_line_never_overwrites_a_later_one(put, db, mode):
    def send(*rows, code):
        text = "".join(json.dumps({"id": key, "amount": amount}) + "\n" for key, amount in rows)
        return put(text, *mode, pipeline="latest", code=code)

    db.sql("TRUNCATE latest")
    send((1, WRONG), (2, WRONG), ("1", 7), code=1)
    assert "line 1 would overwrite" in send((1, 5), (2, 6), ("1", 7), code=1)
    assert db.sql("TABLE latest") == [(1, 7)]
    send((1, WRONG), (2, 6), ("1", 7), code=1)
    send((2, 6), ("1", 7), code=0)
    assert db.sql("TABLE latest ORDER BY id") == [(1, 7), (2, 6)]
