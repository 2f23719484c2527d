"""The carpool command, when its input is too much or its surroundings fail it."""

import json
import os
import subprocess

import pytest
from harness.cli import run
from harness.support import PATIENCE_S, binary, wait_until

SCHEMA = """
CREATE TABLE notes (id int PRIMARY KEY, version int, body text);
"""
CONFIG = """
pipelines:
  notes: {table: notes, version: version}
"""
MIB = 1 << 20


@pytest.fixture
def carpool(server, db):
    db.sql("TRUNCATE notes")
    return lambda *arguments, **options: run("--shm", server.shm, *arguments, **options)


def note(key, size=1, version=1):
    return json.dumps({"id": key, "version": version, "body": "x" * size}) + "\n"


def stored(db):
    return [key for (key,) in db.sql("SELECT id FROM notes ORDER BY id")]


@pytest.mark.usefixtures("carpool")
def test_more_input_than_the_client_holds_waits_for_the_database(server, db, tmp_path):
    path = tmp_path / "input"
    path.write_text("".join(note(n, MIB) for n in range(70)))
    with path.open("rb", buffering=0) as lines, db.holding("LOCK notes"):
        command = [binary("carpool"), "--shm", server.shm, "put", "notes"]
        put = subprocess.Popen(command, stdin=lines, stdout=subprocess.DEVNULL)
        wait_until(lambda: lines.tell() > 64 * MIB, "it to read all that the client holds")
    assert put.wait(PATIENCE_S) == 0
    assert stored(db) == list(range(70))


@pytest.mark.parametrize(
    "parts",
    [[note(n, 6 * MIB) for n in range(3)], [note(0), note(1, 16 * MIB)]],
    ids=["in all", "in one line"],
)
def test_a_document_past_the_limit_is_refused_whole(carpool, db, parts):
    assert "16 MiB" in carpool("put", "notes", stdin="[\n" + ",".join(parts) + "]", code=1)[1]
    assert stored(db) == []


def test_an_import_with_a_line_past_the_limit_writes_nothing(carpool, db):
    lines = note(0) + note(1, 16 * MIB)
    _, errors = carpool("put", "notes", "--producer", "import", stdin=lines, code=1)
    assert "line 2 is longer than 16 MiB" in errors
    assert stored(db) == []


def test_an_import_that_cannot_be_copied_writes_nothing(carpool, db, tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path / "absent")}
    _, errors = carpool("put", "notes", "--producer", "import", stdin=note(0), code=1, env=env)
    assert f"cannot make a copy of the input as {tmp_path}/absent" in errors
    assert stored(db) == []


def test_an_import_that_expects_another_version_is_another_import(carpool, db):
    def put(expected):
        options = ("--producer", "import", "--expect", expected)
        return json.loads(carpool("put", "notes", note(1, version=9), *options)[0])["status"]

    for version in (1, 2):
        db.sql("TRUNCATE notes; INSERT INTO notes VALUES (1, %s)", version)
        assert [put(version), put(version)] == ["OK", "DUPLICATE"]


@pytest.mark.parametrize("options", [[], ["--producer", "import"]])
def test_input_that_cannot_be_read_is_a_failure(server, tmp_path, cleanup, options):
    folder = os.open(tmp_path, os.O_RDONLY)
    cleanup.callback(os.close, folder)
    command = [binary("carpool"), "--shm", server.shm, "put", "notes", *options]
    done = subprocess.run(command, stdin=folder, capture_output=True, timeout=PATIENCE_S)
    assert (done.returncode, b"cannot read the input: Is a directory" in done.stderr) == (1, True)


def test_output_that_cannot_be_written_is_a_failure(server):
    command = [binary("carpool"), "--shm", server.shm, "get", "notes", "1"]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, timeout=PATIENCE_S)
    assert (done.returncode, b"cannot write the output" in done.stderr) == (1, True)
