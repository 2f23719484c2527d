"""The benchmark's own judgement: which runs are void, and which goals are met."""

import json
from typing import get_args
from xml.etree import ElementTree

import pytest
from benchmark import saved
from benchmark.audit import flaws_of
from benchmark.groups import GROUPS
from benchmark.load_report import sample_from
from benchmark.model import Contender, Figure, Outcome, Result, Sample, Target, Work
from benchmark.plot import plot
from benchmark.report import ENGINE_ROWS, judged, report
from benchmark.schedule import fastest
from benchmark.verdicts import verdicts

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
    counts = {"statuses": statuses, "operations": sum(statuses.values())}
    sample = sample_from(json.dumps(counts | {"seconds": 1, "p50_us": 1, "p99_us": 2}))
    assert list(flaws_of(sample, work, written, rows=1_000_000)) == flaws


OURS, THEIRS = Contender("ours", {}), Contender("theirs", {})

GOALS = {
    "a rate is a least value": ("rate", 8, (), ["9.00×", "≥ 8×", "met"]),
    "a rate falls short": ("rate", 10, (), ["9.00×", "≥ 10×", "**missed**"]),
    "a latency is a greatest value": ("p50_us", 1.5, (), ["2.00×", "≤ 1.5×", "**missed**"]),
    "a void yardstick gives no ratio": ("rate", 8, (FAILED,), ["", "≥ 8×", "**void**"]),
}


@pytest.mark.parametrize(("figure", "goal", "flaws", "cells"), GOALS.values(), ids=GOALS)
def test_goals_are_judged_on_medians(figure, goal, flaws, cells):
    results = {
        "ours": Result("", [Sample(rate, p50_us=20) for rate in (100, 5000, 900)]),
        "theirs": Result("", [Sample(100, p50_us=10), Sample(100, p50_us=10, flaws=flaws)]),
    }
    [verdict] = verdicts([Target(OURS, THEIRS, goal, figure)], Outcome("", results))
    assert judged(verdict) == cells


def outcome_of(**rates):
    return Outcome("", {name: Result("", [Sample(rate)]) for name, rate in rates.items()})


def test_a_loss_that_the_ceiling_shares_does_not_count():
    target = Target(OURS, THEIRS, None, peers=(Contender("large", {}), Contender("small", {})))
    [verdict] = verdicts([target], outcome_of(ours=10, theirs=40, large=50, small=100))
    assert verdict.value == 0.5


def test_a_mix_is_held_against_the_time_that_its_parts_take():
    mix = Contender("mix", {}, Work.WRITE, write_share=0.2)
    target = Target(mix, Contender("writes", {}), None, reads_yardstick=Contender("reads", {}))
    # 20 writes take 0.2 s and 80 reads 0.2 s, so the ceilings would do 250 a second.
    [verdict] = verdicts([target], outcome_of(mix=125, writes=100, reads=400))
    assert verdict.value == pytest.approx(0.5)


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_names_tell_contenders_apart_and_every_target_can_be_judged(group):
    outcome = outcome_of(**{each.name: 1 for each in group.contenders})
    assert len(outcome.results) == len(group.contenders)
    assert len(verdicts(group.targets, outcome)) == len(group.targets)


def made_up(group, flaws=()):
    figures = dict.fromkeys(get_args(Figure), 1000) | {"engine_ns": 250}
    sample = Sample(**figures, flaws=flaws)
    return Outcome("here", {each.name: Result("", [sample]) for each in GROUPS[group].contenders})


def test_the_plot_and_the_engine_table_name_real_contenders():
    outcomes = {group: made_up(group) for group in GROUPS}
    assert "no result" not in "".join(ElementTree.fromstring(plot(outcomes)).itertext())
    assert report(outcomes).count("| 250 | 1,000 | 4,000,000 | 4.00 |") == len(ENGINE_ROWS)


def test_the_whole_report_is_short_and_has_no_gaps():
    text = report({group: made_up(group) for group in GROUPS})
    assert "void" not in text
    assert len(text.splitlines()) < 200


def test_no_two_contenders_share_a_cell():
    targets = [each for group in GROUPS.values() for each in group.targets if each.cell]
    assert len({each.cell for each in targets}) == len(targets)


def test_a_sweep_is_judged_by_its_worst_step_relative_to_the_ceiling():
    outcome = made_up("value-reads")
    for name, unit_ns in (("HTTP reads of 4 MiB", 4000), ("ceiling reads of 4 MiB", 2000)):
        outcome.results[name] = Result("", [Sample(1000, unit_ns=unit_ns)])
    row = "| 8 of 9 | to HTTP reads of 4 MiB | 4.00× | 2.00× | ≤ 1.5× | **missed** |"
    assert row in report({"value-reads": outcome})


def test_one_lucky_trial_does_not_win():
    trials = {name: iter([100] * 3) for name in "abcdef"}
    trials |= {"lucky": iter([130, 90, 90]), "best": iter([110] * 3)}
    assert fastest(trials, lambda name: next(trials[name])) == "best"


def test_a_group_that_runs_again_replaces_only_itself(tmp_path):
    path = tmp_path / "results.json"
    saved.update(path, "reads", made_up("reads"))
    saved.update(path, "writes", made_up("writes"))
    saved.update(path, "reads", made_up("reads", [FAILED]))
    outcomes = saved.load(path)
    assert report({"writes": outcomes["writes"]}) == report({"writes": made_up("writes")})
    assert report(outcomes).count(FAILED) == len(GROUPS["reads"].contenders)
    assert plot(outcomes).count("no result") == len(GROUPS["reads"].contenders)
