"""Running other programs, and watching what they use."""

import ctypes
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parents[1]
ROOT = HERE.parents[1]
CORES = len(os.sched_getaffinity(0))
PATIENCE_SECONDS = 120

Command = Sequence[object]


class Failure(Exception):
    """Something that the benchmark needs did not work."""


def say(message: str) -> None:
    """Progress goes to standard error, which leaves standard output to the report."""
    print(message, file=sys.stderr, flush=True)


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Ours, without what would redirect or reconfigure a contender."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not re.match("PG|OTEL_|CARPOOL_TOKEN", name)
    }
    return {**kept, "LC_ALL": "C", **(extra or {})}


def output_of(
    command: Command,
    extra: Mapping[str, str] | None = None,
    accepted: Sequence[int] = (0,),
    **options: Any,
) -> str:
    """Runs a command to its end, and returns both of its streams, a character for each byte."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        env=environment(extra),
        stdin=options.pop("stdin", subprocess.DEVNULL),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **options,
    )
    output = bytes(done.stdout).decode("latin-1")
    if done.returncode not in accepted:
        raise Failure(f"{Path(words[0]).name} ended with {done.returncode}\n{output[-4000:]}")
    return output


def number_in(output: str, pattern: str) -> float:
    """The number in the pattern's one group."""
    match = re.search(pattern, output)
    if match is None:
        raise Failure(f"a program's output has nothing like {pattern}\n{output[-4000:]}")
    return float(match[1])


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.005)


@dataclass(frozen=True)
class Daemon:
    """A program that runs until it is told to stop."""

    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            log = self.log.read_text(errors="replace")
            raise Failure(f"{self.name} ended with {self.process.returncode}\n{log[-4000:]}")

    def wait_until(self, condition: Callable[[], bool]) -> None:
        def alive_and_done() -> bool:
            self.check_alive()
            return condition()

        wait_until(alive_and_done, self.name)

    def wait_for_log(self, pattern: bytes) -> None:
        self.wait_until(lambda: re.search(pattern, self.log.read_bytes()) is not None)

    def peak_resident_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return number_in(status, r"VmHWM:\s+(\d+) kB") / 1024

    def cpu_seconds(self) -> float:
        """From the process's own clock: the ticks in /proc are too coarse for an idle server."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(clock)) != 0:
            raise Failure(f"cannot read the CPU time of {self.name}")
        return time.clock_gettime(clock.value)

    def first_thread_cpu_seconds(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9


def _stop(process: subprocess.Popen[bytes], stop_signal: signal.Signals) -> None:
    process.send_signal(stop_signal)
    try:
        process.wait(PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        raise Failure(f"process {process.pid} ignored {stop_signal.name}") from None


@contextmanager
def daemon(
    command: Command,
    extra: Mapping[str, str] | None = None,
    stop_signal: signal.Signals = signal.SIGTERM,
    **options: Any,
) -> Iterator[Daemon]:
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile(prefix="carpool-bench-log-") as log:
        process = subprocess.Popen(
            words,
            env=environment(extra),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **options,
        )
        running = Daemon(Path(words[0]).name, process, Path(log.name))
        try:
            yield running
            running.check_alive()
        except Failure:
            running.check_alive()  # its own end explains more than a client's complaint
            raise
        finally:
            _stop(process, stop_signal)


@contextmanager
def attached(command: str, pid: int) -> Iterator[None]:
    """Runs the user's profiler, and interrupts it at the end as Ctrl-C would."""
    words = [word.replace("{pid}", str(pid)) for word in shlex.split(command)]
    process = subprocess.Popen(words, stdout=sys.stderr)
    try:
        yield
    finally:
        _stop(process, signal.SIGINT)
