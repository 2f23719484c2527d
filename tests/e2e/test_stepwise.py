"""Where writes can see each other, each still gets the answer of a statement of its own."""

import pytest
from doors import Write, statuses
from harness.pgbouncer import pgbouncer
from harness.support import wait_until


def function(name, body, returns="trigger"):
    head = name if "(" in name else f"{name}()"
    return f"CREATE FUNCTION {head} RETURNS {returns} LANGUAGE plpgsql AS $$ BEGIN {body} END $$;"


def trigger(name, when, body, each="ROW"):
    """A function and its trigger. `when` is as in AFTER INSERT ON t."""
    create = f"CREATE TRIGGER {name} {when} FOR EACH {each} EXECUTE FUNCTION {name}();"
    return function(name, body) + create


@pytest.fixture
def db(postgres):
    """Each test has a database of its own."""
    with postgres.database() as database:
        yield database


@pytest.fixture
def serve(db, start_server, connect):
    """Runs SQL, and opens a door to a new server for the table `t`."""

    def run(schema, settings="", door="unary", conninfo=None):
        db.sql(schema)
        config = f"pipelines: {{t: {{table: t, {settings}}}}}"
        return connect(start_server(config, conninfo), door)

    return run


def rows(op="upsert", **columns):
    """Writes made from a list of values for each field."""
    lists = zip(*columns.values(), strict=True)
    return [Write(dict(zip(columns, values, strict=True)), op) for values in lists]


ADDRESSES = "CREATE TABLE t (id int PRIMARY KEY, owner int, is_default bool);" + trigger(
    "one_default",
    "AFTER INSERT ON t",
    "UPDATE t SET is_default = false WHERE owner = NEW.owner AND id <> NEW.id; RETURN NULL;",
)


def test_an_after_trigger_sees_only_the_writes_before_its_own(serve, db, door_name):
    door = serve(ADDRESSES, door=door_name)
    results = door.update("t", rows(id=[2, 1], owner=[7, 7], is_default=[True, True]))
    assert statuses(results) == ["OK", "OK"]
    assert db.sql("SELECT id FROM t WHERE is_default") == [(1,)]


def test_a_table_that_is_vouched_for_shares_statements(serve, db):
    door = serve(ADDRESSES, "batch_mode: merged")
    door.update("t", rows(id=[2, 1], owner=[7, 7], is_default=[True, True]))
    assert db.sql("SELECT id FROM t WHERE is_default") == []


BONUSES = """
CREATE TABLE t (id int PRIMARY KEY, account int); CREATE INDEX ON t (account);
CREATE TABLE u (LIKE t INCLUDING ALL);
CREATE TABLE bonuses (account int);
CREATE FUNCTION pay() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF (SELECT count(*) FROM t WHERE account = NEW.account)
       + (SELECT count(*) FROM u WHERE account = NEW.account) = 1 THEN
        INSERT INTO bonuses VALUES (NEW.account);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER pay AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION pay();
CREATE TRIGGER pay AFTER INSERT ON u FOR EACH ROW EXECUTE FUNCTION pay();
"""


