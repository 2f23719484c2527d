"""The README's plot, as SVG. It brings its own background, in the reader's light or dark."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

from .markdown import short
from .model import Figure, Outcomes


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    group: str
    bars: Mapping[str, str]  # each contender's label, and its name in the group
    figure: Figure = "rate"


def _bulk(kind: str) -> dict[str, str]:
    return {
        "Direct": f"direct {kind}s",
        "Carpool, gRPC stream": f"gRPC stream {kind}s",
        "Carpool, shared memory": f"shared memory {kind}s",
        "Ceiling": f"ceiling {kind}s",
    }


PANELS = (
    Panel("Reads", "rows a second", "reads", _bulk("read")),
    Panel("Durable writes", "rows a second", "writes", _bulk("write")),
    Panel(
        "HTTP, one key a request",
        "requests a second",
        "http",
        {
            "Go batcher, reads": "Go batcher reads",
            "Carpool, reads": "HTTP reads",
            "Go batcher, writes": "Go batcher writes",
            "Carpool, writes": "HTTP writes",
        },
    ),
    Panel(
        "Cached reads",
        "keys a second",
        "cached",
        {
            "Redis, pipelined": "Redis pipelined",
            "Carpool, HTTP": "HTTP hits",
            "Carpool, gRPC stream": "gRPC stream hits",
            "Carpool, shared memory": "shared memory hits",
        },
    ),
    Panel(
        "Reads by 16 callers",
        "rows a second",
        "in-flight",
        {
            "Direct": "direct reads × 16",
            "Carpool, HTTP": "HTTP reads × 16",
            "Carpool, gRPC stream": "gRPC stream reads × 16",
            "Carpool, shared memory": "shared memory reads × 16",
        },
    ),
    Panel(
        "A lone caller's read",
        "median µs, less is better",
        "one-caller",
        {
            "Direct": "direct",
            "Carpool, HTTP": "HTTP",
            "Carpool, gRPC stream": "gRPC stream",
            "Carpool, shared memory": "shared memory",
        },
        "p50_us",
    ),
)
LEGEND = (
    "Direct: pgbench, one prepared statement a row."
    " Ceiling: bare libpq, 1,024 sorted keys a statement, with no callers to serve.",
    "Go batcher: written for this one table, on pgx."
    " Carpool has its default settings. All share the machine with PostgreSQL.",
    "In the top row and from the cache, 4,096 single-key calls are in flight; over HTTP, 256.",
)
STYLE = """
svg { --page: #ffffff; --ink: #1f2328; --faint: #59636e; --ours: #0b6bcb; --peer: #9aa4af }
@media (prefers-color-scheme: dark) {
  svg { --page: #0d1117; --ink: #e6edf3; --faint: #9ba5b0; --ours: #4c9ffe; --peer: #5c6672 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-size: 15px; font-weight: 600 }
.note { font-size: 12px; font-weight: 400; fill: var(--faint) }
.page { fill: var(--page) }
.ours { fill: var(--ours) }
.peer { fill: var(--peer) }
"""
MARGIN, PANEL_WIDTH, PANEL_HEIGHT = 20, 440, 148
LABEL_WIDTH, LONGEST_BAR, BAR_PITCH, LINE_PITCH = 172, 195, 24, 18


def _panel(panel: Panel, outcomes: Outcomes) -> Iterator[str]:
    values = [outcomes[panel.group].figure(name, panel.figure) for name in panel.bars.values()]
    longest = max((value for value in values if value), default=1)
    yield f'<text class="title" y="14">{escape(panel.title)}'
    yield f'<tspan class="note" dx="6">{panel.unit}</tspan></text>'
    for place, (label, value) in enumerate(zip(panel.bars, values, strict=True)):
        y, width = 28 + place * BAR_PITCH, LONGEST_BAR * (value or 0) / longest
        colour = "ours" if label.startswith("Carpool") else "peer"
        yield f'<text x="{LABEL_WIDTH - 8}" y="{y + 13}" text-anchor="end">{label}</text>'
        yield f'<rect class="{colour}" x="{LABEL_WIDTH}" y="{y}" width="{width:.1f}" height="17"/>'
        text = short(value) if value else "no result"
        yield f'<text x="{LABEL_WIDTH + width + 6:.1f}" y="{y + 13}">{text}</text>'


def plot(outcomes: Outcomes) -> str | None:
    """Of the panels whose groups have run. None if there is none."""
    panels = [panel for panel in PANELS if panel.group in outcomes]
    if not panels:
        return None
    caption = [*LEGEND, *dict.fromkeys(outcomes[panel.group].conditions for panel in panels)]
    caption_top = MARGIN + PANEL_HEIGHT * ((len(panels) + 1) // 2)
    width, height = 2 * (MARGIN + PANEL_WIDTH), caption_top + LINE_PITCH * len(caption) + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">',
        f"<title>Carpool beside its peers</title><style>{STYLE}</style>",
        '<rect class="page" width="100%" height="100%" rx="8"/>',
    ]
    for place, panel in enumerate(panels):
        x, y = MARGIN + place % 2 * PANEL_WIDTH, MARGIN + place // 2 * PANEL_HEIGHT
        lines += [f'<g transform="translate({x} {y})">', *_panel(panel, outcomes), "</g>"]
    for place, line in enumerate(caption):
        y = caption_top + 12 + place * LINE_PITCH
        lines.append(f'<text class="note" x="{MARGIN}" y="{y}">{escape(line)}</text>')
    return "\n".join([*lines, "</svg>\n"])
