"""Numbers and tables, as the reports spell them."""

from collections.abc import Iterable, Sequence


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}".rstrip(".")


def short(value: float | None) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value is not None and value >= size:
            return number(value / size) + suffix
    return number(value)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(heads, *rows, strict=True) if any(column[1:])]
    lines = zip(*([head, "---", *cells] for head, *cells in columns), strict=True)
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
