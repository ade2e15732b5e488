"""ONNX's test suites as folders of cases, made once in the cache of tests.support.real_models."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx.backend.test.loader import load_model_tests

from tests.support.real_models import CACHE, downloaded_wheel
from tests.tools.run_cases import encode

SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
DATA = "onnx/backend/test/data"
WITH_PYTORCH_SUITES = "1.21.0"  # The installed version no longer ships them.


def write_node_cases(folder: Path) -> None:
    """The package holds these as the code that computes them."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        assert case.model and case.data_sets
        (folder / case.name).mkdir()
        onnx.save(case.model, folder / case.name / "model.onnx")
        graph = case.model.graph
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data_set = folder / case.name / f"test_data_set_{number}"
            data_set.mkdir()
            for stem, values, ports in (
                ("input", inputs, graph.input),
                ("output", outputs, graph.output),
            ):
                for k, (value, port) in enumerate(zip(values, ports, strict=False)):
                    (data_set / f"{stem}_{k}.pb").write_bytes(encode(value, port))


def unpack_pytorch_suites(folder: Path) -> None:
    with downloaded_wheel("onnx", WITH_PYTORCH_SUITES) as wheel:
        members = [name for name in wheel.namelist() if name.startswith(f"{DATA}/pytorch-")]
        wheel.extractall(folder, members)


def made_once(name: str, make: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            make(Path(scratch))
            if not folder.exists():  # Another process may have been quicker.
                Path(scratch).rename(folder)
    return folder


def suite_folder(suite: str) -> Path:
    if suite == "node":
        return made_once(f"onnx-{onnx.__version__}-node", write_node_cases)
    if suite.startswith("pytorch-"):
        name = f"onnx-{WITH_PYTORCH_SUITES}-pytorch"
        return made_once(name, unpack_pytorch_suites) / DATA / suite
    return Path(onnx.__file__).parents[1] / DATA / suite
