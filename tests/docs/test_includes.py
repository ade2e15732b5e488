"""The check that includes run one way, on a tree with one include in it."""

import shutil

import pytest

from scripts.check_includes import faults
from tests.support.command import ROOT


@pytest.mark.parametrize(
    ("file", "header", "is_allowed"),
    [
        ("passes/a.c", '"ir/graph/graph.h"', True),
        ("passes/a.c", '"base/map.h"', True),
        ("ir/deep/a.h", '"passes/passes.h"', False),
        ("ir/a.c", '"ir/../passes/passes.h"', False),
        ("passes/a.c", '"frontend/import.h"', False),
        ("codegen/a.c", '"runtime/abi.h"', True),
        ("codegen/a.c", '"runtime/model.h"', False),
        ("codegen/a.c", "<llvm-c/Core.h>", True),
        ("driver/a.c", "<llvm-c/Core.h>", False),
        ("check/a.c", '"frontend/onnx.pb-c.h"', False),
    ],
)
def test_an_include(tmp_path, file, header, is_allowed):
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/architecture.md", tmp_path / "docs")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {header}\n")
    assert len(list(faults(tmp_path))) == (0 if is_allowed else 1)
