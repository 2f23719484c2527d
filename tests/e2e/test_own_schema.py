"""The schema `carpool` is made when first needed, once, and only by a role that may."""

import contextlib
import re

import pytest
from doors import Write
from harness.jobs import ending
from harness.postgres import Postgres
from harness.relay import Fault
from harness.server import Server, startup_error
from harness.standby import Standby, admin_of, conninfo_of
from harness.support import wait_until

SCHEMA = "CREATE TABLE rows (id bigint PRIMARY KEY); GRANT ALL ON rows TO PUBLIC"
CONFIG = "pipelines: {rows: {table: rows}}"
WITH_JOBS = """
pipelines:
  rows: {table: rows}
  echo: {params: {i: int}, query: SELECT * FROM batch, jobs: {}}
"""


@pytest.fixture
def db(postgres):
    with postgres.database(SCHEMA) as database:
        yield database


@pytest.fixture
def role(db, new_id):
    """One that may use the table and nothing else. Its name needs quotes."""
    name = f"App-{new_id()}"
    db.sql(f'CREATE ROLE "{name}" LOGIN')
    return name


def produce(door, number):
    [result] = door.update("rows", [Write({"id": number}, sequence=number)], producer="feed")
    return result


def test_plain_writes_make_no_schema(db, start_server, connect):
    assert connect(start_server(CONFIG)).put("rows", {"id": 1}).status == "OK"
    assert db.value("SELECT to_regnamespace('carpool')") is None


def test_replicas_that_need_it_together_make_it_once(db, start_server, connect, background):
    doors = [connect(start_server(CONFIG)) for _ in range(3)]
    with db.holding("LOCK pg_namespace IN SHARE MODE"):
        sends = [background(produce, door, 1) for door in doors]
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_until(lambda: db.value(waiting) == len(doors), "all to be migrating")
    assert sorted(send.result().status for send in sends) == ["DUPLICATE", "DUPLICATE", "OK"]
    assert db.value("SELECT version FROM carpool.version") > 0


@pytest.mark.parametrize(
    ("revision", "is_applied"),
    [("revision - 1", True), ("revision", True), ("revision + 1", False)],
)
def test_functions_that_differ_are_applied_unless_newer_ones_are_there(
    db, start_server, connect, revision, is_applied
):
    connect(start_server(CONFIG)).reserve("feed", 1)
    db.sql(f"""
        UPDATE carpool.functions SET revision = {revision}, digest = 'another';
        CREATE OR REPLACE FUNCTION carpool.reserve(its_owner text, its_name text, how_many bigint)
        RETURNS bigint LANGUAGE sql AS 'SELECT 7'""")
    assert (connect(start_server(CONFIG)).reserve("feed", 1) != 7) == is_applied


def test_functions_that_are_current_are_left_alone(db, start_server, connect):
    versions = "SELECT oid, xmin::text FROM pg_proc WHERE pronamespace = 'carpool'::regnamespace"
    connect(start_server(CONFIG)).reserve("feed", 1)
    before = db.sql(versions)
    connect(start_server(CONFIG)).reserve("feed", 1)
    assert db.sql(versions) == before


def test_a_newer_schema_is_refused(db, start_server, connect):
    running = connect(start_server(CONFIG))
    assert produce(connect(start_server(CONFIG)), 1).status == "OK"
    db.sql("UPDATE carpool.version SET version = 999")
    assert re.search("version 999.*newer carpoold", startup_error(CONFIG, db.conninfo))
    refusal = produce(running, 2)
    assert refusal.status == "UNAVAILABLE" and "version 999" in refusal.message
    assert db.sql("SELECT id FROM rows") == [(1,)]


def test_a_role_that_may_not_make_it_is_given_the_sql(db, role, start_server, connect):
    door = connect(start_server(CONFIG, db.conninfo_with(user=role)))
    refusal = produce(door, 1)
    assert refusal.status == "DENIED"
    assert door.put("rows", {"id": 2}).status == "OK"
    assert db.sql("SELECT id FROM rows") == [(2,)]
    db.sql(re.search("CREATE SCHEMA[^;]*;", refusal.message)[0])
    wait_until(lambda: produce(door, 1).status == "OK", "the schema to be made")
    assert produce(door, 1).status == "DUPLICATE"


