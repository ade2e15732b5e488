"""bench/probes.c from Python: the clock around an engine's call, and the machine's limits."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_double, c_int64, c_void_p
from functools import cache
from typing import Any

import numpy as np

from tests.support.command import BUILD

ARGUMENT_COUNT = 8


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(BUILD / "bench/libbench_probes.so"))
    loaded.probe_call.argtypes = [c_void_p, c_void_p, c_int64]
    loaded.probe_arithmetic.argtypes = [c_int64]
    loaded.probe_reading.argtypes = [c_void_p, c_int64, c_int64]
    for function in loaded.probe_call, loaded.probe_arithmetic, loaded.probe_reading:
        function.restype = c_double
    return loaded


def time_c_call(function: Any, arguments: list[Any], repeats: int) -> float:
    """Seconds for each of `repeats` calls of a C function that takes pointers and sizes."""
    words = (c_void_p * ARGUMENT_COUNT)(*(ctypes.cast(x, c_void_p) for x in arguments))
    seconds: float = library().probe_call(ctypes.cast(function, c_void_p), words, repeats)
    if seconds < 0:
        raise RuntimeError("the engine's call failed")
    return seconds


def best_total(threads: int, tries: int, rate_of_thread: Callable[[int], float]) -> float:
    """The slowest thread counts for all, since any other may have had the machine to itself."""
    with ThreadPoolExecutor(threads) as pool:
        return threads * max(min(pool.map(rate_of_thread, range(threads))) for _ in range(tries))


def peak_operations(threads: int, vector_bytes: int = 0) -> float:
    """A second, by float32 multiply-adds; in the widest vectors unless `vector_bytes` is 32."""
    return best_total(threads, 3, lambda _: library().probe_arithmetic(vector_bytes))


def peak_bandwidth(threads: int, size: int) -> float:
    """Bytes a second for reading `size` bytes again and again, from whichever cache holds them."""
    # Sizes within half an octave share a measurement.
    return bandwidth_at(threads, int(2 ** (round(2 * math.log2(max(size / threads, 4096))) / 2)))


@cache
def bandwidth_at(threads: int, share: int) -> float:
    parts = [np.ones(share, np.uint8) for _ in range(threads)]
    repeats = max(1, (200 << 20) // share)
    return best_total(
        threads, 15, lambda k: library().probe_reading(parts[k].ctypes.data, share, repeats)
    )