@pytest.mark.parametrize(
    ("replicas", "pipelines", "isolation"),
    [
        (1, ["t"], "read committed"),
        (1, ["t", "again"], "read committed"),
        (2, ["t", "u"], "read committed"),
        *[(2, ["t"], level) for level in ("read committed", "repeatable read", "serializable")],
    ],
)
def test_batches_that_could_meet_take_turns(
    db, start_server, connect, background, replicas, pipelines, isolation
):
    db.sql(f"{BONUSES} ALTER DATABASE {db.name} SET default_transaction_isolation = '{isolation}'")
    config = "pipelines: {t: {table: t}, again: {table: t}, u: {table: u}}"
    doors = [connect(start_server(config)) for _ in range(replicas)]

    def enter(caller):
        door, pipeline = doors[caller % replicas], pipelines[caller % len(pipelines)]
        for first in range(0, 500, 50):
            accounts = range(first, first + 50)
            writes = rows(id=[n * 8 + caller for n in accounts], account=accounts)
            assert statuses(door.update(pipeline, writes)) == ["OK"] * 50

    for call in [background(enter, caller) for caller in range(8)]:
        call.result()
    assert db.sql("SELECT count(*), count(DISTINCT account) FROM bonuses") == [(500, 500)]


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_a_batch_that_waits_long_for_its_turn_holds_no_lock_afterwards(
    db, serve, background, isolation
):
    door = serve(
        f"{BONUSES} ALTER DATABASE {db.name} SET default_transaction_isolation = '{isolation}'"
    )
    waits = "SELECT waitstart FROM pg_locks WHERE locktype = 'advisory' AND waitstart IS NOT NULL"
    with db.holding("SELECT pg_advisory_xact_lock(1128354384, 'u'::regclass::int)"):
        call = background(door.update, "t", rows(id=[1, 2], account=[1, 1]))
        first = wait_until(lambda: db.sql(waits), "a wait for the turn")
        wait_until(lambda: db.sql(waits) not in ([], first), "a second try")
    assert statuses(call.result()) == ["OK", "OK"]
    assert (
        db.sql(
            "SELECT FROM pg_locks JOIN pg_database d ON d.oid = database"
            " WHERE locktype = 'advisory' AND datname = %s",
            db.name,
        )
        == []
    )


def test_a_plain_table_takes_turns_with_a_trigger_that_uses_it(
    db, start_server, connect, background
):
    add = "n := (SELECT total FROM sums); PERFORM pg_sleep(0.001); UPDATE sums SET total = n + 1;"
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE sums AS SELECT 0 AS total;"
        + trigger("add", "AFTER INSERT ON t", f"DECLARE n int; BEGIN {add} END; RETURN NULL;")
    )
    command = "UPDATE sums SET total = total + (SELECT count(*) FROM batch)"
    door = connect(start_server(COMMAND % command + "  t: {table: t}"))

    def send(pipeline):
        return {door.put(pipeline, {"id": key}).status for key in range(100)}

    assert [call.result() for call in [background(send, "t"), background(send, "c")]] == [
        {"OK"}
    ] * 2
    assert db.value("SELECT total FROM sums") == 200


def test_tables_that_a_triggers_arguments_name_take_turns(db, start_server, connect, background):
    exclude = """DECLARE n int; BEGIN
        EXECUTE format('SELECT count(*) FROM %I WHERE id = $1', TG_ARGV[0]) INTO n USING NEW.id;
        PERFORM pg_sleep(0.001);
        RETURN CASE n WHEN 0 THEN NEW END; END;"""
    db.sql(function("exclude", exclude))
    for table, other in ["tu", "ut"]:
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY)")
        db.sql(
            f"CREATE TRIGGER x BEFORE INSERT ON {table}"
            f" FOR EACH ROW EXECUTE FUNCTION exclude({other})"
        )
    door = connect(start_server("pipelines: {t: {table: t}, u: {table: u}}"))
    for call in [background(door.update, table, rows(id=range(100))) for table in "tu"]:
        call.result()
    assert db.value("SELECT count(*) FROM (TABLE t UNION ALL TABLE u) AS both_tables") == 100


# Code that leaves something behind for the caller `alice`, and an expression that finds it.
LEFT_BEHIND = {
    "set_config": ("PERFORM set_config('app.who', NEW.who, true)", None),
    "SET LOCAL": ("SET LOCAL app.who = 'alice'", None),
    "SET": ("SET app.who = 'alice'", None),
    "EXECUTE": ("EXECUTE 'S' || 'ET LOCAL app.who = alice'", None),
    "a function": ("PERFORM become(NEW.who)", None),
    "a role": ("SET LOCAL ROLE pg_write_all_data", "CASE WHEN user <> 'postgres' THEN 'alice' END"),
    "a user": (
        "SET LOCAL SESSION AUTHORIZATION pg_write_all_data",
        "CASE WHEN session_user <> 'postgres' THEN 'alice' END",
    ),
    "a trigger in an oddly named schema": ('UPDATE /* it */ "my-app" . log SET n = 1', None),
    "a temporary table": (
        "CREATE TEMP TABLE alice () ON COMMIT DROP",
        "to_regclass('pg_temp.alice')::text",
    ),
}


