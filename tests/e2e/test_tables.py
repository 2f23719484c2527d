"""Tables of every shape, and tables that change while they are served."""

import threading

import pytest
from doors import Write, statuses
from harness.server import Server
from harness.support import wait_until

SCHEMA = """
CREATE TABLE canary (alive bool);
CREATE SCHEMA "Odd ""Schema";
CREATE TABLE "Odd ""Schema"."a.b; DROP TABLE canary" (
    "select" bigint PRIMARY KEY, "it's ""$1"" %s é" text DEFAULT '''); DROP TABLE canary; --');
CREATE TABLE clashing (n bigint PRIMARY KEY, batch text, b text, t text, excluded text, ord text);
CREATE TABLE by_index (serial serial PRIMARY KEY, id bigint, v text);
CREATE UNIQUE INDEX ON by_index (id) INCLUDE (v);
CREATE TABLE parted (id bigint PRIMARY KEY, v text) PARTITION BY HASH (id);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE gapped (gone int, id bigint PRIMARY KEY, also_gone int, v text);
ALTER TABLE gapped DROP gone, DROP also_gone;
CREATE DOMAIN required AS text NOT NULL DEFAULT 'from the domain';
CREATE TABLE domained (id bigint PRIMARY KEY, v text, d required);
CREATE TABLE lenient (id bigint PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text);
CREATE TABLE ancestor (id bigint PRIMARY KEY, v text);
CREATE TABLE heir () INHERITS (ancestor);
CREATE TABLE spans (id int PRIMARY KEY, low int DEFAULT 0, high int DEFAULT 0, CHECK (low <= high));
CREATE TABLE wide (id int PRIMARY KEY);
DO $$ BEGIN FOR n IN 1..300 LOOP
    EXECUTE format('ALTER TABLE wide ADD c%s int', n);
END LOOP; END $$;
CREATE TABLE ranged (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE ranged_low PARTITION OF ranged FOR VALUES FROM (0) TO (10);
CREATE TABLE always (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text);
CREATE TABLE numbered (id bigint PRIMARY KEY, v text, ticket int GENERATED ALWAYS AS IDENTITY);
CREATE TABLE random (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), v text);

CREATE TABLE triggered (id text PRIMARY KEY, v text);
CREATE TABLE audit (id text, op text);
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF TG_OP = 'DELETE' THEN RETURN nullif(OLD, ('kept', 'X')::triggered); END IF;
    IF NEW.v = 'skip' THEN RETURN NULL; END IF;
    IF NEW.v = 'refuse' THEN RAISE 'refused by the trigger'; END IF;
    NEW.id := lower(NEW.id);
    NEW.v := upper(NEW.v);
    RETURN NEW;
END $$;
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO audit VALUES (NEW.id, TG_OP);
    RETURN NULL;
END $$;
CREATE TRIGGER meddle BEFORE INSERT OR UPDATE OR DELETE ON triggered
    FOR EACH ROW EXECUTE FUNCTION meddle();
CREATE TRIGGER audit AFTER INSERT OR UPDATE ON triggered FOR EACH ROW EXECUTE FUNCTION audit();

CREATE TABLE parents (id int PRIMARY KEY);
INSERT INTO parents VALUES (1);
CREATE TABLE children (
    id bigint PRIMARY KEY, parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE growing (id bigint PRIMARY KEY, v text) WITH (autovacuum_enabled = false);
ANALYZE growing;
"""
CONFIG = """
pipelines:
  quoted:
    table: '"Odd ""Schema"."a.b; DROP TABLE canary"'
    fields: {id: {column: select}, v: {column: 'it''s "$1" %s é'}}
  quoted_fields: {table: '"Odd ""Schema"."a.b; DROP TABLE canary"'}
  clashing: {table: clashing}
  by_index: {table: by_index, key: [id], fields: {id: {}, v: {}}}
  parted: {table: parted}
  gapped: {table: public.gapped}
  domained: {table: domained}
  ancestor: {table: ancestor}
  spans: {table: spans}
  wide: {table: wide}
  ranged: {table: ranged}
  always: {table: always}
  numbered: {table: numbered}
  random: {table: random}
  triggered: {table: triggered}
  parents: {table: parents}
  children: {table: children}
"""


@pytest.mark.parametrize(
    "pipeline", ["quoted", "by_index", "parted", "gapped", "domained", "numbered", "ancestor"]
)
def test_every_op_works_on_the_shape(door, new_id, pipeline):
    keys = [new_id() for _ in range(4)]
    ops = ["insert", "upsert", "merge", "replace", "upsert_replace", "delete", "upsert"]
    writes = [Write({"id": key, "v": f"{op} {key}"}, op) for op in ops for key in keys]
    results = door.update(pipeline, writes, returning=True)
    assert [result.row["id"] for result in results] == keys * len(ops)
    assert [r.row["v"] for r in door.query(pipeline, keys)] == [f"upsert {key}" for key in keys]


