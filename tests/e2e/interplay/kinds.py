"""The ways in which a write can depend on other rows, or act on them.

Each kind gives SQL for `table`. The `other` table, which it reads or writes, may be the same one.
"""

from collections.abc import Callable
from random import Random

from interplay.tables import Table

Kind = Callable[[Table, Table, Random], str]
KINDS: dict[str, Kind] = {}

ID = "coalesce(NEW.id, OLD.id)"
REF = "coalesce(NEW.ref, OLD.ref)"
WRITES = "INSERT OR UPDATE OR DELETE"
EACH_ROW = "FOR EACH ROW"
# For triggers that write to the tables, and would otherwise set each other off without end.
OUTERMOST = "WHEN (pg_trigger_depth() = 0)"


def kind(function: Kind) -> Kind:
    KINDS[function.__name__] = function
    return function


def unique_name(prefix: str, random: Random) -> str:
    return f"{prefix}_{random.getrandbits(24):06x}"


def total(table: Table) -> str:
    """A number that nearly every write to the table changes."""
    return f"(SELECT coalesce(sum(o.score + o.id), 0) FROM {table} o)"


def record(what: str, seen: str) -> str:
    return f"INSERT INTO history VALUES ('{what} ' || TG_OP, {ID}, {seen});"


def trigger(event: str, scope: str, body: str, random: Random, sort: str = "TRIGGER") -> str:
    """Some pause after their work, which gives another transaction time to get in between."""
    name = unique_name("trigger", random)
    pause = "PERFORM pg_sleep(0.001);" if random.random() < 0.3 else ""
    return f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        {body} {pause}
        IF TG_OP = 'DELETE' THEN RETURN OLD; ELSE RETURN NEW; END IF;
    END $$;
    CREATE {sort} {name} {event} {scope} EXECUTE FUNCTION {name}();"""


def recording_trigger(target: str, read: Table, random: Random) -> str:
    return trigger(f"AFTER {WRITES} ON {target}", EACH_ROW, record(target, total(read)), random)


def foreign_key(table: Table, parent: Table, options: str) -> str:
    return f"ALTER TABLE {table} ADD FOREIGN KEY (ref) REFERENCES {parent} {options};"


def policy(table: Table, command: str, clause: str, condition: str, random: Random) -> str:
    sql = ""
    if not table.policies:
        sql = f"""ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
        CREATE POLICY everything ON {table} USING (true);"""
    table.policies.setdefault(command, []).append(condition)
    return f"""{sql} CREATE POLICY {unique_name("policy", random)} ON {table} AS RESTRICTIVE
        FOR {command} {clause} ({condition}) {"WITH CHECK (true)" * (command == "UPDATE")};"""


def rule(table: Table, event: str, action: str, random: Random) -> str:
    table.has_rules = True
    return f"CREATE RULE {unique_name('rule', random)} AS ON {event} TO {table} {action};"


@kind
def after_row_reads(table: Table, other: Table, random: Random) -> str:
    return recording_trigger(table.name, other, random)


@kind
def after_row_writes(table: Table, other: Table, random: Random) -> str:
    """As in keeping one default address for each owner."""
    body = f"UPDATE {other} SET score = 0 WHERE ref = NEW.ref AND id <> NEW.id;"
    return trigger(f"AFTER INSERT OR UPDATE ON {table}", f"{EACH_ROW} {OUTERMOST}", body, random)


@kind
def row_trigger_adds_and_removes(table: Table, other: Table, random: Random) -> str:
    body = f"""IF {REF} <> {ID} THEN
        DELETE FROM {other} WHERE id = {REF} AND score % 2 = 0;
        IF NOT FOUND AND NOT EXISTS (SELECT FROM {other} WHERE id = {REF}) THEN
            INSERT INTO {other} (id, score) VALUES ({REF}, {total(table)} % 10);
        END IF;
    END IF;"""
    event = f"{random.choice(['BEFORE', 'AFTER'])} {WRITES} ON {table}"
    return trigger(event, f"{EACH_ROW} {OUTERMOST}", body, random)


@kind
def before_row_changes(table: Table, other: Table, random: Random) -> str:
    body = f"NEW.score := (NEW.score + {total(other)}) % 10;"
    return trigger(f"BEFORE INSERT OR UPDATE ON {table}", EACH_ROW, body, random)


@kind
def before_row_skips(table: Table, other: Table, random: Random) -> str:
    """Never a cascade's write, which would leave the foreign key broken."""
    body = f"IF ({total(other)} + coalesce(NEW.score, OLD.id)) % 3 = 0 THEN RETURN NULL; END IF;"
    return trigger(f"BEFORE {WRITES} ON {table}", f"{EACH_ROW} {OUTERMOST}", body, random)


@kind
def row_trigger_refuses(table: Table, other: Table, random: Random) -> str:
    body = f"IF ({total(other)} + {ID}) % 5 = 0 THEN RAISE 'refused'; END IF;"
    event = f"{random.choice(['BEFORE', 'AFTER'])} {WRITES} ON {table}"
    return trigger(event, EACH_ROW, body, random)


@kind
def local_setting(table: Table, _other: Table, random: Random) -> str:
    body = "IF NEW.note IS NOT NULL THEN PERFORM set_config('app.who', NEW.note, true); END IF;"
    body += record("who", "nullif(current_setting('app.who', true), '')")
    event = f"{random.choice(['BEFORE', 'AFTER'])} {WRITES} ON {table}"
    return trigger(event, EACH_ROW, body, random)