def audited(code, finding):
    finding = finding or "nullif(current_setting('app.who', true), '')"
    body = f"IF NEW.who IS NOT NULL THEN {code}; END IF; NEW.seen := {finding}; RETURN NEW;"
    return (
        "CREATE TABLE t (id int PRIMARY KEY, who text, seen text);"
        + function("become(who text)", "PERFORM set_config('app.who', who, true);", "void")
        + 'CREATE SCHEMA "my-app"; CREATE TABLE "my-app".log AS SELECT 0 AS n;'
        + trigger("logged", 'AFTER UPDATE ON "my-app".log', "PERFORM become('alice'); RETURN NULL;")
        + trigger("note", "BEFORE INSERT ON t", body)
    )


@pytest.mark.parametrize("kind", LEFT_BEHIND)
def test_what_a_trigger_leaves_behind_is_not_for_the_next_caller(serve, db, kind):
    door = serve(audited(*LEFT_BEHIND[kind]))
    assert (
        statuses(door.update("t", rows(id=[1, 2, 3], who=["alice", None, "alice"]))) == ["OK"] * 3
    )
    assert door.put("t", {"id": 4}).status == "OK"
    assert db.sql("SELECT seen FROM t ORDER BY id") == [("alice",), (None,), ("alice",), (None,)]


@pytest.mark.parametrize("kind", ["set_config", "SET"])
def test_settings_are_not_passed_on_behind_a_pooler(db, cleanup, start_server, connect, kind):
    db.sql(audited(*LEFT_BEHIND[kind]))
    pooler = cleanup.enter_context(pgbouncer(db))
    door = connect(start_server("pooler: true\npipelines: {t: {table: t}}", pooler))
    results = door.update("t", rows(id=range(6), who=["alice", "alice", None, None, None, None]))
    assert statuses(results) == ["OK"] * 6
    assert db.sql("SELECT id FROM t WHERE seen IS NOT NULL ORDER BY id") == [(0,), (1,)]


def test_a_function_that_is_made_while_running_is_noticed(serve, db):
    door = serve(audited(*LEFT_BEHIND["a function"]) + "DROP FUNCTION become")
    assert door.put("t", {"id": 1}).status == "OK"
    db.sql(function("become(who text)", "PERFORM set_config('app.who', who, true);", "void"))
    door.update("t", rows(id=[2, 3], who=["alice", None]))
    assert db.sql("SELECT id FROM t WHERE seen IS NOT NULL") == [(2,)]


TREE = "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t {})"


