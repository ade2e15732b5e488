"""The folders in tests/cases, at every level, by a judge that shares no code with Tenon."""

import pytest

from tests.support.command import PROGRAM, ROOT
from tests.tools.run_cases import judge

CASES = sorted(model.parent for model in (ROOT / "tests/cases").glob("*/*/model.onnx"))
assert {case.parent.name for case in CASES} == {"exports", "field", "regressions"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, level):
    judge(case, str(level), str(PROGRAM))
