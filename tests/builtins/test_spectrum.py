"""The FFT at every kind of length, against numpy's."""

import numpy as np
import pytest

from tests.frontend.test_signal import KINDS, transformed
from tests.support.command import assert_close
from tests.support.one_node import OneNode, noise

LENGTHS = [*range(1, 140), 169, 338, 400, 441, 512, 1001, 1009, 2018, 2197, 6561, 8 * 3**7]


@pytest.mark.parametrize(
    ("function", "parts", "options"),
    [*KINDS, (np.fft.fft, 1, {}), (np.fft.ifft, 1, {"inverse": 1})],
)
def test_lengths(tenon, runner, function, parts, options):
    example = noise(1, 1, parts).astype(float), 1
    run = runner(OneNode(tenon, "DFT", example, opset=17, **options).path)
    for length in LENGTHS:
        x = noise(3, max(length + length % 5 - 2, 1), parts).astype(float)
        expected = transformed(function, x, length, 1)
        assert_close(run(x, length)[0], expected, 0, 1e-14 * np.abs(expected).max())


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
def test_frames_are_rounded_once(tenon, runner, parts, onesided):
    x = noise(2, 3000, parts)
    run = runner(OneNode(tenon, "STFT", (x, 1, noise(1)), onesided=onesided).path)
    for length, step in (400, 160), (512, 127), (75, 301), (134, 50), (3000, 2**40):
        window = noise(length)
        frames = np.lib.stride_tricks.sliding_window_view(x.astype(float), length, 1)[:, ::step]
        function = np.fft.rfft if onesided else np.fft.fft
        expected = transformed(function, (frames * window).swapaxes(2, 3), length, 2)
        assert_close(run(x, step, window)[0], expected.astype(np.float32), 2e-7, 1e-12)


def test_a_frame_is_not_disturbed_by_its_neighbours(tenon):
    x = -np.abs(noise(3, 100, 1))
    x[1, 0] = np.nan
    (y,) = OneNode(tenon, "DFT", [x], onesided=1).run(x)
    assert np.isnan(y).any((1, 2)).tolist() == [False, True, False]
    assert np.arctan2(y[0, 0, 1], y[0, 0, 0]) == np.float32(np.pi)
