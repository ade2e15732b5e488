"""The method. Outputs are compared first; then the engines take turns, round after round.

Every turn is a process of its own that has ended before the next begins, because an idle
engine's workers spin.
"""

from __future__ import annotations

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from bench.engines import PEERS, TENON, Engine, Files
from bench.rows import Row
from tests.support.command import Array, assert_close

WARM_UP_SHARE = 0.25
FEWEST_CALLS = 3
T = TypeVar("T")


@dataclass(frozen=True)
class Speedup:
    """A peer's time over Tenon's, and the range of that ratio within single rounds."""

    of_medians: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Result:
    row: str
    threads: int
    rounds_ms: dict[str, list[float]]  # By engine: the median call of each round.
    median_ms: dict[str, float]
    speedup: dict[str, Speedup]  # By peer.


def in_own_process(work: Callable[[], T]) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()


def outputs_of(engine: Engine, files: Files, row: Row, threads: int) -> list[Array]:
    with engine.open(files, threads) as call:
        return call(row.inputs())


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < FEWEST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def take_turn(engine: Engine, files: Files, row: Row, threads: int, seconds: float) -> float:
    with engine.open(files, threads) as call:
        bound = partial(call, row.inputs())
        time_calls(bound, seconds * WARM_UP_SHARE)
        return statistics.median(time_calls(bound, seconds))


def require_agreement(files: Files, row: Row, threads: int) -> None:
    ours = in_own_process(partial(outputs_of, TENON, files, row, threads))
    for peer in PEERS:
        theirs = in_own_process(partial(outputs_of, peer, files, row, threads))
        for actual, expected in zip(ours, theirs, strict=True):
            assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def speedup(peer_ms: list[float], tenon_ms: list[float]) -> Speedup:
    ratios = [theirs / ours for theirs, ours in zip(peer_ms, tenon_ms, strict=True)]
    of_medians = statistics.median(peer_ms) / statistics.median(tenon_ms)
    return Speedup(of_medians, min(ratios), max(ratios))


def measure(files: Files, row: Row, threads: int, rounds: int, seconds: float) -> Result:
    require_agreement(files, row, threads)
    engines = [TENON, *PEERS]
    times: dict[str, list[float]] = {engine.name: [] for engine in engines}
    for _ in range(rounds):
        for engine in engines:
            turn = partial(take_turn, engine, files, row, threads, seconds)
            times[engine.name].append(in_own_process(turn))
        engines.reverse()  # So that drift favors nobody.
    return Result(
        row.name,
        threads,
        times,
        {name: statistics.median(ms) for name, ms in times.items()},
        {peer.name: speedup(times[peer.name], times[TENON.name]) for peer in PEERS},
    )
