"""What a token costs in the loop that was written for ONNX Runtime, beside a Stream.

The engines take turns, a token each, through the same text.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import onnxruntime

from bench.results.report import table
from tests.support.command import BUILD, Array
from tests.support.model_inputs import SMOLLM2
from tests.support.real_models import exported

WARM_UP, TOKENS = 3, 16
Feed = dict[str, Array]


class PlainLoop:
    """Feeds each present back, or with `copies` a copy of it, as a beam search does."""

    def __init__(self, session: Any, copies: bool = False) -> None:
        self._session, self._copies = session, copies
        self._pasts: Feed = {}

    def step(self, inputs: Feed) -> float:
        start = time.perf_counter()
        _, *presents = self._session.run(None, self._pasts | inputs)
        self._pasts = dict(zip(SMOLLM2.past_names, presents, strict=True))
        seconds = time.perf_counter() - start
        if self._copies:
            self._pasts = {name: past.copy() for name, past in self._pasts.items()}
        return seconds


class StreamLoop:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def step(self, inputs: Feed) -> float:
        start = time.perf_counter()
        self._stream.run(inputs)
        return time.perf_counter() - start


def milliseconds(loops: list[PlainLoop | StreamLoop], context: int) -> list[float]:
    """The first step is given a past of noise, which costs no prompt."""
    rounds = []
    for k in range(WARM_UP + TOKENS):
        inputs = SMOLLM2.tokens(1, 1, context + k) if k else SMOLLM2.inputs(1, 1, context)
        rounds.append([loop.step(inputs) for loop in loops])
    return [1e3 * statistics.median(times) for times in zip(*rounds[WARM_UP:], strict=True)]


def time_model(tenon: Any, path: Path, threads: int, contexts: list[int]) -> list[list[str]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Between its turns.
    theirs = onnxruntime.InferenceSession(path, options)
    ours = tenon.InferenceSession(path, threads=threads)
    model = tenon.compile(path, threads=threads, caches="auto")
    rows = []
    for context in contexts:
        loops: list[PlainLoop | StreamLoop] = [StreamLoop(model.stream()), PlainLoop(ours)]
        stream, plain, peer = milliseconds([*loops, PlainLoop(theirs)], context)
        (copied,) = milliseconds([PlainLoop(ours, copies=True)], context)
        times = (f"{ms:.1f}" for ms in (stream, plain, copied, peer))
        ratios = f"{stream / plain:.2f}", f"{peer / plain:.2f}"
        rows.append([path.stem, str(threads), str(context), *times, *ratios])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["smollm2", "smollm2_q4_int8"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--contexts", nargs="+", type=int, default=[700, 2048])
    chosen = parser.parse_args()
    sys.path.insert(0, str(BUILD / "python"))
    tenon = importlib.import_module("tenon")
    heading = ["model", "threads", "after", "Stream, ms", "plain loop", "with copied pasts"]
    heading += ["ONNX Runtime", "speed over Stream", "over ONNX Runtime"]
    rows = [
        row
        for name in chosen.models
        for threads in chosen.threads
        for row in time_model(tenon, exported(name), threads, chosen.contexts)
    ]
    print(table(heading, rows))


if __name__ == "__main__":
    main()
