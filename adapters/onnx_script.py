"""onnxscript's optimizer: tenon fuzz --transform 'python adapters/onnx_script.py {in} {out}'"""

from __future__ import annotations

from protocol import require, serve_transform

optimizer = require("onnxscript.optimizer")

if __name__ == "__main__":
    serve_transform(optimizer.optimize)