def test_names_and_values_never_become_sql(door, db, new_id):
    name, attack = 'it\'s "$1" %s é', "'); DROP TABLE canary; --"
    keys = [new_id(), new_id()]
    writes = [
        Write({"select": keys[0], name: attack}),
        Write({"select": keys[1]}, "upsert_replace"),
    ]
    writes.append(Write({"select": new_id(), 'x" = 1; DROP TABLE canary; --': 1}))
    assert statuses(door.update("quoted_fields", writes)) == ["OK", "OK", "INVALID"]
    assert [result.row[name] for result in door.query("quoted_fields", keys)] == [attack] * 2
    assert door.get("triggered", attack) is None
    assert db.value("SELECT to_regclass('canary')::text") == "canary"


def test_columns_may_be_named_like_aliases(one_door):
    row = {"n": 1} | {name: name for name in ("batch", "b", "t", "excluded", "ord")}
    for op in ("insert", "upsert", "replace", "delete"):
        assert one_door.put("clashing", row, op, returning=True).row == row


def test_a_domain_gives_its_default_and_its_not_null(one_door, new_id):
    key = new_id()
    assert one_door.put("domained", {"id": key}, returning=True).row["d"] == "from the domain"
    assert one_door.put("domained", {"id": key, "d": None}).sqlstate == "23502"


def test_a_row_that_fits_no_table_partition_fails_alone(one_door):
    results = one_door.update("ranged", [Write({"id": key}) for key in (1, 11, 2)])
    assert statuses(results) == ["OK", "INVALID", "OK"]


def test_an_identity_key_is_made_by_the_database_and_then_usable(one_door):
    key = one_door.put("always", {"v": "new"}, "insert", returning=True).row["id"]
    assert one_door.put("always", {"id": key, "v": "merged"}, "merge").status == "OK"
    assert one_door.get("always", key)["v"] == "merged"
    assert one_door.put("always", {"id": key + 99}, "insert").status == "INVALID"


def test_a_replace_keeps_an_identity_column(one_door, new_id):
    row = one_door.put("numbered", {"id": new_id()}, returning=True).row
    assert one_door.put("numbered", {"id": row["id"]}, "replace", returning=True).row == row


def test_random_keys_go_back_to_the_right_callers(one_door):
    values = [str(n) for n in range(100)]
    results = one_door.update("random", [Write({"v": v}, "insert") for v in values], returning=True)
    assert [result.row["v"] for result in results] == values
    found = one_door.query("random", [result.row["id"] for result in results])
    assert [result.row["v"] for result in found] == values


@pytest.mark.parametrize("op", ["insert", "upsert"])
def test_a_trigger_may_change_skip_or_refuse_a_row(one_door, db, op):
    db.sql("TRUNCATE triggered, audit")
    rows = [("a", "plain"), ("b", "skip"), ("C", "rekeyed"), ("d", "refuse"), ("e", "last")]
    results = one_door.update("triggered", [Write({"id": k, "v": v}, op) for k, v in rows], True)
    assert statuses(results) == ["OK", "OK", "OK", "INVALID", "OK"]
    assert results[3].sqlstate == "P0001"
    stored = [("a", "PLAIN"), ("c", "REKEYED"), ("e", "LAST")]
    assert [tuple(row.values()) for result in results for row in result.rows] == stored
    assert db.sql("SELECT * FROM triggered ORDER BY id") == stored
    assert db.sql("SELECT * FROM audit ORDER BY id") == [(key, "INSERT") for key in "ace"]


def test_an_update_that_a_trigger_skips_is_not_a_miss(one_door, db):
    db.sql("TRUNCATE triggered; INSERT INTO triggered VALUES ('a', 'old')")
    writes = [Write({"id": key, "v": "skip"}, "merge") for key in "ab"]
    assert statuses(one_door.update("triggered", writes)) == ["OK", "NOT_FOUND"]
    assert db.sql("SELECT * FROM triggered") == [("a", "OLD")]


def test_a_delete_that_a_trigger_skips_is_not_a_miss(one_door, db):
    db.sql("TRUNCATE triggered; INSERT INTO triggered VALUES ('kept', 'x'), ('gone', 'x')")
    writes = [Write({"id": key}, "delete") for key in ("kept", "gone", "absent")]
    assert statuses(one_door.update("triggered", writes)) == ["OK", "OK", "NOT_FOUND"]
    assert db.sql("SELECT id FROM triggered") == [("kept",)]


