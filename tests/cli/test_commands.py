"""The commands and their flags."""

import json
import re

import numpy as np
import pytest

from tests.support.command import assert_close

COMMANDS = ["compile", "run", "bench", "inspect", "check", "fuzz", "opt"]
WEIGHT = np.random.default_rng(0).standard_normal((24, 50), np.float32)
X = np.random.default_rng(1).standard_normal((13, 24), np.float32)
EXPECTED = np.maximum(X @ WEIGHT, 0)


@pytest.fixture
def dense(tenon):
    return tenon.model(
        """main (float[rows, 24] x) => (float[rows, 50] activated) {
            product = MatMul(x, weight)
            activated = Relu(product)
        }""",
        {"weight": WEIGHT},
    )


def test_help_and_version(tenon):
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+\n", tenon.call("--version").stdout)
    overview = tenon.call("--help").stdout
    assert tenon.refusal() == overview == tenon.call("help", "help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert tenon.call(command, "--help").stdout.startswith(f"usage: tenon {command} ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("translate M", "there is no command 'translate'"),
        ("compile -o out", "no model is given"),
        ("compile M", "needs -o"),
        ("compile M M -o out", "takes one model"),
        ("compile M -o", "-o needs PATH"),
        ("compile M -o out -O4", "-O takes a number from 0 to 3, not '4'"),
        ("compile M -o out --runs 2", "'compile' has no option --runs"),
        ("compile M -o out --threads 2", "--threads goes with --measure"),
        ("compile M -o out --verify=no", "--verify takes no value"),
        ("compile M --emit ll", "--emit takes graph|plan|loops|llvm|asm|bytecode|obj, not 'll'"),
        ("compile M -o out --target z80", "z80"),
        ("compile M -o out --tune z80", "z80"),
        ("compile M -o out --dim rows", "--dim takes NAME=N"),
        ("compile M -o out --dim rows=-1", "not '-1'"),
        ("compile M -o out --dim rows=3..2", "starts at its lower end"),
        ("compile M -o out --dim rows=1 --dim rows=2", "gives 'rows' twice"),
        ("compile M -o out --dim columns=1", "columns"),
        ("run M x=[] --threads 0", "--threads takes a number from 1"),
        ("run M x=[] --seed 1x", "not '1x'"),
        ("run M x=[] --format pb", "needs -o DIR"),
        ("bench M --dim columns=1", "no dimension is called 'columns'; the model has 'rows'"),
        ("bench M --dim rows=1..2", "needs one size for 'rows'"),
        ("bench M x=[] --dim rows=1", "'rows' is 0 in the given inputs"),
        ("opt M --passes dce,polish", "there is no pass 'polish'"),
    ],
)
def test_wrong_call(tenon, dense, words, message):
    assert message in tenon.refusal(*(dense if word == "M" else word for word in words.split()))


def test_an_artifact_is_not_compiled_again(tenon, dense):
    artifact = tenon.compile(dense)
    for flag, *value in ["-O", 0], ["--checked"], ["--precision", "f32"], ["--shape", "x=1,24"]:
        message = tenon.refusal("run", artifact, "x=[]", flag, *value)
        assert message.endswith(f"compiled already, so leave out {flag}\n")
    assert "compiled already" in tenon.refusal("compile", artifact, "-o", "out")


@pytest.mark.parametrize(
    "flags", ["--target=x86-64-v2", "--tune x86-64-v2", "--tune x86-64-v4", "--dim rows=13"]
)
def test_compile_flags_keep_the_result(tenon, dense, flags):
    artifact = tenon.compile(dense, 3, *flags.split())
    assert_close(tenon.run(artifact, "--threads", 2, x=X)[0], EXPECTED)


def test_tune_changes_the_schedule_but_not_the_instruction_set(tenon, dense):
    def emit(stage, *flags):
        return tenon.call("compile", dense, "--emit", stage, "--target", *flags).stdout

    tuned = ["x86-64-v3", "--tune", "x86-64-v4"]
    assert emit("loops", *tuned) == emit("loops", "x86-64-v4") != emit("loops", "x86-64-v3")
    assert "zmm" in emit("asm", "x86-64-v4")
    assert "zmm" not in emit("asm", *tuned)


@pytest.mark.parametrize(
    ("stage", "fragment"),
    [
        ("graph", "rows"),
        ("loops", "kernel"),
        ("llvm", "define "),
        ("asm", "ret"),
        ("bytecode", "call"),
    ],
)
def test_emit(tenon, dense, stage, fragment):
    printed = tenon.call("compile", dense, "--emit", stage).stdout
    assert fragment in printed
    tenon.call("compile", dense, "--emit", stage, "-o", "listing")
    assert (tenon.folder / "listing").read_text() == printed


def test_run_prints_names_types_and_first_values(tenon):
    model = tenon.model("""main (int32[n, 2] x, float s) => (int32[n, 2] y, bool[n, 2] b, float t) {
        y = Neg(x)
        b = Less(y, x)
        t = Neg(s)
    }""")
    assert tenon.call("run", model, "x=[[1,-2],[3,4]]", "s=0.25").stdout == (
        "y: int32[2, 2] = [[-1, 2], [-3, -4]]\n"
        "b: bool[2, 2] = [[true, false], [true, true]]\n"
        "t: float32[] = -0.25\n"
    )
    long = tenon.call("run", model, f"x={[[1, 2]] * 50}", "s=0").stdout
    assert long.startswith("y: int32[50, 2] = [" + "[-1, -2], " * 20 + "...]\n")


