"""The families of rows, and how each is measured."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from bench.engines.engine import Engine
from bench.engines.onnxruntime import OnnxRuntime
from bench.engines.openvino import OpenVino, OpenVinoFixed
from bench.rows import language, padded, published, zoo
from bench.rows.operators import sweep
from bench.rows.row import Model, Row

# A row or two of each kind of work, all of them quick to compile and to run.
QUICK = [
    *("minilm-1x16", "minilm-1x128", "resnet50", "mobilenetv2", "silero", "matmul-257"),
    *("minilm-int8-1x128", "yolov8n", "squeezenet", "unet", "bilstm_b1", "dlrm", "gat"),
    *("random_forest_b1000", "minilm_pooled_tail", "minilm start"),
    *("ReduceSum [1]", "Softmax 150k", "TopK 50 of 150k", "Gather rows", "Transpose 2-D"),
    *("Resize linear x2", "MaxPool 3/2", "LayerNormalization", "Conv depthwise 7x7"),
    *("Conv depthwise 31x31", "MatMul huge K", "STFT 400", "Erf"),
]


@dataclass(frozen=True)
class Family:
    name: str
    make_rows: Callable[[], Iterable[Row]]
    peers: tuple[type[Engine], ...]  # Besides those that a model names.
    seconds: float = 0.2  # Of a turn.
    rounds: int = 5
    cold: bool = False  # Whether a turn is a new process's way to its first result.


@cache
def rows_of(family: Family) -> list[Row]:
    """Made once, so that a model is one object wherever its rows appear."""
    return list(family.make_rows())


def start_rows() -> list[Row]:
    """Each whole model, with the inputs of its first row."""
    first: dict[Model, Row] = {}
    for family in FLOAT32, LOW_PRECISION, ZOO, TREES:
        for row in rows_of(family):
            first.setdefault(row.model, replace(row, name=f"{row.model.name} start"))
    return list(first.values())


FLOAT32 = Family("float32", published.float32_rows, (OnnxRuntime, OpenVino))
LOW_PRECISION = Family("low-precision", published.low_precision_rows, (OnnxRuntime, OpenVino))
ZOO = Family("zoo", zoo.rows, (OnnxRuntime, OpenVino, OpenVinoFixed), seconds=0.1)
TREES = Family("trees", zoo.tree_rows, (OnnxRuntime,), seconds=0.1)
OPERATORS = Family("operators", sweep.rows, (OnnxRuntime,), seconds=0.015)
PADDED = Family("padded", padded.rows, (OnnxRuntime, OpenVino), rounds=4)
LANGUAGE = Family("language", language.rows, (), rounds=4)
STARTS = Family("starts", start_rows, (OnnxRuntime,), rounds=4, cold=True)
FAMILIES = {
    f.name: f for f in (FLOAT32, LOW_PRECISION, ZOO, TREES, OPERATORS, PADDED, LANGUAGE, STARTS)
}


def choose(
    names: list[str], patterns: list[re.Pattern[str]], quick: bool
) -> list[tuple[Family, Row]]:
    """The rows of those families in whose names one of the patterns is found."""
    return [
        (family, row)
        for name, family in FAMILIES.items()
        if name in names
        for row in rows_of(family)
        if any(pattern.search(row.name) for pattern in patterns)
        and (not quick or row.name in QUICK)
    ]
