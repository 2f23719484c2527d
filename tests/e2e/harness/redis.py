"""A private redis-server on a free loopback port."""

import contextlib
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator

from harness.support import PATIENCE_S, free_port, wait_until


class Redis:
    """Comes back empty from a restart, unless the test has asked it to SAVE."""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="carpool-redis-")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.address}"
        self.socket_path = f"{self._folder}/socket"
        self.start()

    def start(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        command += ["--unixsocket", self.socket_path]
        self.process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers, "Redis to start")

    def _answers(self) -> bool:
        assert self.process.poll() is None, f"redis-server exited with {self.process.returncode}"
        with contextlib.suppress(subprocess.CalledProcessError):
            return self.command("PING") == "PONG"
        return False

    def command(self, *words: object) -> str:
        """The reply as redis-cli prints it: a list has one line for each element."""
        command = ["redis-cli", "-e", "-h", "127.0.0.1", "-p", str(self.port), *map(str, words)]
        done = subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE_S)
        return done.stdout.decode(errors="backslashreplace").strip("\n")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def down(self) -> Iterator[None]:
        """Killed for the length of the block."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Connected but silent for the length of the block."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._folder)
