"""Runs a group: trials for each yardstick's best set-up, then rounds in which all take turns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from . import tables
from .audit import flaws_of
from .model import Contender, Measure, Result, Sample, Timing, Work
from .postgres import ns_each
from .process import Failure, say
from .rig import Rig

LEAST_SETUPS_FOR_A_FINAL = 6  # among so many, one may well win by luck


def _audited(rig: Rig, contender: Contender, measure: Measure, timing: Timing) -> Sample:
    if contender.fresh_table:
        tables.renew(rig, contender.table, may_checkpoint=rig.may_checkpoint)
    rig = tables.sized_for(rig, contender.table)
    before, cpu_before = tables.rows_written(rig, contender.table), rig.postgres.cpu_seconds()
    sample = measure(rig, timing)
    cpu_seconds = rig.postgres.cpu_seconds() - cpu_before
    written = tables.rows_written(rig, contender.table) - before
    if sample.rate:
        sample.unit_ns = 1e9 / sample.rate / contender.units
        if sample.cpu_percent is None:  # with no server in between, the warm-up cannot be left out
            sample.postgres_ns = ns_each(cpu_seconds, sample.successes)
        if contender.work is not Work.READ:
            sample.written_percent = 100 * written / (sample.successes * contender.write_share)
    sample.flaws = tuple(flaws_of(sample, contender.work, written, rig.rows, contender.write_share))
    return sample


def _run(rig: Rig, contender: Contender, measure: Measure, timing: Timing, label: str) -> Sample:
    """One contender's failure costs the others nothing."""
    try:
        sample = _audited(rig, contender, measure, timing)
    except (Failure, OSError) as failure:
        say(str(failure))
        sample = Sample(flaws=(str(failure).partition("\n")[0],))
    rate = "done" if sample.rate is None else f"{sample.rate:,.0f}/s"
    say("; ".join([f"  {contender.name}, {label}: {rate}", *sample.flaws]))
    return sample


def fastest(names: Collection[str], rate_of: Callable[[str], float]) -> str:
    """Among many, the better half is tried again until one is left. All its trials count."""
    totals = dict.fromkeys(names, 0.0)
    while len(totals) > 1:
        totals = {name: total + rate_of(name) for name, total in totals.items()}
        kept = len(totals) // 2 if len(names) >= LEAST_SETUPS_FOR_A_FINAL else 1
        totals = dict(sorted(totals.items(), key=lambda each: -each[1])[:kept])
    return next(iter(totals))


def _best_setup(rig: Rig, contender: Contender, trial: Timing) -> tuple[str, Measure]:
    if not isinstance(contender.measure, Mapping):
        return "", contender.measure
    setups = contender.measure

    def rate_of(name: str) -> float:
        return _run(rig, contender, setups[name], trial, f"trial with {name}").rate or 0

    if contender not in rig.winners:
        rig.winners[contender] = fastest(setups, rate_of)
    return rig.winners[contender], setups[rig.winners[contender]]


def run_group(
    rig: Rig, contenders: Sequence[Contender], timing: Timing, trial: Timing, rounds: int
) -> dict[str, Result]:
    lasting = [each for each in contenders if not each.fresh_table]
    written = {each.table for each in lasting if each.work is not Work.READ}
    tables.prepare(rig, {each.table for each in lasting}, written)
    rig = replace(rig, may_checkpoint=not written)
    setups = {each: _best_setup(rig, each, trial) for each in contenders}
    results = {each.name: Result(name, []) for each, (name, _) in setups.items()}
    for number in range(rounds):
        # Every other round runs backwards, so that a drift in the machine favours nobody.
        for each in reversed(contenders) if number % 2 else contenders:
            sample = _run(rig, each, setups[each][1], timing, f"round {number + 1}")
            results[each.name].samples.append(sample)
    return results
