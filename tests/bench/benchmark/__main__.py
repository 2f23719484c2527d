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

from .build import build
from .features import FEATURES
from .headline import HEADLINE
from .model import Contender, Timing
from .postgres import start_postgres
from .process import CORES, ROOT, Failure, say
from .report import Results, contenders_table, targets_table
from .rig import Rig
from .schedule import run_group
from .sweeps import SWEEPS
from .tables import LEAST_ROWS

GROUPS = {**HEADLINE, **SWEEPS, **FEATURES}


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
        default=2,
        help="of a headline run; 4 times a sweep's (default: %(default)s)",
    )
    add("--rounds", type=int, default=3, help="runs of each contender (default: %(default)s)")
    add("--rows", type=int, default=1_000_000, help="in each table (default: %(default)s)")
    add("--only", default="", metavar="TEXT", help="run only contenders with this in their name")
    add("--data-dir", type=Path, metavar="DIR", help="keep the loaded database here, for reuse")
    add("--build-dir", type=Path, default=ROOT / "build-bench", metavar="DIR", help="build here")
    add("--no-build", action="store_true", help="install and build nothing")
    add("--attach", metavar="COMMAND", help="run this while carpoold is timed; {pid} is its id")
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
    return options


def _conditions(rig: Rig, options: argparse.Namespace) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{CORES} cores of {model[1] if model else os.uname().machine},"
        f" PostgreSQL {rig.postgres.sql('SHOW server_version').split()[0]}, {rig.rows:,} rows;"
        f" medians of {options.rounds} × {options.seconds} s."
    )


def _run_and_report(rig: Rig, options: argparse.Namespace) -> bool:
    """False if a run is void."""
    long = Timing(options.seconds / 4, options.seconds)
    short = Timing(options.seconds / 10, options.seconds / 4)
    groups: dict[str, Results] = {}
    for name, contenders in _chosen(options).items():
        say(name)
        started = time.monotonic()
        groups[name] = run_group(
            rig, contenders, long if name in HEADLINE else short, short, options.rounds
        )
        say(f"{name} took {time.monotonic() - started:.0f} s")
    targets = targets_table(groups, {name: group.targets for name, group in GROUPS.items()})
    print(_conditions(rig, options), targets, contenders_table(groups), sep="\n\n")
    return not any(result.flaws for results in groups.values() for result in results.values())


def _benchmark(options: argparse.Namespace) -> bool:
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
        return _run_and_report(rig, options)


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
