"""tenon.backend under ONNX's own test runner, at that runner's tolerances."""

import numpy as np
import onnx.backend.test
import pytest
from onnx.backend.test.loader import load_model_tests

import tenon
from tenon import backend
from tests.suites.__main__ import expected_refusals
from tests.support.onnx_suites import suite_folder
from tests.tools.run_cases import NOT_JUDGED, difference, numbered, read_value

pytestmark = pytest.mark.ecosystem

REFUSED = {case.name: reason for case, reason in expected_refusals("declared").items()}
# These expect 1.9e-7 where the exact answer is 0, and the runner allows 1e-7.
WIDER = {name: {"atol": 1e-6} for name in ("test_dft_inverse", "test_dft_inverse_opset19")}
# These spell out log(1 + tiny), in which the type's own rounding of the sum loses `tiny`.
WIDER |= {
    f"test_logsoftmax_small_log_probability_{dtype}_axis_{axis}_expanded{version}": {
        "atol": np.finfo(dtype).eps
    }
    for dtype in ("float16", "float32", "float64")
    for axis in (0, 1, -1)
    for version in ("", "_ver18")
}
# The runner's 1e-3 is less than two steps of a float16.
WIDER["test_attention_4d_causal_fp16_expanded"] = {"rtol": 2e-3}
UNCOMPARABLE = "test_loop16_seq_none"
CASES = [
    case.name
    for suite in ("node", "simple", "real")
    for case in load_model_tests(kind=suite)
    # The runner would download any other; those that the package holds have synthetic weights.
    if (not case.url or case.url.startswith("onnx/")) and not NOT_JUDGED.fullmatch(case.name)
]


@pytest.fixture(scope="module")
def runner():
    return onnx.backend.test.BackendTest(backend, test_kwargs=WIDER).tests


@pytest.mark.parametrize("name", [name for name in CASES if name != UNCOMPARABLE])
def test_case(runner, name, monkeypatch, tmp_path):
    monkeypatch.setenv("TENON_COMPILE_CACHE", "off")
    monkeypatch.setenv("ONNX_HOME", str(tmp_path))
    case = runner(f"{name}_cpu")
    if name in REFUSED:
        with pytest.raises(tenon.CompileError, match=REFUSED[name]):
            case.debug()
    else:
        case.debug()


def test_the_case_that_the_runner_cannot_compare():
    folder = suite_folder("node") / UNCOMPARABLE
    model = onnx.load(folder / "model.onnx")
    inputs, expected = (
        [
            read_value(path, port.type)
            for path, port in zip(numbered(folder / "test_data_set_0", stem), ports, strict=True)
        ]
        for stem, ports in (("input", model.graph.input), ("output", model.graph.output))
    )
    with pytest.raises(TypeError, match="Unable to compare"):  # A scalar inside a sequence.
        onnx.backend.test.BackendTest.assert_similar_outputs(expected, expected, 0, 0)
    assert difference(list(backend.run_model(model, inputs)), expected, {}) is None
