"""An outlier, an infinity or a NaN disturbs no output that does not depend on it.

ONNX Runtime tells which outputs do: those that move when the element is made large, either way.
"""

import re

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise

SHAPE = (2, 4, 6, 6)
PLACES = [(0, 0, 0, 0), (1, 2, 3, 2), (1, 3, 5, 5), (0, 1, 0, 1)]
WEIGHTS = {
    "w": noise(4, 2, 3, 3),
    "up": np.float32([1, 1, 3, 1.5]),
    "down": np.float32([1, 1, 0.5, 0.5]),
    "grid": noise(2, 5, 5, 2),
    "offsets": noise(2, 18, 4, 4),
    "boxes": np.float32([[0.3, 0.4, 2.2, 2.5], [2.1, 1.2, 5.3, 4.4]]),
    "rois": np.float32([[0, 0, 0, 1, 1], [1, 1, 1, 4, 5]]),
    "images": np.int64([0, 1]),
    "labels": np.arange(72).reshape(2, 6, 6) % 4,
    "lengths": np.int32([3, 6, 1, 2, 4, 2, 0, 5]),
    "three": np.int64(3),
    "last": np.int64([-1]),
    "image": np.int64([7, 7]),
    "block": np.int64([2, 2]),
    "pads": np.int64([0, 0, -1, 2, 0, 0, 1, -1]),
    "ones": np.ones(4, np.float32),
    "as_blocks": np.int64([2, 4, 36]),
    "as_steps": np.int64([8, 6, 6]),
    "as_signals": np.int64([8, 36, 1]),
    **{f"w{gates}": noise(2, 3 * gates, 6) / 4 for gates in (1, 3, 4)},
    **{f"r{gates}": noise(2, 3 * gates, 3) / 4 for gates in (1, 3, 4)},
}
WINDOW = "kernel_shape=[2,3], strides=[3,2], pads=[1,0,0,1], ceil_mode=1"
STEPS = "s = Reshape(x, as_steps) t = Transpose<perm=[1,0,2]>(s)"
FAMILIES = {
    "pools": [
        f"y = AveragePool<{WINDOW}>(x)",
        f"y = AveragePool<{WINDOW}, count_include_pad=1>(x)",
        f"y = MaxPool<{WINDOW}, dilations=[2,1]>(x)",
        f"y = LpPool<{WINDOW}>(x)",
        "y = LRN<size=3, alpha=1.0>(x)",
        "y = GroupNormalization<num_groups=2>(x, ones, ones)",
    ],
    "convolutions": [
        "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[1,2,1,0]>(x, w)",
        "y = ConvTranspose<strides=[2,2], group=2, output_padding=[1,0]>(x, w)",
        "y = ConvTranspose<strides=[4,2], dilations=[1,2]>(x, w)",
        "y = DeformConv<group=2>(x, w, offsets)",
        "s = Reshape(x, as_blocks) y = Col2Im(s, image, block)",
    ],
    "samples": [
        'y = Resize<mode="linear">(x, , up)',
        'y = Resize<mode="cubic", exclude_outside=1>(x, , up)',
        'y = Resize<mode="linear", antialias=1>(x, , down)',
        'y = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, , down)',
        "y = GridSample(x, grid)",
        'y = GridSample<mode="nearest">(x, grid)',
        'y = GridSample<padding_mode="border">(x, grid)',
        "y = RoiAlign<output_height=2, output_width=2>(x, boxes, images)",
        "y = MaxRoiPool<pooled_shape=[2,2]>(x, rois)",
    ],
    "positions": [
        "y = Trilu<upper=0>(x)",
        "y = CumSum<exclusive=1, reverse=1>(x, three)",
        "y = Pad(x, pads)",
        'y = Einsum<equation="ncii->nc">(x)',
        'y = NegativeLogLikelihoodLoss<ignore_index=0, reduction="none">(x, labels)',
    ],
    "sequences": [
        f'{STEPS} y = {name}<direction="bidirectional", hidden_size=3>(t, w{n}, r{n}, , lengths)'
        for name, n in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
    ],
    "signals": [  # A bin's two parts count as one output.
        "s = Reshape(x, as_signals) t = DFT(s, three) y = ReduceL1(t, last)",
        "s = Reshape(x, as_signals) t = STFT(s, three, ones) y = ReduceL1(t, last)",
    ],
}


def with_element(place, value):
    x = noise(*SHAPE)
    x[place] = value
    return {"x": x}


@pytest.mark.parametrize("family", FAMILIES)
def test_receptive_fields(tenon, family):
    nodes = FAMILIES[family]
    body = " ".join(re.sub(r"\b([sty])\b", rf"\g<1>{k}", node) for k, node in enumerate(nodes))
    outputs = ", ".join(f"y{k}" for k in range(len(nodes)))
    model = tenon.model(f"main (float[n,4,h,v] x) => ({outputs}) {{ {body} }}", WEIGHTS)
    artifact, peer = tenon.compile(model), onnxruntime.InferenceSession(model)
    for place in PLACES:
        plain, high, low = (peer.run(None, with_element(place, v)) for v in (0, 1e12, -1e12))
        for poison in (1e30, np.inf, np.nan):
            results = tenon.run(artifact, **with_element(place, poison))
            for k, y in enumerate(results):
                print(nodes[k], place, poison)
                is_outside = (plain[k] == high[k]) & (plain[k] == low[k])
                assert is_outside.any()
                assert_close(y[is_outside], plain[k][is_outside], atol=1e-4)


def test_a_real_signal_has_no_imaginary_mean(tenon):
    graph = "main (float[n,m,2] x) => (y) { y = DFT<inverse=1, onesided=1>(x) }"
    x = noise(2, 5, 2)
    expected = np.fft.irfft(x[..., 0] + 1j * x[..., 1])[..., None]
    x[:, 0, 1], x[:, -1, 1] = np.nan, 1e30
    assert_close(tenon.run(tenon.model(graph), x=x)[0], expected)
