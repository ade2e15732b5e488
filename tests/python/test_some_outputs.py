"""A call that asks for some outputs does only their work."""

import itertools
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import tenon
from tests.python.support import serialized
from tests.support.command import assert_close
from tests.support.encoder import batch_of, encoder, ragged

BRANCHES = serialized(
    """main (float[n] x, int64[m] rows) => (picked, doubled, joined, again, looped, places, same)
    <int64 three = {3}> {
        picked = Gather(x, rows) doubled = Add(x, x) root = Tanh(doubled)
        joined = Concat<axis=0>(root, picked) again = Identity(doubled) places = NonZero(x)
        same = Identity(x)
        looped = Loop(three, , root) <body = g (int64 i, bool on, float[?] old) => (bool go, new) {
            go = Identity(on) new = Concat<axis=0>(old, x) }> }"""
)


def test_every_choice_is_right_after_every_other():
    model, peer = tenon.compile(BRANCHES), onnxruntime.InferenceSession(BRANCHES)
    names = [port.name for port in model.outputs]
    choices = [*itertools.combinations(names, 1), *itertools.combinations(names, 2), names]
    for k, chosen in enumerate(choices):
        inputs = {"x": np.arange(k, 2 * k + 5000 * (k % 3) + 2, dtype=np.float32), "rows": [1, 0]}
        expected = peer.run(list(chosen), inputs)
        for actual, right in zip(model.run(inputs, chosen).values(), expected, strict=True):
            assert_close(actual, right)


def test_the_others_kernels_do_not_run():
    model = pickle.loads(pickle.dumps(tenon.compile(BRANCHES)))
    inputs = {"x": np.float32([1, 2]), "rows": [7]}
    assert_close(model.run(inputs, ["doubled"])["doubled"], np.float32([2, 4]))
    for chosen in None, ["joined"]:
        with pytest.raises(tenon.InputError, match="Gather"):
            model.run(inputs, chosen)


def test_an_optional_is_computed_with_its_value():
    graph = """main (float[n] x) => (float[n] other, optional(float[n]) maybe) {
        other = Neg(x) doubled = Add(x, x) maybe = Optional(doubled) }"""
    assert tenon.compile(serialized(graph)).run({"x": [1, 2]}, ["maybe"])["maybe"].tolist() == [
        2,
        4,
    ]


def test_more_outputs_than_a_word_has_bits():
    names = [f"y{k}" for k in range(70)]
    nodes = " ".join(f"y{k + 1} = Add(y{k}, x)" for k in range(69))
    graph = f"main (float[n] x) => ({', '.join(names)}) {{ y0 = Neg(x) {nodes} }}"
    model = tenon.compile(serialized(graph))
    for k in 69, 0, 64, 5:
        assert model.run({"x": np.float32([k])}, [names[k]])[names[k]] == k * (k - 1)


def test_a_pooled_output_gets_a_program_that_skips_padding(tmp_path, cache):
    path, inputs = tmp_path / "model.onnx", batch_of(ragged(3, 20, 7))
    onnx.save(encoder(outputs="h, y"), path)
    tokens, pooled = onnxruntime.InferenceSession(path).run(None, inputs)
    session = tenon.InferenceSession(path)
    assert_close(session.run(["h"], inputs)[0], tokens, atol=2e-5)
    assert len(list(cache.glob("*.tenon"))) == 1
    assert_close(session.run(["y"], inputs)[0], pooled, atol=2e-5)
    assert len(list(cache.glob("*.tenon"))) == 2
    assert_close(session.run(["y", "h"], inputs)[1], tokens, atol=2e-5)


@pytest.mark.parametrize("replacement", [None, "first"])
def test_a_model_outlives_its_file(tmp_path, replacement):
    path, inputs = tmp_path / "model.onnx", batch_of(ragged(3, 20, 7))
    onnx.save(encoder(outputs="h, y"), path)
    (pooled,) = onnxruntime.InferenceSession(path).run(["y"], inputs)
    model = tenon.compile(path)
    path.unlink()
    if replacement:
        onnx.save(encoder(head=replacement, outputs="h, y"), path)
    assert_close(model.run(inputs, ["y"])["y"], pooled, atol=2e-5)


def test_options():
    source, mask = encoder(outputs="h, y").SerializeToString(), ragged(3, 20, 7)
    (tokens,) = onnxruntime.InferenceSession(source).run(["h"], batch_of(mask))
    outputs = tenon.compile(source, padding="mask", keep=["h[:, 2:]"]).run(batch_of(mask))
    assert list(outputs) == ["h"]
    assert_close(outputs["h"], (tokens * mask[..., None])[:, 2:], atol=2e-5)
