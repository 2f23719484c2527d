"""Plug-ins that a test writes for itself."""

import subprocess
from pathlib import Path

from harness.support import ROOT


def build_plugin(source: str, folder: Path) -> Path:
    library = folder / "own.so"
    headers = [f"-I{ROOT / place}" for place in ("proto", "server/backend/plugin")]
    command = ["cc", "-shared", "-fPIC", *headers, "-xc", "-", "-o", str(library)]
    subprocess.run(command, input=source, text=True, check=True)
    return library
