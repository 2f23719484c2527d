"""The results as Markdown."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from .model import Contender, Figure, Result, Target

Results = Mapping[Contender, Result]

COLUMNS: Mapping[Figure, str] = {
    "rate": "per second",
    "p50_us": "p50 µs",
    "p99_us": "p99 µs",
    "p999_us": "p99.9 µs",
    "offered": "offered",
    "engine_ns": "engine ns",
    "postgres_ns": "PostgreSQL ns",
    "relay_ns": "relay ns",
    "resident_mib": "resident MiB",
    "cpu_percent": "CPU %",
    "written_percent": "rows written %",
}

NAMES: Mapping[Figure, str] = {**COLUMNS, "unit_ns": "cost per unit", "growth": "growth ÷ max_size"}


def _values(result: Result, figure: Figure) -> list[float]:
    values = [getattr(sample, figure) for sample in result.samples]
    return [value for value in values if value is not None]


def _median(result: Result, figure: Figure) -> float | None:
    values = _values(result, figure)
    return statistics.median(values) if values else None


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _spread(result: Result) -> str:
    rates, median = _values(result, "rate"), _median(result, "rate")
    return f"{(max(rates) - min(rates)) / median:.0%}" if median and len(rates) > 1 else ""


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _contender_row(group: str, contender: Contender, result: Result) -> list[str]:
    name = f"{contender.name} ({result.setup})" if result.setup else contender.name
    if result.flaws:
        name += f" **VOID: {'; '.join(result.flaws)}**"
    rate, *others = [_number(_median(result, figure)) for figure in COLUMNS]
    errors = sum(sample.errors for sample in result.samples)
    return [group, name, rate, _spread(result), *others, f"{errors:,}"]


def contenders_table(groups: Mapping[str, Results]) -> str:
    rate, *others = COLUMNS.values()
    rows = [
        _contender_row(group, contender, result)
        for group, results in groups.items()
        for contender, result in results.items()
    ]
    return _table(["group", "contender", rate, "spread", *others, "errors"], rows)


def _measured(target: Target, results: Results) -> float | None:
    """None if either side's run is void."""
    sides = [results[side] for side in (target.contender, target.yardstick) if side is not None]
    if any(side.flaws for side in sides):
        return None
    value = _median(sides[0], target.figure)
    yardstick = [_median(side, target.yardstick_figure or target.figure) for side in sides[1:]]
    if value is None or not yardstick:
        return value
    return value / yardstick[0] if yardstick[0] else None


def _verdict(target: Target, value: float | None) -> str:
    if value is None:
        return "**void**"
    if target.goal is None:
        return ""
    is_met = value >= target.goal if target.figure == "rate" else value <= target.goal
    return "met" if is_met else "**missed**"


def _three_digits(value: float) -> str:
    return _number(value) if value >= 100 else f"{value:#.3g}".rstrip(".")


def _target_row(group: str, target: Target, results: Results) -> list[str]:
    what, unit = target.contender.name, ""
    if target.yardstick is not None:
        what, unit = f"{what} ÷ {target.yardstick.name}", "×"
    if target.figure != "rate":
        what += f", {NAMES[target.figure]}"
    if target.yardstick_figure is not None:
        what += f" ÷ {NAMES[target.yardstick_figure]}"
    value = _measured(target, results)
    if target.reads_yardstick is not None:
        what += " and reads in turn"
        share = target.contender.write_share
        theirs = _measured(Target(target.contender, target.reads_yardstick, None), results)
        value = share * value + (1 - share) * theirs if value and theirs else None
    if target.peers is not None:
        what += ", relative to the ceiling"
        theirs = _measured(Target(*target.peers, None, target.figure), results)
        value = value / theirs if value and theirs else None
    measured = "" if value is None else _three_digits(value) + unit
    bound = "≥" if target.figure == "rate" else "≤"
    goal = "" if target.goal is None else f"{bound} {target.goal:,g}{unit}"
    return [group, what, measured, goal, _verdict(target, value)]


def targets_table(groups: Mapping[str, Results], targets: Mapping[str, Sequence[Target]]) -> str:
    """Leaves out the targets whose contenders did not run."""
    rows = [
        _target_row(group, target, results)
        for group, results in groups.items()
        for target in targets[group]
        if {target.contender, target.yardstick, target.reads_yardstick, *(target.peers or ())}
        <= {None, *results}
    ]
    return _table(["group", "target", "measured", "goal", "verdict"], rows)
