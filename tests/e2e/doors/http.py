"""The HTTP door, through Python's own client."""

import base64
import http.client
import itertools
import json
import urllib.parse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, cast

from harness.server import Server
from harness.support import PATIENCE_S

from doors.door import CallError, Door, Json, Key, Result, Row, Value, Write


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

    def failure(self) -> Result:
        problem = self.problem
        where = problem.get("field", ""), problem.get("sqlstate", "")
        return Result(problem["code"], [], problem["detail"], *where)


def timeout_header(timeout_s: float | None) -> dict[str, str]:
    return {"Carpool-Timeout-Ms": str(round(timeout_s * 1000))} if timeout_s else {}


def quote(segment: str) -> str:
    return urllib.parse.quote(segment, safe="")


class HttpDoor(Door):
    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection(server.http, timeout=PATIENCE_S)
        self._shapes = {pipeline["name"]: pipeline for pipeline in self.describe()}

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """The body is text, bytes or, to be sent in chunks, an iterator of bytes."""
        try:
            body = body.encode(errors="surrogatepass") if isinstance(body, str) else body
            self._connection.request(method, path, body, dict(headers or {}))
            response = self._connection.getresponse()
            return Response(response.status, response.headers, response.read())
        except ConnectionError as error:
            self._connection.close()
            raise CallError("UNAVAILABLE", str(error)) from error

    def _rows(self, pipeline: str, shown: Any) -> list[Row]:
        shape = self._shapes[pipeline]
        types = {field["name"]: field["type"] for field in shape["fields"] if field["output"]}
        rows = shown if shape["many"] else [shown]
        if shape["bare"]:
            rows = [dict.fromkeys(types, value) for value in rows]
        return [{name: decode(row[name], types[name]) for name in row} for row in rows]

    def _read_result(self, pipeline: str, key: Key, shown: Any) -> Result:
        if shown is None and not (self._shapes[pipeline]["bare"] and self._exists(pipeline, key)):
            return Result("NOT_FOUND", [])
        return Result("OK", self._rows(pipeline, shown))

    def _exists(self, pipeline: str, key: Key) -> bool:
        """In a list, a miss and a bare value that is null look alike. A GET tells them apart."""
        if isinstance(key, dict):
            key = tuple(key[f["name"]] for f in self._shapes[pipeline]["fields"] if f["key"])
        parts = key if isinstance(key, tuple) else (key,)
        segments = [part if isinstance(part, str) else encode(part).strip('"') for part in parts]
        return self.request("GET", "/" + "/".join(map(quote, [pipeline, *segments]))).code == 200

    def query(
        self, pipeline: str, keys: Sequence[Key], timeout_s: float | None = None
    ) -> list[Result]:
        """A failed key fails its request, so the keys around it are asked for again."""
        body = encode([[key] if isinstance(key, Json) else key for key in keys])
        path = f"/{quote(pipeline)}/query"
        response = self.request("POST", path, body, timeout_header(timeout_s))
        if response.code != 200 and "index" in response.problem:
            index = response.problem["index"]
            before = self.query(pipeline, keys[:index], timeout_s) if index else []
            after = self.query(pipeline, keys[index + 1 :], timeout_s) if keys[index + 1 :] else []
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
    ) -> list[Result]:
        """A request has one op and one expected version, so a mixed list goes in several."""
        headers = timeout_header(timeout_s)
        headers |= {"Prefer": "return=representation"} if returning else {}
        if not writes:
            return self._write_list(pipeline, "upsert", [], headers)
        results = []
        runs = itertools.groupby(writes, lambda write: (write.op, write.expected_version is None))
        for (op, is_plain), run in runs:
            if is_plain:
                results += self._write_list(pipeline, op, list(run), headers)
            else:
                results += [self._write_expecting(pipeline, write, headers) for write in run]
        return results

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
