"""A model that has its ONNX file compiles the specializations that calls turn out to need."""

import numpy as np
import pytest

import tenon
from tests.python.support import serialized
from tests.support.command import assert_close
from tests.support.one_node import noise

ANY_RANK = serialized("main (float[] x) => (y) { y = Neg(x) }")
CHAIN = " ".join(f"v{k + 1} = Identity(v{k})" for k in range(1000))
LARGE = serialized(f"main (float[n] a, float[n] b) => (v1000) {{ v0 = Add(a, b) {CHAIN} }}")


def test_a_rank_is_compiled_once_for_all_sizes(compiles):
    session = tenon.InferenceSession(ANY_RANK)
    for shape in (3,), (2, 3, 4), (1,) * 7 + (2,), (2,) * 8, (), (3,) + (1,) * 7:
        x = np.asarray(noise(*shape))
        assert_close(session.run(None, {"x": x})[0], -x)
    assert len(compiles) == 2


def test_false_names_and_real_mismatches(compiles):
    model = tenon.compile(LARGE)
    assert model.run({"a": [1, 2], "b": [3]})["v1000"].tolist() == [4, 5]
    assert model.run({"a": [1], "b": [3, 4, 5]}, ["v1000"])["v1000"].tolist() == [4, 5, 6]
    with pytest.raises(tenon.InputError, match="sizes 2 and 3 do not broadcast"):
        model.run({"a": [1, 2], "b": [3, 4, 5]})
    assert len(compiles) == 2


def test_a_refusal_is_remembered(compiles):
    model = tenon.compile(LARGE)
    for _ in range(2):
        with pytest.raises(tenon.InputError, match=r"'n' is 2 from input 'a'; .*do not broadcast"):
            model.run({"a": [1, 2], "b": [3, 4, 5]})
    assert len(compiles) == 2


def test_a_file_that_has_changed_is_not_compiled(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(LARGE)
    model = tenon.compile(path)
    path.write_bytes(LARGE.replace(b"Add", b"Sub"))
    with pytest.raises(tenon.InputError, match="from input 'a'; the model's files have changed"):
        model.run({"a": [1, 2], "b": [3]})


def test_an_artifact_says_what_to_compile(tmp_path):
    path = tmp_path / "model.tenon"
    tenon.compile(LARGE, path)
    with pytest.raises(tenon.InputError, match="--like"):
        tenon.load(path).run({"a": [1, 2], "b": [3]})
    tenon.compile(LARGE, path, like={"a": [2], "b": [1]})
    assert tenon.load(path).run({"a": [1, 2], "b": [3]})["v1000"].tolist() == [4, 5]


def test_programs_take_turns_in_a_fixed_workspace():
    graph = """main (float[n,64,64] x) => (y) {
        s = Squeeze(x) p = MatMul(s, s) q = Softmax<axis=0>(p) y = MatMul(q, s) }"""
    model = tenon.compile(serialized(graph), dims={"n": (1, 4)})
    for batch in 3, 1, 4, 1, 1, 2:
        x = noise(batch, 64, 64, seed=batch) / 8
        s = x.squeeze()
        q = np.exp(s @ s)
        assert_close(model.run({"x": x})["y"], q / q.sum(0) @ s)


def test_an_optional_of_any_rank():
    model = tenon.compile(
        serialized("main (optional(float[]) x) => (y) {y = OptionalGetElement(x)}")
    )
    for x in noise(2, 3), noise(4):
        assert_close(model.run({"x": x})["y"], x)
