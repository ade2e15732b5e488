"""ONNX Runtime's four levels: tenon check MODEL --engine 'python adapters/onnx_runtime.py'"""

from __future__ import annotations

from functools import partial

from protocol import Run, require, serve

onnxruntime = require("onnxruntime")


def load(level: str, model: str) -> Run:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None)


if __name__ == "__main__":
    serve(
        {
            "disabled": partial(load, "ORT_DISABLE_ALL"),
            "basic": partial(load, "ORT_ENABLE_BASIC"),
            "extended": partial(load, "ORT_ENABLE_EXTENDED"),
            "all": partial(load, "ORT_ENABLE_ALL"),
        }
    )
