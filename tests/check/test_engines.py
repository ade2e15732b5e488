"""The adapters, on an ONNX Runtime whose faults are known. `make test-peers` installs it."""

import json
import shlex

import onnx
import pytest

from tests.support.command import ROOT

pytestmark = pytest.mark.peers


def check(tenon, case, adapter, *flags, status):
    engine = shlex.join(map(str, [ROOT / ".venv-peers/bin/python", ROOT / "adapters" / adapter]))
    model = ROOT / "tests/cases" / case / "model.onnx"
    return json.loads(
        tenon.call("check", model, "--engine", engine, "--json", *flags, status=status).stdout
    )


@pytest.mark.parametrize(
    ("case", "operators"),
    [
        ("pad_zero_before_maxpool", ["Pad", "MaxPool"]),
        ("gemm_identity_transpose", ["Transpose", "MatMul", "Add"]),
        ("reshape_chain_allowzero", ["Reshape", "Reshape"]),
    ],
)
def test_wrong_only_when_optimized(tenon, case, operators):
    report = check(tenon, f"regressions/{case}", "onnx_runtime.py", "--reduce", "small", status=1)
    assert "only when optimized" in report["blame"]["reason"]
    assert {row["levels"][0]["verdict"] for row in report["cases"]} == {"agree"}
    assert [n.op_type for n in onnx.load(tenon.folder / "small/model.onnx").graph.node] == operators


def test_a_skipped_rounding_is_explained(tenon):
    blame = check(tenon, "regressions/fp16_cast_chain", "onnx_runtime.py", status=1)["blame"]
    assert blame["value"] in ("rounded", "floor_of_half_sum")
    assert "skips a rounding to float16" in blame["reason"]


def test_openvino(tenon):
    assert (
        check(tenon, "exports/resnet_torchscript", "open_vino.py", status=0)["verdict"] == "agree"
    )
