"""OpenVINO on the CPU: tenon check MODEL --engine 'python adapters/open_vino.py'

It has no levels. What can be switched off is Snippets, its compiler of fused subgraphs.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from protocol import Run, require, serve

# Importing it may otherwise report to its makers. It does without a package that is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
openvino = require("openvino")


def load(snippets: str, model: str) -> Run:
    # Otherwise it takes bfloat16 wherever the CPU has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "SNIPPETS_MODE": snippets}
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    names = {name for port in compiled.inputs for name in port.names}

    def run(inputs: dict[str, Any]) -> list[Any]:
        if unknown := inputs.keys() - names:
            raise ValueError(f"OpenVINO has made a constant of the input '{unknown.pop()}'")
        return list(compiled(inputs).to_tuple())

    return run


if __name__ == "__main__":
    serve({"no-snippets": partial(load, "DISABLE"), "default": partial(load, "ENABLE")})
