"""After a run of new keys, writes insert without looking first. No answer may show it."""

import pytest
from doors import Write, statuses

SCHEMA = """
CREATE TABLE rows (id bigint PRIMARY KEY, version bigint, n int, name text NOT NULL);
CREATE SEQUENCE update_statements;
CREATE FUNCTION count_statement() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM nextval('update_statements');
    RETURN NULL;
END $$;
CREATE TRIGGER counted BEFORE UPDATE ON rows EXECUTE FUNCTION count_statement();
"""
CONFIG = "pipelines: {rows: {table: rows, version: version, batch_mode: merged}}"
UPDATE_STATEMENTS = "SELECT last_value FROM update_statements"


@pytest.fixture
def new_rows(new_id):
    return lambda count: [
        Write({"id": new_id(), "version": 1, "name": "new"}) for _ in range(count)
    ]


@pytest.fixture
def door(one_door, db, new_rows):
    """One whose pipeline expects new keys."""
    assert set(statuses(one_door.update("rows", new_rows(100)))) == {"OK"}
    before = db.value(UPDATE_STATEMENTS)
    results = one_door.update("rows", new_rows(3), returning=True)
    assert [result.rows[0]["name"] for result in results] == ["new"] * 3
    assert db.value(UPDATE_STATEMENTS) == before
    return one_door


# The write, its status, and the row afterwards.
CASES = {
    "an upsert": ("upsert", {"version": 6, "name": "b"}, "OK", (6, 1, "b")),
    "a partial upsert": ("upsert", {"version": 6, "n": 2}, "OK", (6, 2, "a")),
    "a replacing upsert": (
        "upsert_replace",
        {"version": 6, "name": "b"},
        "OK",
        (6, None, "b"),
    ),
    "a stale upsert": ("upsert", {"version": 5, "name": "b"}, "STALE", (5, 1, "a")),
    "an insert": ("insert", {"version": 6, "name": "b"}, "ALREADY_EXISTS", (5, 1, "a")),
}


@pytest.mark.parametrize("company", [0, 4])
@pytest.mark.parametrize("case", CASES)
def test_a_key_that_is_not_new(door, db, new_id, new_rows, case, company):
    op, fields, status, row = CASES[case]
    key, others = new_id(), new_rows(company)
    db.sql("INSERT INTO rows VALUES (%s, 5, 1, 'a')", key)
    results = door.update("rows", [Write({"id": key, **fields}, op), *others])
    assert statuses(results) == [status] + ["OK"] * company
    assert db.sql("SELECT version, n, name FROM rows WHERE id = %s", key) == [row]
    assert db.value("SELECT count(*) FROM rows WHERE id > %s", key) == company


def test_a_key_that_another_transaction_is_inserting(door, db, background, new_id):
    key = new_id()
    with db.holding("INSERT INTO rows VALUES (%s, 5, 1, 'a')", key) as other:
        call = background(door.update, "rows", [Write({"id": key, "version": 6, "name": "b"})])
        db.wait_for_backend("Lock")
        other.execute("COMMIT; BEGIN")
    assert statuses(call.result()) == ["OK"]
    assert db.sql("SELECT version, n, name FROM rows WHERE id = %s", key) == [(6, 1, "b")]


@pytest.mark.parametrize("when", ["before start-up", "during the run"])
def test_a_rule_sees_every_new_row(db, start_server, connect, new_id, new_rows, when):
    table = f"ruled_{new_id()}"
    db.sql(f"CREATE TABLE {table} (LIKE rows INCLUDING ALL); CREATE TABLE {table}_log (id bigint)")
    rule = f"CREATE RULE r AS ON INSERT TO {table} DO ALSO INSERT INTO {table}_log VALUES (NEW.id)"
    if when == "before start-up":
        db.sql(rule)
    door = connect(start_server(f"pipelines: {{rows: {{table: {table}, batch_mode: merged}}}}"))
    assert set(statuses(door.update("rows", new_rows(100)))) == {"OK"}
    if when == "during the run":
        db.sql(rule)
    for _ in range(2):
        writes = new_rows(3)
        assert statuses(door.update("rows", writes)) == ["OK"] * 3
        logged = db.sql(f"SELECT id FROM {table}_log WHERE id >= %s", writes[0].fields["id"])
        assert sorted(logged) == [(write.fields["id"],) for write in writes]