@kind
def statement_trigger_reads(table: Table, other: Table, random: Random) -> str:
    event = f"{random.choice(['BEFORE', 'AFTER'])} {WRITES} ON {table}"
    return trigger(event, "FOR EACH STATEMENT", record("statement", total(other)), random)


@kind
def statement_trigger_writes(table: Table, other: Table, random: Random) -> str:
    event = f"AFTER {random.choice(['INSERT', 'UPDATE', 'DELETE'])} ON {table}"
    rows = "OLD" if "DELETE" in event else "NEW"
    scope = f"REFERENCING {rows} TABLE AS changed FOR EACH STATEMENT {OUTERMOST}"
    body = f"""UPDATE {other} SET score = (score * 3 + 1 + (SELECT count(*) FROM changed)) % 10
        WHERE ref = 1;"""
    return trigger(event, scope, body, random)


@kind
def self_reference(table: Table, _other: Table, random: Random) -> str:
    action = random.choice(["NO ACTION", "RESTRICT", "CASCADE", "SET NULL"])
    return foreign_key(table, table, f"ON DELETE {action}")


@kind
def plain_foreign_key(table: Table, other: Table, random: Random) -> str:
    action = random.choice(["NO ACTION", "CASCADE", "SET NULL"])
    return foreign_key(other, table, f"ON DELETE {action}")


@kind
def cascade_to_trigger(table: Table, other: Table, random: Random) -> str:
    sql = foreign_key(other, table, f"ON DELETE {random.choice(['CASCADE', 'SET NULL'])}")
    return sql + recording_trigger(other.name, table, random)


@kind
def policy_refuses(table: Table, other: Table, random: Random) -> str:
    condition = f"(SELECT count(*) FROM {other} o WHERE o.score % 2 = {table}.score % 2) < 2"
    return policy(table, "INSERT", "WITH CHECK", condition, random)


@kind
def policy_hides(table: Table, other: Table, random: Random) -> str:
    command = random.choice(["UPDATE", "DELETE"])
    return policy(table, command, "USING", f"({total(other)} + {table}.id) % 3 > 0", random)


@kind
def rule_also(table: Table, other: Table, random: Random) -> str:
    sql = ""
    for event, row in (("INSERT", "NEW"), ("UPDATE", "OLD"), ("DELETE", "OLD")):
        action = f"DO ALSO INSERT INTO history VALUES ('rule {event}', {row}.id, {total(other)})"
        sql += rule(table, event, action, random)
    return sql


@kind
def rule_instead(table: Table, other: Table, random: Random) -> str:
    """A delete only marks the row."""
    if table.has_rules:
        return ""
    table.replaces_deletes = True
    action = f"""DO INSTEAD UPDATE {table} marked SET score = (marked.score + {total(other)}) % 10
        WHERE marked.id = OLD.id RETURNING marked.*"""
    return rule(table, "DELETE", action, random)


@kind
def rule_skips(table: Table, other: Table, random: Random) -> str:
    if table.has_rules:
        return ""
    table.can_return = False
    action = f"WHERE ({total(other)} + NEW.id) % 3 = 0 DO INSTEAD NOTHING"
    return rule(table, "INSERT", action, random)


@kind
def deferrable_unique(table: Table, _other: Table, random: Random) -> str:
    """On a partitioned table it is one partition's, as the whole's would have to hold the key."""
    timing = random.choice(["IMMEDIATE", "DEFERRED"])
    return f"ALTER TABLE {table.stores[0]} ADD UNIQUE (ref) DEFERRABLE INITIALLY {timing};"


@kind
def deferrable_foreign_key(table: Table, other: Table, random: Random) -> str:
    timing = random.choice(["IMMEDIATE", "DEFERRED"])
    return foreign_key(table, other, f"DEFERRABLE INITIALLY {timing}")


@kind
def deferred_trigger(table: Table, other: Table, random: Random) -> str:
    body = f"IF ({total(other)} + {ID}) % 7 = 0 THEN RAISE 'refused'; END IF;"
    body += record("deferred", total(other))
    scope = f"DEFERRABLE INITIALLY DEFERRED {EACH_ROW}"
    return trigger(f"AFTER {WRITES} ON {table}", scope, body, random, "CONSTRAINT TRIGGER")


@kind
def function_in_check(table: Table, other: Table, random: Random) -> str:
    """It lets in any row that the twin puts back, which it does as a replica."""
    name = unique_name("has_room", random)
    return f"""CREATE FUNCTION {name}(int, int) RETURNS boolean LANGUAGE sql STABLE AS $$
        SELECT count(*) < 2 OR current_setting('session_replication_role') = 'replica'
        FROM {other} WHERE id <> $1 AND score % 2 = $2 % 2 $$;
    ALTER TABLE {table} ADD CHECK ({name}(id, score)) NOT VALID;"""


@kind
def function_in_default(table: Table, other: Table, random: Random) -> str:
    name = unique_name("next_score", random)
    return f"""CREATE FUNCTION {name}() RETURNS int LANGUAGE sql STABLE
        AS 'SELECT {total(other)} % 10';
    ALTER TABLE {table} ALTER score SET DEFAULT {name}();"""


@kind
def inheritance(table: Table, other: Table, random: Random) -> str:
    if table.is_partitioned:
        return ""
    table.has_child = True
    return recording_trigger(f"{table}_child", other, random) if random.random() < 0.5 else ""


@kind
def partition_trigger(table: Table, other: Table, random: Random) -> str:
    if table.has_child:
        return ""
    table.is_partitioned = True
    return recording_trigger(f"{table}_low", other, random)
