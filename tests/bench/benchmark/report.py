"""The results as Markdown: the goals first, then each group in full."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .groups import GROUPS
from .headline import HEADLINE
from .model import Figure, Outcome, Result, Target
from .verdicts import Verdict, verdicts

Outcomes = Mapping[str, Outcome]

COLUMNS: Mapping[Figure, str] = {
    "offered": "offered",
    "rate": "per second",
    "p50_us": "p50 µs",
    "p99_us": "p99 µs",
    "p999_us": "p99.9 µs",
    "engine_ns": "engine ns",
    "postgres_ns": "PostgreSQL ns",
    "relay_ns": "relay ns",
    "resident_mib": "resident MiB",
    "cpu_percent": "CPU %",
    "written_percent": "rows written %",
}
NAMES: Mapping[Figure, str] = {**COLUMNS, "unit_ns": "cost per unit", "growth": "growth ÷ max_size"}

ENGINE_ROWS = (
    ("reads", "shared memory reads"),
    ("reads", "gRPC stream reads"),
    ("http", "HTTP reads"),
    ("writes", "shared memory writes"),
    ("writes", "gRPC stream writes"),
    ("http", "HTTP writes"),
    ("cached", "shared memory hits"),
)


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(heads, *rows, strict=True) if any(column[1:])]
    lines = zip(*([head, "---", *cells] for head, *cells in columns), strict=True)
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _against(target: Target) -> str:
    """What follows the contender's name in the name of the target."""
    parts = [
        f" ÷ {target.yardstick.name}" if target.yardstick else "",
        " and reads in turn" if target.reads_yardstick else "",
        f", {NAMES[target.figure]}" if target.figure != "rate" else "",
        f" ÷ {NAMES[target.yardstick_figure]}" if target.yardstick_figure else "",
        " relative to the ceiling's" if target.peers else "",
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


def _goal_rows(group: str, outcome: Outcome) -> Iterator[list[str]]:
    """All of a headline group's goals, and the worst of any other's."""
    goals = verdicts([each for each in GROUPS[group].targets if each.goal is not None], outcome)
    if group not in HEADLINE and len(goals) > 1:
        group += f": worst of {len(goals)}, {sum(each.margin >= 1 for each in goals)} met"
        goals = [min(goals, key=lambda each: each.margin)]
    for each in goals:
        yield [group, each.target.contender.name + _against(each.target), *judged(each)]


def _goals_table(outcomes: Outcomes, groups: Iterable[str]) -> str:
    rows = [row for group in groups for row in _goal_rows(group, outcomes[group])]
    return _table(["group", "target", "measured", "goal", "verdict"], rows)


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
    return _table(heads, _engine_rows(outcomes))


def _spread(result: Result) -> str:
    rates, median = result.values("rate"), result.median("rate")
    return f"{(max(rates) - min(rates)) / median:.0%}" if median and len(rates) > 1 else ""


def _comparison(verdict: Verdict) -> str:
    measured, goal, word = judged(verdict)
    text = f"{_against(verdict.target).lstrip(', ')}: {measured or word}"
    return f"{text} ({goal}: {word})" if goal and measured else text


def _group_table(group: str, outcome: Outcome) -> str:
    judgements = verdicts(GROUPS[group].targets, outcome)
    is_paced = any(result.values("offered") for result in outcome.results.values())
    figures = [figure for figure in COLUMNS if figure != "p999_us" or is_paced]

    def row(name: str, result: Result) -> list[str]:
        setup = result.setup and f" ({result.setup})"
        void = f" **VOID: {'; '.join(result.flaws)}**" if result.flaws else ""
        own = [each for each in judgements if each.target.contender.name == name]
        errors = sum(sample.errors for sample in result.samples)
        return [
            *(name + setup + void, "<br>".join(map(_comparison, own))),
            *(number(result.median(figure)) for figure in figures),
            *(_spread(result), f"{errors:,}" if errors else ""),
        ]

    heads = ["contender", "compared", *(COLUMNS[figure] for figure in figures), "spread", "errors"]
    return _table(heads, [row(name, result) for name, result in outcome.results.items()])


def report(outcomes: Outcomes) -> str:
    groups = [group for group in GROUPS if group in outcomes]
    [(usual, _)] = Counter(each.conditions for each in outcomes.values()).most_common(1)

    def folded(group: str) -> str:
        conditions = outcomes[group].conditions
        title = group if conditions == usual else f"{group}: {conditions}"
        table = _group_table(group, outcomes[group])
        return f"<details><summary>{title}</summary>\n\n{table}\n\n</details>"

    sections = {
        "Main goals": _goals_table(outcomes, [group for group in groups if group in HEADLINE]),
        "Other goals": _goals_table(outcomes, [group for group in groups if group not in HEADLINE]),
        "CPU time for each item": _engine_table(outcomes),
        "Every figure": "\n".join(map(folded, groups)),
    }
    return "\n\n".join(
        [usual, *(f"### {head}\n\n{text}" for head, text in sections.items() if text)]
    )
