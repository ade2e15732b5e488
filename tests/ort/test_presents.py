"""Presents that come back as pasts, on Tenon's library and on ONNX Runtime's."""

import ctypes

import numpy as np
import pytest

from tests.ort.conftest import opened
from tests.ort.library import StatusError, real_library
from tests.support.cached_models import MODELS, count_mirrors
from tests.support.command import assert_close

FEATURES = 208  # A present of 20 positions is then large enough to be lent.
OUTPUTS = "y", "present_k", "present_v"


def decode(api, model):
    """Yields all that a host sees, as it steps, changes a present, and goes back to older ones."""
    session = api.session(model.proto(FEATURES).SerializeToString())
    made = []

    def step(pasts, before, new=1, seed=0):
        inputs = model.step(1, before, new, FEATURES, seed)
        feed = {name: api.value(x) for name, x in inputs.items()}
        values = api.run_values(session, feed | pasts, dict.fromkeys(OUTPUTS, 0))
        made.extend([*feed.values(), values[0]])
        return api.read(values[0]), {"past_k": values[1], "past_v": values[2]}

    def release(pasts):
        for value in pasts.values():
            api.ReleaseValue(value)

    pasts = {name: api.value(x) for name, x in model.pasts(1, FEATURES).items()}
    for k, new in enumerate([30, *[1] * 9]):
        y, presents = step(pasts, k and 29 + k, new)
        release(pasts)
        pasts = presents
        yield y
    yield np.array(count_mirrors() if api.is_tenon else 2)

    _, first = step(pasts, 39, seed=1)
    _, second = step(pasts, 39, seed=2)
    ctypes.memset(api.get("GetTensorMutableData", second["past_k"]) + 4000, 0, 400)
    for kept in second, first, pasts:
        y, presents = step(kept, 40, seed=3)
        yield from (y, *map(api.read, [*kept.values(), *presents.values()]))
        release(presents)
    with pytest.raises(StatusError, match="past_v"):
        step({"past_k": pasts["past_k"]}, 39)
    api.ReleaseSession(session)
    yield api.read(first["past_v"])
    for kept in second, first, pasts, dict(enumerate(made)):
        release(kept)


@pytest.mark.parametrize("name", ["growing", "buffer"])
def test_a_host_that_feeds_presents_back(ours, name):
    before = count_mirrors()
    (theirs,) = ([*decode(api, MODELS[name])] for api in opened(real_library()))
    seen = [*decode(ours, MODELS[name])]
    seen[10] -= before
    for actual, expected in zip(seen, theirs, strict=True):
        assert_close(actual, expected, atol=1e-4)
    assert count_mirrors() == before
