"""Small things that every part of the harness needs."""

import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
PATIENCE_S = 60.0  # only a failing test waits this long

T = TypeVar("T")


def binary(name: str) -> str:
    """The path of one of the programs under test."""
    path = Path(os.environ.get("CARPOOL_BIN", ROOT / "build/bin")).resolve() / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: build it, and set CARPOOL_BIN to its folder")
    return str(path)


def wait_until(condition: Callable[[], T | None], what: str, timeout_s: float = PATIENCE_S) -> T:
    """Polls until the condition gives a true value, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(0.01)
    return value


def free_port() -> int:
    """A loopback port that was free a moment ago, for programs that cannot be given port 0."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
