"""check must allow for Winograd's rounding, and the result must still be a convolution."""

import numpy as np
import onnxruntime

from tests.support.command import assert_close

CONVOLUTION = "g(float[1,40,h,w] x) => (float[1,36,h,w] y) { y = Conv<pads=[1,1,1,1]>(x, k) }"


def test_winograd_is_used_and_agrees(tenon):
    rng = np.random.default_rng(0)
    model = tenon.model(CONVOLUTION, {"k": rng.normal(0, 0.05, (36, 40, 3, 3)).astype("f")})
    assert "winograd_conv" in tenon.call("compile", model, "--emit", "graph").stdout
    assert "verdict: agree" in tenon.call("check", model).stdout
    x = rng.normal(size=(1, 40, 9, 14)).astype("f")
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    assert_close(tenon.run(model, x=x)[0], expected)
