"""A few small tables of one shape, whose rows can refer to each other, and requests to them."""

from dataclasses import dataclass, field
from random import Random

from doors.door import Row, Write

ROLE = "interplay"  # not a superuser, nor the tables' owner, so that policies apply
KEYS = range(1, 6)
FIELDS = ["ref", "score", "note", "version"]
OPS = ["upsert"] * 3 + ["insert", "merge", "delete"] * 2 + ["upsert_replace", "replace"]
COMMAND = "command"  # in place of an op: the request goes to the table's command pipeline

# Triggers and rules add to `history`, and nothing reads or changes it.
PRELUDE = "CREATE TABLE history (what text, id int, seen text);"


@dataclass(frozen=True)
class Request:
    table: "Table"
    op: str
    key: int
    fields: Row
    expected_version: int | None = None

    @property
    def pipeline(self) -> str:
        return f"{self.table.name}_command" if self.op == COMMAND else self.table.name

    def write(self) -> Write:
        op = "upsert" if self.op == COMMAND else self.op
        return Write({"id": self.key} | self.fields, op, self.expected_version)

    def __str__(self) -> str:
        expecting = "" if self.expected_version is None else f" expecting {self.expected_version}"
        return f"{self.op} {self.table.name} {self.key} {self.fields}{expecting}"


@dataclass
class Table:
    name: str
    is_versioned: bool = False
    is_partitioned: bool = False
    has_child: bool = False
    has_rules: bool = False
    replaces_deletes: bool = False  # with a rule, so that no policy for DELETE applies
    can_return: bool = True  # a conditional INSTEAD rule forbids RETURNING
    # By SQL command, the conditions that its policies put on a row.
    policies: dict[str, list[str]] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.name

    @property
    def stores(self) -> list[str]:
        """The tables that hold its rows."""
        if self.is_partitioned:
            return [f"{self}_low", f"{self}_high"]
        return [self.name, f"{self}_child"] if self.has_child else [self.name]

    @property
    def command(self) -> str:
        return f"""UPDATE {self} SET score = (score * 2 + step) % 10 FROM batch
            WHERE {self}.id = batch.id RETURNING batch.n, {", ".join(FIELDS)}"""

    def create(self) -> str:
        """With its index, a statement that changes all rows of one `ref` meets them by id. So
        their triggers fire in the same order in the twin, wherever the rows lie."""
        sql = f"""CREATE TABLE {self} (id int PRIMARY KEY, ref int,
            score int NOT NULL DEFAULT 1 CHECK (score >= 0), note text, version int)"""
        if self.is_partitioned:
            sql += f""" PARTITION BY RANGE (id);
            CREATE TABLE {self}_low PARTITION OF {self} FOR VALUES FROM (MINVALUE) TO (4);
            CREATE TABLE {self}_high PARTITION OF {self} FOR VALUES FROM (4) TO (MAXVALUE)"""
        if self.has_child:
            sql += f"""; CREATE TABLE {self}_child (PRIMARY KEY (id)) INHERITS ({self});
            CREATE INDEX ON {self}_child (ref, id);
            INSERT INTO {self}_child (id) SELECT generate_series(1, 4)"""
        for store in self.stores:  # a table that is known to be empty would be scanned
            sql += f"; ALTER TABLE {store} SET (autovacuum_enabled = off)"
        return f"{sql}; CREATE INDEX ON {self} (ref, id);"

    def request(self, op: str, clock: int, random: Random) -> Request:
        """Versions fall near `clock`, so that some win and some lose."""
        fields: Row = {}
        if op != "delete":
            values: Row = {
                "ref": random.choice([None, *KEYS[:3], *KEYS]),
                "score": -1 if random.random() < 0.03 else random.randrange(10),
                "note": random.choice([None, "ann", "bob"]),
            }
            names = list(values) if random.random() < 0.7 else [random.choice(list(values))]
            fields = {name: values[name] for name in names}
        expected = None
        if self.is_versioned and (op != "delete" or random.random() < 0.3):
            fields["version"] = clock + random.randrange(4)
        if self.is_versioned and op != "insert" and random.random() < 0.1:
            expected = clock + random.randrange(-1, 3)
        return Request(self, op, random.choice(KEYS), fields, expected)

    def command_request(self, random: Random) -> Request:
        return Request(self, COMMAND, random.choice(KEYS), {"step": random.randrange(10)})
