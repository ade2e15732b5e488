"""An engine in a process of its own, which is stopped between turns: idle workers spin.

A crash, a hang or a peak of memory is then that engine's alone.
"""

from __future__ import annotations

import multiprocessing
import os
import re
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from bench.engines.engine import Engine, Files
from tests.support.command import Array
from tests.support.model_inputs import Inputs

SHORTEST_SAMPLE_S = 20e-6  # Shorter calls are timed several at once, or the clock would count.
TIME_LIMIT_S = 180
CACHE_LINE = 64

P = ParamSpec("P")
T = TypeVar("T")

# Workers are forks of a process that has imported numpy and no engine, so they start at once.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([__name__, "bench.rows.families", "bench.measure"])


@dataclass(frozen=True)
class Entrant:
    name: str
    kind: type[Engine]
    files: Files


@dataclass(frozen=True)
class Start:
    ms: float  # From loading the engine's library to the first result.
    peak_bytes: int  # What the first call added to the resident memory.


def aligned(array: Array) -> Array:
    """A copy that starts a cache line, so that no engine has better luck than another."""
    if array.dtype.hasobject:
        return array
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % CACHE_LINE)
    copy[...] = array
    return copy


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


class Loaded:
    """What a worker's process holds."""

    engine: Engine

    def start(self, entrant: Entrant, threads: int, inputs: Inputs) -> Start:
        self._inputs = {name: aligned(array) for name, array in inputs.items()}
        begun = time.perf_counter()
        self.engine = entrant.kind(entrant.files, threads)
        self.engine.bind(self._inputs)
        seconds = time.perf_counter() - begun
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = resident_bytes("VmRSS")
        seconds += self.engine.time(1)
        return Start(1e3 * seconds, resident_bytes("VmHWM") - before)

    def bind(self, inputs: Inputs) -> None:
        fresh = {name: aligned(array) for name, array in inputs.items()}
        self.engine.bind(fresh)
        self._inputs = fresh

    def outputs(self) -> list[Array]:
        return self.engine.outputs()

    def take_turn(self, seconds: float) -> float:
        """The median call in milliseconds, once the caches are this engine's again."""
        begun = time.perf_counter()
        warm = self.engine.time(1)
        if warm > max(seconds, 0.05):  # So long a call gains nothing from the one before.
            return 1e3 * warm
        while time.perf_counter() < begun + seconds / 4:
            warm = self.engine.time(1)
        repeats = max(1, int(SHORTEST_SAMPLE_S / warm))
        samples = [self.engine.time(repeats)]
        while time.perf_counter() < begun + seconds:
            samples.append(self.engine.time(repeats))
        return 1e3 * statistics.median(samples)


def serve(connection: Connection) -> None:
    # The parent ends it. A stopped process gets SIGHUP when the shell that began the run exits.
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
    loaded = Loaded()
    while True:
        method, arguments, keywords = connection.recv()
        try:
            connection.send((method(loaded, *arguments, **keywords), None))
        except Exception as error:
            connection.send((None, str(error) or repr(error)))


class Worker:
    """Close it when done."""

    def __init__(self) -> None:
        self._connection, theirs = CONTEXT.Pipe()
        self._process = CONTEXT.Process(target=serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def call(
        self, method: Callable[Concatenate[Loaded, P], T], *arguments: P.args, **keywords: P.kwargs
    ) -> T:
        result: T
        self._send(signal.SIGCONT)
        try:
            self._connection.send((method, arguments, keywords))
            if not self._connection.poll(TIME_LIMIT_S):
                raise RuntimeError(f"no answer in {TIME_LIMIT_S} s")
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise RuntimeError(f"its process ended with {self._process.exitcode}") from None
        finally:
            self._send(signal.SIGSTOP)
        if error:
            raise RuntimeError(error)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def _send(self, number: signal.Signals) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, number)
