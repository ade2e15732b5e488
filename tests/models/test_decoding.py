"""Whole greedy decodes from an empty cache. Each engine feeds on its own tokens and caches."""

import numpy as np
import pytest

from tests.models.peer import WHISPER_ATOL, Peer, assert_match
from tests.support import model_inputs
from tests.support.model_inputs import CACHE_FLAGS, GPT2, SMOLLM2, WHISPER_PAST
from tests.support.real_models import exported, from_hub, piper

pytestmark = pytest.mark.real_model

WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # Start, English, transcribe, no timestamps.
WHISPER_END = 50257


def assert_same_decode(actual, expected, atol):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_match(ours, theirs, atol)
        np.testing.assert_array_equal(choose(ours[0]), choose(theirs[0]))


def choose(logits):
    return logits[:, -1:].argmax(axis=-1)


def continue_text(engine, layout, batch, length, steps, keeps_cache=False):
    """Yield each step's outputs. Shorter prompts are padded on the left."""
    inputs = layout.inputs(batch, length, past=0)
    lengths = model_inputs.ragged_lengths(batch, length)
    mask = (np.arange(length)[::-1] < lengths[:, None]).astype(np.int64)
    for _ in range(steps):
        if keeps_cache:
            inputs = {"input_ids": inputs["input_ids"]}
        positions = np.maximum(mask.cumsum(axis=1) - 1, 0)[:, -inputs["input_ids"].shape[1] :]
        outputs = engine.run(inputs | {"attention_mask": mask, "position_ids": positions})
        yield outputs
        logits, *present = outputs
        inputs = {"input_ids": choose(logits), **dict(zip(layout.past_names, present, strict=True))}
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)


# Float32 itself is not good to 1e-4 here. Against float64, ONNX Runtime's logits are off by 9e-5
# for GPT-2, whose logits pass 100, and PyTorch's by 4e-4 for SmolLM2.
LANGUAGE_MODELS = {"gpt2": (GPT2, 3e-4), "smollm2": (SMOLLM2, 1e-3)}


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_language_model(compiled, name):
    layout, atol = LANGUAGE_MODELS[name]
    engines = compiled(exported(name)), Peer(exported(name))
    for sizes in [(1, 5, 30), (3, 9, 6), (1, 1, 3), (1, 64, 3)]:
        assert_same_decode(*(continue_text(engine, layout, *sizes) for engine in engines), atol)
    several_after_many = layout.inputs(2, 3, past=256)
    assert_match(*(engine.run(several_after_many) for engine in engines), atol)


def test_language_model_in_4_bits(compiled):
    model = exported("smollm2_q4")
    decodes = (
        continue_text(engine, SMOLLM2, 1, 5, 64) for engine in (compiled(model), Peer(model))
    )
    assert_same_decode(*decodes, LANGUAGE_MODELS["smollm2"][1])


@pytest.mark.parametrize("name", [*LANGUAGE_MODELS, "smollm2_q4"])
def test_language_model_with_its_cache_in_place(compiled, name):
    layout, atol = LANGUAGE_MODELS[name.removesuffix("_q4")]
    ours, theirs = compiled(exported(name), 3, *CACHE_FLAGS), Peer(exported(name))
    for sizes in [(1, 5, 64), (3, 9, 6)]:
        ours.rewind(0)
        kept = continue_text(ours, layout, *sizes, keeps_cache=True)
        assert_same_decode(kept, continue_text(theirs, layout, *sizes), atol)


def transcribe(encoder, decoder, features):
    """Yield each step's outputs, until every row has ended."""
    (states,) = encoder.run({"input_features": features})
    batch = len(features)
    inputs = model_inputs.whisper_decoder_inputs(batch, 1, past=0, frames=0)
    inputs |= {"input_ids": np.tile(WHISPER_PROMPT, (batch, 1)), "encoder_hidden_states": states}
    ended = np.zeros((batch, 1), bool)
    while not ended.all():
        outputs = decoder.run(inputs)
        yield outputs
        logits, *present = outputs
        # Only the first step returns the cross-attention cache.
        inputs |= {name: new for name, new in zip(WHISPER_PAST, present, strict=True) if new.size}
        inputs |= {"input_ids": choose(logits), "use_cache_branch": np.array([True])}
        ended |= inputs["input_ids"] == WHISPER_END


def test_whisper(compiled):
    parts = exported("whisper_encoder"), exported("whisper_decoder")
    ours, theirs = [compiled(part) for part in parts], [Peer(part) for part in parts]
    (speech,) = Peer(piper()).run(model_inputs.phonemes(1, len(model_inputs.PHONEMES), noise=0))
    whole, half = speech.ravel(), speech.ravel()[: speech.size // 2]
    for sounds in [[whole], [half, whole]]:
        features = np.stack([model_inputs.log_mel(sound, rate=22050) for sound in sounds])
        expected = list(transcribe(*theirs, features))
        assert len(expected) > 10
        assert_same_decode(transcribe(*ours, features), expected, WHISPER_ATOL)


def test_a_merged_decoder_from_the_hub_with_its_caches_in_place(compiled):
    path = from_hub("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")
    ours, theirs = compiled(path, 3, "--cache", "auto"), Peer(path)
    inputs = model_inputs.whisper_decoder_inputs(1, 4, past=0, frames=1500)
    pasts = sorted(WHISPER_PAST)  # In the order of this file's presents.
    for _ in range(20):
        expected = theirs.run(inputs)
        logits, *present = expected[: 1 + len(pasts)]  # Attention's weights follow.
        others = {name: x for name, x in inputs.items() if name not in pasts}
        assert_match(ours.run(others), expected, WHISPER_ATOL)
        inputs |= {name: new for name, new in zip(pasts, present, strict=True) if new.size}
        inputs |= {"input_ids": choose(logits), "use_cache_branch": np.array([True])}
