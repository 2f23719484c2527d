"""The carpool command."""

import subprocess
from collections.abc import Mapping

from harness.server import SANITIZER_REPORT
from harness.support import PATIENCE_S, binary


def run(
    *arguments: object,
    stdin: bytes | str = b"",
    code: int = 0,
    env: Mapping[str, str] | None = None,
) -> tuple[str, str]:
    """Checks the exit code, and returns standard output and standard error."""
    done = subprocess.run(
        [binary("carpool"), *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        timeout=PATIENCE_S,
        env=env,
        check=False,
    )
    errors = done.stderr.decode(errors="replace")
    assert done.returncode == code, errors
    assert not SANITIZER_REPORT.search(errors), errors
    return done.stdout.decode(), errors