def test_a_trigger_that_moves_a_row_onto_a_batch_mates_key_mixes_no_answers(one_door, db):
    db.sql("TRUNCATE triggered")
    writes = [Write({"id": key, "v": v}, "insert") for key, v in [("A", "first"), ("a", "second")]]
    first, second = one_door.update("triggered", writes, returning=True)
    assert (first.row, second.status) == ({"id": "a", "v": "FIRST"}, "ALREADY_EXISTS")


def test_an_upsert_fires_the_trigger_of_what_it_did_once(one_door, db):
    db.sql("TRUNCATE triggered; INSERT INTO triggered VALUES ('old', ''); TRUNCATE audit")
    one_door.update("triggered", [Write({"id": key, "v": "x"}) for key in ("old", "new")])
    assert db.sql("SELECT * FROM audit ORDER BY id") == [("new", "INSERT"), ("old", "UPDATE")]


def test_a_check_sees_the_stored_row_and_not_the_defaults(one_door):
    one_door.put("spans", {"id": 1, "high": 9})
    results = one_door.update("spans", [Write({"id": key, "low": 5}) for key in (1, 2)])
    assert statuses(results) == ["OK", "INVALID"]


def test_a_wide_table_takes_more_field_sets_than_can_stay_prepared(one_door):
    rows = [{"id": n, f"c{n % 300 + 1}": n, f"c{n // 300 + 1}": n} for n in range(400)]
    assert statuses(one_door.update("wide", [Write(row) for row in rows])) == ["OK"] * len(rows)
    found = [result.row for result in one_door.query("wide", list(range(400)))]
    assert [{name: v for name, v in row.items() if v is not None} for row in found] == rows


def test_a_deferrable_key_is_served_or_refused_at_start_up(db, connect, cleanup):
    server = Server("pipelines: {p: {table: lenient}}", db.conninfo)
    cleanup.callback(server.discard)
    if server.wait_for_start():
        writes = [Write({"id": 1}, op) for op in ("upsert", "upsert", "insert")]
        assert statuses(connect(server).update("p", writes)) == ["OK", "OK", "ALREADY_EXISTS"]
    else:
        assert "deferrable" in server.log.lower()


def test_a_deferred_constraint_fails_its_own_row(door, new_id):
    keys = [new_id() for _ in range(3)]
    writes = [Write({"id": key, "parent": 2 if key == keys[1] else 1}) for key in keys]
    results = door.update("children", writes)
    assert statuses(results) == ["OK", "INVALID", "OK"]
    assert (results[1].field, results[1].sqlstate) == ("children_parent_fkey", "23503")
    assert statuses(door.query("children", keys)) == ["OK", "NOT_FOUND", "OK"]
    assert door.put("parents", {"id": 1}, "delete").sqlstate == "23503"


def test_a_plan_made_for_an_empty_table_does_not_outlive_its_growth(db, start_server, connect):
    server = start_server("max_connections: 2\npipelines: {growing: {table: growing}}")
    door = connect(server)

    def use():
        for key in range(10):
            door.get("growing", key)
            door.put("growing", {"id": key, "v": "x"}, "merge")

    use()
    db.sql("INSERT INTO growing SELECT generate_series(0, 49999)")
    use()
    server.stop()  # a backend reports its statistics as it ends
    query = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'growing'"
    [(scanned,)] = wait_until(lambda: db.sql(query + " AND n_tup_upd = 10"), "the statistics")
    assert scanned < 50_000


@pytest.fixture
def changing(db, start_server, connect):
    db.sql("DROP TABLE IF EXISTS changing")
    db.sql("CREATE TABLE changing (id int PRIMARY KEY, n int, v varchar(8) DEFAULT 'first')")
    return connect(start_server("pipelines: {changing: {table: changing}}"))


def test_alter_table_under_load_gives_no_wrong_answer(changing, db, background):
    done = threading.Event()
    rounds = [0, 0, 0]

    def load(caller):
        keys = range(caller * 10, caller * 10 + 10)
        while not done.is_set():
            n = rounds[caller]
            results = changing.update("changing", [Write({"id": k, "n": n + k}) for k in keys])
            assert statuses(results) == ["OK"] * 10
            found = [result.row["n"] for result in changing.query("changing", list(keys))]
            assert [int(value) for value in found] == [n + key for key in keys]
            rounds[caller] += 1

    callers = [background(load, caller) for caller in range(3)]
    try:
        for change in (
            "ADD extra int NOT NULL DEFAULT 7",
            "ALTER n TYPE bigint",
            "ALTER v TYPE text",
            "ALTER id TYPE bigint",
            "DROP extra",
            "ALTER n TYPE numeric",
            "ADD CHECK (n >= 0)",
        ):
            db.sql(f"ALTER TABLE changing {change}")
            goal = max(rounds) + 3
            wait_until(lambda n=goal: min(rounds) >= n or any(c.done() for c in callers), change)
    finally:
        done.set()
    for caller in callers:
        caller.result()


