"""Here `tenon` is the Python package, from the build folder, with a cache for each test."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

import pytest

from tests.support.command import BUILD
from tests.support.counting import CountingCompiler

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    monkeypatch.setenv("TENON_COMPILE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["tenon", "onnxruntime"])
def ort(request: pytest.FixtureRequest) -> ModuleType:
    """A test that takes this holds Tenon and ONNX Runtime to the same behaviour."""
    return importlib.import_module(request.param)


@pytest.fixture
def compiles(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> CountingCompiler:
    compiler = CountingCompiler(tmp_path / "compiler")
    monkeypatch.setattr("tenon._origin.PROGRAM", compiler.path)
    return compiler
