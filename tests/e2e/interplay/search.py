"""Looks for a one-at-a-time order that explains what Carpool answered and stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from doors.door import Result

from interplay.tables import Request
from interplay.twin import State, Twin


@dataclass(frozen=True, eq=False)
class Answered:
    call: int  # requests that were sent in one list have the same number
    request: Request
    returning: bool
    result: Result

    def __str__(self) -> str:
        returning = " returning" if self.returning else ""
        return f"call {self.call}: {self.request}{returning} -> {self.result}"


def may_go_next(waiting: Sequence[Answered]) -> list[Answered]:
    """Of each list's writes to one key, the first."""
    firsts: dict[tuple[int, int], Answered] = {}
    for one in waiting:
        firsts.setdefault((one.call, one.request.key), one)
    return list(firsts.values())


def order_exists(twin: Twin, before: State, answered: Sequence[Answered], after: State) -> bool:
    """Tries every order, the given one first. It leaves one at the first answer that differs, or
    the first row of history that Carpool's database lacks, since history only grows."""
    history = Counter(after[0])
    dead_ends: set[tuple[State, tuple[Answered, ...]]] = set()

    def can_finish(state: State, waiting: tuple[Answered, ...]) -> bool:
        if not waiting:
            return state == after
        if (state, waiting) in dead_ends or not Counter(state[0]) <= history:
            return False
        for one in may_go_next(waiting):
            answer, next_state = twin.run(state, one.request, one.returning)
            others = tuple(other for other in waiting if other is not one)
            if answer.allows(one.result) and can_finish(next_state, others):
                return True
        dead_ends.add((state, waiting))
        return False

    return can_finish(before, tuple(answered))
