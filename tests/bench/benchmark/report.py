"""The results as Markdown: the goals first, then a matrix for each sweep."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from .details import COLUMNS
from .groups import GROUPS
from .headline import HEADLINE
from .markdown import number, short, table
from .model import Figure, Outcome, Outcomes, Target
from .verdicts import Verdict, verdicts

PERCENTILES: tuple[Figure, ...] = ("p50_us", "p99_us", "p999_us")
KEPT_UP = 0.9  # of the offered rate; the wait for the last answers takes some

ENGINE_ROWS = (
    ("reads", "shared memory reads"),
    ("reads", "gRPC stream reads"),
    ("http", "HTTP reads"),
    ("writes", "shared memory writes"),
    ("writes", "gRPC stream writes"),
    ("http", "HTTP writes"),
    ("cached", "shared memory hits"),
)


def _name(target: Target) -> str:
    parts = [
        target.contender.name,
        f" ÷ {target.yardstick.name}" if target.yardstick else "",
        f", {COLUMNS[target.figure]}" if target.figure != "rate" else "",
        f" ÷ {COLUMNS[target.yardstick_figure]}" if target.yardstick_figure else "",
    ]
    return "".join(parts)


def judged(verdict: Verdict) -> list[str]:
    """What was measured, the goal, and how the two compare."""
    target = verdict.target
    unit = "×" if target.yardstick else ""
    bound = "≥" if target.figure == "rate" else "≤"
    goal = "" if target.goal is None else f"{bound} {target.goal:,g}{unit}"
    if verdict.value is None:
        return ["", goal, "**void**"]
    word = "met" if verdict.margin >= 1 else "**missed**"
    return [number(verdict.value) + unit, goal, goal and word]


def _sides(target: Target, outcome: Outcome) -> str:
    if target.yardstick is None:
        return ""
    ours = outcome.figure(target.contender.name, target.figure)
    theirs = outcome.figure(target.yardstick.name, target.yardstick_figure or target.figure)
    return f"{short(ours)} ÷ {short(theirs)}" if ours and theirs else ""


def _goals_table(outcomes: Outcomes, groups: Iterable[str]) -> str:
    rows = [
        [group, _name(each.target), _sides(each.target, outcomes[group]), *judged(each)]
        for group in groups
        for each in verdicts(GROUPS[group].targets, outcomes[group])
        if each.target.cell is None and each.target.peers is None
    ]
    return table(["group", "target", "figures", "measured", "goal", "verdict"], rows)


def _tenfold_rows(outcomes: Outcomes) -> Iterator[list[str]]:
    for group, outcome in outcomes.items():
        if steps := verdicts([each for each in GROUPS[group].targets if each.peers], outcome):
            worst = min(steps, key=lambda each: each.margin)
            [plain] = verdicts([replace(worst.target, peers=None)], outcome)
            met = f"{sum(each.margin >= 1 for each in steps)} of {len(steps)}"
            yield [
                group,
                met,
                f"to {worst.target.contender.name}",
                judged(plain)[0],
                *judged(worst),
            ]


def _tenfold_table(outcomes: Outcomes) -> str:
    heads = [
        "group",
        "steps met",
        "worst step",
        "plain",
        "relative to the ceiling",
        "goal",
        "verdict",
    ]
    return table(heads, _tenfold_rows(outcomes))


def _paced_text(name: str, outcome: Outcome) -> str:
    offered, rate = outcome.figure(name, "offered") or 0, outcome.figure(name, "rate") or 0
    waits = " / ".join(number(outcome.figure(name, each)) for each in PERCENTILES)
    behind = "" if rate >= KEPT_UP * offered else f", **served {short(rate)}**"
    return f"{short(offered)}: {waits}{behind}"


def _cell_text(verdict: Verdict, outcome: Outcome) -> str:
    target = verdict.target
    if verdict.value is None:
        return "**void**"
    if target.figure == "offered":
        return _paced_text(target.contender.name, outcome)
    spell = short if target.figure == "rate" else number
    text = spell(outcome.figure(target.contender.name, target.figure))
    if target.yardstick is None:
        return text
    missed = f", **under {target.goal:g}×**" if target.goal and verdict.margin < 1 else ""
    return f"{text} ({verdict.value:.2f}×{missed})"


def _matrix(cells: dict[tuple[str, str], str]) -> str:
    """Of the cells by row and column. Writes stand right of reads."""
    rows = dict.fromkeys(row for row, _ in cells)
    columns = sorted(
        dict.fromkeys(column for _, column in cells), key=lambda each: each.endswith("writes")
    )
    lines = [[row, *(cells.get((row, column), "") for column in columns)] for row in rows]
    return table(["", *columns], lines)


def _matrices(outcomes: Outcomes) -> dict[str, str]:
    matrices: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for group, outcome in outcomes.items():
        for each in verdicts(GROUPS[group].targets, outcome):
            if cell := each.target.cell:
                matrices[cell.matrix][cell.row, cell.column] = _cell_text(each, outcome)
    return {title: _matrix(cells) for title, cells in matrices.items()}


def _engine_rows(outcomes: Outcomes) -> Iterator[list[str]]:
    for group, name in ENGINE_ROWS:
        if group in outcomes and (engine := outcomes[group].figure(name, "engine_ns")):
            postgres = outcomes[group].figure(name, "postgres_ns")
            cores = postgres and postgres / engine
            yield [name, *map(number, (engine, postgres, round(1e9 / engine, -4), cores))]


def _engine_table(outcomes: Outcomes) -> str:
    heads = [
        "work",
        "engine ns",
        "PostgreSQL ns",
        "engine's limit a second",
        "PostgreSQL's cores then",
    ]
    return table(heads, _engine_rows(outcomes))


def _conditions(outcomes: Outcomes) -> Iterator[str]:
    [(usual, _)] = Counter(each.conditions for each in outcomes.values()).most_common(1)
    yield usual
    yield from (
        f"For {group}: {each.conditions}"
        for group, each in outcomes.items()
        if each.conditions != usual
    )
    results = [result for each in outcomes.values() for result in each.results.values()]
    if spreads := [result.spread for result in results if result.spread is not None]:
        spread = statistics.median(spreads)
        yield f"A contender's fastest and slowest rounds typically differ by {spread:.0%}."


def _void_table(outcomes: Outcomes) -> str:
    rows = [
        [group, name, "; ".join(result.flaws)]
        for group, outcome in outcomes.items()
        for name, result in outcome.results.items()
        if result.flaws
    ]
    return table(["group", "contender", "why"], rows)


def report(outcomes: Outcomes) -> str:
    ordered = {group: outcomes[group] for group in GROUPS if group in outcomes}
    sections = {
        "Void runs": _void_table(ordered),
        "Main goals": _goals_table(ordered, [group for group in ordered if group in HEADLINE]),
        "Other goals": _goals_table(ordered, [group for group in ordered if group not in HEADLINE]),
        "Growth in cost for each unit, at ten times the size": _tenfold_table(ordered),
        **_matrices(ordered),
        "CPU time for each item": _engine_table(ordered),
    }
    tables = (f"### {head}\n\n{text}" for head, text in sections.items() if text)
    return "\n\n".join(["\n".join(_conditions(outcomes)), *tables])
