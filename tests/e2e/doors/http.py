"""The HTTP door, through Python's own client."""

import base64
import contextlib
import http.client
import json
import ssl
import time
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from harness.server import Server
from harness.support import PATIENCE_S

from doors.door import (
    CallError,
    Door,
    Json,
    Key,
    NoAnswerError,
    Result,
    Row,
    Ticket,
    Tls,
    Value,
    Write,
)


class Digits(str):
    """A JSON number, as it was written."""


def encode(value: Any) -> str:
    if isinstance(value, Json):
        return value.text
    if isinstance(value, Digits) or (isinstance(value, Decimal) and value.is_finite()):
        return str(value)
    if isinstance(value, Decimal):
        return f'"{value}"'
    if isinstance(value, bytes):
        return f'"{base64.b64encode(value).decode()}"'
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{encode(name)}:{encode(value[name])}" for name in value) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(encode, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def encode_keys(keys: Sequence[Key]) -> str:
    return encode([[key] if isinstance(key, Json) else key for key in keys])


def decode(value: Any, field_type: str) -> Value:
    if value is None:
        return None
    if field_type in ("json", "array"):
        return Json(encode(value))
    if field_type == "integer":
        assert isinstance(value, Digits), value
        return int(value)
    if field_type == "decimal":
        assert isinstance(value, Digits) or value in ("NaN", "Infinity", "-Infinity"), value
        return Decimal(value)
    if field_type == "bytes":
        return base64.b64decode(value, validate=True)
    assert type(value) is (bool if field_type == "boolean" else str), value
    return cast(Value, value)


@dataclass(frozen=True)
class Response:
    code: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body, parse_float=Decimal)

    def digits(self) -> Any:
        return json.loads(self.body, parse_float=Digits, parse_int=Digits)

    @property
    def problem(self) -> dict[str, Any]:
        """The body of a failure, which must agree with its headers."""
        assert self.headers["Content-Type"] == "application/problem+json", self
        problem = dict(self.json())
        assert (problem["status"], problem["code"]) == (self.code, self.headers["Carpool-Status"])
        return problem

    def require(self, code: int) -> "Response":
        if self.code != code:
            raise CallError(self.problem["code"], self.problem["detail"])
        return self

    def ticket(self, code: int) -> Ticket:
        """A failed call and a failed item look alike here. Only DENIED is always the call's."""
        if self.code in (401, 403):
            self.require(code)
        if self.code != code:
            return Ticket(self.problem["code"], message=self.problem["detail"])
        shown = self.digits()
        position = None if shown["position"] is None else int(shown["position"])
        result = Json(encode(shown["result"])) if shown["state"] == "done" else None
        return Ticket("OK", shown["state"], position, result, shown["error"])

    def failure(self) -> Result:
        problem = self.problem
        where = problem.get("field", ""), problem.get("sqlstate", "")
        return Result(problem["code"], [], problem["detail"], *where)


def timeout_header(timeout_s: float | None) -> dict[str, str]:
    return {"Carpool-Timeout-Ms": str(round(timeout_s * 1000))} if timeout_s else {}


def quote(segment: str) -> str:
    return urllib.parse.quote(segment, safe="")


def job_path(pipeline: str, job: str) -> str:
    return f"/{quote(pipeline)}/{quote(job)}"


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=tls.ca)
    if tls.cert:
        context.load_cert_chain(tls.cert, tls.key)
    return context


def producer_header(producer: str) -> dict[str, str]:
    """Python sends a header as Latin-1, and the name's bytes must be UTF-8."""
    return {"Carpool-Producer": producer.encode(errors="surrogatepass").decode("latin-1")}


def split_into_requests(writes: Sequence[Write]) -> Iterator[list[Write]]:
    """A request has one op, sequence numbers that count up, and an expected version only alone."""
    run: list[Write] = []
    for write in writes:
        if run and not (
            write.op == run[0].op
            and write.expected_version is None
            and run[0].expected_version is None
            and write.sequence == (None if run[0].sequence is None else run[0].sequence + len(run))
        ):
            yield run
            run = []
        run.append(write)
    yield run


