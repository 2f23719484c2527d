"""Each rule of structure.py, broken in a small tree."""

import json
import subprocess

import pytest
from structure import find_faults


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def includes(*pairs):
    return {user: f'#include "{used}"' for user, used in pairs}


def compile_all(root):
    entries = [
        {"directory": str(root), "file": str(path), "command": f"cc -c {name} -o {name}.o"}
        for path in root.rglob("*.c")
        for name in [path.relative_to(root)]
    ]
    for entry in entries:
        subprocess.run(entry["command"].split(), cwd=root, check=True)
    (root / "compile_commands.json").write_text(json.dumps(entries))


def calls(name, other):
    return f"void {other}(void); void {name}(void) {{ {other}(); }}"


def test_use_that_points_inward_passes(tmp_path):
    write(tmp_path, includes(("client/a/x.h", "client/b/x.h"), ("client/b/x.h", "proto/x.h")))
    write(tmp_path, {"client/x.c": calls("outer", "inner"), "proto/x.c": calls("inner", "abort")})
    compile_all(tmp_path)
    assert find_faults(tmp_path, tmp_path) == []


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        (includes(("proto/x.c", "shm/x.h")), "which proto may not use"),
        (includes(("server/core/x.c", "proto/base/clock.h")), "which server/core may not use"),
        (includes(("server/new/x.c", "proto/x.h")), "is in no layer"),
        (includes(("proto/x.c", "../shm/x.h")), "give the path from the root"),
        ({"server/core/x.c": "#include <unistd.h>"}, "core does no I/O"),
        (includes(("shm/a/x.c", "shm/b/x.h"), ("shm/b/x.c", "shm/a/x.h")), "use each other"),
        (includes(("shm/x.c", "shm/a/x.h"), ("shm/a/x.c", "shm/x.h")), "use each other"),
        (includes(("shm/a/c/x.c", "shm/b/x.h"), ("shm/b/x.c", "shm/a/d/x.h")), "use each other"),
        (
            includes(*((f"shm/{a}/x.c", f"shm/{b}/x.h") for a, b in ("ab", "bc", "ca"))),
            "each other",
        ),
        ({"shm/x.c": "struct job {", "client/x.h": "enum job {"}, "the type job is defined in"),
    ],
)
def test_a_fault_in_the_sources_is_named(tmp_path, files, fault):
    write(tmp_path, files)
    [found] = find_faults(tmp_path)
    assert fault in found


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"proto/x.c": calls("a", "b"), "shm/x.c": calls("b", "abort")}, "proto may not use"),
        ({"shm/a/x.c": calls("a", "b"), "shm/b/x.c": calls("b", "a")}, "use each other"),
    ],
)
def test_a_fault_that_only_the_linker_sees_is_named(tmp_path, files, fault):
    write(tmp_path, files)
    compile_all(tmp_path)
    assert find_faults(tmp_path) == []
    [found] = find_faults(tmp_path, tmp_path)
    assert fault in found
    assert "takes b from" in found