@pytest.mark.parametrize("timing", ["", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED"])
def test_two_rows_cannot_be_each_others_parent(serve, timing):
    door = serve(TREE.format(timing))
    results = door.update("t", rows(id=[9, 1, 2], parent=[None, 2, 1]))
    assert statuses(results) == ["OK", "INVALID", "INVALID"]


@pytest.mark.parametrize("op", ["insert", "upsert"])
def test_a_long_list_with_parents_first_is_stored(serve, op):
    door = serve(TREE.format(""))
    ids = range(20_000, 0, -1)
    results = door.update("t", rows(op, id=ids, parent=[None, *ids[:-1]]))
    assert set(statuses(results)) == {"OK"}


def test_a_partition_is_judged_by_its_parents_foreign_key(serve):
    door = serve(
        "CREATE TABLE p (id int PRIMARY KEY, parent int REFERENCES p) PARTITION BY RANGE (id);"
        "CREATE TABLE t PARTITION OF p DEFAULT"
    )
    assert statuses(door.update("t", rows(id=[1, 2], parent=[2, 1]))) == ["INVALID", "INVALID"]


@pytest.mark.parametrize("lock", ["LOCK t IN SHARE MODE", "SELECT FROM t FOR UPDATE"])
def test_a_list_keeps_its_order_past_a_lock(serve, db, background, lock):
    door = serve(TREE.format("") + "; INSERT INTO t VALUES (0)")
    writes = rows(id=range(1, 51), parent=[None, *range(1, 20), 0, *range(21, 50)])
    waits = "SELECT waitstart FROM pg_locks WHERE waitstart IS NOT NULL"
    seen = set()
    with db.holding(lock):
        call = background(door.update, "t", writes)
        wait_until(lambda: seen.update(db.sql(waits)) or len(seen) > 10, "several tries")
    assert statuses(call.result()) == ["OK"] * 50


def test_a_list_keeps_its_order_past_a_key_that_it_repeats(serve, db):
    door = serve(TREE.format("ON DELETE CASCADE") + "; INSERT INTO t VALUES (1, NULL), (2, 1)")
    writes = [Write({"id": 1}, "delete"), Write({"id": 1}, "insert"), Write({"id": 3, "parent": 1})]
    assert statuses(door.update("t", [*writes, Write({"id": 2}, "delete")])) == [
        *["OK"] * 3,
        "NOT_FOUND",
    ]
    assert db.sql("SELECT * FROM t ORDER BY id") == [(1, None), (3, 1)]


# An earlier write of the batch makes or removes the row 2. The op on that row, and its status.
OVERTAKEN = [
    ("makes", "insert", "ALREADY_EXISTS", [0]),
    ("makes", "upsert", "OK", [5]),
    ("makes", "merge", "OK", [5]),
    ("makes", "delete", "OK", []),
    ("removes", "insert", "OK", [5]),
    ("removes", "upsert", "OK", [5]),
    ("removes", "merge", "NOT_FOUND", []),
    ("removes", "delete", "NOT_FOUND", []),
]


@pytest.mark.parametrize("timing", ["BEFORE", "AFTER"])
@pytest.mark.parametrize(("earlier", "op", "status", "stored"), OVERTAKEN)
def test_a_write_finds_its_row_as_the_write_before_left_it(
    serve, db, timing, earlier, op, status, stored
):
    act = "INSERT INTO t VALUES (2, 0)" if earlier == "makes" else "DELETE FROM t WHERE id = 2"
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, n int);"
        + ("INSERT INTO t VALUES (2, 0);" if earlier == "removes" else "")
        + trigger("act", f"{timing} INSERT ON t", f"IF NEW.id = 1 THEN {act}; END IF; RETURN NEW;")
    )
    results = door.update("t", [Write({"id": 1}), Write({"id": 2, "n": 5}, op), Write({"id": 3})])
    assert statuses(results) == ["OK", status, "OK"]
    assert [n for (n,) in db.sql("SELECT n FROM t WHERE id = 2")] == stored


def test_a_long_run_of_updates_may_end_in_any_answer(serve, db):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, v int);"
        "INSERT INTO t SELECT generate_series(1, 200), 0;"
        + trigger("skip", "BEFORE UPDATE ON t", "RETURN CASE WHEN NEW.v <> 66 THEN NEW END;"),
        "version: v",
    )
    endings = [(900, 1, "upsert", "OK"), (901, 1, "merge", "NOT_FOUND"), (1, 0, "merge", "STALE")]
    for version, (key, last, op, status) in enumerate([*endings, (1, 66, "merge", "OK")], 1):
        door.update("t", rows(id=range(1, 201), v=[version] * 200))
        results = door.update(
            "t", [Write({"id": 2, "v": version * 100}), Write({"id": key, "v": last}, op)]
        )
        assert statuses(results) == ["OK", status]
        db.sql("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 0)")
    assert db.sql("SELECT * FROM t WHERE id IN (1, 900, 901) ORDER BY id") == [(1, 4), (900, 1)]


