"""Reads the JSON line that `carpool bench`, and the programs that share its loop, print."""

import json

from .model import Sample
from .process import Failure


def sample_from(output: str) -> Sample:
    """Every key exists, so here a miss is an error too."""
    lines = [line for line in output.splitlines() if line.startswith("{")]
    if not lines:
        raise Failure(f"the load generator gave no report\n{output[-4000:]}")
    report = json.loads(lines[-1])
    statuses = report["statuses"]
    successes = statuses.get("OK", 0) + statuses.get("STALE", 0)
    return Sample(
        rate=successes / report["seconds"],
        p50_us=report["p50_us"],
        p99_us=report["p99_us"],
        p999_us=report.get("p999_us"),
        successes=successes,
        stale=statuses.get("STALE", 0),
        errors=report["operations"] - successes,
        invalid=statuses.get("INVALID", 0),
    )
