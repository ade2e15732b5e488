"""What a call from Python costs beside the model's own work, and what a session costs to start."""

from __future__ import annotations

import importlib
import os
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from bench.results.report import table
from tests.support import real_models
from tests.support.command import BUILD

ROUNDS, CALLS = 15, 5000


class Dlpack:
    def __init__(self, array: Any) -> None:
        self.__dlpack__ = array.__dlpack__  # No frame of Python's is timed.


def trivial_model(count: int) -> bytes:
    """With that many inputs and outputs, and next to no work: the whole call is overhead."""
    inputs, outputs = (", ".join(f"float[n, 4] {s}{k}" for k in range(count)) for s in "xy")
    nodes = " ".join(f"y{k} = Neg(x{k})" for k in range(count))
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(f"{header} main ({inputs}) => ({outputs}) {{ {nodes} }}")
    return bytes(model.SerializeToString())


def microseconds(calls: list[Callable[[], object] | None]) -> list[str]:
    """Medians of rounds in which the calls take turns. The thread's clock ignores other jobs."""
    clock = partial(timeit.timeit, number=CALLS, timer=time.thread_time)
    rounds = [[call and clock(call) for call in calls] for _ in range(ROUNDS)]
    return [
        f"{statistics.median(filter(None, times)) / CALLS * 1e6:.2f}" if times[0] else ""
        for times in zip(*rounds, strict=True)
    ]


def time_calls(tenon: Any) -> list[list[str]]:
    x = np.ones((2, 4), np.float32)
    rows = []
    for label, count, value, suits_peer in [
        ("1 array in, 1 out", 1, x, True),
        ("3 arrays in, 3 out", 3, x, True),
        ("1 strided array", 1, np.ones((4, 2), np.float32).T, True),
        ("1 buffer", 1, x.data, False),
        ("1 DLPack tensor", 1, Dlpack(x), False),
    ]:
        model, feed = trivial_model(count), {f"x{k}": value for k in range(count)}
        ours, theirs = (
            partial(module.InferenceSession(model).run, None, feed)
            for module in (tenon, onnxruntime)
        )
        native = partial(tenon.compile(model).run, feed)
        rows.append([label, *microseconds([ours, native, theirs if suits_peer else None])])
    return rows


def time_start(module: Any, model: Path) -> str:
    start = time.perf_counter()
    module.InferenceSession(model)
    return f"{(time.perf_counter() - start) * 1e3:.0f}"


def main() -> None:
    sys.path.insert(0, str(BUILD / "python"))
    tenon = importlib.import_module("tenon")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENON_COMPILE_CACHE"] = cache
        heads = ["µs a call", "`InferenceSession.run`", "`Model.run`", "ONNX Runtime"]
        print(table(heads, time_calls(tenon)), end="\n\n")
        model = real_models.minilm()
        model.read_bytes()  # Into the file cache.
        starts = [time_start(module, model) for module in (tenon, tenon, onnxruntime)]
        heads = ["ms to a session", "compiling", "from the cache", "ONNX Runtime"]
        print(table(heads, [["MiniLM", *starts]]))


if __name__ == "__main__":
    main()
