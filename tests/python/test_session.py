"""InferenceSession, beside the one that it replaces."""

import json
from collections import UserDict

import numpy as np
import onnx
import onnxruntime
import pytest

import tenon
from tests.python.support import KARATE, proto, serialized
from tests.support.command import assert_close

PAIR = """main (float[n, ?] x, float[2] scale) => (float[n, ?] y, int64[2] size) {
    y = Mul(x, scale)
    size = Shape(x)
}"""


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def test_the_same_code_runs_on_both():
    graph = json.loads(KARATE.with_name("club.json").read_text())

    def predict(ort, source):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        assert session.get_providers() == ["CPUExecutionProvider"]
        assert session.get_session_options().intra_op_num_threads == 2
        feed = {argument.name: graph[argument.name] for argument in session.get_inputs()}
        last = session.get_outputs()[-1].name
        runs = session.run(None, feed), session.run([], feed, ort.RunOptions())
        return [*runs[0], *runs[1], *session.run([last, last], feed)]

    expected = predict(onnxruntime, KARATE)
    for source in KARATE, str(KARATE), KARATE.read_bytes():
        for actual, wanted in zip(predict(tenon, source), expected, strict=True):
            assert_close(actual, wanted)


@pytest.mark.parametrize("version", [None, 7, -2])
def test_metadata(version):
    model = proto("net (float[n] x) => (float[n] y) { y = Neg(x) }")
    if version is not None:
        model.model_version, model.producer_name, model.domain = version, "maker", "org.example"
        model.doc_string, model.graph.doc_string = "Négates.", "One node."
        onnx.helper.set_model_props(model, {"rate": "16000", "": "blank"})
    ours, theirs = (
        module.InferenceSession(model.SerializeToString()).get_modelmeta()
        for module in (tenon, onnxruntime)
    )
    assert vars(ours) == {name: getattr(theirs, name) for name in vars(ours)}


def test_descriptions():
    model = serialized(
        """main (float[n, ?, 3] x, seq(int64[k]) s, optional(float[?]) o, map(int64, float) m,
                 string[n] words, double[1] bias, float[n, 2] scores)
            => (float[n, ?, 3] a, seq(int64[k]) b, bool c, float[1, 2] d, string[n] e,
                double[1] f, seq(map(string, float)) g) {
            a = Relu(x)
            b = Identity(s)
            c = OptionalHasElement(o)
            d = ai.onnx.ml.DictVectorizer<int64_vocabulary = [3, 4]>(m)
            e = Identity(words)
            f = Neg(bias)
            g = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(scores)
        }""",
        bias=np.float64([1]),
    )
    ours, theirs = tenon.InferenceSession(model), onnxruntime.InferenceSession(model)
    for method in "get_inputs", "get_outputs", "get_overridable_initializers":
        assert described(getattr(ours, method)()) == described(getattr(theirs, method)())


def test_defaults_return_and_outputs_last():
    session = tenon.InferenceSession(serialized(PAIR, scale=np.float32([2, 3])))
    x = np.ones((1, 2), np.float32)
    first = session.run(["y"], UserDict(x=x, scale=np.float32([5, 7])))[0]
    second = session.run(["y"], {"x": x})[0]
    assert (first.tolist(), second.tolist()) == ([[5, 7]], [[2, 3]])
    assert first.flags.owndata and first.flags.writeable
    with pytest.raises(tenon.InputError, match="input 'x' is missing"):
        session.run(None, {})


@pytest.mark.parametrize(("level", "flag"), [(0, 1), (1, 1), (2, 2), (3, 3), (99, 3)])
def test_levels(cache, tmp_path, level, flag):
    model = serialized(
        "main (float[n, 8] x) => (float[n, 8] y) { a = Div(x, w) b = MatMul(a, m) y = Relu(b) }",
        w=np.float32(3),
        m=np.eye(8, dtype=np.float32),
    )
    options = tenon.SessionOptions(graph_optimization_level=tenon.GraphOptimizationLevel(level))
    tenon.InferenceSession(model, options, cache_bytes=True)
    tenon.compile(model, tmp_path / "plain.tenon", level=flag)
    assert next(cache.iterdir()).read_bytes() == (tmp_path / "plain.tenon").read_bytes()


def test_dimension_overrides():
    options = tenon.SessionOptions()
    options.add_free_dimension_override_by_name("n", 4)
    options.add_free_dimension_override_by_name("of_another_model", 4)
    ours = tenon.InferenceSession(serialized(PAIR), options)
    assert ours.get_inputs()[0].shape == [4, None]


def test_what_is_not_done_is_said():
    model = serialized(PAIR)
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = tenon.InferenceSession(model, providers=[("CUDAExecutionProvider", {})])
    assert session.get_providers() == tenon.get_available_providers()
    with pytest.warns(UserWarning, match="neither a profile"):
        tenon.InferenceSession(model, tenon.SessionOptions(enable_profiling=True))
    with pytest.raises(TypeError, match=r"tenon\.SessionOptions"):
        tenon.InferenceSession(model, onnxruntime.SessionOptions())
    with pytest.raises(AttributeError):
        tenon.SessionOptions().intra_op_threads = 1


def test_wrong_calls():
    session = tenon.InferenceSession(serialized(PAIR))
    feed = {"x": np.ones((1, 2), np.float32), "scale": [1, 2]}
    for arguments, error, words in [
        ((["z"], feed), tenon.InputError, r"no output 'z'; it has \['y', 'size'\]"),
        ((None, feed | {"z": 1}), tenon.InputError, r"no input 'z'; it has \['x', 'scale'\]"),
        ((None, feed | {"x": None}), tenon.InputError, "input 'x' is missing"),
        ((None, feed | {"x": [1.0]}), tenon.InputError, "the rank is 1"),
        ((None, feed | {"scale": [1]}), tenon.InputError, "input 'scale': dimension 0 is 1"),
        (("y", feed), TypeError, r"such as \['y'\]"),
        ((None, [feed["x"]]), TypeError, "must map names to values"),
        ((None, feed, onnxruntime.RunOptions()), TypeError, r"tenon\.RunOptions"),
    ]:
        with pytest.raises(error, match=words):
            session.run(*arguments)
        assert session.run(["y"], feed)[0].tolist() == [[1, 2]]
