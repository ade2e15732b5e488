"""Voice detection with state fed back, and speech synthesis, whose length depends on its data."""

import numpy as np
import onnx
import pytest

from tests.models.peer import Peer, assert_match
from tests.support.model_inputs import PHONEMES, kokoro_inputs, phonemes
from tests.support.real_models import kokoro, piper, silero

pytestmark = pytest.mark.real_model


def detect_voice(engine, sounds, rate):
    """Yield each chunk's inputs and outputs. A chunk starts with the end of the one before."""
    chunk, context = rate * 32 // 1000, rate * 4 // 1000
    state = np.zeros((2, len(sounds), 128), np.float32)
    for start in range(context, sounds.shape[1] - chunk, chunk):
        samples = sounds[:, start - context : start + chunk]
        inputs = {"input": samples, "state": state, "sr": np.array(rate)}
        probability, state = engine.run(inputs)
        yield inputs, (probability, state)


@pytest.fixture(scope="module")
def speech():
    """Half a second of silence, then two of speech, at Piper's 22,050 Hz."""
    (sound,) = Peer(piper()).run(phonemes(1, len(PHONEMES), noise=0))
    return np.pad(sound.ravel()[:44100], (11025, 0))


# The file of 6.2.0 has 25 Ifs, many with branches of different rank; that of 6.3 has one.
@pytest.mark.parametrize("version", ["6.2.0", "6.3"])
def test_silero(compiled, speech, version, level):
    engines = compiled(silero(version), level), Peer(silero(version))
    for batch, rate in [(1, 16000), (3, 8000), (2, 16000), (1, 8000)]:
        sound = speech[np.arange(0, len(speech) - 1, 22050 / rate).astype(int)]
        sounds = np.stack([np.roll(sound, 1000 * row) for row in range(batch)])
        actual, expected = (list(detect_voice(engine, sounds, rate)) for engine in engines)
        for (inputs, ours), (_, theirs) in zip(actual, expected, strict=True):
            assert_match(ours[:1], theirs[:1])
            # Over a chain ONNX Runtime's own state drifts 3e-4 from float64's, so a state is held
            # against the one that it makes from the same inputs.
            assert_match(ours, engines[1].run(inputs))
        assert np.ptp([outputs[0][0] for _, outputs in expected]) > 0.5  # It hears the change.


def test_piper(compiled):
    session, peer = compiled(piper()), Peer(piper())
    for shape in [(1, 21), (1, 100), (1, 1), (3, 17), (1, 4)]:
        inputs = phonemes(*shape, noise=0)
        assert_match(session.run(inputs), peer.run(inputs))

    (quiet,) = peer.run(phonemes(1, 100, noise=0))
    takes = [session.run(phonemes(1, 100, noise=0.667))[0] for _ in range(2)]
    assert not np.array_equal(*takes)
    for take in takes:
        assert np.isfinite(take).all()
        assert 0.7 < take.size / quiet.size < 1.5
        assert 0.5 < take.std() / quiet.std() < 2


KOKORO_SHAPES = [(12, 1.0), (3, 1.0), (31, 1.3)]


def test_kokoro_gives_audio_of_the_right_length(compiled):
    session, peer = compiled(kokoro()), Peer(kokoro())
    for inputs in (kokoro_inputs(*shape) for shape in KOKORO_SHAPES):
        (actual,), (expected,) = session.run(inputs), peer.run(inputs)
        assert actual.shape == expected.shape
        assert np.isfinite(actual).all()
        assert 0.5 < actual.std() / expected.std() < 2


def save_with_probes(source, path, observed, pinned):
    """Add the rank-3 tensors `observed` to the outputs, and read those `pinned` from inputs."""
    model = onnx.load(source)

    def declared(name):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 3)

    model.graph.output.extend(declared(name) for name in observed)
    model.graph.input.extend(declared(f"pinned{name}") for name in pinned)
    for node in model.graph.node:
        node.input[:] = [f"pinned{name}" if name in pinned else name for name in node.input]
    onnx.save(model, path)


def test_kokoro_matches_but_for_its_phases(compiled, tmp_path):
    """Two tensors are ill-conditioned: a sine's argument, which grows to 10^5, and the angle of
    STFT bins that are nearly zero. Tenon reads ONNX Runtime's, so that the rest can be compared.
    """
    generator = "/decoder/decoder/generator"
    phases = [
        f"{generator}/m_source/l_sin_gen/Transpose_3_output_0",
        f"{generator}/Where_1_output_0",
    ]
    observed = [
        "/encoder/F0_proj/Conv_output_0",
        "/encoder/N_proj/Conv_output_0",
        f"{generator}/LeakyRelu_output_0",
        f"{generator}/Sqrt_output_0",
        phases[0],
    ]
    path = tmp_path / "probed.onnx"
    save_with_probes(kokoro(), path, observed, pinned=phases)
    session = compiled(path)
    save_with_probes(kokoro(), path, [*observed, phases[1]], pinned=[])
    peer = Peer(path)
    path.unlink()

    for inputs in (kokoro_inputs(*shape) for shape in KOKORO_SHAPES):
        expected = peer.run(inputs)
        inputs |= {f"pinned{name}": v for name, v in zip(phases, expected[-2:], strict=True)}
        # Given the same phases, ONNX Runtime's waveforms with and without its optimizer differ
        # by 6.7e-4.
        assert_match(session.run(inputs), expected[:-1], atol=2e-3)
