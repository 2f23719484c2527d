"""HTTP load, one key a request."""

import json
import math
import time
from typing import Literal

from .model import Sample
from .process import HERE, output_of
from .rig import Rig
from .servers import Load, Server


def wrk(kind: Literal["read", "write"], connections: int = 256, keys: int | None = None) -> Load:
    def load(rig: Rig, server: Server, seconds: float) -> Sample:
        command = [
            *("wrk", "--threads=1", f"--connections={connections}", "--timeout=30"),
            *(f"--duration={math.ceil(seconds)}", f"--script={HERE}/prices.lua"),
            *(
                f"http://{server.http}",
                kind,
                min(keys or rig.rows, rig.rows),
                time.time_ns() // 1000,
            ),
        ]
        report = json.loads(output_of(command).splitlines()[-1])
        successes = report["requests"] - report["refused"]
        return Sample(
            rate=successes / report["duration_us"] * 1e6,
            p50_us=report["p50_us"],
            p99_us=report["p99_us"],
            successes=successes,
            errors=report["refused"] + report["lost"],
        )

    return load
