"""Who is measured. Each engine is called from Python, with numpy arrays in and out."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from tests.support.command import PROGRAM, Array
from tests.support.runtime import Session

Call = Callable[[dict[str, Array]], list[Array]]


@dataclass(frozen=True)
class Files:
    onnx: Path
    artifact: Path


@dataclass(frozen=True)
class Engine:
    name: str
    version: Callable[[], str]
    open: Callable[[Files, int], AbstractContextManager[Call]]  # With so many threads.


def tenon_version() -> str:
    return subprocess.check_output([PROGRAM, "--version"], text=True).split()[-1]


@contextmanager
def open_tenon(files: Files, threads: int) -> Iterator[Call]:
    with Session(files.artifact, threads) as session:
        yield session.run


@contextmanager
def open_onnxruntime(files: Files, threads: int) -> Iterator[Call]:
    import onnxruntime  # Only in its own process.

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(files.onnx, options, ["CPUExecutionProvider"])
    yield partial(session.run, None)


TENON = Engine("Tenon", tenon_version, open_tenon)
PEERS = [Engine("ONNX Runtime", partial(metadata.version, "onnxruntime"), open_onnxruntime)]
