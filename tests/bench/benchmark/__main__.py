"""The command line."""

import argparse
import os
import re
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

from . import saved
from .build import build
from .details import details
from .groups import GROUPS, WITH_LONG_RUNS
from .model import Contender, Outcome, Outcomes, Timing
from .plot import plot
from .postgres import start_postgres
from .process import CORES, ROOT, Failure, say
from .report import report
from .rig import Rig
from .schedule import run_group
from .tables import LEAST_ROWS

PAGE = ROOT / "docs/benchmarks.md"
PAGE_RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description="Measures Carpool beside its yardsticks, and prints Markdown tables.",
        epilog="Ends with 1 if a run is void. A missed goal alone does not change the status.",
    )
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)")
    add(
        "--seconds",
        type=float,
        default=1.6,
        help="of a long run (default: %(default)s)",
    )
    add("--rounds", type=int, default=3, help="runs of each contender (default: %(default)s)")
    add("--rows", type=int, default=1_000_000, help="in each table (default: %(default)s)")
    add("--only", default="", metavar="TEXT", help="only contenders so named; saves nothing")
    add("--details", action="store_true", help="print each contender's figures too, as --only does")
    add(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="keep the database here, for reuse; as root, the postgres account must reach it",
    )
    add(
        "--build-dir",
        type=Path,
        default=ROOT / "build-bench",
        metavar="DIR",
        help="build here (default: build-bench); a debug or sanitizer build is refused",
    )
    add("--no-build", action="store_true", help="install and build nothing")
    add(
        "--attach",
        metavar="COMMAND",
        help="run this while carpoold is timed; {pid} is its id, and SIGINT ends it",
    )
    add("--results", type=Path, metavar="FILE", help="default: results.json in the build folder")
    add("--saved", action="store_true", help="measure nothing, and report the saved results")
    add("--plot", type=Path, metavar="FILE", help="default: benchmark.svg beside the results")
    add("--publish", action="store_true", help="put all saved results and their plot in docs/")
    return parser


def _chosen(options: argparse.Namespace) -> dict[str, list[Contender]]:
    chosen = {
        name: [each for each in GROUPS[name].contenders if options.only in each.name]
        for name in options.groups or GROUPS
    }
    return {name: contenders for name, contenders in chosen.items() if contenders}


def _parse_options() -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_intermixed_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group is named {min(unknown)}; there are {', '.join(GROUPS)}")
    if options.seconds < 0.4 or options.rounds < 1 or options.rows < LEAST_ROWS:
        parser.error(f"use at least 0.4 seconds, 1 round and {LEAST_ROWS} rows")
    if not _chosen(options):
        parser.error(f"no contender has '{options.only}' in its name")
    options.results = options.results or options.build_dir / "results.json"
    plot_folder = PAGE.parent if options.publish else options.results.parent
    options.plot = options.plot or plot_folder / "benchmark.svg"
    return options


def _conditions(rig: Rig, options: argparse.Namespace) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{CORES} cores of {model[1] if model else os.uname().machine},"
        f" PostgreSQL {rig.postgres.sql('SHOW server_version').split()[0]}, {rig.rows:,} rows;"
        f" medians of {options.rounds} × {options.seconds:g} s"
        f" ({options.seconds / 4:g} s in sweeps)."
    )


def _run_groups(rig: Rig, options: argparse.Namespace) -> Outcomes:
    long = Timing(options.seconds / 4, options.seconds)
    short = Timing(options.seconds / 10, options.seconds / 4)
    outcomes = {}
    for name, contenders in _chosen(options).items():
        say(name)
        started, timing = time.monotonic(), long if name in WITH_LONG_RUNS else short
        results = run_group(rig, contenders, timing, short, options.rounds)
        outcomes[name] = Outcome(_conditions(rig, options), results)
        if not options.only:
            saved.update(options.results, name, outcomes[name])
        say(f"{name} took {time.monotonic() - started:.0f} s")
    return outcomes


def _measure(options: argparse.Namespace) -> Outcomes:
    build_dir = options.build_dir.resolve()
    if not options.no_build:
        build(build_dir)
    with (
        tempfile.TemporaryDirectory(prefix="carpool-bench-") as scratch,
        # /tmp may be in memory, where fsync costs nothing.
        tempfile.TemporaryDirectory(prefix="carpool-bench-", dir="/var/tmp") as data,
        start_postgres((options.data_dir or Path(data)).resolve()) as postgres,
    ):
        rig = Rig(build_dir / "bin", Path(scratch), postgres, options.rows, options.attach)
        return _run_groups(rig, options)


def _benchmark(options: argparse.Namespace) -> bool:
    """False if a run is void."""
    earlier = saved.load(options.results)
    shown = earlier if options.saved else _measure(options)
    everything = saved.load(options.results)
    if not shown or (options.publish and not everything):
        raise Failure(f"no results are saved in {options.results}")
    print(report(shown))
    if options.details or options.only:
        print(f"\n{details(shown)}")
    if drawing := plot(everything):
        options.plot.write_text(drawing)
    if options.publish:
        PAGE.write_text(PAGE_RESULTS.sub(lambda _: report(everything) + "\n", PAGE.read_text()))
    return not any(result.flaws for each in shown.values() for result in each.results.values())


def main() -> int:
    options = _parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    try:
        return 0 if _benchmark(options) else 1
    except (Failure, OSError) as failure:
        say(f"tests/bench/run: {failure}")
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
