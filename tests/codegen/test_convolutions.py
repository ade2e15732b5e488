"""The convolutions that have a schedule or an algorithm of their own, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from tests.support.command import AVX512, assert_close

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
    ((48, 16, 3, 3), "group=3, pads=[0,0,1,1], strides=[2,2]", "h,w", "chosen  algorithm=direct"),
    ((24, 8, 3, 3), "group=3, pads=[0,0,1,1], strides=[2,2]", "h,w", "chosen  algorithm=depthwise"),
    ((64, 32, 3, 3), "group=2, pads=[1,1,1,1]", "h,w", "chosen  algorithm=winograd"),
    ((64, 64, 11), "pads=[5,5]", "w", "chosen  algorithm=winograd"),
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
    assert kernel in tenon.call("compile", model, "--emit", "plan", *AVX512).stdout
    artifact, peer = tenon.compile(model, 3, *AVX512), onnxruntime.InferenceSession(model)
    for sizes in {"h": 9, "w": 5, "1": 1}, {"h": 14, "w": 39, "1": 1}:
        x = rng.normal(size=(2, channels, *map(sizes.get, extents.split(",")))).astype("f")
        assert_close(tenon.run(artifact, x=x)[0], peer.run(None, {"x": x})[0], atol=1e-4)


# The filter's shape, the groups, other attributes, and the plan to ask for.
FORCED = [
    ((1, 1, 127), 1, "pads=[5,0]", "algorithm=planar"),
    ((6, 1, 5, 4), 3, "pads=[2,0,7,3], strides=[2,3], dilations=[1,2]", "algorithm=planar"),
    ((11, 20, 1, 3), 1, "pads=[0,1,0,1], strides=[2,1]", "algorithm=planar"),
    ((4, 9, 2, 3, 3), 2, "pads=[1,1,1,0,1,1], strides=[2,1,2]", "algorithm=planar"),
    ((6, 1, 7, 5), 6, "pads=[3,2,4,1]", "algorithm=planar; rows-inside"),
    (
        (6, 9, 2, 3),
        2,
        "pads=[1,2,0,3], strides=[1,2], dilations=[1,3]",
        "algorithm=planar; rows-inside",
    ),
    ((4, 1, 3, 3, 3), 4, "pads=[1,1,1,1,0,1], strides=[2,1,1]", "algorithm=planar; rows-inside"),
    ((20, 4, 3, 3), 5, "pads=[1,1,1,1]", "algorithm=depthwise"),
    ((24, 8, 3, 3), 3, "pads=[0,1,1,1], strides=[2,2]", "algorithm=depthwise"),
    ((18, 2, 5), 9, "pads=[4,4], dilations=[2]", "algorithm=depthwise"),
    ((27, 1, 3, 3), 9, "pads=[1,1,1,1]", "algorithm=depthwise"),
    ((70, 400, 3, 3), 1, "pads=[6,6,6,6], dilations=[6,6]", "algorithm=direct; kc=216"),
    ((40, 24, 3, 3, 3), 1, "pads=[4,2,9,4,2,9], dilations=[4,2,9]", "algorithm=direct"),
    ((80, 19, 3, 3), 1, "pads=[1,1,1,1]", "kernels=1"),
    ((80, 19, 3, 3), 1, "pads=[1,1,1,1]", "kernels=3"),
    ((20, 16, 3, 3, 3), 1, "pads=[2,1,1,2,1,1], dilations=[2,1,1]", "kernels=1"),
    ((60, 9, 3, 3), 3, "pads=[1,1,1,1]", "kernels=1"),
    ((60, 9, 3, 3), 3, "pads=[1,1,1,1]", "kernels=3"),
    ((160, 24, 3, 3, 3), 2, "pads=[1,1,1,1,1,1]", "kernels=1"),
    ((20, 16, 11), 1, "pads=[20,10], dilations=[3]", "kernels=1 in-parts"),
    ((34, 17, 21), 2, "pads=[0,20]", "kernels=3 in-parts"),
    ((20, 16, 7, 1), 1, "pads=[3,0,3,2]", "kernels=1 in-parts"),
    ((20, 16, 5, 5), 1, "pads=[2,4,2,4], dilations=[1,2]", "kernels=1"),
    ((20, 16, 2, 9), 1, "pads=[1,3,0,5]", "kernels=1 in-parts"),
    ((20, 16, 1, 3, 3), 1, "pads=[0,1,1,0,1,1]", "kernels=3"),
    ((20, 16, 1, 3, 3), 1, "pads=[0,1,1,1,1,1]", "kernels=1"),
    ((20, 16, 1, 5, 5), 1, "pads=[0,2,2,0,2,2]", "kernels=1"),
    ((20, 16, 3, 1, 1), 1, "pads=[1,0,0,1,0,0]", "kernels=1"),
    ((20, 16, 8, 1, 1), 1, "pads=[4,0,0,3,0,0]", "kernels=3 in-parts"),
]


@pytest.mark.parametrize("before", ["Identity(x)", "Conv(x, mix)", "Resize(mixed,,twice)"])
@pytest.mark.parametrize(("shape", "groups", "attributes", "plan"), FORCED)
def test_an_algorithm_at_any_size(tenon, shape, groups, attributes, plan, before):
    """The input has its channels first, or last, or is read through an upsampling."""
    rng = np.random.default_rng(0)
    channels, spatial = shape[1] * groups, len(shape) - 2
    constants = {
        "w": rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f"),
        "mix": rng.normal(0, channels**-0.5, (channels, channels, *[1] * spatial)).astype("f"),
        "twice": np.float32([1, 1, *[2] * spatial]),
    }
    free = ",".join("?" * spatial)
    graph = f"""g(float[n,{channels},{free}] x) => (float[n,?,{free}] y) {{
        mixed = Conv(x, mix) a = {before}
        c = Conv<group={groups}, {attributes}>(a, w) y = Relu(c) }}"""
    model = tenon.model(graph, constants)
    flags = "--plan", f"node=c {plan}"
    if "kernels" in plan:
        assert "winograd_" in tenon.call("compile", model, "--emit", "graph", *flags).stdout
    artifact = tenon.compile(model, 3, *flags)
    peer = onnxruntime.InferenceSession(model)
    least = 125 if shape[-1] == 127 else 2 * (shape[-1] == 4) + 2
    for sides in (1, 2, least), (5, 9, least + 70):
        x = rng.normal(size=(1 + (sides[0] > 1), channels, *sides[-spatial:])).astype("f")
        assert_close(tenon.run(artifact, x=x)[0], peer.run(None, {"x": x})[0], atol=1e-4)


@pytest.mark.parametrize("kernels", [1, 3])
def test_a_filter_as_wide_as_its_input(tenon, kernels):
    """As over a text's embeddings."""
    rng = np.random.default_rng(0)
    graph = "g(float[n,2,h,30] x) => (float[n,20,?,1] y) { y = Conv<pads=[1,0,2,0]>(x, k) }"
    model = tenon.model(graph, {"k": rng.normal(0, 0.1, (20, 2, 4, 30)).astype("f")})
    artifact = tenon.compile(model, 3, "--plan", f"kernels={kernels}")
    peer = onnxruntime.InferenceSession(model)
    for batch, length in (1, 1), (3, 41):
        x = rng.normal(size=(batch, 2, length, 30)).astype("f")
        assert_close(tenon.run(artifact, x=x)[0], peer.run(None, {"x": x})[0], atol=1e-4)


def test_an_infinite_weight_meets_the_padding(tenon):
    """As in ONNX's reference, zero times infinity is NaN, so no tap may be skipped."""
    weights = np.ones((32, 32, 3, 3), "f")
    weights[3, 0, 0, 1] = np.inf
    graph = """g(float[1,32,h,w] x) => (float[1,32,h,w] y)
        { y = Conv<pads=[9,9,9,9], dilations=[9,9]>(x, k) }"""
    (y,) = tenon.run(tenon.model(graph, {"k": weights}), x=np.ones((1, 32, 12, 8), "f"))
    np.testing.assert_array_equal(y[0, 3], np.repeat([[np.nan], [np.inf]], [9, 3], 0) * np.ones(8))
    assert np.isfinite(np.delete(y, 3, axis=1)).all()
