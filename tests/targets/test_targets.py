"""One artifact for several CPUs, each of them emulated. sweep.py runs many more cases."""

import re
import subprocess

import numpy as np
import onnxruntime
import pytest

from tests.support.command import ROOT, assert_close
from tests.targets import kept
from tests.targets.emulation import (
    CORTEX_A53,
    EMULATED_TARGETS,
    HASWELL,
    NEHALEM,
    ONE_FOR_EACH_TARGET,
    PENRYN,
    SANDY_BRIDGE,
    judge,
    run,
)
from tests.tools.run_cases import Failure

RANDOM = np.random.default_rng(0)
DENSE = "main (float[n, 256] x) => (float[n, 256] y) { t = MatMul(x, w) y = Tanh(t) }"
WEIGHTS = RANDOM.normal(0, 0.1, (256, 256)).astype(np.float32)
X = RANDOM.normal(size=(13, 256)).astype(np.float32)


def by_name(cpu):
    return cpu.name


def expect_dense(cpu, artifact, *emulator_flags):
    result = run(cpu, artifact, [{"x": X}], *emulator_flags)
    assert_close(result.outputs[0][0], np.tanh(X @ WEIGHTS))
    return result.target


@pytest.mark.parametrize(
    "case", ["exports/bert_dynamo", "exports/mobilenet_v2_dynamo", "regressions/fp16_cast_chain"]
)
def test_every_cpu_gives_the_expected_outputs(tenon, case):
    folder = ROOT / "tests/cases" / case
    artifact = tenon.compile(folder / "model.onnx", 3, "--target", EMULATED_TARGETS)
    for cpu in ONE_FOR_EACH_TARGET:
        judge(cpu, artifact, folder)


@pytest.mark.parametrize("flags", [[], ["--checked"]], ids=["plain", "checked"])
def test_the_best_target_is_chosen_and_weights_are_stored_once(tenon, flags):
    model = tenon.model(DENSE, {"w": WEIGHTS})
    artifact = tenon.compile(model, 3, "--target", "aarch64,x86-64-v3,x86-64-v4,x86-64-v2", *flags)
    for cpu in (*ONE_FOR_EACH_TARGET, SANDY_BRIDGE):
        assert expect_dense(cpu, artifact) == cpu.target
    # -O0 reads the weights as they are, and the other levels in panels.
    assert artifact.read_bytes().count(WEIGHTS[7, :16].tobytes()) == 1 + len(flags)


@pytest.mark.parametrize(
    ("targets", "cpu", "message"),
    [
        ("x86-64-v2", PENRYN, "for x86-64-v2, and this CPU is below x86-64-v2"),
        ("x86-64-v3,x86-64-v4", NEHALEM, "for x86-64-v3, x86-64-v4, which .* add x86-64-v2 to"),
        ("x86-64-v4,aarch64", HASWELL, "for x86-64-v4, aarch64, which .* add x86-64-v3 to"),
        ("x86-64-v2,x86-64-v2", CORTEX_A53, "for x86-64-v2, which .* add aarch64 to"),
    ],
)
def test_a_cpu_that_fits_no_target_is_told_so(tenon, targets, cpu, message):
    artifact = tenon.compile(tenon.model(DENSE, {"w": WEIGHTS}), 3, "--target", targets)
    with pytest.raises(Failure, match=message) as failure:
        expect_dense(cpu, artifact)
    assert failure.value.verdict == "refused"


def test_bad_lists_of_targets(tenon):
    model = tenon.model(DENSE, {"w": WEIGHTS})
    assert "unknown target ''" in tenon.refusal("compile", model, "--target=native,", "-o", "a")
    assert "target 'arm'" in tenon.refusal("compile", model, "--target=native,arm", "-o", "a")
    assert "one name" in tenon.refusal(
        "compile", model, "--target", EMULATED_TARGETS, "--emit", "asm"
    )


