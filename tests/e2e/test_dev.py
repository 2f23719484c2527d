"""carpoold --dev: its private database, and the documented examples."""

import contextlib
import json
import os
import re
import signal

import psycopg2
import pytest
from harness.started import Started, refusal
from harness.support import PATIENCE_S, ROOT, wait_until

EXAMPLES = ROOT / "deploy/examples"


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


def test_a_database_that_does_not_start_is_explained_and_keeps_its_rows(dev, data_dir):
    with Started(*dev) as server:
        server.put_price(5, version=8)
    settings = data_dir / "postgres/postgresql.conf"
    sound = settings.read_text()
    settings.write_text(sound + "no_such_setting = 1\n")
    try:
        error = refusal(*dev)
    finally:
        settings.write_text(sound)
    assert "PostgreSQL did not start" in error
    assert "no_such_setting" in error
    with Started(*dev) as server:
        assert server.get("/prices/5") == 8


@pytest.mark.parametrize(
    ("data_home", "folder"),
    [("{}/data", "data"), ("", ".local/share"), ("relative", ".local/share")],
)
def test_the_default_folder_is_under_the_users_data_home(tmp_path, monkeypatch, data_home, folder):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", data_home.format(tmp_path))
    monkeypatch.chdir(tmp_path)
    expected = tmp_path / folder / "carpool/dev"
    expected.mkdir(parents=True)
    (expected / "PG_VERSION").touch()  # so that it names the folder, and makes no database
    assert f"{expected} is a PostgreSQL data folder" in refusal("--dev")
