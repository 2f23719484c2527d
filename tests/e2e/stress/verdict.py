"""A measurement beside its bound."""

from collections.abc import Iterable
from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Verdict:
    text: str
    holds: bool
    is_timed: bool = False  # it means nothing on a busy machine or under sanitizers


def announce(verdicts: Iterable[Verdict]) -> bool:
    """Prints them as they come. True if all hold."""
    all_hold = True
    for verdict in verdicts:
        print("ok    " if verdict.holds else "FAILED", verdict.text, flush=True)
        all_hold &= verdict.holds
    return all_hold
