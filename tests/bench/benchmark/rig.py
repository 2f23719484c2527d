"""What every contender is given."""

from dataclasses import dataclass, field
from pathlib import Path

from .postgres import Postgres


@dataclass(frozen=True)
class Rig:
    binaries: Path
    scratch: Path  # private, and removed at the end
    postgres: Postgres
    rows: int
    attach: str | None  # a command to run beside carpoold while it is timed
    may_checkpoint: bool = False  # between runs: no table that lasts would pay in full-page writes
    winners: dict[object, str] = field(default_factory=dict)  # of the trials held so far
