"""Export the benchmark's models: python -m bench.export FOLDER [NAME...]

Run it with an interpreter that has the packages of requirements/export.txt. FOLDER/NAME/ gets
model.onnx, the inputs.npz of its rows, and what a peer that reads no ONNX needs. It appears only
after the file has matched its source.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from bench.export import (
    classical,
    detection,
    images,
    language,
    padded,
    sequences,
    sparse,
    text,
    variants,
)
from bench.export.pytorch import Builder

BUILDERS: dict[str, Builder] = {
    name: builder
    for module in (images, detection, text, sequences, sparse, classical, padded, language)
    for name, builder in module.BUILDERS.items()
}


def export(name: str, zoo: Path) -> Path:
    if (zoo / name).exists():
        return zoo / name
    if name in variants.VARIANTS:
        source, convert = variants.VARIANTS[name]
        build = variants.converted(export(source, zoo), convert)
    else:
        build = BUILDERS[name]
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory(dir=zoo) as scratch:
        unchecked = Path(scratch, name)
        unchecked.mkdir()
        np.savez(unchecked / "inputs.npz", allow_pickle=False, **build(unchecked / "model.onnx"))
        return unchecked.rename(zoo / name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.export", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*BUILDERS, *variants.VARIANTS])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    onnxruntime.disable_telemetry_events()
    warnings.simplefilter("ignore")  # The tracer warns of each shape that it reads.
    failed = []
    for name in arguments.names:
        print(f"Exporting {name}", file=sys.stderr, flush=True)
        try:
            export(name, arguments.folder)
        except Exception:
            traceback.print_exc(limit=-3)
            failed.append(name)
    if failed:
        print("Not exported:", *failed, file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
