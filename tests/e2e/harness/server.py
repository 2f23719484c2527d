"""A real carpoold, on free loopback ports and a temporary socket."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harness.support import PATIENCE_S, binary, wait_until

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")
LISTEN = "listen: {grpc: '127.0.0.1:0', http: '127.0.0.1:0', shm: '%s'}\n"


def complete(config: str, conninfo: str, folder: Path) -> str:
    """Adds `database` and `listen` if they are missing: at the end, so lines keep their numbers."""
    text = textwrap.dedent(config).strip("\n") + "\n"
    if not re.search(r"^database:", text, re.MULTILINE):
        text += f"database: {conninfo}\n"
    if not re.search(r"^listen:", text, re.MULTILINE):
        text += LISTEN % (folder / "carpool.sock")
    return text


class Server:
    """Starts at once; as a context manager it waits for "ready" and checks the exit."""

    def __init__(
        self,
        config: str,
        conninfo: str,
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="carpool-"))
        self.config_path = self.folder / "carpool.yaml"
        self.config_path.write_text(complete(config, conninfo, self.folder))
        self._killed = False
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [binary("carpoold"), "--config", str(self.config_path), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
            )

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def _address(self, door: str) -> str:
        found = re.search(rf'{door} listens on ([^\s"]+)', self.log)
        assert found, f"the log does not say where {door} listens:\n{self.log}"
        return found[1]

    @property
    def grpc(self) -> str:
        """HOST:PORT"""
        return self._address("gRPC")

    @property
    def http(self) -> str:
        """HOST:PORT"""
        return self._address("HTTP")

    @property
    def shm(self) -> str:
        """The socket's path."""
        return self._address("shared memory")

    @property
    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    @property
    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    @property
    def descriptor_count(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    @contextlib.contextmanager
    def descriptors_limited(self, count: int) -> Iterator[None]:
        """For the length of the block it can open none with this number or a higher one."""
        limits = resource.prlimit(self.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(self.process.pid, resource.RLIMIT_NOFILE, (count, limits[1]))
        try:
            yield
        finally:
            resource.prlimit(self.process.pid, resource.RLIMIT_NOFILE, limits)

    def is_ready(self) -> bool:
        return bool(re.search(r'(?<!not )\bready"?}?$', self.log, re.MULTILINE))

    def wait_for_start(self) -> bool:
        """True once it serves, false if it exits instead."""
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), "carpoold to start")
        return self.process.poll() is None

    def stop(self) -> None:
        """SIGTERM, after which it must exit with 0 and no sanitizer report."""
        self.process.send_signal(signal.SIGTERM)
        self.wait_for_exit()

    def wait_for_exit(self) -> None:
        code = self.process.wait(PATIENCE_S)
        assert not SANITIZER_REPORT.search(self.log), self.log
        assert code == 0 or self._killed, f"carpoold exited with {code}:\n{self.log}"

    def kill(self) -> None:
        self._killed = True
        self.process.kill()
        self.process.wait()

    def discard(self) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def __enter__(self) -> "Server":
        try:
            assert self.wait_for_start(), f"carpoold did not start:\n{self.log}"
        except BaseException:
            self.discard()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.stop()
        finally:
            self.discard()


def run_to_exit(
    config: str, conninfo: str, arguments: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> tuple[int, str]:
    """The exit code and output of a carpoold that is not expected to serve."""
    server = Server(config, conninfo, arguments, env)
    try:
        assert not server.wait_for_start(), f"carpoold started:\n{server.log}"
        assert server.process.returncode >= 0, f"carpoold crashed:\n{server.log}"
        assert not SANITIZER_REPORT.search(server.log), server.log
        return server.process.returncode, server.log
    finally:
        server.discard()


def startup_error(
    config: str, conninfo: str, arguments: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> str:
    """What carpoold says as it refuses to start."""
    code, output = run_to_exit(config, conninfo, arguments, env)
    assert code != 0, output
    return output
