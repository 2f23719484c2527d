"""Installs what is missing, and builds every contender optimised."""

from pathlib import Path

from .process import CORES, HERE, ROOT, Failure, output_of, say

TARGETS = ["carpoold", "carpool_cli", "bench_programs"]


def _configure(folder: Path) -> None:
    output_of(["cmake", "-S", ROOT, "-B", folder, "-DCARPOOL_TESTS=ON"])
    settings = (folder / "CMakeCache.txt").read_text().splitlines()
    optimised = {f"CMAKE_BUILD_TYPE:STRING={kind}" for kind in ("Release", "RelWithDebInfo")}
    if "CARPOOL_SANITIZE:STRING=" not in settings or optimised.isdisjoint(settings):
        raise Failure(f"{folder} is a debug or sanitizer build; give --build-dir another folder")


def build(folder: Path) -> None:
    say("installing what is missing")
    output_of([ROOT / "deploy/install-deps.sh", "--bench"])
    say(f"building in {folder}")
    _configure(folder)
    output_of(["cmake", "--build", folder, "--parallel", CORES, "--target", *TARGETS])
    output_of(
        ["go", "build", "-o", folder / "bin/gobatcher"],
        {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"},
        cwd=HERE / "gobatcher",
    )
