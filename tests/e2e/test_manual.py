"""The README and the pages in docs/, held to the product. docs/testing.md gives the conventions."""

import contextlib
import re
import shlex
import shutil
import subprocess

import pytest
from harness.ring import RingClient
from harness.server import startup_error
from harness.started import Started
from harness.support import ROOT, binary

README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

# What the examples of --dev have, and what the other examples suppose.
SCHEMA = "".join(path.read_text() for path in sorted((ROOT / "deploy/examples").glob("*.sql")))
SCHEMA += """
    ALTER PUBLICATION carpool ADD TABLE orders;
    CREATE FUNCTION close_month(bigint, date) RETURNS numeric RETURN 0;
    CREATE TABLE users (id int PRIMARY KEY);
"""


def blocks(page, language):
    return [text for found, text in FENCE.findall(page.read_text()) if found == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def name_of(page):
    return page.name


def exchanges(transcript):
    """Each command, with the output shown for it."""
    before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", transcript, flags=re.MULTILINE)
    assert not before, f"a console block starts with `$ `, not with {before!r}"
    return zip(parts[::2], parts[1::2], strict=True)


def is_as_shown(output, shown):
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    return re.fullmatch(pattern, output.strip()) is not None


@pytest.fixture(scope="module")
def unused_data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev") / "data"
    with Started("--dev", "--data-dir", str(folder)):
        pass
    return folder


@pytest.fixture
def dev(unused_data_dir, tmp_path):
    """`carpoold --dev` with empty tables, as a new user has it."""
    folder = tmp_path / "data"
    subprocess.run(["cp", "--archive", unused_data_dir, folder], check=True)
    with Started("--dev", "--data-dir", str(folder)) as server:
        yield server
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page == README or blocks(page, "console")], ids=name_of
)
def test_commands_print_what_the_page_shows(dev, page):
    typed = [pair for transcript in blocks(page, "console") for pair in exchanges(transcript)]
    assert typed
    for command, shown in typed:
        done = dev.run(command)
        assert is_as_shown(done.stdout, shown), f"$ {command}\n{done.stdout}\nand not\n{shown}"
        assert shown or done.returncode == 0, command


def test_the_readme_serves_tables_without_a_file(db):
    [command] = [text for text in blocks(README, "sh") if text.startswith("build/bin/carpoold")]
    flags = [db.conninfo if "://" in word else word for word in shlex.split(command)[1:]]
    with Started(*flags) as server:
        for path in "/users", "/orders":
            assert server.shell(f"curl localhost:5080{path}/query --json '[1]'") == "[null]"


def test_the_rings_example_request_gets_the_example_answer(dev):
    request, answer = (
        bytes.fromhex("".join(line[:28] for line in dump.splitlines()))
        for dump in blocks(DOCS / "ring.md", "")
    )
    dev.shell("""carpool put prices '{"productId":101,"version":3,"price":17.90}'""")
    with contextlib.closing(RingClient(dev.shm)) as client:
        client.unsent += request
        record = client.receive_record()
    assert len(record).to_bytes(4, "little") + record + bytes(-len(record) % 4) == answer


def test_the_c_clients_examples_compile():
    *statements, _outbox_sketch = blocks(DOCS / "client.md", "c")
    source = f'#include <stdio.h>\n#include "carpool.h"\nvoid f(void) {{{"".join(statements)}}}'
    command = ["cc", "-std=c99", "-Werror", "-fsyntax-only", "-Iclient", "-Iproto", "-xc", "-"]
    subprocess.run(command, input=source, text=True, cwd=ROOT, check=True)


@pytest.fixture(scope="module")
def config_folder(tmp_path_factory, certificates):
    """Holds the files that the config examples name."""
    folder = tmp_path_factory.mktemp("config")
    shutil.copy(certificates.server.cert, folder / "server.crt")
    shutil.copy(certificates.server.key, folder / "server.key")
    for name in "feed", "shop":
        (folder / f"{name}.token").write_text(f"the-token-of-{name}")
    [plugin] = blocks(DOCS / "plugins.md", "c")
    command = ["cc", "-shared", "-fPIC", "-Iproto", "-Iserver/backend/plugin", "-xc", "-"]
    command += ["-o", folder / "greeting.so"]
    subprocess.run(command, input=plugin, text=True, cwd=ROOT, check=True)
    return folder


CONFIGS = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, text in enumerate(blocks(page, "yaml"), 1)
    if "configMapGenerator" not in text  # kustomize's, which tests/deploy/kubernetes builds
]


@pytest.mark.parametrize("config", CONFIGS)
def test_a_config_example_passes_the_check(db, redis, config_folder, config):
    if "pipelines:" not in config:
        config += "pipelines: {prices: {table: product_prices}}\n"
    path = config_folder / "carpool.yaml"
    path.write_text(re.sub(r"redis://[\w.]+", redis.url, config))
    command = [binary("carpoold"), "--config", path, "--database", db.conninfo, "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "section",
    [
        "STRAY",
        "listen: {STRAY}",
        "tls: {STRAY}",
        "access: [{STRAY}]",
        "pipelines: {p: {STRAY, table: t}}",
        "pipelines: {p: {STRAY, query: q}}",
        "pipelines: {p: {STRAY, command: c}}",
        "pipelines: {p: {table: t, fields: {f: {STRAY}}}}",
        "pipelines: {p: {table: t, cache: {STRAY}}}",
        "pipelines: {p: {plugin: p.so, jobs: {STRAY}}}",
    ],
)
def test_every_config_key_is_listed(db, section):
    error = startup_error(section.replace("STRAY", "no_such_key_here: 1"), db.conninfo)
    [keys] = re.findall(r"the keys here are (.*)", error)
    page = prose(DOCS / "configuration.md")
    first_cells = "".join(re.findall(r"^\|[^|]*", page, re.MULTILINE))
    listed = {*re.findall(r"`(\w+)`", first_cells), *anchors(DOCS / "configuration.md")}
    assert set(keys.split(", ")) - listed == set()


@pytest.mark.parametrize(("program", "page"), [("carpoold", "configuration"), ("carpool", "cli")])
def test_every_flag_is_listed(program, page):
    def flags(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    usage = subprocess.check_output([binary(program), "--help"], text=True)
    assert flags(usage) - flags((DOCS / f"{page}.md").read_text()) == set()


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {path for path, _ in links(README)} == {README}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_paths_that_a_page_names_exist(page):
    path = r"(?<![\w-])(?:client|deploy|proto|server|tests)/[\w./-]*\w"
    paths = re.findall(path, page.read_text())
    made_by_the_reader = "deploy/kubernetes/trial/secrets"
    assert [p for p in paths if p != made_by_the_reader and not (ROOT / p).exists()] == []
