"""lleaves, which compiles a LightGBM model with LLVM. It has a Python interface only."""

from __future__ import annotations

import importlib

from bench.engines.engine import Files, PythonEngine
from tests.support.command import Array


class Lleaves(PythonEngine):
    name = package = "lleaves"

    def __init__(self, files: Files, threads: int) -> None:
        self._model = importlib.import_module(self.package).Model(str(files.converted))
        # In float32, as the ONNX file is, which also spares it a conversion of the input.
        self._model.compile(cache=str(files.artifact.with_suffix(".lleaves")), use_fp64=False)
        self._threads = threads

    def run(self) -> Array:
        rows = self.inputs["X"]
        probabilities: Array = self._model.predict(rows, n_jobs=min(self._threads, len(rows)))
        return probabilities

    def outputs(self) -> list[Array]:
        probabilities = self.run()
        return [probabilities.argmax(1), probabilities]
