"""Results in a file, from which the tables and the plot can be made again."""

import json
from dataclasses import asdict
from pathlib import Path

from .model import Outcome, Result, Sample
from .process import Failure


def load(path: Path) -> dict[str, Outcome]:
    if not path.exists():
        return {}
    try:
        return {
            group: Outcome(
                outcome["conditions"],
                {
                    name: Result(result["setup"], [Sample(**each) for each in result["samples"]])
                    for name, result in outcome["results"].items()
                },
            )
            for group, outcome in json.loads(path.read_text()).items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Failure(f"{path} does not hold this benchmark's results: {error!r}") from None


def update(path: Path, group: str, outcome: Outcome) -> None:
    """A group is replaced whole, so that every ratio comes from one run."""
    outcomes = load(path) | {group: outcome}
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(json.dumps({name: asdict(each) for name, each in outcomes.items()}))
    draft.replace(path)
