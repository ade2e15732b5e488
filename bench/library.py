"""Tenon's libonnxruntime.so.1 beside the real one: the cost of a call, and sherpa-onnx on each."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.calls import trivial_model
from bench.results.report import table
from tests.ort import sherpa
from tests.ort.library import OURS, real_library
from tests.support.command import BUILD

ROUNDS = 3


def time_call(folder: Path, ports: int, rows: int) -> list[str]:
    """The libraries take turns, each in a process of its own."""
    model = folder / "model.onnx"
    model.write_bytes(trivial_model(ports))
    times: dict[Path, list[float]] = {OURS: [], real_library(): []}
    for library in [*times] * ROUNDS:
        command = [str(word) for word in (BUILD / "bench/host_calls", library, model, ports, rows)]
        times[library] += map(float, subprocess.check_output(command).split())
    return [f"{statistics.median(samples):.2f}" for samples in times.values()]


def time_sherpa(folder: Path) -> list[list[str]]:
    sherpa.prepare_voice(folder)
    first, cached, theirs = (sherpa.run(folder, lib)["seconds"] * 1e3 for lib in (OURS, OURS, None))
    labels = "Opening the voice", "Piper speaks a sentence", "Silero hears it twice, amid silence"
    rows = zip(labels, cached, theirs, strict=True)
    return [
        ["Opening the voice, and compiling it", f"{first[0]:.0f}", ""],
        *([label, f"{ours:.0f}", f"{other:.0f}"] for label, ours, other in rows),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["TENON_COMPILE_CACHE"] = str(folder / "cache")
        cases = ("1 input, 1 output", 1, 2), ("3 inputs, 3 outputs", 3, 2), ("1 MB out", 1, 62_500)
        rows = [[label, *time_call(folder, ports, n)] for label, ports, n in cases]
        print(table(["µs a call", "Tenon", "ONNX Runtime"], rows), end="\n\n")
        print(table(["ms in sherpa-onnx", "Tenon", "ONNX Runtime"], time_sherpa(folder)))


if __name__ == "__main__":
    main()
