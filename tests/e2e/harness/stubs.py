"""gRPC stubs, generated from the published .proto as any user would."""

import importlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness.support import ROOT


def generate(proto: Path) -> tuple[Any, Any]:
    """The modules of messages and of services."""
    with tempfile.TemporaryDirectory() as folder:
        plugin = f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}"
        outputs = [f"--python_out={folder}", f"--grpc_out={folder}"]
        subprocess.run(["protoc", f"-I{proto.parent}", plugin, *outputs, proto.name], check=True)
        sys.path.insert(0, folder)
        try:
            messages = importlib.import_module(f"{proto.stem}_pb2")
            return messages, importlib.import_module(f"{proto.stem}_pb2_grpc")
        finally:
            sys.path.remove(folder)


pb, pb_grpc = generate(ROOT / "proto/carpool.proto")
