"""What release 0.1.0 has stored keeps opening. released/record made the data."""

import contextlib
import shutil
import subprocess

import pytest
from doors import Json, Write, statuses
from harness.jobs import ending
from harness.ledger import interleaved_rows
from harness.postgres import private_folder, program, unprivileged
from harness.server import Server
from harness.started import Started
from harness.support import ROOT

RELEASED = ROOT / "tests/e2e/released"
CONFIG = RELEASED / "config.yaml"
USED = {*range(1000, 1400, 2), *range(0, 60, 2), *range(2000, 2060, 2), 2500}

# So that nothing has expired, however long ago it was recorded.
JUST_NOW = """
    UPDATE carpool.producers SET used_at = now();
    UPDATE carpool.jobs SET ended_at = now() WHERE ended_at IS NOT NULL;
    UPDATE carpool.job_leases SET held_until = now()"""
SIGNATURES = """
    SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid)
    FROM pg_proc WHERE pronamespace = 'carpool'::regnamespace"""


def psql(conninfo, *arguments):
    command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *arguments, conninfo]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def restore(conninfo):
    psql(conninfo, "-f", RELEASED / "dump.sql", "-c", JUST_NOW)


def check_ledger(door, conninfo):
    writes = [Write({"id": n}, sequence=n) for n in range(2600)]
    answers = statuses(door.update("rows", writes, producer="feed"))
    assert answers == ["DUPLICATE" if n in USED else "OK" for n in range(2600)]
    reserved = int(psql(conninfo, "-c", "SELECT reserved FROM carpool.producers WHERE name < 'c'"))
    assert door.reserve("blocks", 1) == reserved + 1


def check_tickets(door, conninfo):
    parts = {"finished": 30, "running": 20, "first": 15, "second": 10}
    for job, part in parts.items():
        assert ending(door, "share", job).result == Json(f'{{"part":{part}}}')
    assert "division by zero" in door.look_at_job("share", "failed").error
    assert door.look_at_job("share", "cancelled").state == "cancelled"
    assert door.submit_job("share", "finished", {"parts": 2}).state == "done"
    assert door.submit_job("share", "first", {"parts": 1}).status == "ALREADY_EXISTS"
    assert door.submit_job("share", "new", {"parts": 1}).position == 0
    assert ending(door, "share", "new").result == Json('{"part":60}')
    effects = psql(conninfo, "-c", "SELECT part FROM shares ORDER BY part")
    assert effects.split() == ["10", "15", "20", "30", "60"]


def test_its_schema_keeps_its_numbers_tickets_and_functions(postgres, connect):
    with postgres.database() as db:
        restore(db.conninfo)
        assert interleaved_rows(db) > 0
        released_functions = set(db.sql(SIGNATURES))
        together = [Server(CONFIG.read_text(), db.conninfo) for _ in range(2)]
        with together[0], together[1]:
            check_ledger(connect(together[0]), db.conninfo)
            check_tickets(connect(together[1]), db.conninfo)
        assert interleaved_rows(db) == 0
        # Its replicas may still be running, and call these.
        assert released_functions <= set(db.sql(SIGNATURES))


@pytest.fixture
def released_folder(monkeypatch):
    """Its layout: a log, and a cluster in postgres/ whose superuser is carpool."""
    monkeypatch.delenv("CARPOOL_POSTGRES_BIN", raising=False)  # --dev knows only Debian's
    with contextlib.ExitStack() as stack:
        folder = private_folder("carpool-dev-")
        stack.callback(shutil.rmtree, folder)
        data = folder / "postgres"

        def run(name, *arguments):
            subprocess.run([program(name), "-D", data, *arguments], check=True, **unprivileged())

        login = ["--username=carpool", "--auth-local=trust", "--auth-host=reject"]
        run("initdb", *login, "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        options = f"-k {data} --port=5432 --listen-addresses= --wal-level=logical"
        run("pg_ctl", "start", "-l", folder / "postgres.log", "-o", options)
        try:
            conninfo = f"host={data} port=5432 user=carpool dbname=postgres"
            psql(conninfo, "-c", "ALTER ROLE carpool SET search_path = public")
            restore(conninfo)
        finally:
            run("pg_ctl", "stop")
        yield folder


def test_its_dev_folder_opens(released_folder, connect):
    dev = "--dev", "--data-dir", str(released_folder)
    with Started(*dev) as server:
        assert server.get("/prices/7") == 1.25
    with Started(*dev, "--config", str(CONFIG)) as server:
        door = connect(server)
        check_ledger(door, server.conninfo)
        check_tickets(door, server.conninfo)
