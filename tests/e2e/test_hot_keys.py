"""Several writes to one key share a transaction, and each still gets its own answer."""

import pytest
from doors import Write, statuses
from harness.relay import Fault

SCHEMA = """
CREATE TABLE parents (id bigint PRIMARY KEY);
INSERT INTO parents VALUES (1);
CREATE TABLE rows (
    id bigint PRIMARY KEY,
    version bigint,
    n int CHECK (n >= 0),
    at timestamptz,
    parent bigint REFERENCES parents DEFERRABLE INITIALLY DEFERRED
);
CREATE TABLE plain (LIKE rows INCLUDING ALL, FOREIGN KEY (parent) REFERENCES parents);
CREATE TABLE gains_trigger (LIKE rows INCLUDING ALL);
CREATE TABLE gains_rule (LIKE rows INCLUDING ALL);
CREATE TABLE altered (LIKE rows INCLUDING ALL);
CREATE TABLE free (id bigint PRIMARY KEY, version bigint, n numeric(3));
CREATE TABLE checked (LIKE free INCLUDING ALL, CHECK (n >= 0));
CREATE TABLE history (place serial, id bigint, n int, tx bigint DEFAULT txid_current());
CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO history (id, n) VALUES (NEW.id, NEW.n);
    DELETE FROM rows WHERE id = NEW.id AND n = 666;
    RETURN NULL;
END $$;
CREATE TRIGGER remember AFTER INSERT OR UPDATE ON rows FOR EACH ROW EXECUTE FUNCTION remember();
"""
CONFIG = """
pipelines:
  rows: {table: rows, repeat_keys: true}
  versioned: {table: rows, repeat_keys: true, version: version}
  small: {table: rows, repeat_keys: true, batch_size: 4}
  with_trigger: {table: rows, touch: at}
  plain: {table: plain, touch: at}
  plain_apart: {table: plain, touch: at, repeat_keys: false}
  gains_trigger: {table: gains_trigger, touch: at}
  gains_rule: {table: gains_rule, touch: at}
  free: {table: free, version: version}
  checked: {table: checked, version: version}
  altered: {table: altered}
  command:
    params: {id: bigint}
    key: [id]
    command: SELECT b.n, now() AS at FROM batch b
  add:
    repeat_keys: true
    params: {id: bigint, amount: integer, parent: bigint}
    key: [id]
    command: >
      UPDATE rows r SET n = r.n + b.amount, parent = b.parent FROM batch b WHERE r.id = b.id
      RETURNING b.n, r.n AS total
"""


@pytest.fixture
def door(start_server, connect):
    """A server for each test, because a failure keeps writes apart for a while."""
    return connect(start_server(CONFIG))


def history(db, key):
    """The values that the key was given, by transaction."""
    query = (
        "SELECT array_agg(n ORDER BY place) FROM history WHERE id = %s"
        " GROUP BY tx ORDER BY min(place)"
    )
    return [values for (values,) in db.sql(query, key)]


def transactions_for_three(door, pipeline, key):
    results = door.update(pipeline, [Write({"id": key})] * 3, returning=True)
    return len({result.rows[0]["at"] for result in results})


@pytest.mark.parametrize(
    ("pipeline", "count"), [("plain", 1), ("plain_apart", 3), ("with_trigger", 3), ("command", 3)]
)
def test_by_default_only_a_table_without_triggers_repeats_keys(door, new_id, pipeline, count):
    assert transactions_for_three(door, pipeline, new_id()) == count


WATCHERS = {
    "gains_trigger": "CREATE TRIGGER t AFTER UPDATE ON {} FOR EACH ROW EXECUTE FUNCTION remember()",
    "gains_rule": "CREATE RULE r AS ON UPDATE TO {} DO ALSO NOTIFY changed",
}


@pytest.mark.parametrize("table", WATCHERS)
def test_a_new_trigger_or_rule_never_sees_a_key_twice_in_a_transaction(door, db, new_id, table):
    assert transactions_for_three(door, table, new_id()) == 1
    db.sql(WATCHERS[table].format(table))
    assert transactions_for_three(door, table, new_id()) == 3


def test_writes_behind_a_duplicate_notice_a_change_that_they_waited_for(
    door, db, background, new_id
):
    key = new_id()
    writes = [Write({"id": key, "n": n}, sequence=n) for n in range(3)]

    def send(count):
        return statuses(door.update("altered", writes[:count], producer=f"p{key}"))

    assert send(1) == ["OK"]
    assert send(1) == ["DUPLICATE"]  # so the next is known for one before it runs
    with db.holding(WATCHERS["gains_trigger"].format("altered")):
        call = background(send, 3)
        db.wait_for_backend("Lock")
    assert call.result() == ["DUPLICATE", "OK", "OK"]
    assert history(db, key) == [[1], [2]]


def test_writes_to_a_key_share_a_transaction_in_order(door, db, new_id):
    first, second = new_id(), new_id()
    sent = [Write({"id": key, "n": n}) for n in range(10) for key in (first, second)]
    results = door.update("rows", sent, returning=True)
    assert [result.rows[0]["n"] for result in results] == [write.fields["n"] for write in sent]
    assert history(db, first) == history(db, second) == [list(range(10))]


@pytest.mark.parametrize(("pipeline", "sizes"), [("small", [4, 4, 2]), ("rows", [64, 36])])
def test_a_transaction_takes_only_so_many(door, db, new_id, pipeline, sizes):
    key = new_id()
    sent = [Write({"id": key, "n": n}) for n in range(sum(sizes))]
    assert set(statuses(door.update(pipeline, sent))) == {"OK"}
    assert [len(values) for values in history(db, key)] == sizes


