"""The catalog decides how a table's writes run, at start-up and whenever that may have changed."""

import re

import pytest
from doors import Write, statuses
from harness.support import wait_until

SCHEMA = """
CREATE EXTENSION citext;
CREATE EXTENSION moddatetime;
CREATE EXTENSION "uuid-ossp";
CREATE ROLE batch_mode_app LOGIN;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO batch_mode_app;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO batch_mode_app;
"""
# Each case has a schema of its own, which starts with these.
START = """
CREATE DOMAIN amount AS int;
CREATE TABLE t (id int PRIMARY KEY, n amount, code int);
CREATE TABLE other (id int PRIMARY KEY, t_id int, second int);
CREATE TABLE "Log Book" (id int);
CREATE FUNCTION pure(int) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION peek(int) RETURNS int LANGUAGE sql AS 'SELECT count(*) FROM other';
CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
"""
MERGED, STEPWISE, SERIAL = "merged", "stepwise", "serial"
TRIGGER = "CREATE TRIGGER act AFTER UPDATE ON {} FOR EACH ROW EXECUTE FUNCTION act();"
CASCADE = "ALTER TABLE other ADD FOREIGN KEY (t_id) REFERENCES t ON DELETE CASCADE;"
SECURED = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id > 0);"
PARTITIONED = """DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (100);"""


def acting(code):
    return f"""CREATE OR REPLACE FUNCTION act() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN {code}; RETURN NEW; END $$;"""


# What is there first, a change, and how writes run after it.
CHANGES = {
    "a check": ("", "ALTER TABLE t ADD CHECK (n > 0)", MERGED),
    "an extension's functions": (
        "",
        "ALTER TABLE t ADD u uuid DEFAULT uuid_generate_v4(), ADD c citext CHECK (c <> '')",
        MERGED,
    ),
    "a foreign key": ("", "ALTER TABLE t ADD FOREIGN KEY (code) REFERENCES other", MERGED),
    "a deferred foreign key": (
        "",
        "ALTER TABLE t ADD FOREIGN KEY (code) REFERENCES other INITIALLY DEFERRED",
        MERGED,
    ),
    "a cascade": ("", CASCADE, MERGED),
    "a cascade that a key's update would set off": (
        TRIGGER.format("other"),
        "ALTER TABLE other ADD FOREIGN KEY (t_id) REFERENCES t ON UPDATE CASCADE",
        MERGED,
    ),
    "a policy": ("", SECURED, MERGED),
    "a partition": (PARTITIONED, "CREATE TABLE t_rest PARTITION OF t DEFAULT", MERGED),
    "a dropped trigger": (TRIGGER.format("t"), "DROP TRIGGER act ON t", MERGED),
    "a trigger": ("", TRIGGER.format("t"), STEPWISE),
    "a trigger that logs": (
        TRIGGER.format("t"),
        acting("NEW.n := pure(1); INSERT INTO other (id) VALUES (nextval('s'))")
        + "CREATE SEQUENCE s",
        STEPWISE,
    ),
    "a table's name in a message": (
        TRIGGER.format("t"),
        acting("-- not for other\nIF false THEN RAISE EXCEPTION 'no other in t'; END IF"),
        STEPWISE,
    ),
    "a built-in trigger": (
        "",
        "CREATE TRIGGER s BEFORE UPDATE ON t FOR EACH ROW"
        " EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        STEPWISE,
    ),
    "an extension's trigger": (
        "ALTER TABLE t ADD at timestamptz",
        "CREATE TRIGGER m BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION moddatetime(at)",
        STEPWISE,
    ),
    "a trigger on a partition": (PARTITIONED, TRIGGER.format("t_low"), STEPWISE),
    "a partition with a trigger": (
        PARTITIONED + "CREATE TABLE t_rest (LIKE t);" + TRIGGER.format("t_rest"),
        "ALTER TABLE t ATTACH PARTITION t_rest DEFAULT",
        STEPWISE,
    ),
    "a trigger behind a cascade": (CASCADE, TRIGGER.format("other"), STEPWISE),
    "a cascade to a trigger": (TRIGGER.format("other"), CASCADE, STEPWISE),
    "cascades that meet": (
        CASCADE,
        "ALTER TABLE other ADD FOREIGN KEY (second) REFERENCES t",
        STEPWISE,
    ),
    "a deferrable constraint": ("", "ALTER TABLE t ADD UNIQUE (code) DEFERRABLE", STEPWISE),
    "inheritance": ("", "CREATE TABLE heir () INHERITS (t)", STEPWISE),
    "a function in a default": ("", "ALTER TABLE t ALTER code SET DEFAULT pure(1)", STEPWISE),
    "a function in a second check": (
        "ALTER TABLE t ADD CONSTRAINT c CHECK (n > 0)",
        "ALTER TABLE t DROP CONSTRAINT c, ADD CHECK (pure(n) > 0)",
        STEPWISE,
    ),
    "a function in a domain": ("", "ALTER DOMAIN amount ADD CHECK (pure(VALUE) > 0)", STEPWISE),
    "a function that reads": ("", "ALTER TABLE t ADD CHECK (peek(n) >= 0)", SERIAL),
    "a function that starts to read": (
        TRIGGER.format("t") + acting("PERFORM pure(1)"),
        "CREATE OR REPLACE FUNCTION pure(int) RETURNS int LANGUAGE sql AS 'SELECT peek(1)'",
        SERIAL,
    ),
    "a trigger that reads": (TRIGGER.format("t"), acting("PERFORM FROM OTHER"), SERIAL),
    "a quoted name": (TRIGGER.format("t"), acting('DELETE FROM "Log Book"'), SERIAL),
    "dynamic SQL": (TRIGGER.format("t"), acting("EXECUTE 'SELECT 1'"), SERIAL),
    "a trigger behind a trigger": (
        TRIGGER.format("t") + acting("INSERT INTO other SELECT 1 WHERE false"),
        "ALTER TABLE other ADD CHECK (peek(id) >= 0)",
        SERIAL,
    ),
    "a rule": ("", "CREATE RULE r AS ON DELETE TO t DO ALSO DELETE FROM other", SERIAL),
    "a policy that reads": (
        SECURED,
        "ALTER POLICY p ON t USING (id NOT IN (SELECT id FROM other))",
        SERIAL,
    ),
    "a table that refers to itself": (
        "",
        "ALTER TABLE t ADD FOREIGN KEY (code) REFERENCES t",
        SERIAL,
    ),
    "a cascade that leads back": (
        CASCADE,
        "ALTER TABLE t ADD FOREIGN KEY (code) REFERENCES other",
        SERIAL,
    ),
}


