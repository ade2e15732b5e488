"""What Tenon asks of the command of --engine or --transform; see docs/other-tools.md.

An engine's adapter names its levels, the least optimized first, and loads a model at each. An
optimizer's adapter gives a function on a ModelProto. Either stays alive between models.

Either may name `steps` that can be switched off. Tenon then bisects them, and passes those to leave
out as the keyword `skipped`, to the function or to each level's loader.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tenon_serving.notes import exchange
from tenon_serving.server import run_command
from tenon_serving.transforms import Transform, job_of

Run = Callable[[dict[str, Any]], Sequence[Any]]
Load = Callable[..., Run]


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


def run_levels(
    levels: Mapping[str, Load], steps: Sequence[str], model: str, path: str, notes: str
) -> None:
    skipped = exchange(notes, steps, "levels", dict(levels))
    folder = Path(path)
    (folder / "levels.txt").write_text("".join(f"{name}\n" for name in levels))
    for number, load in enumerate(levels.values()):
        run = None
        for data_set in numbered(folder, "test_data_set_*"):
            results = data_set / f"level_{number}"
            results.mkdir()
            try:
                run = run or (load(model, skipped=skipped) if skipped else load(model))
                write_outputs(results, run(read_inputs(data_set)))
            except Exception as error:
                (results / "error.txt").write_text(str(error).strip(), errors="replace")


def serve(levels: Mapping[str, Load], steps: Sequence[str] = ()) -> None:
    run_command(partial(run_levels, levels, steps), f"--engine 'python {sys.argv[0]}'")


def serve_transform(transform: Transform, steps: Sequence[str] = ()) -> None:
    run_command(job_of(transform, steps), f"--transform 'python {sys.argv[0]} {{in}} {{out}}'")
