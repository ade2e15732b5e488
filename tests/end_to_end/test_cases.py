"""The folders in tests/cases, at every level, by a judge that shares no code with Tenon."""

import pytest

from tests.support.command import PROGRAM, ROOT
from tests.tools.run_cases import judge

# Glob patterns; "*/*" is every case.
PATTERNS = [
    "regressions/batch_matmul_all_symbolic",
    "regressions/dense_all_symbolic",
    "regressions/expand_low_rank",
    "regressions/fp16_cast_chain",
    "regressions/gcn_symbolic_graph",
    "regressions/random_weight_matmul",
    "exports/bert_*",
    "exports/mobilenet_v2_*",
    "exports/resnet_*",
    "exports/vit_*",
]


def cases():
    for pattern in PATTERNS:
        models = sorted((ROOT / "tests/cases").glob(f"{pattern}/model.onnx"))
        assert models, f"no case matches {pattern}"
        yield from (model.parent for model in models)


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case.name)
def test_case(case, level):
    judge(case, str(level), str(PROGRAM))
