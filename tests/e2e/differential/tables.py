"""Random tables, and random writes to them."""

import json
from dataclasses import dataclass
from random import Random

from doors.door import Write

from differential.values import KEY_TYPES, TYPES, Sample, Type, sample

OPS = ["upsert"] * 4 + ["upsert_replace", "insert", "merge", "merge", "replace", "delete"]
COLUMN_NAMES = ["a", "n", "b", "Mixed Case", "select", 'quo"te', "it's", "é", "$1", "t.x"]
EXACT_KEY_TYPES = ["integer", "bigint", "text", "bytea", "uuid"]
VERSION = Type("bigint", int, [])


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    not_null: bool = False
    has_default: bool = False

    def definition(self) -> str:
        parts = [quoted(self.name), self.type.sql, self.type.constraint.format(quoted(self.name))]
        # A null sent to a NOT NULL json column is JSON's, which a twin's NULL is not.
        if self.not_null and not self.type.sql.startswith("json"):
            parts.append("NOT NULL")
        if self.has_default:
            parts.append(f"DEFAULT $${sample(self.type.good[0]).literal}$$")
        return " ".join(parts)


@dataclass
class Operation:
    op: str
    number: int  # stands for the key, however that is spelled
    key: dict[str, Sample]
    fields: dict[str, Sample]
    version: int | None = None
    expected_version: int | None = None
    unparsable: bool = False
    unfit: bool = False

    def write(self) -> Write:
        fields = {name: value.sent for name, value in (self.key | self.fields).items()}
        return Write(fields, self.op, self.expected_version)


class Table:
    """The shape of a served table and of its twin, and the pipeline that serves it."""

    def __init__(self, name: str, random: Random, exact_keys: bool = False) -> None:
        self.name, self.twin = name, f"{name}_twin"
        allowed = EXACT_KEY_TYPES if exact_keys else list(KEY_TYPES)
        key_types = random.choices(allowed, k=random.choice([1, 1, 2, 3]))
        self.key = {f"k{n}": sql for n, sql in enumerate(key_types)}
        self.columns = [
            Column(column, random.choice(TYPES), random.random() < 0.1, random.random() < 0.4)
            for column in random.sample(COLUMN_NAMES, random.randint(1, 7))
        ]
        self.versioned = random.random() < 0.5
        self.stored = self.columns + [Column("version", VERSION)] * self.versioned
        self.partitioned = random.random() < 0.2
        self.unique = random.choice(["PRIMARY KEY", "PRIMARY KEY", "UNIQUE"])
        self.settings: dict[str, object] = {
            "table": name,
            "key": list(self.key),
            "batch_size": random.choice([7, 64, 1024, 1024]),
            "max_concurrency": random.choice([1, 2, 4]),
            "capacity": random.choice([1024, 65536]),
            "timeout": "10m",
        }
        if self.versioned:
            self.settings["version"] = "version"
        if random.random() < 0.25:
            self.settings |= {"partition_by": ["k0"], "partitions": 3, "max_delay": "1ms"}

    def config(self) -> str:
        return f"pipelines:\n  {self.name}: {json.dumps(self.settings)}"

    def create(self, name: str) -> str:
        parts = [f"{part} {sql} NOT NULL" for part, sql in self.key.items()]
        parts += [column.definition() for column in self.stored]
        parts.append(f"{self.unique} ({', '.join(self.key)})")
        table = f"CREATE TABLE {name} ({', '.join(parts)})"
        if not self.partitioned:
            return table
        leaf = "CREATE TABLE {0}_{1} PARTITION OF {0} FOR VALUES WITH (MODULUS 2, REMAINDER {1})"
        return f"{table} PARTITION BY HASH (k0); {leaf.format(name, 0)}; {leaf.format(name, 1)}"

    def spell_key(self, number: int, random: Random) -> dict[str, Sample]:
        """The last part tells keys apart; the parts before it are shared by many."""
        numbers = [number % 3, number % 2][: len(self.key) - 1] + [number]
        return {
            part: sample(KEY_TYPES[sql](n, random))
            for (part, sql), n in zip(self.key.items(), numbers, strict=True)
        }

    def sound_operation(self, op: str, number: int, version: int, random: Random) -> Operation:
        """Has every field, and breaks no constraint."""
        fields = {c.name: sample(random.choice(c.type.good[:2])) for c in self.columns}
        operation = Operation(op, number, self.spell_key(number, random), fields)
        if self.versioned:
            operation.version = version
            fields["version"] = sample(version)
        return operation

    def operation(self, number: int, clock: int, random: Random) -> Operation:
        """Versions fall near `clock`, so that some win and some lose."""
        operation = Operation(random.choice(OPS), number, self.spell_key(number, random), {})
        if operation.op != "delete":
            everything = random.random() < 0.6
            for column in self.columns:
                if everything or random.random() < 0.5:
                    operation.fields[column.name] = choose_value(column.type, operation, random)
        if self.versioned and random.random() < (0.3 if operation.op == "delete" else 0.99):
            operation.version = clock + random.randrange(4)
            operation.fields["version"] = sample(operation.version)
        if self.versioned and random.random() < 0.15:
            operation.expected_version = clock + random.randrange(-1, 3)
        return operation


def choose_value(kind: Type, operation: Operation, random: Random) -> Sample:
    luck = random.random()
    if luck < 0.005 and kind.unparsable:
        operation.unparsable = True
        return sample(random.choice(kind.unparsable))
    if luck < 0.02 and kind.unfit:
        operation.unfit = True
        return sample(random.choice(kind.unfit))
    return sample(None if luck > 0.92 else random.choice(kind.good))