# The change, a write that it makes possible or changes, and the row that must then be read.
CHANGES = {
    "a wider integer": ("ALTER n TYPE bigint", {"n": 2**40}, {"n": 2**40}),
    "a longer text": ("ALTER v TYPE text", {"v": "x" * 20}, {"v": "x" * 20}),
    "another type": ("ALTER n TYPE text", {"n": "word"}, {"n": "word"}),
    "a new default": ("ALTER v SET DEFAULT 'second'", {}, {"v": "second"}),
    "a new column": ("ADD extra int", {"extra": 1}, {"extra": 1}),
    "a dropped column": ("DROP v", {"n": 2}, {"n": 2}),
    "a renamed column": ("RENAME v TO w", {"w": "x"}, {"w": "x"}),
}


@pytest.mark.parametrize(("change", "fields", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_changed_table_is_served_without_a_restart(changing, db, change, fields, expected):
    changing.put("changing", {"id": 1, "n": 1}, "upsert_replace")
    changing.get("changing", 1)
    db.sql(f"ALTER TABLE changing {change}")

    def served():
        result = changing.put("changing", {"id": 1} | fields, "upsert_replace")
        return result.status == "OK" and expected.items() <= changing.get("changing", 1).items()

    wait_until(served, "the change to be noticed", 15)


def test_a_table_that_goes_and_comes_back_is_served_again(changing, db):
    changing.put("changing", {"id": 1, "n": 1})
    db.sql("ALTER TABLE changing RENAME TO away")
    [result] = changing.query("changing", [1], timeout_s=2)
    db.sql("ALTER TABLE away RENAME TO changing")
    assert result.status in ("UNAVAILABLE", "INTERNAL")
    wait_until(lambda: statuses(changing.query("changing", [1])) == ["OK"], "the table", 15)


def test_a_key_that_becomes_opaque_is_treated_so(db, start_server, connect):
    db.sql("CREATE EXTENSION citext; CREATE TABLE turning (k text PRIMARY KEY, n int)")
    door = connect(start_server("pipelines: {turning: {table: turning}}"))
    door.put("turning", {"k": "a", "n": 0})
    door.get("turning", "a")
    db.sql("ALTER TABLE turning ALTER k TYPE citext")
    writes = [Write({"k": k, "n": n}, "merge") for n, k in enumerate("aAaA")]
    outcome = statuses(door.update("turning", writes))
    if outcome == ["UNAVAILABLE"] * 4:  # they were ordered as text, so they must be sent again
        outcome = statuses(door.update("turning", writes))
    assert outcome == ["OK"] * 4
    assert [result.row["n"] for result in door.query("turning", ["a", "A"])] == [3, 3]


def test_columns_that_swap_names_do_not_swap_values(db, start_server, connect):
    db.sql("CREATE TABLE swapping (id int PRIMARY KEY, a text, b text)")
    door = connect(start_server("pipelines: {swapping: {table: swapping}}"))
    door.put("swapping", {"id": 1, "a": "was a", "b": "was b"})
    door.get("swapping", 1)
    db.sql(";".join(f"ALTER TABLE swapping RENAME {x} TO {y}" for x, y in ("ac", "ba", "cb")))
    assert door.get("swapping", 1) == {"id": 1, "a": "was b", "b": "was a"}


def test_a_row_of_nothing_but_defaults_is_inserted(db, start_server, connect):
    db.sql("CREATE TABLE blank (id serial PRIMARY KEY, v text DEFAULT 'none')")
    door = connect(start_server("pipelines: {p: {table: blank}}"))
    results = door.update("p", [Write({}, "insert")] * 2, returning=True)
    assert sorted((r.row["id"], r.row["v"]) for r in results) == [(1, "none"), (2, "none")]


@pytest.mark.parametrize("pooler", [False, True])
@pytest.mark.parametrize("first", ["read", "write"])
def test_the_first_answer_after_a_change_of_type_has_the_new_type(
    db, start_server, connect, new_id, first, pooler
):
    table = f"retyped_{new_id()}"
    db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, v int, w int)")
    door = connect(start_server(f"pooler: {pooler}\npipelines: {{p: {{table: {table}}}}}"))
    assert door.put("p", {"id": 1, "v": 7}, returning=True).row == door.get("p", 1)
    db.sql(f"ALTER TABLE {table} ALTER v TYPE text USING 'was ' || v")
    write = {"id": 1, "w": None}
    row = door.get("p", 1) if first == "read" else door.put("p", write, returning=True).row
    assert row == {"id": 1, "v": "was 7", "w": None}
