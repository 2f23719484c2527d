"""What the groups are built from."""

from collections.abc import Mapping

from . import ceiling, pgbench
from .model import Cell, Contender, Figure, Group, Kind, Target, Work
from .pipelines import Pipeline
from .servers import Load, carpoold, served

KINDS: tuple[Kind, ...] = ("read", "write")
WORK: Mapping[Kind, Work] = {"read": Work.READ, "write": Work.WRITE}
DIRECT_CLIENTS_PER_CORE = {"read": (1, 2, 4, 8, 16), "write": (4, 8, 16, 32)}

# The groups that share these share their trials too.
CEILING = {kind: Contender(f"ceiling {kind}s", ceiling.setups(kind), WORK[kind]) for kind in KINDS}
DIRECT = {
    kind: Contender(
        f"direct {kind}s", pgbench.at_client_counts(kind, DIRECT_CLIENTS_PER_CORE[kind]), WORK[kind]
    )
    for kind in KINDS
}


def on_prices(name: str, load: Load, work: Work = Work.READ) -> Contender:
    return Contender(name, served(carpoold(), load), work)


def custom(name: str, pipeline: Pipeline, load: Load, work: Work) -> Contender:
    table = str(pipeline.get("table", "product_prices"))
    return Contender(name, served(carpoold(pipeline), load), work, table)


def beside(yardstick: Contender, *others: Contender, goal: float | None = None) -> Group:
    return Group([yardstick, *others], [Target(other, yardstick, goal) for other in others])


def matrix_row(
    matrix: str,
    row: str,
    columns: Mapping[str, Contender],
    figure: Figure = "rate",
    goal: float | None = None,
) -> Group:
    """The first column is the yardstick of the others."""
    (head, yardstick), *others = columns.items()
    targets = [
        Target(yardstick, None, None, figure, cell=Cell(matrix, row, head)),
        *(
            Target(each, yardstick, goal, figure, cell=Cell(matrix, row, column))
            for column, each in others
        ),
    ]
    return Group(list(columns.values()), targets)


def joined(*groups: Group) -> Group:
    return Group(
        list(dict.fromkeys(contender for group in groups for contender in group.contenders)),
        [target for group in groups for target in group.targets],
    )
