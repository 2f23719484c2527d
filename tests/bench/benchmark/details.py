"""Every figure of every contender, for those who look into a result."""

from collections.abc import Mapping

from .markdown import number, table
from .model import Figure, Outcome, Outcomes, Result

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
    "growth": "growth ÷ max_size",
}


def _row(name: str, result: Result) -> list[str]:
    errors = sum(sample.errors for sample in result.samples)
    return [
        f"{name} ({result.setup})" if result.setup else name,
        *(number(result.median(figure)) for figure in COLUMNS),
        "" if result.spread is None else f"{result.spread:.0%}",
        f"{errors:,}" if errors else "",
        "; ".join(result.flaws),
    ]


def _table(outcome: Outcome) -> str:
    heads = ["contender", *COLUMNS.values(), "spread", "errors", "void"]
    return table(heads, [_row(name, result) for name, result in outcome.results.items()])


def details(outcomes: Outcomes) -> str:
    return "\n\n".join(f"### {group}\n\n{_table(each)}" for group, each in outcomes.items())