def test_a_role_that_may_not_use_it_is_told_what_to_grant(db, role, start_server, connect):
    db.sql(f'CREATE ROLE "{role}-first" LOGIN; CREATE SCHEMA carpool AUTHORIZATION "{role}-first"')
    first = connect(start_server(CONFIG, db.conninfo_with(user=f"{role}-first")))
    assert produce(first, 1).status == "OK"
    door = connect(start_server(CONFIG, db.conninfo_with(user=role)))
    refusal = produce(door, 1)
    assert refusal.status == "DENIED" and "GRANT" in refusal.message
    db.sql(f'GRANT "{role}-first" TO "{role}"')
    wait_until(lambda: produce(door, 1).status == "DUPLICATE", "the grant to be noticed")


def test_a_schema_that_was_dropped_is_made_again(db, start_server, connect):
    door = connect(start_server(CONFIG))
    assert produce(door, 1).status == "OK"
    db.sql("DROP SCHEMA carpool CASCADE")
    assert [produce(door, 2).status for _ in range(2)] == ["OK", "DUPLICATE"]
    db.sql("DROP SCHEMA carpool CASCADE")
    assert door.reserve("feed", 1) > 0


def test_a_schema_that_is_made_again_serves_jobs_too(db, start_server, connect):
    door = connect(start_server(WITH_JOBS))
    door.reserve("feed", 1)
    db.sql("DROP SCHEMA carpool CASCADE")
    door.reserve("feed", 1)
    door.submit_job("echo", "a", {"i": 1})
    assert ending(door, "echo", "a").state == "done"


def test_a_schema_that_is_up_to_date_is_not_written_so_a_standby_is_served(cleanup, connect):
    primary = cleanup.enter_context(contextlib.closing(Postgres()))
    admin_of(primary).sql(f"{SCHEMA}; INSERT INTO rows VALUES (1)")
    with Server(WITH_JOBS, conninfo_of(primary)):
        pass
    standby = cleanup.enter_context(contextlib.closing(Standby(primary)))
    server = cleanup.enter_context(Server(WITH_JOBS, conninfo_of(standby)))
    assert connect(server, "http").request("GET", "/rows/1").json() == {"id": 1}


@pytest.mark.parametrize("fault", [Fault.CUT_BEFORE, Fault.CUT_AFTER], ids=lambda f: f.name)
@pytest.mark.parametrize("marker", [b"CREATE SCHEMA", b"SET version", b"COMMIT"], ids=bytes.decode)
def test_a_break_while_it_is_made_costs_no_write(db, relay, start_server, connect, marker, fault):
    door = connect(start_server(CONFIG, relay.conninfo))
    trap = relay.trap(marker, fault)
    assert [produce(door, 1).status for _ in range(2)] == ["OK", "DUPLICATE"]
    assert trap.sprung.is_set()
    assert db.sql("TABLE rows") == [(1,)]


def test_making_it_ends_at_the_timeout_and_is_tried_again(db, start_server, connect):
    door = connect(start_server("pipelines: {rows: {table: rows, timeout: 1s}}"))
    with db.holding("LOCK pg_namespace IN SHARE MODE"):
        assert produce(door, 1).status in ("TIMEOUT", "UNAVAILABLE")
    assert db.sql("TABLE rows") == []
    wait_until(lambda: produce(door, 1).status == "OK", "the schema to be made")


def test_a_table_in_its_way_is_named_and_left_alone(db, start_server, connect):
    db.sql("CREATE SCHEMA carpool; CREATE TABLE carpool.producers AS SELECT 'mine' AS note")
    door = connect(start_server(CONFIG))
    refusal = produce(door, 1)
    assert refusal.status == "UNAVAILABLE"
    assert '"producers" already exists' in refusal.message
    assert door.put("rows", {"id": 2}).status == "OK"
    assert db.sql("TABLE carpool.producers") == [("mine",)]
    db.sql("DROP TABLE carpool.producers")
    wait_until(lambda: produce(door, 1).status == "OK", "the schema to be made")
