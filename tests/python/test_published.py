"""Published packages, unchanged, on Tenon and on the ONNX Runtime that they were written for."""

import gzip
import pickle
import sys

import numpy as np
import pytest

from tests.python.support import KARATE, run_script
from tests.support import real_models
from tests.support.command import ROOT, assert_close

pytestmark = pytest.mark.ecosystem

SWAP = """
import pickle, sys
engine, output, *arguments = sys.argv[1:]
if engine == "tenon":
    import tenon
    sys.modules["onnxruntime"] = tenon
if True:{script}
assert ("onnxruntime_pybind" in open("/proc/self/maps").read()) == (engine != "tenon")
pickle.dump(result, open(output, "wb"))
"""


@pytest.fixture
def on_both(tmp_path):
    def run(script, *arguments):
        for engine in "tenon", "onnxruntime":
            run_script(SWAP.format(script=script), engine, tmp_path / engine, *arguments)
            yield pickle.loads((tmp_path / engine).read_bytes())

    return run


def test_magika(on_both, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(KARATE.read_bytes()))
    known = {
        ROOT / "runtime/threads/pool.c": "c",
        ROOT / "bench/measure.py": "python",
        ROOT / "CMakePresets.json": "json",
        ROOT / "scripts/install-packages": "shell",
        tmp_path / "packed": "gzip",
        sys.executable: "elf",
    }
    script = """
        from magika import Magika
        found = Magika().identify_paths(arguments)
        result = [str(each.output.label) for each in found], [each.score for each in found]"""
    ours, theirs = on_both(script, *known, *sorted(ROOT.glob("docs/*")))
    assert ours[0] == theirs[0]
    assert ours[0][: len(known)] == list(known.values())
    assert_close(np.array(ours[1]), np.array(theirs[1]))


def test_piper(on_both):
    voice = real_models.piper()
    settings = real_models.from_hub(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
    )
    script = """
        from piper import PiperVoice, SynthesisConfig
        voice = PiperVoice.load(*arguments)
        text = "A tenon fits its mortise. Nothing else holds the joint."
        quiet = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, normalize_audio=False)
        result = [[chunk.audio_float_array for chunk in voice.synthesize(text, config)]
                  for config in (quiet, None, None)]"""
    (plain, first, second), (expected, usual, _) = on_both(script, voice, settings)
    assert len(plain) == 2
    for actual, wanted in zip(plain, expected, strict=True):
        assert_close(actual, wanted, atol=1e-3)
    # With its noise on, as by default, each call speaks a little differently.
    assert not np.array_equal(first[0], second[0])
    assert 0.5 < len(first[0]) / len(usual[0]) < 2
    assert 0.5 < first[0].std() / usual[0].std() < 2
