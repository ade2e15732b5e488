"""Whether time follows the work that the answer needs, for padded batches and for causal masks."""

from __future__ import annotations

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx

from bench.results.report import table
from bench.rows import padded
from tests.support.command import BUILD

ROUNDS, THREADS = 5, (1, 2)
HEADS, HEAD_SIZE, PROMPT = 12, 64, 2048


def milliseconds(*calls: Callable[[], object]) -> list[float]:
    """Medians of rounds in which the calls take turns."""

    def once(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return 1e3 * (time.perf_counter() - start)

    rounds = [[once(call) for call in calls] for _ in range(1 + ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def one_by_one(model: Any, texts: list[dict[str, Any]]) -> None:
    for text in texts:
        model.run(text)


def time_batches(tenon: Any, threads: int) -> Iterator[list[str]]:
    for subject in padded.subjects():
        padding = subject.model.flags[1:]
        model = tenon.compile(subject.model.fetch(), threads=threads, padding=padding)
        for fill in "tail", "half":
            inputs = subject.inputs(padded.masks()[fill])
            texts = [
                {name: x[k : k + 1, real != 0] for name, x in inputs.items()}
                for k, real in enumerate(inputs["attention_mask"])
            ]
            batch, apart = milliseconds(
                partial(model.run, inputs), partial(one_by_one, model, texts)
            )
            yield [f"{subject.model.name}_{fill}", f"{batch:.1f}", f"{apart / batch:.2f}"]


def attention(is_causal: bool) -> bytes:
    shape = f"float[1, {HEADS}, n, {HEAD_SIZE}]"
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 23]> main ({shape} q, {shape} k, {shape} v) => (y)
        {{ y = Attention<is_causal={int(is_causal)}>(q, k, v) }}"""
    )
    return bytes(model.SerializeToString())


def time_attention(tenon: Any, threads: int) -> list[str]:
    random = np.random.default_rng(0)
    shape = 1, HEADS, PROMPT, HEAD_SIZE
    inputs = {name: random.standard_normal(shape, np.float32) for name in "qkv"}
    models = [tenon.compile(attention(causal), threads=threads) for causal in (False, True)]
    whole, causal = milliseconds(*(partial(model.run, inputs) for model in models))
    return [str(threads), f"{whole:.1f}", f"{causal:.1f}", f"{causal / whole:.2f}"]


def main() -> None:
    sys.path.insert(0, str(BUILD / "python"))
    tenon = importlib.import_module("tenon")
    for threads in THREADS:
        heads = [f"threads: {threads}", "batch, ms", "one by one over batch"]
        print(table(heads, list(time_batches(tenon, threads))), end="\n\n")
    heads = ["threads", "no mask, ms", "causal, ms", "share"]
    print(table(heads, [time_attention(tenon, threads) for threads in THREADS]))


if __name__ == "__main__":
    main()
