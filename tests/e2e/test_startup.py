"""carpoold from its command line: --table, PG* variables, --dev, and the documented examples."""

import contextlib
import json
import os
import re
import signal
import subprocess

import psycopg2
import pytest
from harness.started import Started
from harness.support import PATIENCE_S, ROOT, binary, wait_until

SCHEMA = """
    CREATE TABLE users (id int PRIMARY KEY, name text);
    INSERT INTO users VALUES (1, 'Ada');
    CREATE SCHEMA shop;
    CREATE TABLE shop."Order Items" (id int PRIMARY KEY);
    INSERT INTO shop."Order Items" VALUES (2);
"""
EXAMPLES = ROOT / "deploy/examples"


def carpoold(*flags):
    command = [binary("carpoold"), *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def refusal(*flags):
    result = carpoold(*flags, "--check")
    assert result.returncode == 1, result.stderr
    assert "Sanitizer" not in result.stderr
    return result.stderr


def postgres_runs(data_dir):
    return (data_dir / "postgres/postmaster.pid").exists()


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """Under a folder that only its owner may enter, as /root is."""
    parent = tmp_path_factory.mktemp("dev")
    parent.chmod(0o700)
    return parent / "new/data"


@pytest.fixture
def dev(data_dir):
    """The flags for a private database that the module's tests share."""
    return "--dev", "--data-dir", str(data_dir)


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


def test_the_examples_work_as_their_comments_say(dev):
    def run(name):
        commands = re.findall(r"^# +(curl .*)$", (EXAMPLES / name).read_text(), re.MULTILINE)
        outputs = [server.shell(command + " -fsS") for command in commands]
        return [json.loads(output) for output in outputs if output]

    with Started(*dev) as server:
        assert run("prices.yaml") == [17.90]
        assert run("partitions.yaml")[0]["payload"] == {"clicks": 3}
        assert run("own-sql.yaml") == [[{"id": 1, "total": 25}], {"name": "home", "views": 2}]
        *profiles, description = run("cache.yaml")
        assert profiles == [{"id": 1, "name": "Ada"}] * 2
        assert (description["cache_invalidate"], description["cache_live"]) == ("wal", True)
        assert run("determinant.yaml")[1]["result"]["determinant"] == 6


def test_a_folder_from_before_the_cached_example_gets_it(dev):
    def psql(sql):
        server.shell(f"psql -Xq -v ON_ERROR_STOP=1 -c \"{sql}\" '{server.conninfo}'")

    with Started(*dev) as server:
        psql("DROP PUBLICATION carpool; DROP TABLE profiles")
    with Started(*dev) as server:
        psql("INSERT INTO profiles VALUES (5, 'Ada')")
        wait_until(
            lambda: server.get("/profiles/5") and server.get("/_/describe/profiles")["cache_hits"],
            "a hit",
        )
        psql("UPDATE profiles SET name = 'Grace'")
        wait_until(lambda: server.get("/profiles/5")["name"] == "Grace", "the change to show")


def test_the_database_is_private(dev, data_dir):
    with Started(*dev) as server:
        assert server.shell(f"psql -XAtc 'SHOW listen_addresses' '{server.conninfo}'") == "\n"
        assert (data_dir / "postgres").stat().st_mode & 0o777 == 0o700
        assert "another carpoold --dev is using" in refusal(*dev)
    assert not postgres_runs(data_dir)


def test_dev_ignores_pg_variables(dev):
    with Started(*dev, env={"PGSERVICE": "missing", "PGPORT": "x", "PGDATA": "/none"}) as server:
        server.put_price(1, version=1)


def test_ctrl_c_finishes_admitted_writes_before_the_database_stops(dev, data_dir, background):
    with Started(*dev) as server, contextlib.closing(psycopg2.connect(server.conninfo)) as outsider:
        cursor = outsider.cursor()
        cursor.execute("INSERT INTO product_prices VALUES (2, 1, 1)")
        write = background(server.put_price, 2, 7)
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        wait_until(lambda: cursor.execute(waiting) or cursor.rowcount, "the write to wait")
        os.killpg(server.process.pid, signal.SIGINT)
        wait_until(lambda: "stopping" in server.log, "shutdown to begin")
        outsider.commit()
        write.result(PATIENCE_S)
        server.wait_for_exit()
    assert not postgres_runs(data_dir)
    with Started(*dev) as server:
        assert server.get("/prices/2") == 7


def test_the_database_stops_when_carpoold_is_killed(dev, data_dir):
    with Started(*dev) as server:
        server.put_price(3, version=5)
        server.kill()
    with Started(*dev) as server:  # at once, while the first may still be stopping
        assert server.get("/prices/3") == 5
        server.kill()
    wait_until(lambda: not postgres_runs(data_dir), "PostgreSQL to stop")


def test_an_interrupted_first_run_starts_afresh_even_in_an_awkward_folder(tmp_path):
    folder = tmp_path / ("it's, " + "long " * 30)
    flags = "--dev", "--data-dir", str(folder)
    first = Started(*flags)
    wait_until((folder / "postgres.new/PG_VERSION").exists, "initdb to begin")
    first.discard()
    with Started(*flags) as server:
        assert "interrupted" in server.log
        server.put_price(4, version=1)
        assert server.shell(f"psql -XAtc 'TABLE product_prices' '{server.conninfo}'")[:2] == "4|"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("data/postgres/PG_VERSION", "made by PostgreSQL 9.1, which is not installed"),
        ("data/PG_VERSION", "is a PostgreSQL data folder"),
        ("data", "Not a directory"),
    ],
)
def test_a_folder_that_cannot_be_used_is_left_alone(tmp_path, path, message):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text("9.1\n")
    assert message in refusal("--dev", "--data-dir", str(tmp_path / "data"))
    assert (tmp_path / path).read_text() == "9.1\n"