def mode_of(door):
    [pipeline] = door.describe("t")
    return SERIAL if pipeline["serial"] else pipeline["batch_mode"]


@pytest.fixture
def serve(db, start_server, connect, new_id):
    """Makes a case's schema, and gives a server for its table `t`."""

    def start(before, settings="", top=""):
        schema = f"case_{new_id()}"
        db.sql(f"CREATE SCHEMA {schema}; SET search_path = {schema}, public; {START} {before}")
        conninfo = db.conninfo_with(user="batch_mode_app", options=f"-csearch_path={schema},public")
        return start_server(f"{top}pipelines: {{t: {{table: t, {settings}}}}}", conninfo)

    return start


@pytest.mark.parametrize("case", CHANGES)
def test_the_first_write_after_a_change_runs_as_it_should(serve, db, connect, case):
    before, change, mode = CHANGES[case]
    door = connect(serve(before))
    assert statuses(door.update("t", [Write({"id": 1, "n": 1})])) == ["OK"]
    db.sql(change)
    assert statuses(door.update("t", [Write({"id": 2, "n": 1})])) == ["OK"]
    assert mode_of(door) == mode


@pytest.mark.parametrize(
    ("settings", "mode"),
    [
        ("batch_mode: merged", MERGED),
        ("max_concurrency: 4", STEPWISE),
        ("max_concurrency: 1", SERIAL),
        ("batch_size: 10", SERIAL),
    ],
)
def test_the_config_can_overrule_the_catalog(serve, connect, settings, mode):
    assert (
        mode_of(connect(serve(TRIGGER.format("t") + acting("PERFORM peek(1)"), settings))) == mode
    )


def test_the_log_and_describe_say_why(serve, connect, db):
    server = serve(TRIGGER.format("t"))
    assert "pipeline t writes stepwise, because of the trigger act on t" in server.log
    db.sql("DROP TRIGGER act ON t; CREATE RULE r AS ON DELETE TO t DO ALSO DELETE FROM other")
    wait_until(
        lambda: re.search("one batch at a time, because of the rule r", server.log), "a line"
    )
    assert connect(server).describe("t")[0]["stepwise_because"] == "the rule r on t"


@pytest.mark.parametrize(
    ("code", "is_alone"),
    [
        ("UPDATE other SET second = 1; PERFORM 1 AS temp -- reset nothing\n", False),
        ("IF false THEN /* now */ SET LOCAL work_mem = 64; END IF", True),
        ("CREATE TEMP TABLE scratch ()", True),
    ],
)
def test_behind_a_pooler_only_code_that_keeps_state_costs_a_transaction(serve, code, is_alone):
    server = serve(TRIGGER.format("t") + acting(code), top="pooler: true\n")
    assert ("each in its own transaction" in server.log) == is_alone
