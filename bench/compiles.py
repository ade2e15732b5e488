"""Compiling a model for the benchmark, and what Tenon itself reports about a row."""

from __future__ import annotations

import json
import math
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench.engines.engine import Files
from bench.results.run import Compile
from tests.support.command import PROGRAM
from tests.support.model_inputs import Inputs
from tests.support.runtime import numpy_type_of


@dataclass(frozen=True)
class Profile:
    """Of one call."""

    operations: float
    weight_bytes: float
    workspace_bytes: int
    live_bytes: int


def output_of(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise RuntimeError(done.stderr or f"`tenon` ended with {done.returncode}")
    return done.stdout


def weight_bytes_of(model: Path) -> int:
    tensors = onnx.load(model, load_external_data=False).graph.initializer
    return sum(math.prod(t.dims) * numpy_type_of(t.data_type).itemsize for t in tensors)


def compile_model(files: Files, flags: Iterable[str] = ()) -> Compile:
    # GNU time measures, because a child of this interpreter would inherit its peak.
    command = [
        f"{files.build}/tenon",
        "compile",
        str(files.onnx),
        "-o",
        str(files.artifact),
        *flags,
    ]
    command += ["--precision", files.precision]
    report = files.artifact.with_suffix(".peak")
    start = time.perf_counter()
    output_of(["time", "--format=%M", f"--output={report}", *command])
    seconds = time.perf_counter() - start
    return Compile(seconds, 1024 * int(report.read_text()), weight_bytes_of(files.onnx))


def fixing_flags(inputs: Inputs) -> list[str]:
    """Flags that fix every dimension at its size in `inputs`."""
    shapes = {name: ",".join(map(str, x.shape)) for name, x in inputs.items() if x.ndim}
    return [word for name, shape in shapes.items() for word in ("--shape", f"{name}={shape}")]


def profile(artifact: Path, inputs: Inputs) -> Profile:
    archive = artifact.with_suffix(".npz")
    np.savez(archive, allow_pickle=False, **inputs)
    options = ["--runs", "1", "--threads", "1", "--profile", "--json"]
    report = json.loads(output_of([PROGRAM, "bench", artifact, archive, *options]))
    return Profile(
        sum(site["operations"] for site in report["profile"]),
        sum(site["weight_bytes"] for site in report["profile"]),
        report["workspace_bytes"],
        report["live_bytes"],
    )
