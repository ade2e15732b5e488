"""onnxslim: tenon fuzz --transform 'python adapters/onnx_slim.py {in} {out}'"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from protocol import require, serve_transform

onnxslim = require("onnxslim")


def slim(model: Any, skipped: Sequence[str] = ()) -> Any:
    return onnxslim.slim(model, skip_optimizations=skipped, skip_fusion_patterns=skipped)


if __name__ == "__main__":
    stages = require("onnxslim.core").OptimizationSettings.keys()
    patterns = require("onnxslim.core.pattern.registry").get_fusion_patterns()
    serve_transform(slim, [*(stage for stage in stages if stage != "graph_fusion"), *patterns])