def test_a_statement_trigger_fires_once_for_each_write(serve, db):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1), (2);"
        "CREATE TABLE fired (place serial, op text);"
        + trigger(
            "note",
            "AFTER INSERT OR UPDATE OR DELETE ON t",
            "INSERT INTO fired (op) VALUES (TG_OP); RETURN NULL;",
            each="STATEMENT",
        )
    )
    ops = ["upsert", "insert", "upsert", "insert", "merge", "delete"]
    door.update("t", [Write({"id": key, "n": 0}, op) for key, op in enumerate(ops, 1)])
    fired = [op for (op,) in db.sql("SELECT op FROM fired ORDER BY place")]
    assert fired == ["UPDATE", "INSERT", "INSERT", "UPDATE", "DELETE"]


def test_history_behind_a_cascade_has_a_row_for_each_write(serve, db):
    door = serve(
        """CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE);
        CREATE TABLE child (code int REFERENCES t (code) ON UPDATE CASCADE);
        INSERT INTO t VALUES (1, 0); INSERT INTO child VALUES (0);
        CREATE TABLE history (tx bigint PRIMARY KEY);"""
        + trigger(
            "keep",
            "AFTER UPDATE ON child",
            "INSERT INTO history VALUES (txid_current()) ON CONFLICT DO NOTHING; RETURN NULL;",
        )
    )
    assert set(statuses(door.update("t", rows(id=[1] * 100, code=range(1, 101))))) == {"OK"}
    assert db.value("SELECT count(*) FROM history") == 100


@pytest.mark.parametrize("mode", ["auto", "merged"])
def test_a_version_that_a_trigger_skips_outranks_none(serve, db, mode):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1);"
        + trigger("skip", "BEFORE UPDATE ON t", "RETURN CASE WHEN NEW.v <> 3 THEN NEW END;"),
        f"version: v, batch_mode: {mode}",
    )
    assert statuses(door.update("t", rows(id=[1, 1], v=[2, 3]))) == ["OK", "OK"]
    assert db.value("SELECT v FROM t") == 2


@pytest.mark.parametrize("mode", ["auto", "merged"])
@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("sqlstate", ["25006", "53100", "57P01", "57014", "0A000", "XX000"])
def test_whatever_a_trigger_raises_is_for_its_own_write(serve, sqlstate, deferred, mode):
    refuse = f"IF NEW.id = 2 THEN RAISE 'frozen' USING ERRCODE = '{sqlstate}'; END IF; RETURN NULL;"
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY);"
        + function("refuse", refuse)
        + f"CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON t {'INITIALLY DEFERRED' * deferred}"
        " FOR EACH ROW EXECUTE FUNCTION refuse()",
        f"batch_mode: {mode}",
    )
    results = door.update("t", rows(id=[1, 2, 3]))
    assert [(result.status, result.sqlstate, result.message) for result in results] == [
        ("OK", "", ""),
        ("INVALID", sqlstate, "frozen"),
        ("OK", "", ""),
    ]


def test_a_deferred_trigger_runs_after_all_of_its_own_write(serve, db):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE lines (id int, amount int);"
        "CREATE TABLE sums (id int, total int, rows int);"
        + trigger(
            "book",
            "AFTER INSERT ON t",
            "INSERT INTO lines VALUES (NEW.id, 5); INSERT INTO lines VALUES (NEW.id, -5);"
            "RETURN NULL;",
        )
        + function(
            "add_up",
            "INSERT INTO sums SELECT NEW.id, sum(amount), count(*) FROM lines; RETURN NULL;",
        )
        + "CREATE CONSTRAINT TRIGGER add_up AFTER INSERT ON lines INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION add_up();"
        "ALTER TABLE t ADD n int UNIQUE DEFERRABLE"
    )
    assert statuses(door.update("t", rows(id=[1, 2, 3]))) == ["OK"] * 3
    assert db.sql("SELECT DISTINCT * FROM sums ORDER BY id") == [(1, 0, 2), (2, 0, 4), (3, 0, 6)]


