"""What `tenon check --engine CMD` asks of its command; docs/check.md describes the files.

An adapter names its engine's levels, the least optimized first, and loads a model at each.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

Run = Callable[[dict[str, Any]], Sequence[Any]]
Load = Callable[[str], Run]


def require(package: str) -> Any:
    """Status 2 tells Tenon that the adapter cannot work, rather than that the engine crashed."""
    try:
        return importlib.import_module(package)
    except ImportError:
        print(f"the adapter needs the Python package '{package}'", file=sys.stderr)
        sys.exit(2)


onnx = require("onnx")
numpy_helper = require("onnx.numpy_helper")


def numbered(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda path: int(path.stem.rpartition("_")[2]))


def read_inputs(data_set: Path) -> dict[str, Any]:
    tensors = (onnx.load_tensor(path) for path in numbered(data_set, "input_*.pb"))
    return {tensor.name: numpy_helper.to_array(tensor).copy() for tensor in tensors}


def write_outputs(folder: Path, outputs: Sequence[Any]) -> None:
    for k, output in enumerate(outputs):
        if hasattr(output, "dtype"):
            onnx.save_tensor(numpy_helper.from_array(output), folder / f"output_{k}.pb")


def serve(levels: Mapping[str, Load]) -> None:
    if len(sys.argv) != 3:
        print(f"usage: tenon check MODEL --engine 'python {sys.argv[0]}'", file=sys.stderr)
        sys.exit(2)
    model, folder = sys.argv[1], Path(sys.argv[2])
    (folder / "levels.txt").write_text("".join(f"{name}\n" for name in levels))
    for number, load in enumerate(levels.values()):
        run = None
        for data_set in numbered(folder, "test_data_set_*"):
            results = data_set / f"level_{number}"
            results.mkdir()
            try:
                run = run or load(model)
                write_outputs(results, run(read_inputs(data_set)))
            except Exception as error:
                (results / "error.txt").write_text(str(error).strip(), errors="replace")
