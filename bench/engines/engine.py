"""What the benchmark needs of an engine."""

from __future__ import annotations

import ctypes
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path
from typing import ClassVar

import numpy as np

from tests.support.command import BUILD, Array
from tests.support.model_inputs import Inputs


@dataclass(frozen=True)
class Files:
    onnx: Path
    artifact: Path
    precision: str = "f32"  # For the engines that can lower it.
    build: Path = BUILD  # Of the Tenon that compiles and runs the artifact.
    converted: Path | None = None  # The model in the format of a peer that reads no ONNX.


class Engine(ABC):
    """One loaded model. It lives as long as its process, which is the engine's own."""

    name: ClassVar[str]
    package: ClassVar[str]  # On PyPI.
    from_python: ClassVar[bool] = False  # Or else it is called from C.
    hides_caches: ClassVar[bool] = False  # Its outputs end before the presents.

    @classmethod
    def version(cls) -> str:
        return metadata.version(cls.package)

    @abstractmethod
    def __init__(self, files: Files, threads: int) -> None: ...

    @abstractmethod
    def bind(self, inputs: Inputs) -> None:
        """The arrays are dense, and stay alive until the next call of this."""

    @abstractmethod
    def time(self, repeats: int) -> float:
        """Run so many times, and return the seconds that each took."""

    @abstractmethod
    def outputs(self) -> list[Array]: ...


class PythonEngine(Engine):
    from_python = True

    def bind(self, inputs: Inputs) -> None:
        self.inputs = inputs

    @abstractmethod
    def run(self) -> object: ...

    def time(self, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            self.run()
        return (time.perf_counter() - start) / repeats


def find_in_package(package: str, pattern: str) -> Path:
    """One folder down. The rows of starts time this, so it does not read the list of all files."""
    spec = util.find_spec(package)
    if not spec or not spec.origin:
        raise ModuleNotFoundError(f"{package} is not installed")
    return next(Path(spec.origin).parent.glob(f"*/{pattern}"))


def load_from_package(package: str, pattern: str) -> ctypes.CDLL:
    """The shared library that a wheel brings, without importing its Python modules."""
    return ctypes.CDLL(str(find_in_package(package, pattern)))


def copy_of(address: ctypes.c_void_p, dtype: np.dtype[np.generic], shape: list[int]) -> Array:
    array = np.empty(shape, dtype)
    if array.size:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array
