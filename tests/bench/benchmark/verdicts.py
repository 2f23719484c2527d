"""Holds results against their targets."""

from collections.abc import Iterable
from dataclasses import dataclass

from .model import Contender, Figure, Outcome, Target


@dataclass(frozen=True)
class Verdict:
    target: Target
    value: float | None  # None if a run that it rests on is void

    @property
    def margin(self) -> float:
        """At least 1 if the goal is met."""
        if self.value is None or self.target.goal is None:
            return 0
        if self.target.figure == "rate":
            return self.value / self.target.goal
        return self.target.goal / self.value if self.value > 0 else float("inf")


def _value(target: Target, outcome: Outcome) -> float | None:
    def ratio(ours: Contender, theirs: Contender, figure: Figure | None = None) -> float | None:
        above = outcome.figure(ours.name, target.figure)
        below = outcome.figure(theirs.name, figure or target.figure)
        return above / below if above is not None and below else None

    if target.yardstick is None:
        return outcome.figure(target.contender.name, target.figure)
    value = ratio(target.contender, target.yardstick, target.yardstick_figure)
    if target.peers is not None:
        of_peers = ratio(*target.peers)
        return value / of_peers if value and of_peers else None
    if target.reads_yardstick is not None:
        share, to_reads = (
            target.contender.write_share,
            ratio(target.contender, target.reads_yardstick),
        )
        return share * value + (1 - share) * to_reads if value and to_reads else None
    return value


def verdicts(targets: Iterable[Target], outcome: Outcome) -> list[Verdict]:
    """Leaves out the targets whose contenders did not run."""

    def has_run(target: Target) -> bool:
        sides = (target.contender, target.yardstick, target.reads_yardstick, *(target.peers or ()))
        return all(side is None or side.name in outcome.results for side in sides)

    return [Verdict(target, _value(target, outcome)) for target in targets if has_run(target)]