CASES = {
    "a bad value": ("rows", [{"n": 1}, {"n": -1}, {"n": 3}], "OK INVALID OK", [1, 3]),
    "a deferred constraint that the next write would satisfy": (
        "rows",
        [
            {"n": 1, "parent": 2},
            {"n": 2, "parent": 1},
            {"n": 3, "parent": 2},
            {"n": 4, "parent": 1},
        ],
        "INVALID OK INVALID OK",
        [2, 4],
    ),
    "a row that a trigger deletes": (
        "rows",
        [{"n": 1}, {"n": 666}, {"n": 3}],
        "OK OK OK",
        [1, 666, 3],
    ),
    "a delete": (
        "rows",
        [{"n": 1}, {"op": "delete"}, {"n": 3, "op": "merge"}, {"n": 4}, {"n": 5, "op": "insert"}],
        "OK OK NOT_FOUND OK ALREADY_EXISTS",
        [1, 4],
    ),
    "an absent row": (
        "rows",
        [{"n": 1, "op": "merge"}, {"n": 2}, {"n": 3, "op": "merge"}],
        "NOT_FOUND OK OK",
        [2, 3],
    ),
    "a lower version": (
        "versioned",
        [{"version": version, "n": version, "op": "upsert_replace"} for version in (2, 1, 3)],
        "OK STALE OK",
        [2, 3],
    ),
}


@pytest.mark.parametrize("mode", ["stepwise", "merged"])
@pytest.mark.parametrize("case", CASES)
def test_each_write_is_answered_as_if_alone(start_server, connect, db, new_id, case, mode):
    pipeline, writes, expected, stored = CASES[case]
    door = connect(
        start_server(CONFIG.replace("{table: rows,", f"{{batch_mode: {mode}, table: rows,"))
    )
    key = new_id()
    sent = []
    for fields in map(dict, writes):
        op = fields.pop("op", "upsert")
        sent.append(Write({"id": key, **fields}, op))
    assert statuses(door.update(pipeline, sent)) == expected.split()
    assert [n for values in history(db, key) for n in values] == stored


@pytest.mark.parametrize("pipeline", ["free", "checked"])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (None, "OK OK STALE OK STALE"),
        (2, "STALE OK STALE OK STALE"),
        (4, "STALE STALE STALE OK STALE"),
        (5, "STALE STALE STALE STALE STALE"),
    ],
)
def test_versions_of_one_key_are_judged_in_their_order(
    door, db, new_id, pipeline, stored, expected
):
    key = new_id()
    if stored is not None:
        db.sql(f"INSERT INTO {pipeline} VALUES (%s, %s, 3)", key, stored)
    writes = [Write({"id": key, "version": v, "n": n}) for n, v in enumerate([2, 4, 3, 5, 5])]
    assert statuses(door.update(pipeline, writes)) == expected.split()
    assert door.get(pipeline, key) == {"id": key, "version": 5, "n": 3}


@pytest.mark.parametrize(("pipeline", "bad"), [("free", 1000), ("checked", -1)])
def test_a_higher_version_does_not_excuse_a_bad_write(door, new_id, pipeline, bad):
    key = new_id()
    writes = [Write({"id": key, "version": v, "n": n}) for v, n in enumerate([1, bad, 3])]
    assert statuses(door.update(pipeline, writes)) == ["OK", "INVALID", "OK"]


@pytest.mark.parametrize(("pipeline", "updates"), [("free", 1), ("checked", 50)])
def test_only_the_highest_version_is_sent_if_the_others_cannot_fail(
    door, db, new_id, pipeline, updates
):
    key = new_id()
    db.sql(f"INSERT INTO {pipeline} VALUES (%s, 0)", key)
    place = f"SELECT (ctid::text::point)[1] FROM {pipeline} WHERE id = %s"
    before = db.value(place, key)
    writes = [Write({"id": key, "version": v, "n": 1}) for v in range(1, 51)]
    assert statuses(door.update(pipeline, writes)) == ["OK"] * 50
    assert db.value(place, key) - before == updates


def additions(key, parents):
    return [Write({"id": key, "amount": 1, "parent": parent}) for parent in parents]


def test_a_command_runs_once_for_each_write_in_one_transaction(door, db, new_id):
    key = new_id()
    db.sql("INSERT INTO rows (id, n) VALUES (%s, 0)", key)
    results = door.update("add", additions(key, [1] * 5), returning=True)
    assert [result.rows[0]["total"] for result in results] == [1, 2, 3, 4, 5]
    assert history(db, key) == [[0], [1, 2, 3, 4, 5]]


@pytest.mark.parametrize("parents", [[2, 1, 1], [1, 2, 1]])
def test_a_command_cannot_hide_a_deferred_violation(door, db, new_id, parents):
    key = new_id()
    db.sql("INSERT INTO rows (id, n) VALUES (%s, 0)", key)
    expected = ["OK" if parent == 1 else "INVALID" for parent in parents]
    assert statuses(door.update("add", additions(key, parents))) == expected
    assert db.value("SELECT n FROM rows WHERE id = %s", key) == 2


@pytest.mark.parametrize(
    ("marker", "fault", "status"),
    [(b"COMMIT", Fault.CUT_AFTER, "UNKNOWN"), (b"SET CONSTRAINTS", Fault.CUT_AFTER, "OK")],
)
def test_a_lost_connection_applies_no_write_twice(
    db, start_server, connect, relay, new_id, marker, fault, status
):
    door = connect(start_server(CONFIG, relay.conninfo))
    key = new_id()
    db.sql("INSERT INTO rows (id, n) VALUES (%s, 0)", key)
    trap = relay.trap(marker, fault)
    assert statuses(door.update("add", additions(key, [1] * 3))) == [status] * 3
    trap.wait()
    assert db.value("SELECT n FROM rows WHERE id = %s", key) == 3
