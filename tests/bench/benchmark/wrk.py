"""HTTP load from wrk and prices.lua."""

import json

from .model import Kind, Sample
from .process import HERE, output_of
from .rig import Rig
from .servers import Load, Server


def wrk(
    kind: Kind,
    connections: int = 256,
    keys: int | None = None,
    length: int = 0,
    value_bytes: int = 0,
) -> Load:
    """With a `length`, each request is a list."""

    def load(rig: Rig, server: Server, seconds: float) -> Sample:
        seconds *= max(1, connections / 1024)  # a crowd takes a while to connect
        items = min(length, rig.rows)
        command = [
            *("wrk", "--threads=1", f"--connections={connections}", "--timeout=30"),
            *(f"--duration={seconds + 30:.0f}", f"--script={HERE}/prices.lua"),
            *(f"http://{server.http}", kind, min(keys or rig.rows, rig.rows), seconds),
            *(connections, items, value_bytes),
        ]
        report = json.loads(output_of(command).splitlines()[-1])
        successes = (report["requests"] - report["refused"]) * max(1, items)
        return Sample(
            rate=successes / report["duration_us"] * 1e6,
            p50_us=report["p50_us"],
            p99_us=report["p99_us"],
            successes=successes,
            errors=report["refused"] + report["lost"],
        )

    return load
