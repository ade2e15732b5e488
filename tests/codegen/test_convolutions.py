"""The convolutions that have a schedule or an algorithm of their own, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close

# The filter's shape, the attributes, the input's declared extents, and words of the plan.
CASES = [
    ((20, 1, 3, 3), "group=20, pads=[1,1,1,1]", "h,w", " sliding mr="),
    ((20, 1, 3, 3), "group=20, pads=[1,1,1,1]", "h,1", " sliding mr="),
    (
        (6, 1, 7, 5),
        "group=6, pads=[3,0,2,4], strides=[1,2], dilations=[2,1]",
        "h,w",
        " depthwise mr=",
    ),
    ((35, 1, 4), "group=35, pads=[9,0], dilations=[3]", "w", " depthwise mr="),
    ((24, 8, 3, 3), "group=3, pads=[0,0,1,1], strides=[2,2]", "h,w", "chosen  algorithm=direct"),
    ((150, 150, 3), "pads=[1,1]", "w", "chosen  algorithm=winograd"),
    ((64, 64, 4), "pads=[3,0], dilations=[2]", "w", "chosen  algorithm=winograd"),
    ((40, 33, 5), "pads=[6,6], dilations=[3]", "w", "chosen  algorithm=winograd"),
    ((48, 48, 6, 1), "pads=[2,0,3,1]", "h,w", "chosen  algorithm=winograd"),
    ((64, 64, 1, 7), "pads=[0,3,0,3]", "h,w", "chosen  algorithm=winograd"),
]


@pytest.mark.parametrize(("shape", "attributes", "extents", "kernel"), CASES)
def test_convolution(tenon, shape, attributes, extents, kernel):
    rng = np.random.default_rng(0)
    channels = (
        shape[1] * int(attributes.split("group=")[-1].split(",")[0])
        if "group" in attributes
        else shape[1]
    )
    weights = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f")
    free = ",".join("?" * (len(shape) - 1))
    # The second layer keeps the first's activation channels-last, and so in its kernel.
    graph = f"""g(float[n,{channels},{extents}] x) => (float[n,{free}] y)
        {{ c = Conv<{attributes}>(x, w) s = Sigmoid(c) y = Conv(s, mix) }}"""
    mix = rng.normal(size=(3, shape[0], *[1] * (len(shape) - 2))).astype("f")
    model = tenon.model(graph, {"w": weights, "mix": mix})
    assert kernel in tenon.call("compile", model, "--emit", "plan").stdout
    artifact, peer = tenon.compile(model), onnxruntime.InferenceSession(model)
    for sizes in {"h": 9, "w": 5, "1": 1}, {"h": 14, "w": 39, "1": 1}:
        x = rng.normal(size=(2, channels, *map(sizes.get, extents.split(",")))).astype("f")
        assert_close(tenon.run(artifact, x=x)[0], peer.run(None, {"x": x})[0], atol=1e-4)