@pytest.mark.parametrize("timing", ["DEFERRABLE", "INITIALLY DEFERRED"])
def test_two_writes_cannot_swap_a_deferrable_unique_value(serve, timing):
    door = serve(
        f"CREATE TABLE t (id int PRIMARY KEY, n int UNIQUE {timing});"
        "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"
    )
    results = door.update("t", rows(id=[3, 1, 2], n=[9, 2, 1]))
    assert statuses(results) == ["OK", "ALREADY_EXISTS", "ALREADY_EXISTS"]


def test_one_write_cannot_stand_in_for_a_value_that_another_takes_away(serve):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2);"
        "CREATE TABLE child (code int REFERENCES t (code)); INSERT INTO child VALUES (1)"
    )
    results = door.update("t", rows(id=[1, 2], code=[9, 1]))
    assert statuses(results) == ["INVALID", "ALREADY_EXISTS"]


@pytest.mark.parametrize("returning", [False, True])
def test_a_rule_runs_once(serve, db, returning):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0);"
        "CREATE RULE soft AS ON DELETE TO t DO INSTEAD"
        " UPDATE t SET n = n + 1 WHERE id = old.id RETURNING old.*"
    )
    assert statuses(door.update("t", rows("delete", id=[1, 2]), returning)) == ["OK", "NOT_FOUND"]
    assert db.sql("TABLE t") == [(1, 1)]


@pytest.mark.parametrize("mode", ["auto", "merged"])
def test_an_upsert_leaves_the_tables_that_inherit_alone(serve, db, mode):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE old () INHERITS (t);"
        "INSERT INTO t VALUES (1, 'now'); INSERT INTO old VALUES (1, 'then'), (2, 'then')",
        f"batch_mode: {mode}",
    )
    assert statuses(door.update("t", rows(id=[1, 2], v=["new", "new"]))) == ["OK", "OK"]
    assert db.sql("SELECT * FROM ONLY t ORDER BY id") == [(1, "new"), (2, "new")]
    assert db.sql("SELECT v FROM old") == [("then",), ("then",)]
    assert [result.row["v"] for result in door.query("t", [1, 2])] == ["new", "new"]


def test_an_upsert_finds_a_row_where_a_trigger_has_sent_it(serve, db):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE part () INHERITS (t);"
        + trigger("send", "BEFORE INSERT ON t", "INSERT INTO part VALUES (NEW.*); RETURN NULL;")
    )
    writes = [*rows(id=[1, 1], v=[1, 2]), Write({"id": 1, "v": 3}, "insert")]
    assert statuses(door.update("t", writes)) == ["OK", "OK", "ALREADY_EXISTS"]
    assert db.sql("TABLE t") == [(1, 2)]


@pytest.mark.needs_postgres(18)
def test_a_key_without_overlaps_is_matched_exactly(serve, db):
    door = serve(
        """CREATE EXTENSION btree_gist;
        CREATE TABLE t (id int, valid int4range, n int, PRIMARY KEY (id, valid WITHOUT OVERLAPS));
        INSERT INTO t VALUES (1, '[1,2)'), (1, '[2,3)'), (1, '[3,4)')"""
    )
    wide, stored = {"id": 1, "valid": "[1,4)"}, {"id": 1, "valid": "[2,2]"}
    assert door.get("t", wide) is None
    ops = ["delete", "merge", "upsert"]
    assert [door.put("t", wide | {"n": 5}, op).status for op in ops] == [
        *["NOT_FOUND"] * 2,
        "INVALID",
    ]
    assert [door.put("t", stored | {"n": 5}, op).status for op in ops[::-1]] == ["OK"] * 3
    assert db.sql("SELECT valid::text, n FROM t ORDER BY 1") == [("[1,2)", None), ("[3,4)", None)]


