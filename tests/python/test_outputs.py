"""Large outputs lie where the run wrote them, and are the caller's all the same."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from tests.python.support import serialized
from tests.support.command import assert_close

STEP = serialized("main (float[n] x) => (float[n] y, float[n] z) { y = Add(x, x) z = Neg(x) }")


def ramp(count, start=0):
    return np.arange(start, start + count, dtype=np.float32)


@pytest.mark.parametrize("options", [{}, {"dims": {"n": (1, 600_000)}}])
def test_kept_outputs_never_change(options):
    model = tenon.compile(STEP, **options)
    kept = []
    for k, count in enumerate([5000, 5000, 600_000, 3, 300_000, 5000, 400_000, 400_000, 400_001]):
        outputs = model.run({"x": ramp(count, k)})
        outputs["z"][:] = 7
        kept.append((outputs["y"][1:], 2 * ramp(count, k)[1:]))  # Only a view.
    del model, outputs
    gc.collect()
    for actual, expected in kept:
        assert_close(actual, expected, 0, 0)
        assert_close(pickle.loads(pickle.dumps(actual, 5)), expected, 0, 0)


def test_outputs_are_fed_back_and_their_memory_is_used_again():
    model = tenon.compile(STEP)
    x, addresses = ramp(50_000), set()
    for _ in range(10):
        x = model.run({"x": x}, ["y"])["y"]
        assert not x.flags.owndata
        addresses.add(x.ctypes.data)
    assert_close(x, 1024 * ramp(50_000), 0, 0)
    assert len(addresses) == 2


def test_outputs_share_no_memory():
    graph = "main (float[n] x) => (float[n] y, float[n] z) { y = Identity(x) z = Identity(y) }"
    x = ramp(50_000)
    outputs = tenon.InferenceSession(serialized(graph)).run(["y", "z", "y"], {"x": x})
    for k, y in enumerate([x, *outputs]):
        y += k
    assert [y[1] for y in (x, *outputs)] == [1, 2, 3, 4]


def test_a_size_may_depend_on_data():
    model = tenon.compile(serialized("main (float[n] x) => (int64[1, m] y) { y = NonZero(x) }"))
    first, second = (model.run({"x": ramp(9000) % k})["y"] for k in (2, 3))
    assert_close(first[0], np.flatnonzero(ramp(9000) % 2))
    assert_close(second[0], np.flatnonzero(ramp(9000) % 3))


def test_threads_drop_outputs_while_others_run():
    model = tenon.compile(STEP, threads=1)

    def is_right(k):
        y = model.run({"x": ramp(100_000, k)})["y"]
        model.run({"x": ramp(100_000)})
        return np.array_equal(y, 2 * ramp(100_000, k))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(200)))
