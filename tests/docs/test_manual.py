"""Runs what the README, the manual and --help show, in a folder that looks like the checkout.

sh       Lines that call only tenon, cc or hf run, and `make` says what it would do. Those that
         install or build another tree do not; tests/packaging and tests/targets do those things.
console  Likewise, and the output must be as shown, where "..." stands for any lines.
c        A program becomes example.c, a quotation that starts with its file's name must be in that
         file, and any other fragment must compile.
text     Text IR must parse, and a test of a pass must pass.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.command import BUILD, ROOT, TIME_LIMIT_S, Tenon
from tests.support.one_node import agrees, noise

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BESIDE_THE_README = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
RUN = re.compile(r"(tenon|build/tenon|cc|hf|make|cd|\./\w+)( |$)")
SHELL = f"""set -e
make() {{ command make --dry-run -C '{ROOT}' "$@" >/dev/null; }}
tenon() {{
  case $1 in fuzz) set -- "$@" --seed 1 --count 3 ;; bench) set -- "$@" --runs 1 ;; esac
  command tenon "$@"
}}
"""
AROUND_A_FRAGMENT = """#include <cblas.h>
#include <stdio.h>
#include <sys/param.h>
#include "tenon.h"
#if __has_include("karate.h")
#include "karate.h"
#endif
#define FIRST_WORKSPACE_BYTES(threads) 64
#define SECOND_WORKSPACE_BYTES(threads) 64
void fragment(tenon_context *context, tenon_pool *pool, tenon_error error) {{
{}
}}
"""

# What a page calls model.onnx, where the usual one will not do.
OWN_MODELS = {
    "runtime": "main (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }",
    "caches": """main (float[total_sequence, 2] x, float[past_sequence, 2] "past_key_values.0")
        => (float[all, 2] "present.0") {
        "present.0" = Concat<axis = 0>("past_key_values.0", x) }""",
}


def blocks(page: Path) -> list[tuple[str, str]]:
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    for component in "runtime", "runtime_dev", "compiler", "compiler_dev":
        words = ["--strip", "--prefix", prefix, "--component", component]
        subprocess.run(["cmake", "--install", BUILD, *words], check=True, capture_output=True)
    (packages,) = prefix.rglob("pkgconfig")
    return os.environ | {
        "PATH": os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PKG_CONFIG_PATH": str(packages),
        "LD_LIBRARY_PATH": str(packages.parent),
    }


class Reader:
    """Someone who types what a page shows."""

    def __init__(self, tenon: Tenon, environment: dict[str, str]) -> None:
        self.tenon, self.folder, self.environment = tenon, tenon.folder, environment
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        (self.folder / "build").symlink_to(BUILD)
        for name in "adapters", "runtime":
            (self.folder / name).symlink_to(ROOT / name)
        graph = """main (int64[batch, seq] ids) => (float[batch, seq, 4] y) {
            rows = Gather(table, ids)
            y = MatMul(rows, w)
        }"""
        model = tenon.model(graph, {"table": noise(8000, 2), "w": noise(2, 4)})
        shutil.copy(model, self.folder / "other.onnx")
        self.take_model(model)
        np.save(self.folder / "ids.npy", np.int64([[1, 2, 3]]))

    def take_model(self, model: Path) -> None:
        self.tenon.compile(model).rename(self.folder / "model.tenon")
        model.rename(self.folder / "model.onnx")

    def type(self, script: str) -> str:
        done = subprocess.run(
            ["bash", "-c", SHELL + script],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_S,
            check=False,
        )
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

    def follow(self, page: Path) -> None:
        steps = {"sh": self.sh, "console": self.console, "c": self.c, "text": self.text}
        for language, text in blocks(page):
            if language in steps:
                steps[language](text)

    def sh(self, text: str) -> None:
        lines = text.replace("\\\n", "").splitlines()
        kept = [
            line
            for line in lines
            if all(map(RUN.match, re.split(r" *(?:&&|\|\||;|\|) *", line.partition(" #")[0])))
            and "open_vino" not in line  # `make test-peers` has that engine.
        ]
        self.type("\n".join(kept))
        if any(line.startswith("cc example.c") for line in kept):
            self.type("./example")

    def console(self, text: str) -> None:
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            # The last digits of a float may differ from one CPU to another.
            printed, shown = (
                re.sub(r"\d+\.\d{4,}", lambda number: f"{float(number[0]):.4g}", each)
                for each in (self.type(command), shown)
            )
            pattern = "(?:.*\n)*".join(map(re.escape, re.split(r"^\.\.\.\n", shown, flags=re.M)))
            assert re.fullmatch(pattern, printed), f"$ {command}\n{printed}"

    def c(self, text: str) -> None:
        first, _, rest = text.partition("\n")
        if quoted := re.fullmatch(r"// (\S+\.c)", first):
            source = (ROOT / quoted[1]).read_text()
            assert [part for part in rest.split("\n\n") if part not in source] == []
        elif "int main(" in text:
            for name in "example.c", "app.c":
                (self.folder / name).write_text(text)
        else:
            whole_lines = "\n".join(line for line in text.splitlines() if not line.endswith("..."))
            (self.folder / "fragment.c").write_text(AROUND_A_FRAGMENT.format(whole_lines))
            self.type("cc -fsyntax-only -Werror -Iruntime fragment.c")

    def text(self, text: str) -> None:
        if "func @main(" in text:
            (self.folder / "shown.tir").write_text(text)
            self.tenon.call("opt", *(["--test"] if "; expect:" in text else []), "shown.tir")
        elif text.startswith("operator "):
            assert text in (ROOT / "examples/sgemm/sgemm.ops").read_text()


@pytest.fixture
def reader(tenon, environment):
    return Reader(tenon, environment)


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page)], ids=lambda p: p.stem)
def test_page(reader, page):
    if page.stem in OWN_MODELS:
        reader.take_model(reader.tenon.model(OWN_MODELS[page.stem]))
    shutil.copy(ROOT / "examples/embed.c", reader.folder / "app.c")
    reader.follow(page)


@pytest.mark.real_model
def test_the_readme_with_minilm(reader):
    reader.follow(PAGES[0])
    shutil.rmtree(reader.folder / "minilm")
    (reader.folder / "minilm.tenon").unlink()


def test_the_readmes_program_compiles(reader):
    (program,) = (text for language, text in blocks(PAGES[0]) if language == "c")
    reader.c(program)
    reader.type("cc -fsyntax-only -Wall -Wextra -Werror -Iruntime example.c")


def test_the_test_of_an_operator(tenon):
    page = ROOT / "docs/extending.md"
    (line,) = (text for language, text in blocks(page) if language == "python")
    exec(line, {"agrees": agrees, "noise": noise, "tenon": tenon})


def test_help_shows_examples_that_run_and_flags_that_the_manual_has(reader):
    manual = set(re.findall(r"-[\w-]+", "".join(page.read_text() for page in PAGES)))
    for command in re.findall(r"^  (\w+) ", reader.tenon.call("--help").stdout, re.MULTILINE):
        text = reader.tenon.call(command, "--help").stdout
        assert set(re.findall(r"^  (-\S+)", text, re.MULTILINE)) - manual == set()
        examples = re.findall(r"^  (tenon .*)", text, re.MULTILINE)
        assert examples
        reader.type("\n".join(examples))


@pytest.mark.parametrize("page", [*PAGES, *BESIDE_THE_README], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
    assert page == PAGES[0] or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()
