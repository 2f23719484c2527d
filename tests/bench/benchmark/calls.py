"""Single calls over HTTP, for setting a run up and checking it."""

import http.client
import json
from typing import Any

from .process import PATIENCE_SECONDS, Failure
from .servers import Server


class Caller:
    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection(server.http, timeout=PATIENCE_SECONDS)

    def call(self, method: str, path: str, body: bytes | None = None) -> Any:
        self._connection.request(method, path, body, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        content = response.read()
        if response.status >= http.HTTPStatus.BAD_REQUEST:
            raise Failure(f"{method} {path} answered {response.status}: {content[:400]!r}")
        return json.loads(content)

    def close(self) -> None:
        self._connection.close()
