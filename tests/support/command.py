"""The tenon program, called as a user would call it. TENON_BUILD names the build folder."""

from __future__ import annotations

import itertools
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]

ROOT = Path(__file__).parents[2]
BUILD = ROOT / os.environ.get("TENON_BUILD", "build")
PROGRAM = BUILD / "tenon"
AVX512 = "--tune", "x86-64-v4"  # For a test that names a plan, and must get it on any CPU.
LEVELS = (0, 1, 2, 3)
REFUSED = 2
TIME_LIMIT_S = 300


def assert_close(actual: Array, expected: Array, rtol: float = 1e-3, atol: float = 1e-5) -> None:
    """Require the same type and shape, close floats, and everything else equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" in expected.dtype.name:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
    else:
        np.testing.assert_array_equal(actual, expected)


class Tenon:
    """Works in one scratch folder, to which relative paths refer."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = PROGRAM
        self._serial = itertools.count()

    def call(self, *words: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.program, *map(str, words)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIME_LIMIT_S,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def refusal(self, *words: object) -> str:
        """Require that the call is refused, and return the message."""
        done = self.call(*words, status=REFUSED)
        assert done.stdout == ""
        return done.stderr

    def model(
        self, graph: str, weights: Mapping[str, Array] | None = None, opset: int = 21
    ) -> Path:
        """Save a graph in ONNX's text syntax, which may bring its own <ir_version: ...> header."""
        if not graph.lstrip().startswith("<"):
            graph = f'<ir_version: 10, opset_import: ["": {opset}]> {graph}'
        model = onnx.parser.parse_model(graph)
        for name, weight in (weights or {}).items():
            model.graph.initializer.append(numpy_helper.from_array(weight, name))
        return self.save(model)

    def save(self, model: onnx.ModelProto) -> Path:
        path = self._fresh("model", ".onnx")
        onnx.save(model, path)
        return path

    def compile(self, model: Path, level: int = 3, *flags: object) -> Path:
        artifact = self._fresh("model", ".tenon")
        self.call("compile", model, f"-O{level}", "--verify", "-o", artifact, *flags)
        return artifact

    def arguments(self, inputs: Mapping[str, Array]) -> list[str]:
        """NAME=FILE for each input. Values travel as .pb files, which hold every element type."""
        words = []
        for name, array in inputs.items():
            path = self._fresh("input", ".pb")
            onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), path)
            words.append(f"{name}={path}")
        return words

    def run(self, model: Path, /, *flags: object, **inputs: Array) -> list[Array]:
        """Run once."""
        words = self.arguments(inputs)
        out = self._fresh("outputs", "")
        self.call("run", model, *words, "--format", "pb", "-o", out, *flags)
        paths = (out / f"output_{k}.pb" for k in range(len(list(out.iterdir()))))
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    def _fresh(self, stem: str, suffix: str) -> Path:
        return self.folder / f"{stem}{next(self._serial)}{suffix}"
