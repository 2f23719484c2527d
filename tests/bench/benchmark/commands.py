"""`carpool get` and `carpool put` beside psql. A command is timed whole, with its start-up."""

import random
import time
from collections.abc import Callable

from .model import Door, Kind, Measure, Sample, Timing
from .process import Command, Failure, output_of
from .rig import Rig
from .servers import PIPELINE, Load, Server

# \copy cannot upsert, so its rows pass through a temporary table.
_COPY = [
    "CREATE TEMPORARY TABLE incoming (product_id bigint, version bigint, price numeric)",
    r"\copy incoming FROM pstdin",
    "INSERT INTO product_prices AS t SELECT *, now() FROM incoming ORDER BY product_id"
    " ON CONFLICT (product_id) DO UPDATE"
    " SET version = excluded.version, price = excluded.price, updated_at = now()"
    " WHERE t.version < excluded.version",
]
_SELECT = "SELECT price FROM product_prices WHERE product_id = ANY('{%s}')"

Run = Callable[[list[int]], tuple[Command, str]]  # from the keys, a command and its input


def _rows(template: str, keys: list[int]) -> str:
    version = time.time_ns() // 1000
    return "".join(template % (key, version) for key in keys)


def _repeated(rig: Rig, kind: Kind, run: Run, length: int, seconds: float) -> Sample:
    """Making the input is not timed."""
    path, end = rig.scratch / "input", time.monotonic() + seconds
    items, busy_seconds = 0, 0.0
    while time.monotonic() < end:
        keys = random.sample(range(1, rig.rows + 1), min(length, rig.rows))
        command, text = run(keys)
        path.write_text(text)
        with path.open() as source:
            started = time.monotonic()
            output = output_of(command, stdin=source)
            busy_seconds += time.monotonic() - started
        if kind == "read" and output.count(".") != len(keys):
            raise Failure(f"not every key has its price\n{output[-400:]}")
        items += len(keys)
    return Sample(items / busy_seconds, successes=items)


def carpool(door: Door, kind: Kind, length: int) -> Load:
    def load(rig: Rig, server: Server, seconds: float) -> Sample:
        program = [rig.binaries / "carpool", f"--{door}", server.address(door)]

        def run(keys: list[int]) -> tuple[Command, str]:
            if kind == "read":
                return [*program, "get", PIPELINE, *map(str, keys)], ""
            line = '{"productId":%d,"version":%d,"price":17.90}\n'
            return [*program, "put", PIPELINE], _rows(line, keys)

        return _repeated(rig, kind, run, length, seconds)

    return load


def psql(kind: Kind, length: int) -> Measure:
    def measure(rig: Rig, timing: Timing) -> Sample:
        def run(keys: list[int]) -> tuple[Command, str]:
            if kind == "read":
                return rig.postgres.psql_command, _SELECT % ",".join(map(str, keys))
            steps = [f"--command={step}" for step in _COPY]
            command = [*rig.postgres.psql_command, "--single-transaction", *steps]
            return command, _rows("%d\t%d\t17.90\n", keys)

        return _repeated(rig, kind, run, length, timing.seconds)

    return measure
