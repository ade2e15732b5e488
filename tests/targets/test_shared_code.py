"""Kernels call the loop nests that they have in common, on every target."""

import numpy as np

from tests.support.command import AVX512, assert_close
from tests.targets.emulation import EMULATED_TARGETS, ONE_FOR_EACH_TARGET, run

RANDOM = np.random.default_rng(0)
LAYERS = """main (float[24, 512] x) => (float[24, 64] y) {
    a = MatMul(x, u) b = Relu(a) c = MatMul(b, v) d = Tanh(c) y = MatMul(d, w)
}"""


def weights(rows, columns):
    return RANDOM.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)


def test_layers_that_differ_share_their_tile(tenon):
    u, v, w = weights(512, 384), weights(384, 320), weights(320, 64)
    model = tenon.model(LAYERS, {"u": u, "v": v, "w": w})
    assert "kernel shared_gemm_" in tenon.call("compile", model, "--emit", "loops", *AVX512).stdout

    x = RANDOM.normal(size=(24, 512)).astype(np.float32)
    expected = np.tanh(np.maximum(x @ u, 0) @ v) @ w
    assert_close(
        tenon.run(tenon.compile(model, 3, *AVX512), "--threads", 3, x=x)[0], expected, atol=1e-4
    )
    artifact = tenon.compile(model, 3, "--target", EMULATED_TARGETS)
    for cpu in ONE_FOR_EACH_TARGET:
        assert_close(run(cpu, artifact, [{"x": x}]).outputs[0][0], expected, atol=1e-4)


def test_brief_layers_make_no_call(tenon):
    small = LAYERS.replace("512", "8").replace("64", "16")
    model = tenon.model(small, {"u": weights(8, 16), "v": weights(16, 16), "w": weights(16, 16)})
    assert "shared_" not in tenon.call("compile", model, "--emit", "loops").stdout
