"""An engine in a process of its own, which is stopped between turns: idle workers spin."""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from bench.engines.engine import Engine, Files
from tests.support.command import Array
from tests.support.model_inputs import Inputs

FEWEST_SAMPLES = 3
SHORTEST_SAMPLE_S = 20e-6  # Shorter calls are timed several at once, or the clock would count.

P = ParamSpec("P")
T = TypeVar("T")


class Loaded:
    """What a worker's process holds."""

    def __init__(self, kind: type[Engine], files: Files, threads: int) -> None:
        self.engine = kind(files, threads)
        self._inputs: Inputs = {}

    def time_first_call(self, inputs: Callable[[], Inputs]) -> float:
        fresh = {name: np.asarray(array, order="C") for name, array in inputs().items()}
        self.engine.bind(fresh)
        self._inputs = fresh
        return 1e3 * self.engine.time(1)

    def outputs(self) -> list[Array]:
        return self.engine.outputs()

    def take_turn(self, seconds: float) -> float:
        """The median call in milliseconds, once the caches are this engine's again."""
        end = time.perf_counter() + seconds / 4
        warm = self.engine.time(1)
        while time.perf_counter() < end:
            warm = self.engine.time(1)
        repeats = max(1, int(SHORTEST_SAMPLE_S / warm))
        samples: list[float] = []
        while len(samples) < FEWEST_SAMPLES or time.perf_counter() < end + seconds:
            samples.append(self.engine.time(repeats))
        return 1e3 * statistics.median(samples)


loaded: list[Loaded] = []  # In a worker's process, the one that it serves.


def load(kind: type[Engine], files: Files, threads: int) -> None:
    loaded.append(Loaded(kind, files, threads))


def serve(method: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    return method(loaded[0], *arguments, **keywords)


class Worker:
    """Close it when done."""

    def __init__(self, kind: type[Engine], files: Files, threads: int) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pid = self._pool.submit(os.getpid).result()
        try:
            self._pool.submit(load, kind, files, threads).result()
        except BaseException:
            self.close()
            raise
        self._send(signal.SIGSTOP)

    def call(
        self, method: Callable[Concatenate[Loaded, P], T], *arguments: P.args, **keywords: P.kwargs
    ) -> T:
        self._send(signal.SIGCONT)
        try:
            return self._pool.submit(partial(serve, method, *arguments, **keywords)).result()
        finally:
            self._send(signal.SIGSTOP)

    def close(self) -> None:
        self._send(signal.SIGCONT)
        self._pool.shutdown()

    def _send(self, number: signal.Signals) -> None:
        if any(child.pid == self._pid for child in multiprocessing.active_children()):
            os.kill(self._pid, number)
