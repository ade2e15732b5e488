"""`tenon compile --measure`, and the file of plans. No test depends on which plan wins."""

import re

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise

BANNER = "# Tenon's measured plans\n"
WEIGHTS = {"w": noise(96, 96) / 10}
BRIEFLY = "--measure", "--budget", 2, "--threads", 1


@pytest.fixture
def model(tenon):
    return tenon.model(
        "main (float[n, 96] x) => (y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, w) }", WEIGHTS
    )


def plans_of(model):
    return model.with_name(model.name + ".plans")


def test_measuring_keeps_the_answers_at_every_size(tenon, model):
    x = noise(40, 96)
    said = tenon.call(
        "compile", model, *tenon.arguments({"x": x}), "-o", "m.tenon", *BRIEFLY
    ).stderr
    assert 'threads=1 "n"=40' in said
    tried, refused, kept = map(
        int, re.search(r"(\d+) tried, (\d+) refused.* (\d+) kept", said).groups()
    )
    assert tried > 0
    assert refused == 0
    assert plans_of(model).read_text().count("\nchoice=") == kept
    for rows in 1, 40, 301:
        x = noise(rows, 96)
        expected = np.maximum(x @ WEIGHTS["w"], 0) @ WEIGHTS["w"]
        assert_close(tenon.run(tenon.folder / "m.tenon", x=x)[0], expected, atol=1e-4)
    tenon.call("compile", model, "-o", "again.tenon")
    assert (tenon.folder / "again.tenon").read_bytes() == (tenon.folder / "m.tenon").read_bytes()


@pytest.mark.parametrize(("flags", "size"), [((), 128), (("--at", "n=7"), 7), (("--size", 3), 3)])
def test_sizes_of_generated_inputs(tenon, flags, size):
    model = tenon.model("main (float[n, 4] x) => (y) { y = Neg(x) }")
    said = tenon.call("compile", model, "-o", "m.tenon", "--plans", "p", *BRIEFLY, *flags).stderr
    assert f'"n"={size}\n' in said
    assert (tenon.folder / "p").read_text().startswith(BANNER)
    assert not plans_of(model).exists()


def test_later_compiles_take_the_files_plans(tenon, model):
    listing = tenon.call("compile", model, "--emit", "plan").stdout
    choice = re.search(r"choice=\w+", listing).group()
    other = re.search(r"not +(gemm [^,\n]*)\n", listing).group(1)
    plans_of(model).write_text(f"{BANNER}\n{choice} {other}  # Why.\r\nchoice=1 gone mr=3\n")
    assert f"timed   {other}\n" in tenon.call("compile", model, "--emit", "plan").stdout
    tenon.call("check", model)
    for flags in ("--target", "aarch64"), ("--plan", "gemm"):
        assert "timed" not in tenon.call("compile", model, "--emit", "plan", *flags).stdout


def test_refusals(tenon, model):
    def refusal(*words):
        return tenon.refusal("compile", model, "-o", "m.tenon", *words)

    before = model.read_bytes()
    assert "not a file of measured plans" in refusal("--measure", "--plans", model)
    assert model.read_bytes() == before
    assert "inputs go with --measure" in refusal("x.npy")
    assert "--budget goes with --measure" in refusal("--budget", 5)
    assert "--at: no dimension is called 'm'" in refusal("--measure", "--at", "m=3")
    assert "one target" in refusal("--measure", "--target", "x86-64-v2,x86-64-v3")
    assert "missing/p" in refusal("--measure", "--plans", "missing/p")
    assert "missing" in refusal("--plans", "missing")
    assert not plans_of(model).exists()
    plans_of(model).write_text(f"{BANNER}random=1\n")
    assert ".plans:2: this is no measured plan" in refusal()
    assert not (tenon.folder / "m.tenon").exists()
