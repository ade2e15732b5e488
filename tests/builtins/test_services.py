"""The builtins in fixed memory, and under the reference evaluator."""

import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise
from tests.support.runtime import Session

BODIES = [
    "k = Constant<value = int64[1] {40}>() y, z = TopK<axis = 1>(x, k)",
    "y = DFT(x)",
    """k = Constant<value = int64[1] {30}>()
       boxes = Concat<axis = 2>(x, x) scores = Transpose<perm = [0, 2, 1]>(x)
       y = NonMaxSuppression(boxes, scores, k)""",
    """rows = Flatten<axis = 2>(x) y = ai.onnx.ml.TreeEnsembleRegressor<
       n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
       nodes_featureids = [1, 0, 0], nodes_values = [0.1, 0.0, 0.0],
       nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0],
       nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
       target_ids = [0, 0], target_weights = [7.0, 9.0]>(rows)""",
]


@pytest.fixture(params=BODIES, ids=["sort", "spectrum", "select_boxes", "trees"])
def model(request, tenon):
    header = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'
    return tenon.model(f"{header} main (float[n, 128, 2] x) => (y) {{ {request.param} }}")


def test_each_thread_has_scratch_in_a_fixed_workspace(tenon, model):
    inputs = {"x": noise(100, 128, 2)}
    with Session(tenon.compile(model, 3, "--dim", "n=1..100"), 3) as session:
        assert session.fixed_workspace_bytes() > 0
        (y,) = session.run(inputs)
    assert_close(y, onnxruntime.InferenceSession(model).run(None, inputs)[0], atol=1e-4)


def test_check_agrees(tenon, model):
    assert "verdict: agree" in tenon.call("check", model).stdout