@pytest.fixture
def app(db, new_id):
    """A role that policies apply to: its libpq string."""
    role = f"app_{new_id()}"
    db.sql(f"CREATE ROLE {role} LOGIN; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}")
    return db.conninfo_with(user=role)


def test_a_policy_sees_the_writes_before_its_own(serve, app):
    door = serve(
        """CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY see ON t FOR SELECT USING (true);
        CREATE VIEW filled AS SELECT count(*) AS n FROM t;
        CREATE POLICY quota ON t FOR INSERT WITH CHECK ((SELECT n FROM filled) < 2)""",
        conninfo=app,
    )
    assert statuses(door.update("t", rows("insert", id=[1, 2, 3]))) == ["OK", "OK", "DENIED"]


def test_row_security_that_is_turned_on_while_running_hides_a_row_from_a_delete(serve, db, app):
    door = serve("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)", conninfo=app)
    assert door.put("t", {"id": 2}, "delete").status == "OK"
    db.sql(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY see ON t FOR SELECT USING (true);"
        "CREATE POLICY change ON t FOR UPDATE USING (true)"
    )
    assert door.put("t", {"id": 1}, "delete").status == "NOT_FOUND"
    assert db.sql("TABLE t") == [(1,)]


def test_a_delete_that_a_policy_hides_is_told_from_one_that_a_trigger_skips(serve, app):
    door = serve(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3);"
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY see ON t FOR SELECT USING (true);"
        "CREATE POLICY remove ON t FOR DELETE USING (id NOT IN (SELECT 2));"
        + trigger("keep", "BEFORE DELETE ON t", "RETURN NULL;"),
        conninfo=app,
    )
    results = door.update("t", rows("delete", id=[1, 2, 3, 4]))
    assert statuses(results) == ["OK", "NOT_FOUND", "OK", "NOT_FOUND"]


def test_a_default_sees_the_writes_before_its_own(serve, db):
    door = serve(
        """CREATE TABLE t (id int PRIMARY KEY, place bigint);
        CREATE FUNCTION next_place() RETURNS bigint STABLE RETURN (SELECT count(*) FROM t);
        ALTER TABLE t ALTER place SET DEFAULT next_place()"""
    )
    door.update("t", rows(id=[3, 2, 1]))
    assert db.sql("SELECT id FROM t ORDER BY place") == [(3,), (2,), (1,)]


def test_a_locked_row_holds_up_no_other_in_a_serial_pipeline(serve, db, background):
    door = serve(TREE.format("") + "; INSERT INTO t VALUES (1), (2)")
    with db.holding("SELECT FROM t WHERE id = 1 FOR UPDATE"):
        own = background(door.put, "t", {"id": 1, "parent": 2})
        child = background(door.put, "t", {"id": 3, "parent": 1})
        db.wait_for_backend("Lock")
        for key in range(10, 20):
            assert statuses(door.update("t", rows(id=[key], parent=[2]), timeout_s=20)) == ["OK"]
        assert not own.done() and not child.done()
    assert (own.result().status, child.result().status) == ("OK", "OK")


@pytest.mark.parametrize("extra", ["", "CREATE RULE r AS ON UPDATE TO t DO ALSO NOTIFY changed"])
def test_an_upsert_that_loses_the_race_to_insert_updates(serve, db, background, extra):
    door = serve(f"CREATE TABLE t (id int PRIMARY KEY, n int); {extra}", "batch_mode: stepwise")
    with db.holding("INSERT INTO t VALUES (1, 0)"):
        call = background(door.put, "t", {"id": 1, "n": 5})
        db.wait_for_backend("Lock")
    assert (call.result().status, db.sql("TABLE t")) == ("OK", [(1, 5)])


