"""Checks the product's structure: which folder uses which, and that no type is defined twice.

With no argument a use is an #include. With a build folder it is also a symbol that one object
file takes from another; that build must not use link-time optimisation.
"""

import argparse
import graphlib
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

PRODUCT = ("proto", "shm", "server", "client")

INNER = "proto|server/(base|core|log)"
# What each folder may use besides itself. A pattern matches a folder, or a file without its suffix.
MAY_USE = {
    "proto": "proto",
    "shm": "proto",
    "client": "proto|shm",
    "server/base": "proto",
    "server/log": "proto|server/base",
    "server/core": "proto(?!/base/clock)|server/base/(arena|hash_table|memory)",
    "server/config": "proto|shm|server/(base|core)",
    "server/engine": f"{INNER}|shm/spin",
    "server/backend": f"{INNER}|server/(config|engine)",
    "server/front": f"{INNER}|shm|server/(engine|ops|config/config)",
    "server/jobs": f"{INNER}|server/(backend|config|engine)",
    "server/tokens": f"{INNER}|server/(config|engine)",
    "server/dev": f"{INNER}|server/config",
    "server/ops": f"{INNER}|server/(engine|backend/pg/postgres)",
    "server/main.c": "proto|shm|server",
}

# Core does no I/O and reads no clock, so these are all the system headers that it may include.
CORE_HEADERS = re.compile(
    r"(assert|ctype|inttypes|limits|math|std\w+|strings?|arpa/inet|sys/mman"
    r"|sodium|unistr|uthash|xxhash)[/.]"
)

INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)
TYPE = re.compile(r"\b(?:struct|enum|union)\s+(\w+)\s*\{")


@dataclass(frozen=True, order=True)
class Use:
    """Paths are from the root of the repository."""

    user: Path
    used: Path
    how: str

    def __str__(self) -> str:
        return f"{self.user} {self.how} {self.used}"


def read_sources(root: Path) -> dict[Path, str]:
    """The examples are programs of their own."""
    paths = (path.relative_to(root) for top in PRODUCT for path in (root / top).rglob("*.[ch]"))
    return {path: (root / path).read_text() for path in paths if "examples" not in path.parts}


def include_uses(sources: dict[Path, str]) -> Iterator[Use]:
    for path, text in sources.items():
        for _, name in INCLUDE.findall(text):
            if path.parent / name in sources:
                yield Use(path, path.parent / name, "includes")
            elif Path(name).parts[0] in (*PRODUCT, "tests"):
                yield Use(path, Path(name), "includes")


def symbols(object_file: Path, *options: str) -> list[str]:
    command = ["nm", "--format=just-symbols", *options, str(object_file)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def object_files(root: Path, build: Path) -> dict[Path, Path]:
    """By source file."""
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words, source = shlex.split(entry["command"]), Path(entry["file"]).resolve()
        if source.is_relative_to(root):
            found[source.relative_to(root)] = Path(entry["directory"], words[words.index("-o") + 1])
    return found


def link_uses(sources: dict[Path, str], objects: dict[Path, Path]) -> Iterator[Use]:
    compiled = [path for path in sources if path.suffix == ".c"]
    definers = defaultdict(list)
    for path in compiled:
        for symbol in symbols(objects[path], "--defined-only", "--extern-only"):
            definers[symbol].append(path)
    for path in compiled:
        for symbol in symbols(objects[path], "--undefined-only"):
            # The client and the server are linked apart, so each may have a symbol of one name.
            near = [other for other in definers[symbol] if other.parts[0] == path.parts[0]]
            for definer in near or definers[symbol]:
                yield Use(path, definer, f"takes {symbol} from")


def forbidden_includes(sources: dict[Path, str]) -> Iterator[str]:
    for path, text in sources.items():
        is_core = path.is_relative_to("server/core")
        for bracket, name in INCLUDE.findall(text):
            if "../" in name:
                yield f"{path} includes {name}: give the path from the root"
            elif is_core and bracket == "<" and not CORE_HEADERS.match(name):
                yield f"{path} includes <{name}>, but core does no I/O"


def outward_uses(uses: list[Use]) -> Iterator[str]:
    for use in uses:
        layer = next((folder for folder in MAY_USE if use.user.is_relative_to(folder)), None)
        if layer is None:
            yield f"{use.user} is in no layer: add its folder to MAY_USE"
        elif not re.match(rf"({layer}|{MAY_USE[layer]})[/.]", str(use.used)):
            yield f"{use}, which {layer} may not use"


def sides(use: Use) -> tuple[str, str]:
    """The two largest folders that tell the files apart. A folder's own files count as FOLDER/*."""
    user, used = (*use.user.parent.parts, "*"), (*use.used.parent.parts, "*")
    depth = next((i for i, part in enumerate(user) if part != used[i]), len(user))
    return "/".join(user[: depth + 1]), "/".join(used[: depth + 1])


def circles(uses: list[Use]) -> Iterator[str]:
    examples = {sides(use): use for use in uses if use.user.parent != use.used.parent}
    while True:
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for user, used in examples:
            sorter.add(used, user)
        try:
            sorter.prepare()
            return
        except graphlib.CycleError as error:
            folders = error.args[1]
        steps = "".join(f"\n    {examples.pop(step)}" for step in pairwise(folders))
        yield f"folders use each other: {' -> '.join(folders)}{steps}"


def repeated_types(sources: dict[Path, str]) -> Iterator[str]:
    places = defaultdict(list)
    for path, text in sources.items():
        for name in TYPE.findall(text):
            places[name].append(str(path))
    for name, paths in places.items():
        if len(paths) > 1:
            yield f"the type {name} is defined in {' and '.join(sorted(paths))}"


def find_faults(root: Path, build: Path | None = None) -> list[str]:
    sources = read_sources(root)
    uses = sorted(include_uses(sources))
    if build is not None:
        uses += sorted(link_uses(sources, object_files(root, build)))
    checks = forbidden_includes(sources), outward_uses(uses), circles(uses), repeated_types(sources)
    return sorted({fault for check in checks for fault in check})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?")
    faults = find_faults(Path(__file__).resolve().parents[2], parser.parse_args().build)
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