def assert_door_sleeps(server: Server) -> None:
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    [thread] = [task for task in tasks if (task / "comm").read_text() == "carpool-http\n"]

    def cpu_ticks() -> int:
        return sum(map(int, (thread / "stat").read_text().split()[13:15]))

    before = cpu_ticks()
    time.sleep(0.5)
    assert cpu_ticks() - before < 5


class HttpDoor(Door):
    def __init__(self, server: Server, token: str | None = None, tls: Tls | None = None) -> None:
        self._connection = (
            http.client.HTTPSConnection(server.http, timeout=PATIENCE_S, context=tls_context(tls))
            if tls
            else http.client.HTTPConnection(server.http, timeout=PATIENCE_S)
        )
        self._credentials = {"Authorization": f"Bearer {token}"} if token else {}
        self._shapes: dict[str, dict[str, Any]] = {}
        with contextlib.suppress(CallError):  # a caller that is refused learns so from its call
            self._shapes = {pipeline["name"]: pipeline for pipeline in self.describe()}

    def _shape(self, pipeline: str) -> dict[str, Any]:
        if pipeline not in self._shapes:
            [self._shapes[pipeline]] = self.describe(pipeline)
        return self._shapes[pipeline]

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """The body is text, bytes or, to be sent in chunks, an iterator of bytes."""
        try:
            body = body.encode(errors="surrogatepass") if isinstance(body, str) else body
            self._connection.request(method, path, body, {**self._credentials, **(headers or {})})
            response = self._connection.getresponse()
            return Response(response.status, response.headers, response.read())
        except (ConnectionError, ssl.SSLError, http.client.HTTPException) as error:
            self._connection.close()
            raise NoAnswerError("UNAVAILABLE", str(error)) from error

    def _rows(self, pipeline: str, shown: Any) -> list[Row]:
        shape = self._shape(pipeline)
        types = {field["name"]: field["type"] for field in shape["fields"] if field["output"]}
        rows = shown if shape["many"] else [shown]
        if shape["bare"]:
            rows = [dict.fromkeys(types, value) for value in rows]
        return [{name: decode(row[name], types[name]) for name in row} for row in rows]

    def _read_result(self, pipeline: str, key: Key, shown: Any) -> Result:
        if shown is None and not (self._shape(pipeline)["bare"] and self._exists(pipeline, key)):
            return Result("NOT_FOUND", [])
        return Result("OK", self._rows(pipeline, shown))

    def _exists(self, pipeline: str, key: Key) -> bool:
        """In a list, a miss and a bare value that is null look alike. A GET tells them apart."""
        if isinstance(key, dict):
            key = tuple(key[f["name"]] for f in self._shape(pipeline)["fields"] if f["key"])
        parts = key if isinstance(key, tuple) else (key,)
        segments = [part if isinstance(part, str) else encode(part).strip('"') for part in parts]
        return self.request("GET", "/" + "/".join(map(quote, [pipeline, *segments]))).code == 200

    def query(
        self,
        pipeline: str,
        keys: Sequence[Key],
        timeout_s: float | None = None,
        bypass_cache: bool = False,
    ) -> list[Result]:
        """A failed key fails its request, so the keys around it are asked for again."""
        headers = timeout_header(timeout_s)
        headers |= {"Cache-Control": "no-cache"} if bypass_cache else {}
        response = self.request("POST", f"/{quote(pipeline)}/query", encode_keys(keys), headers)
        if response.code != 200 and "index" in response.problem:
            index = response.problem["index"]
            before, after = (
                self.query(pipeline, part, timeout_s, bypass_cache) if part else []
                for part in (keys[:index], keys[index + 1 :])
            )
            return [*before, response.failure(), *after]
        pairs = zip(keys, response.require(200).digits(), strict=True)
        return [self._read_result(pipeline, key, shown) for key, shown in pairs]

    def _write_result(self, pipeline: str, shown: Mapping[str, Any]) -> Result:
        rows = self._rows(pipeline, shown["row"]) if "row" in shown else []
        texts = [shown.get(name, "") for name in ("message", "field", "sqlstate")]
        return Result(shown["status"], rows, *texts)

    def _write_expecting(self, pipeline: str, write: Write, headers: dict[str, str]) -> Result:
        path = f"/{quote(pipeline)}?op={write.op}"
        headers = headers | {"If-Match": f'"{write.expected_version}"'}
        response = self.request("POST", path, encode(write.fields), headers)
        if response.code not in (200, 204):
            return response.failure()
        rows = self._rows(pipeline, response.digits()) if response.code == 200 else []
        return Result(response.headers["Carpool-Status"], rows)

    def _write_list(
        self, pipeline: str, op: str, writes: Sequence[Write], headers: dict[str, str]
    ) -> list[Result]:
        body = encode([write.fields for write in writes])
        response = self.request("POST", f"/{quote(pipeline)}?op={op}", body, headers)
        return [self._write_result(pipeline, shown) for shown in response.require(200).digits()]

    def update(
        self,
        pipeline: str,
        writes: Sequence[Write],
        returning: bool = False,
        timeout_s: float | None = None,
        producer: str | None = None,
    ) -> list[Result]:
        headers = timeout_header(timeout_s)
        headers |= {"Prefer": "return=representation"} if returning else {}
        headers |= producer_header(producer) if producer else {}
        if not writes:
            headers |= {"Carpool-Sequence": "0"} if producer else {}
            return self._write_list(pipeline, "upsert", [], headers)
        results = []
        for run in split_into_requests(writes):
            first = run[0]
            numbered = {} if first.sequence is None else {"Carpool-Sequence": str(first.sequence)}
            if first.expected_version is None:
                results += self._write_list(pipeline, first.op, run, headers | numbered)
            else:
                results.append(self._write_expecting(pipeline, first, headers | numbered))
        return results

    def reserve(self, producer: str, count: int) -> int:
        body = encode({"count": count})
        response = self.request("POST", "/_/reserve", body, producer_header(producer))
        return int(response.require(200).json()["first"])

    def evict(self, pipeline: str, keys: Sequence[Key] = ()) -> None:
        self.request("POST", f"/{quote(pipeline)}/evict", encode_keys(keys)).require(204)

    def submit_job(self, pipeline: str, job: str, fields: Mapping[str, Value]) -> Ticket:
        return self.request("PUT", job_path(pipeline, job), encode(fields)).ticket(202)

    def look_at_job(self, pipeline: str, job: str) -> Ticket:
        return self.request("GET", job_path(pipeline, job)).ticket(200)

    def watch_job(self, pipeline: str, job: str, timeout_s: float) -> Ticket:
        path = job_path(pipeline, job) + "?watch"
        return self.request("GET", path, None, timeout_header(timeout_s)).ticket(200)

    def cancel_job(self, pipeline: str, job: str) -> Ticket:
        return self.request("DELETE", job_path(pipeline, job)).ticket(200)

    def describe(self, pipeline: str = "") -> list[dict[str, Any]]:
        path = f"/_/describe/{quote(pipeline)}" if pipeline else "/_/describe"
        shown = self.request("GET", path).require(200).json()
        return [shown] if pipeline else list(shown)

    def set_max_delay(
        self, pipeline: str, delay_us: int | None, partition: str | None = None
    ) -> None:
        fields: Row = {"delay_us": delay_us}
        if partition is not None:
            fields["partition"] = partition
        self.request("PUT", f"/_/delay/{quote(pipeline)}", encode(fields)).require(204)

    def close(self) -> None:
        self._connection.close()
