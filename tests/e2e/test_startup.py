"""carpoold from its command line: --table, --check and the PG* variables."""

import json
import signal

import pytest
from harness.started import Started, carpoold, refusal
from harness.support import PATIENCE_S

SCHEMA = """
    CREATE TABLE users (id int PRIMARY KEY, name text);
    INSERT INTO users VALUES (1, 'Ada');
    CREATE SCHEMA shop;
    CREATE TABLE shop."Order Items" (id int PRIMARY KEY);
    INSERT INTO shop."Order Items" VALUES (2);
"""


@pytest.mark.parametrize(
    ("flag", "code", "output"),
    [("--help", 0, "Usage:"), ("--version", 0, "carpoold 0."), ("--log-level=loud", 2, "warn or")],
)
def test_flags_that_serve_nothing(flag, code, output):
    result = carpoold("--table=users", flag)
    assert result.returncode == code
    assert output in (result.stderr if code else result.stdout)


def test_tables_are_served_without_a_file(db):
    tables = "--table", "users", "--table", 'shop."Order Items"'
    with Started("--database", db.conninfo, *tables) as server:
        assert server.get("/users/1") == {"id": 1, "name": "Ada"}
        assert server.get("/Order_Items/2") == {"id": 2}


@pytest.mark.parametrize("names_the_database", [False, True])
def test_pg_variables_fill_in_the_connection(db, names_the_database):
    env = {"PGHOST": str(db.postgres.folder), "PGPORT": "5432", "PGUSER": "postgres"}
    env["PGDATABASE"] = "another" if names_the_database else db.name
    flags = ["--database", db.name] if names_the_database else []
    with Started(*flags, "--table=users", env=env) as server:
        assert server.get("/users/1")["name"] == "Ada"


def test_check_opens_no_door(db):
    result = carpoold("--database", db.conninfo, "--table=users", "--check")
    assert (result.returncode, result.stdout) == (0, "the configuration is valid\n")
    assert "listens" not in result.stderr


def test_check_names_a_missing_table(db):
    assert "userz" in refusal("--database", db.conninfo, "--table=userz")


def test_an_unreachable_database_shows_no_password(tmp_path):
    error = refusal("--database", f"host={tmp_path} password=hunter2", "--table=users")
    assert str(tmp_path) in error
    assert "hunter2" not in error


def test_a_start_that_waits_on_the_database_can_be_stopped(db, cleanup):
    with db.holding("LOCK TABLE users"):
        server = Started("--database", db.conninfo, "--table=users")
        cleanup.callback(server.discard)
        db.wait_for_backend("Lock")
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == -signal.SIGTERM


def test_a_mistake_is_logged_in_the_chosen_format(tmp_path):
    path = tmp_path / "carpool.yaml"
    path.write_text("pooler: true\ndatabse: x\n")
    line = json.loads(refusal("--config", str(path), "--log-format=json"))
    assert line["message"] == f"{path}:2: unknown key `databse`; did you mean `database`?"