def test_run_creates_its_folder(tenon, dense):
    np.save(tenon.folder / "x.npy", X)
    assert tenon.call("run", dense, "x.npy", "-o", "deep/er/").stdout == ""
    assert_close(np.load(tenon.folder / "deep/er/output_0.npy"), EXPECTED)
    assert "x.npy" in tenon.refusal("run", dense, "x.npy", "-o", "x.npy")


def test_bench_sizes_its_inputs(tenon):
    model = tenon.model("""main (float[n, k] a, float[k, m] b) => (float[n, m] y) {
        y = MatMul(a, b)
    }""")
    printed = tenon.call("bench", model, "a=[[1,2,3]]", "--size", 5, "--runs", 1).stdout
    assert printed.startswith("a: float32[1, 3]\nb: float32[3, 5]\n")
    printed = tenon.call("bench", model, "--dim", "k=7", "--runs", 1).stdout
    assert printed.startswith("a: float32[1, 7]\nb: float32[7, 1]\n")


@pytest.mark.parametrize("element", ["int64", "bool", "float"])
def test_bench_hides_nothing_behind_a_mask(tenon, element):
    model = tenon.model(f"""main ({element}[n] attention_Mask, int64[n] masked) => (y, z) {{
        kept = Cast<to = 9>(attention_Mask)
        places = NonZero(kept)
        count = Shape<start = 1>(places)
        y = Reshape(masked, count)  # Refused unless every place is kept,
        z = Gather(count, masked)  # and this unless every index is 0.
    }}""")
    for subject in model, tenon.compile(model):
        assert "median" in tenon.call("bench", subject, "--size=9", "--runs=1").stdout


def test_bench_reports(tenon, dense):
    words = ["bench", tenon.compile(dense), "--dim", "rows=9", "--runs", 4, "--threads", 2]
    report = json.loads(tenon.call(*words, "--json", "--profile").stdout)
    assert (report["runs"], report["threads"]) == (4, 2)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert report["load_ms"] > 0
    assert any("product" in site["nodes"] for site in report["profile"])
    assert re.search(r"% +[\d.]+ +[\d.]+  \w+ +.*product", tenon.call(*words, "--profile").stdout)


def test_profile_counts_arithmetic_and_bytes(tenon):
    model = tenon.model(
        """main (int64[n] ids) => (float[n,16] y) {
            rows = Gather(table, ids)
            y = MatMul(rows, w)
        }""",
        {"table": np.ones((1000, 8), np.float32), "w": np.ones((8, 16), np.float32)},
    )
    report = json.loads(tenon.call("bench", model, "--dim", "n=6", "--json", "--profile").stdout)
    figures = {
        site["nodes"]: (site["operations"], site["bytes"], site["weight_bytes"])
        for site in report["profile"]
    }
    ids, rows, w, y = 6 * 8, 6 * 8 * 4, 8 * 16 * 4, 6 * 16 * 4
    assert figures == {"rows": (0, ids + 2 * rows, rows), "y": (2 * 6 * 8 * 16, rows + w + y, w)}
    assert report["live_bytes"] == report["workspace_bytes"] == rows


def test_opt_prints_text_that_compiles(tenon, dense):
    tenon.call("opt", dense, "-o", "dense.tir")
    assert tenon.call("opt", "dense.tir").stdout == (tenon.folder / "dense.tir").read_text()
    assert_close(tenon.run(tenon.compile(tenon.folder / "dense.tir"), x=X)[0], EXPECTED)
    (tenon.folder / "broken.tir").write_text("func (")
    assert "broken.tir" in tenon.refusal("opt", "broken.tir")


def test_opt_runs_the_passes_that_it_is_given(tenon):
    model = tenon.model("""main (float[n] x) => (float[n] y) {
        a = Sin(x)
        b = Sin(x)
        y = Add(a, b)
    }""")

    def sines(*flags):
        return tenon.call("opt", model, *flags).stdout.count("= sin ")

    assert (sines(), sines("--passes", "dce"), sines("-O0")) == (2, 2, 2)
    assert (sines("--passes", "cse,dce"), sines("-O1")) == (1, 1)


def test_check(tenon, dense):
    np.save(tenon.folder / "x.npy", X)
    assert json.loads(tenon.call("check", dense, "--json").stdout)["verdict"] == "agree"
    assert "rows=13" in tenon.call("check", dense, "x.npy").stdout
    assert "rows=5" in tenon.call("check", dense, "--dim", "rows=5..6", "--seed", 3).stdout
    assert "input 'x'" in tenon.refusal("check", dense, "x=[[1,2]]")


def test_opt_dumps_after_each_pass(tenon, dense):
    text = tenon.call("opt", dense, "--passes", "pack,fold", "--dump").stdout
    assert re.findall("^; after .*", text, re.MULTILINE)[0] == "; after pack: 1 rewrites"
    assert text.count("func @main") == 3


def test_opt_runs_tests_of_passes(tenon):
    graph = """func @main(%x: f32[n]) {{
        %c = const {} : f32[]
        %y = mul %x, %c : f32[n]
        return %y }}\n"""
    unchanged = "; expect:\nfunc @main(%x: f32[n]) {\nreturn %x\n}\n"
    for factor in 1, 2:
        (tenon.folder / f"{factor}.tir").write_text(
            f"; pass: simplify\n{graph.format(factor)}{unchanged}"
        )
    text = tenon.call("opt", "--test", "1.tir", "2.tir", status=1).stdout
    assert text.startswith("2.tir: expected")
    assert text.endswith("1 passed, 1 failed\n")
