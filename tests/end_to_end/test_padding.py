"""Padding is skipped where it cannot reach an output, and every mask gives the model's answer."""

import json

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.encoder import ATTENTION, HEADS_OF_MODEL, batch_of, encoder, ragged

RIGHT = ragged(5, 70, 1, 1, 33, 5)
MASKS = {
    "right": RIGHT,
    "left": RIGHT[:, ::-1],
    "holes": np.random.default_rng(2).random((4, 37)) < 0.4,
    "full": ragged(9, 9, 9),
    "one token": ragged(1),
    "an empty row": ragged(4, 0, 11),
    "all empty": np.zeros((2, 5)),
    "other values": np.array([[1, 2, 0, 1, 0], [3, 0, 0, 0, 0], [1, -1, 1, 0, 0]]),
}


def expected_of(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def assert_right(tenon, model, masks=MASKS, atol=2e-5):
    artifact = tenon.compile(model)
    for mask in masks.values():
        inputs = batch_of(mask)
        for actual, expected in zip(
            tenon.run(artifact, **inputs), expected_of(model, inputs), strict=True
        ):
            assert_close(actual, expected, atol=atol)


def report_of(tenon, model, *flags):
    return json.loads(tenon.call("inspect", model, "--json", *flags).stdout)


def packed_share(tenon, model, *flags):
    skipped = report_of(tenon, model, *flags)["skipped"]
    return sum(saving["share"] for saving in skipped if saving["kind"] == "padding")


@pytest.mark.parametrize("attention", [name for name in ATTENTION if name != "mild"])
def test_each_spelling_of_a_mask(tenon, attention):
    model = tenon.save(encoder(attention))
    assert packed_share(tenon, model) > 0.7
    # Where nothing shows, -10000 rounds the scores to three places.
    assert_right(tenon, model, atol=2e-3 if attention in ("-10000", "fused") else 2e-5)


@pytest.mark.parametrize("head", HEADS_OF_MODEL)
def test_each_way_of_reading_the_tokens(tenon, head):
    model = tenon.save(encoder(head=head))
    share = packed_share(tenon, model)
    assert 0 < share < 0.3 if head in ("tokens", "mean of all") else share > 0.7
    assert_right(tenon, model)


def test_a_mask_that_only_makes_weights_small_hides_no_key(tenon):
    model = tenon.save(encoder("mild", "first"))
    assert packed_share(tenon, model) == 0
    assert_right(tenon, model)


def test_block_weights(tenon):
    model = tenon.save(encoder(products="4 bits"))
    assert packed_share(tenon, model) > 0.7
    assert_right(tenon, model)


def test_padding_that_sets_a_range_of_quantization_is_computed(tenon):
    model, inputs = tenon.save(encoder(products="int8")), batch_of(RIGHT)
    (expected,) = expected_of(model, inputs)
    (unpadded,) = expected_of(model, {name: x[:1, :5] for name, x in inputs.items()})
    (actual,) = tenon.run(tenon.compile(model), **inputs)
    assert np.abs(actual - expected)[0].max() < np.abs(unpadded - expected[:1]).max() / 4


@pytest.mark.parametrize("shape", ["6, 70", "batch, 70", "6, tokens"])
def test_fixed_sizes(tenon, shape):
    model = tenon.save(encoder(shape=shape))
    assert packed_share(tenon, model) > 0.7
    assert_right(tenon, model, {name: MASKS[name] for name in ("right", "left")})


@pytest.mark.parametrize("attention", ["lowest", "causal", "fused"])
def test_declared_padding_comes_back_as_zeros(tenon, level, attention):
    model = tenon.save(encoder(attention, outputs="h, y"))
    artifact = tenon.compile(model, level, "--padding", "mask")
    for name in "right", "left", "holes", "an empty row":
        inputs = batch_of(MASKS[name])
        tokens, pooled = tenon.run(artifact, **inputs)
        all_tokens, expected = expected_of(model, inputs)
        assert not tokens[~MASKS[name]].any()
        assert_close(tokens, all_tokens * MASKS[name][..., None], atol=2e-5)
        assert_close(pooled, expected, atol=2e-5)


def test_inspect_says_when_declaring_would_pay(tenon):
    shown, pooled = tenon.save(encoder(head="tokens")), tenon.save(encoder())
    assert "give --padding mask" in tenon.call("inspect", shown).stdout
    promised = report_of(tenon, shown)["with_padding"]["share"]
    assert promised == packed_share(tenon, shown, "--padding", "mask") > 0.7
    text = tenon.call("inspect", pooled).stdout
    assert "run only on the tokens that 'mask' shows" in text
    assert "--padding" not in text


def test_the_option_wants_a_mask(tenon):
    model = tenon.save(encoder())
    assert "did you mean 'mask'" in tenon.refusal("opt", model, "--padding", "masks")
    model = tenon.model("main (float[n] x) => (y) { y = Relu(x) }")
    assert "[batch, tokens]" in tenon.refusal("opt", model, "--padding", "x")


@pytest.mark.parametrize("attention", ["-10000", "guarded infinity", "window"])
def test_check_agrees(tenon, attention):
    tenon.call("check", tenon.save(encoder(attention, "first")))


def test_the_graph_is_text_that_runs(tenon):
    model, inputs = tenon.save(encoder("causal")), batch_of(RIGHT)
    tenon.call(
        "opt", model, "--passes", "simplify,cse,fold,dce,padding,masked-tiles", "-o", "m.tir"
    )
    assert " = ragged " in (tenon.folder / "m.tir").read_text()
    (actual,) = tenon.run(tenon.compile("m.tir", 0), **inputs)
    assert_close(actual, expected_of(model, inputs)[0], atol=2e-5)


@pytest.mark.parametrize("attention", ["causal", "window"])
@pytest.mark.parametrize("head", ["tokens", "mean"])
@pytest.mark.parametrize("batch", ["1", "batch"])
def test_long_masks_are_never_stored(tenon, attention, head, batch):
    model = tenon.save(encoder(attention, head, shape=f"{batch}, tokens"))
    flags = ["--dim", "batch=2"] if batch == "batch" else []
    short, long = (
        report_of(tenon, model, *flags, "--dim", f"tokens={length}")["workspace_bytes"]
        for length in (4096, 16384)
    )
    assert long < 4.2 * short
    assert_right(tenon, model, {"long": ragged(700), "late": ragged(700, 300)[1:, ::-1]})
