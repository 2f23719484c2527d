"""The table of privileges in docs/security.md: each row is enough, and none of it is spare."""

import contextlib
import re

import pytest
from doors import CallError, Write
from doors.python_grpc import UnaryDoor
from harness.server import Server
from harness.support import ROOT, wait_until

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, a text);
    CREATE TABLE numbered (id serial PRIMARY KEY, a text);
    CREATE PUBLICATION carpool FOR TABLE t;
    DO $$ BEGIN
        EXECUTE format('REVOKE ALL ON DATABASE %I FROM PUBLIC', current_database());
    END $$;
    REVOKE ALL ON SCHEMA public FROM PUBLIC;
"""
DOCUMENTED = {
    feature: re.findall(r"`((?:GRANT|ALTER|CREATE) [^`]+)`", statements)
    for feature, statements in re.findall(
        r"^\| ([^|]+?) \|(.*)\|$", (ROOT / "docs/security.md").read_text(), re.MULTILINE
    )
    if re.search("`(GRANT|ALTER|CREATE) ", statements)
}


def reads(door, _db):
    return door.get("p", 1) == {"id": 1, "a": "old"}


def writes(door, _db):
    ops = {"insert": 2, "upsert": 3, "upsert_replace": 1, "merge": 1, "replace": 1}
    return all(door.put("p", {"id": key, "a": op}, op).status == "OK" for op, key in ops.items())


def deletes(door, _db):
    status = door.put("p", {"id": 1}, "delete").status
    assert status in ("OK", "DENIED")
    return status == "OK"


def numbers_rows(door, _db):
    return door.put("p", {"a": "new"}, "insert").status == "OK"


def produces(door, _db):
    write = Write({"id": 1, "a": "new"}, "merge", sequence=door.reserve("feed", 1))
    sent = [door.update("p", [write], producer="feed")[0].status for _ in range(2)]
    return sent == ["OK", "DUPLICATE"]


def runs_a_job(door, _db):
    submitted = door.submit_job("p", "first", {"id": 1}).status == "OK"
    return submitted and door.watch_job("p", "first", 20).state == "done"


def follows_changes(door, db):
    wait_until(lambda: reads(door, db) and door.describe("p")[0]["cache_hits"], "a hit")
    db.sql("UPDATE t SET a = 'new'")
    return wait_until(lambda: door.get("p", 1)["a"] == "new", "the change to show")


READ, WRITE = "reading a table", "a table that is not `read_only`"
JOB = "{params: {id: int}, query: 'SELECT n, id FROM batch', jobs: {}}"

# For each row: the pipeline, the rows that it builds on, and what shows that it works.
FEATURES = {
    "anything": ("{table: t, read_only: true}", [READ], reads),
    READ: ("{table: t, read_only: true}", [], reads),
    WRITE: ("{table: t}", [READ], writes),
    "`delete`": ("{table: t}", [READ, WRITE], deletes),
    "inserting into a `serial` column": ("{table: numbered}", [READ, WRITE], numbers_rows),
    "producers": ("{table: t}", [READ, WRITE], produces),
    "jobs": (JOB, [], runs_a_job),
    "a cache with `invalidate: wal`": ("{table: t, cache: {}}", [READ, WRITE], follows_changes),
}


def works(db, role, statements, pipeline, proof):
    table = "numbered" if "numbered" in pipeline else "t"
    db.sql(f"DROP SCHEMA IF EXISTS carpool CASCADE; CREATE ROLE {role} LOGIN")
    db.sql("DELETE FROM t; INSERT INTO t VALUES (1, 'old')")
    names = {"app": role, "shop": db.name, "t": table, "t_id_seq": "numbered_id_seq"}
    for statement in statements:
        db.sql(re.sub(r"\w+", lambda word: names.get(word[0], word[0]), statement))
    server = Server(f"pipelines:\n  p: {pipeline}", db.conninfo_with(user=role))
    if not server.wait_for_start():
        assert server.process.returncode == 1, server.log
        server.discard()
        return False
    with server, contextlib.closing(UnaryDoor(server)) as door:
        try:
            return proof(door, db)
        except CallError:
            return False


def test_every_row_is_tested():
    assert DOCUMENTED.keys() == FEATURES.keys()


@pytest.mark.parametrize("feature", FEATURES)
def test_a_row_is_enough_and_has_nothing_to_spare(db, new_id, feature):
    pipeline, builds_on, proof = FEATURES[feature]
    given = [s for row in ("anything", *builds_on) if row != feature for s in DOCUMENTED[row]]
    own = DOCUMENTED[feature]

    def works_with(statements):
        return works(db, f"role_{new_id()}", given + statements, pipeline, proof)

    assert works_with(own)
    for statement in own:
        assert not works_with([other for other in own if other != statement]), statement
