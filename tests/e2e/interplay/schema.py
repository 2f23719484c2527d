"""A random schema: a few tables, some kinds of interplay among them, and their pipelines."""

import json
from collections.abc import Mapping, Sequence
from random import Random

from interplay.kinds import KINDS
from interplay.tables import OPS, PRELUDE, ROLE, Request, Table

# These change the shape of a table, which the other kinds must know.
SHAPES = ("inheritance", "partition_trigger")


Placement = tuple[str, Table, Table]  # a kind, its table, and the other table


class Schema:
    def __init__(self, tables: list[Table], placed: Sequence[Placement], random: Random) -> None:
        self.tables = tables
        additions = [
            f"-- {kind}\n{KINDS[kind](table, other, random)}"
            for kind, table, other in sorted(placed, key=lambda one: one[0] not in SHAPES)
        ]
        self.sql = "\n".join(
            [
                "DROP SCHEMA public CASCADE; CREATE SCHEMA public;",
                PRELUDE,
                *(table.create() for table in self.tables),
                *additions,
                f"GRANT USAGE ON SCHEMA public TO {ROLE};",
                f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {ROLE};",
            ]
        )

    @property
    def stores(self) -> list[str]:
        """Every table that holds rows."""
        return ["history", *(store for table in self.tables for store in table.stores)]

    def config(self, settings: Mapping[str, object]) -> str:
        """A table with rules has no command, since PostgreSQL cannot rewrite one with a WITH."""
        pipelines: dict[str, dict[str, object]] = {}
        for table in self.tables:
            pipelines[table.name] = {"table": table.name, **settings}
            if table.is_versioned:
                pipelines[table.name]["version"] = "version"
            if not table.has_rules:
                params = {"id": "integer", "step": "integer"}
                command = {"command": table.command, "params": params, "key": ["id"]}
                pipelines[f"{table}_command"] = {**command, **settings}
        return f"pipelines: {json.dumps(pipelines)}"

    def requests(self, count: int, clock: int, random: Random) -> list[Request]:
        """One caller's list. Some have a single op, as that is where the most could be merged."""
        table = random.choice([self.tables[0], *self.tables])
        if not table.has_rules and random.random() < 0.1:
            return [table.command_request(random) for _ in range(count)]
        ops = [random.choice(OPS)] if random.random() < 0.3 else OPS
        return [table.request(random.choice(ops), clock, random) for _ in range(count)]


def random_schema(kind: str, random: Random) -> Schema:
    """Has this kind on its first table, and up to three more kinds anywhere."""
    tables = [
        Table(name, random.random() < 0.3) for name in random.choice(["a", "ab", "ab", "abc"])
    ]
    placed = [(kind, tables[0], random.choice(tables))]
    for another in random.sample(list(KINDS), random.randrange(4)):
        placed.append((another, random.choice(tables), random.choice(tables)))
    return Schema(tables, placed, random)
