"""The benchmark's own judgement: which runs are void, and which goals are met."""

import json

import pytest
from benchmark.audit import flaws_of
from benchmark.load_report import sample_from
from benchmark.model import Contender, Result, Sample, Target, Work
from benchmark.report import contenders_table, targets_table

FAILED = "operations failed"
UNREAL = "too few writes changed a row"
UNPLANTED = "the rows refused were not the 1 in 1,000 planted"

RUNS = {
    "clean reads": (Work.READ, {"OK": 1000}, 0, []),
    "a read misses": (Work.READ, {"OK": 1000, "NOT_FOUND": 1}, 0, [FAILED]),
    "no answers": (Work.READ, {}, 0, ["nothing succeeded"]),
    "a few writes share a key": (Work.WRITE, {"OK": 995, "STALE": 5}, 995, []),
    "a write is refused": (Work.WRITE, {"OK": 1000, "INVALID": 1}, 1000, [FAILED]),
    "acknowledged but not written": (Work.WRITE, {"OK": 1000}, 900, [UNREAL]),
    "stale behind rolled-back work": (Work.WRITE, {"OK": 500, "STALE": 500}, 2000, [UNREAL]),
    "hot keys may be stale": (Work.WRITE_SUPERSEDED, {"OK": 16, "STALE": 984}, 16, []),
    "but not all of them": (Work.WRITE_SUPERSEDED, {"STALE": 1000}, 0, [UNREAL]),
    "bad rows fail alone": (Work.WRITE_SOME_BAD, {"OK": 9990, "INVALID": 10}, 20000, []),
    "bad rows pass": (Work.WRITE_SOME_BAD, {"OK": 10000}, 10000, [UNPLANTED]),
    "bad rows sink others": (Work.WRITE_SOME_BAD, {"OK": 9000, "INVALID": 1000}, 9000, [UNPLANTED]),
}


@pytest.mark.parametrize(("work", "statuses", "written", "flaws"), RUNS.values(), ids=RUNS)
def test_flaws(work, statuses, written, flaws):
    report = {"statuses": statuses, "operations": sum(statuses.values())}
    sample = sample_from(json.dumps(report | {"seconds": 1, "p50_us": 1, "p99_us": 2}))
    assert list(flaws_of(sample, work, written, rows=1_000_000)) == flaws


OURS, THEIRS = Contender("ours", {}), Contender("theirs", {})

GOALS = {
    "a rate is a least value": ("rate", 8, (), "| 9.00× | ≥ 8× | met |"),
    "a rate falls short": ("rate", 10, (), "| 9.00× | ≥ 10× | **missed** |"),
    "a latency is a greatest value": ("p50_us", 1.5, (), "| 2.00× | ≤ 1.5× | **missed** |"),
    "a void yardstick gives no ratio": ("rate", 8, (FAILED,), "|  | ≥ 8× | **void** |"),
}


@pytest.mark.parametrize(("figure", "goal", "flaws", "ending"), GOALS.values(), ids=GOALS)
def test_goals_are_judged_on_medians(figure, goal, flaws, ending):
    results = {
        OURS: Result("", [Sample(rate, p50_us=20) for rate in (100, 5000, 900)]),
        THEIRS: Result("", [Sample(100, p50_us=10), Sample(100, p50_us=10, flaws=flaws)]),
    }
    table = targets_table({"group": results}, {"group": [Target(OURS, THEIRS, goal, figure)]})
    assert table.endswith(ending)
    assert ("VOID" in contenders_table({"group": results})) == bool(flaws)
