"""Unary gRPC load. h2load sends one fixed body, so every call reads product 101."""

import re
from dataclasses import dataclass, replace

from .latency import percentiles
from .model import Sample
from .process import Failure, number_in, output_of
from .rig import Rig
from .servers import PIPELINE, Load, Server

CALLS_PER_CONNECTION = 64
PRODUCT = 101
HEADERS = ["--header=content-type: application/grpc", "--header=te: trailers"]


def _nested(number: int, content: bytes) -> bytes:
    """A protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def _integer(number: int, value: int) -> bytes:
    """A protobuf field with a value under 128."""
    return bytes([number << 3, value])


@dataclass(frozen=True)
class Call:
    path: str
    message: bytes
    answer: str  # a pattern that a good answer holds


_PRICE = r"\d\.\d\d"
_QUERY = _nested(1, PIPELINE.encode()) + _nested(5, _nested(1, _integer(2, PRODUCT)))
CARPOOL_QUERY = Call("/carpool.v1.Carpool/Query", _QUERY, _PRICE)
ECHO = Call(CARPOOL_QUERY.path, _QUERY, PIPELINE)
GO_GET = Call("/Prices/Get", _integer(1, PRODUCT), _PRICE)


def _good_answer_bytes(request: list[str], call: Call) -> int:
    answer = output_of(["nghttp", *request])
    if re.search(call.answer, answer) is None:
        raise Failure(f"{call.path} answered {answer!r}")
    return len(answer)


def unary(call: Call, in_flight: int = 256) -> Load:
    """A failed call is HTTP 200 too, so answers are told apart by their size."""
    connections = max(1, in_flight // CALLS_PER_CONNECTION)

    def load(rig: Rig, server: Server, seconds: float) -> Sample:
        body, log = rig.scratch / "h2load.body", rig.scratch / "h2load.log"
        body.write_bytes(b"\0" + len(call.message).to_bytes(4, "big") + call.message)
        log.write_text("")
        request = [*HEADERS, f"--data={body}", f"http://{server.grpc}{call.path}"]
        answer_bytes = _good_answer_bytes(request, call)
        command = [
            *("h2load", f"--clients={connections}", f"--duration={seconds * 1000:.0f}ms"),
            *(f"--max-concurrent-streams={in_flight // connections}", f"--log-file={log}"),
        ]
        output = output_of([*command, *request])
        done = int(number_in(output, r"(\d+) done"))
        successes = int(number_in(output, r"(\d+) succeeded"))
        answers = int(number_in(output, r"\((\d+)\) data")) // answer_bytes
        # Calls in flight at the end may have had their message but not their status.
        if answers > done + in_flight:
            raise Failure(f"some answers of {call.path} are too long to be a price")
        successes = min(successes, answers)
        latencies_us = (int(line.split()[2]) for line in log.read_text().splitlines())
        sample = percentiles(latencies_us)
        return replace(
            sample, rate=successes / seconds, successes=successes, errors=done - successes
        )

    return load