COMMAND = """
pipelines:
  c:
    params: {id: int}
    key: none
    command: %s
"""


@pytest.mark.parametrize(
    "command",
    [
        "INSERT INTO t SELECT id, 7, true FROM batch",
        "SELECT n, add_address(id) FROM batch",
        "SELECT n, add_unseen(id) FROM batch",
    ],
)
def test_a_command_runs_for_each_request_where_merging_would_show(
    db, start_server, connect, command
):
    db.sql(ADDRESSES + function("add_address(n int)", "INSERT INTO t VALUES (n, 7, true);", "void"))
    db.sql(function("add_unseen(n int)", "EXECUTE 'SELECT add' || '_address($1)' USING n;", "void"))
    door = connect(start_server(COMMAND % command))
    assert statuses(door.update("c", rows(id=[2, 2, 1]))) == ["OK", "ALREADY_EXISTS", "OK"]
    assert db.sql("SELECT id FROM t WHERE is_default") == [(1,)]


@pytest.mark.parametrize("mode", ["merged", "stepwise"])
def test_a_command_changes_nothing_for_a_request_that_is_not_found(db, start_server, connect, mode):
    db.sql("CREATE TABLE log (id int)")
    command = (
        "WITH i AS (INSERT INTO log SELECT id FROM batch) SELECT n, id FROM batch WHERE id > 0"
    )
    door = connect(start_server(COMMAND % command + f"    batch_mode: {mode}"))
    writes = [Write({"id": key}, sequence=number) for number, key in enumerate([1, 0, 2])]
    first = door.update("c", writes, returning=True, producer="p")
    assert [(r.status, r.row) for r in first] == [
        ("OK", {"id": 1}),
        ("NOT_FOUND", None),
        ("OK", {"id": 2}),
    ]
    assert statuses(door.update("c", writes, producer="p")) == [
        "DUPLICATE",
        "NOT_FOUND",
        "DUPLICATE",
    ]
    assert db.sql("SELECT id FROM log ORDER BY id") == [(1,), (2,)]


def test_a_request_is_not_found_only_by_what_has_been_committed(db, start_server, connect):
    take = "UPDATE stock SET n = n - k; RETURN (SELECT n >= 0 FROM stock);"
    db.sql("CREATE TABLE stock AS SELECT 5 AS n;" + function("take(k int)", take, "bool"))
    door = connect(start_server(COMMAND % "SELECT n FROM batch WHERE take(id)"))
    assert statuses(door.update("c", rows(id=[10, 1, 1, 4]))) == [
        "NOT_FOUND",
        "OK",
        "OK",
        "NOT_FOUND",
    ]
    assert db.value("SELECT n FROM stock") == 3


def test_a_command_is_judged_by_what_it_reads_too(db, start_server, connect):
    db.sql(
        "CREATE TABLE t (id int, place bigint);"
        + function("counted", "RETURN (SELECT count(*) FROM t);", "bigint")
        + "CREATE VIEW next AS SELECT counted() AS place"
    )
    door = connect(start_server(COMMAND % "INSERT INTO t SELECT id, (TABLE next) FROM batch"))
    door.update("c", rows(id=[1, 2, 3]))
    assert db.sql("TABLE t ORDER BY id") == [(1, 0), (2, 1), (3, 2)]


def test_a_command_notices_that_its_table_has_been_swapped(db, start_server, connect):
    db.sql("CREATE TABLE t (id int, owner int, is_default bool)")
    door = connect(start_server(COMMAND % "INSERT INTO t SELECT id, 7, true FROM batch"))
    db.sql("ALTER TABLE t RENAME TO old;" + ADDRESSES)
    door.update("c", rows(id=[2, 1]))
    assert db.sql("SELECT id FROM t WHERE is_default") == [(1,)]
