"""A carpoold started as the manual starts it, and a shell in which to type at it."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.server import Server
from harness.support import PATIENCE_S, binary


class Started(Server):
    """Given only flags, and in a process group of its own as at a terminal."""

    def __init__(self, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="carpool-"))
        self._killed = False
        doors = ["--grpc=127.0.0.1:0", "--http=127.0.0.1:0", f"--shm={self.folder}/carpool.sock"]
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [binary("carpoold"), *flags, *doors],
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        """Runs a command from the manual, at this server. Its errors go with its output."""
        programs = Path(binary("carpool")).parent
        (self.folder / ".curlrc").write_text("no-progress-meter\n")  # as on a terminal
        env = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "XDG_RUNTIME_DIR": str(self.folder),
            "CURL_HOME": str(self.folder),
            "no_proxy": "*",
        }
        command = command.replace("localhost:5080", self.http).replace("build/bin/", f"{programs}/")
        return subprocess.run(
            ["bash", "-c", command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | env,
            timeout=PATIENCE_S,
        )

    def shell(self, command: str) -> str:
        """What a command that must succeed prints."""
        done = self.run(command)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def get(self, path: str) -> Any:
        return json.loads(self.shell(f"curl -fsS localhost:5080{path}"))

    def put_price(self, product: int, version: int) -> None:
        row = json.dumps({"productId": product, "version": version, "price": version})
        self.shell(f"curl -fsS localhost:5080/prices --json '{row}'")

    @property
    def conninfo(self) -> str:
        """Of the database that --dev has started."""
        [conninfo] = re.findall(r"psql '(.*)'", self.log)
        return str(conninfo)


def carpoold(*flags: str) -> subprocess.CompletedProcess[str]:
    command = [binary("carpoold"), *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def refusal(*flags: str) -> str:
    """What --check says as it fails."""
    result = carpoold(*flags, "--check")
    assert result.returncode == 1, result.stderr
    assert "Sanitizer" not in result.stderr
    return result.stderr
