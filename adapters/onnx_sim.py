"""onnxsim: tenon fuzz --transform 'python adapters/onnx_sim.py {in} {out}'"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from protocol import require, serve_transform

onnxsim = require("onnxsim")


def simplify(model: Any, skipped: Sequence[str] = ()) -> Any:
    return onnxsim.simplify(
        model,
        skip_constant_folding="constant_folding" in skipped,
        skipped_optimizers=[step for step in skipped if step != "constant_folding"],
    )[0]


if __name__ == "__main__":
    passes = require("onnxsim.onnxsim_cpp2py_export")._list_optimizers()
    serve_transform(simplify, ["constant_folding", *passes])