@pytest.mark.parametrize("page_size", [16384, 65536])
def test_large_pages(tenon, page_size):
    usage = subprocess.run(["qemu-aarch64", "-h"], capture_output=True, text=True).stdout
    if re.search(r"^-p .* deprecated", usage, re.MULTILINE):
        pytest.skip("this qemu ignores -p, and has only the host's page size")
    artifact = tenon.compile(tenon.model(DENSE, {"w": WEIGHTS}), 3, "--target", "aarch64")
    log = tenon.folder / "calls"
    expect_dense(CORTEX_A53, artifact, "-p", str(page_size), "-strace", "-D", str(log))
    (call,) = [line for line in log.read_text().splitlines() if "PROT_EXEC" in line]
    address = re.search(r"mprotect\((0x\w+),.* = 0$", call)[1]
    assert int(address, 16) % page_size == 0


@pytest.mark.parametrize("cpu", [HASWELL, CORTEX_A53], ids=by_name)
def test_the_callers_floating_point_mode_has_no_effect(tenon, cpu):
    model = tenon.model("main (float[n] a, float[n] b) => (float[n] y) { y = Div(a, b) }")
    inputs = {"a": np.float32([1e-38, 1e-40, *range(1, 30)]), "b": np.full(31, 7, np.float32)}
    result = run(cpu, tenon.compile(model, 3, "--target", cpu.target), [inputs])
    np.testing.assert_array_equal(result.outputs[0][0], inputs["a"] / inputs["b"])


def test_the_neon_tile_stays_in_registers(tenon):
    model = tenon.model(DENSE, {"w": WEIGHTS})
    assembly = tenon.call("compile", model, "--target", "aarch64", "--emit", "asm").stdout
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)+?)\tb\.\w+\t\1\n", assembly, re.MULTILINE)
    tile = max((body for _, body in loops), key=lambda body: body.count("fmla"))
    assert len(re.findall(r"fmla.*\.s\[\d\]", tile)) == 6 * 4 * 4  # Rows, vectors and steps.
    assert "[sp" not in tile


@pytest.mark.parametrize("cpu", ONE_FOR_EACH_TARGET, ids=by_name)
def test_artifacts_of_format_version_1_still_run(cpu):
    runs = [
        {"x": X[:5, :8], "negate": np.array(False)},
        {"x": X[:, 8:16], "negate": np.array(True), "scale": np.array(2, np.float32)},
    ]
    result = run(cpu, kept.FOLDER / f"{cpu.architecture}.tenon", runs)
    peer = onnxruntime.InferenceSession(kept.make_model().SerializeToString())
    for inputs, outputs in zip(runs, result.outputs, strict=True):
        for actual, expected in zip(outputs, peer.run(None, inputs), strict=True):
            assert_close(actual, expected)


def test_the_later_builtins_of_format_version_1_stay(tenon):
    inputs = {"x": np.float32([[1, 2], [4, 3]]), "words": np.array(["ab c,,de", "", "fg"], object)}
    outputs = tenon.run(kept.FOLDER.resolve() / "contributed.tenon", **inputs)
    peer = onnxruntime.InferenceSession(tenon.model(kept.CONTRIBUTED))
    for actual, expected in zip(outputs, peer.run(None, inputs), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", kept.SERVICE_FILES)
def test_the_runtimes_services_to_format_version_1_stay(tenon, name):
    inputs = {
        "x": np.float32([[1, 2], [4, 3]]),
        "words": np.array(["b c", "a", "b c"], object),
        "boxes": np.float32([[[0, 0, 1, 1], [0, 0, 1, 1.1], [2, 2, 3, 3]]]),
        "scores": np.float32([[[0.5, 0.9, 0.7]]]),
        "past_keys": X[:2, :19],
    }
    flags = "list=[[[1]],[[2,3],[4,5]]]", "--library", "libc.so.6"
    outputs = tenon.run(kept.FOLDER.resolve() / f"{name}.tenon", *flags, **inputs)
    inputs["list"] = [np.float32([[1]]), np.float32([[2, 3], [4, 5]])]
    peer = onnxruntime.InferenceSession(tenon.model(kept.SERVICES))
    for actual, expected in zip(outputs, peer.run(None, inputs), strict=True):
        assert_close(actual, expected)
