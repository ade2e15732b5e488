"""InferenceSession, beside the one that it replaces."""

import json
import queue
import re
import threading
import time
from collections import UserDict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tenon
from tests.python.support import KARATE, proto, serialized
from tests.support.command import TIME_LIMIT_S, assert_close

PAIR = """main (float[n, ?] x, float[2] scale) => (float[n, ?] y, int64[2] size) {
    y = Mul(x, scale)
    size = Shape(x)
}"""
FEED = {"x": np.ones((1, 2), np.float32), "scale": np.float32([1, 2])}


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


@pytest.mark.parametrize("name", ["n", "None", "?", "-1", "past + 1", "a=b,c"])
def test_dimension_overrides(ort, name):
    model = proto(PAIR)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    assert ort.InferenceSession(model.SerializeToString()).get_inputs()[0].shape == [name, None]
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name(name, 4)
    options.add_free_dimension_override_by_name("of_another_model", 4)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == [4, None]


@pytest.mark.parametrize(
    ("declared", "node", "shape"),
    [
        ("a, b", "Neg(x)", ["a", 2]),
        ("?, ?", "Neg(x)", ["n", 2]),
        ("", "Neg(x)", ["n", 2]),
        ("1, 2", "Neg(x)", [1, 2]),
        ("twice, ?", "Concat<axis = 0>(x, x)", ["twice", 2]),
        ("?, ?", "Concat<axis = 0>(x, x)", [None, 2]),
        ("?, ?", "NonZero(x)", [2, None]),
    ],
)
def test_outputs_have_plain_shapes(ort, declared, node, shape):
    element = "int64" if "NonZero" in node else "float"
    model = serialized(f"main (float[n, 2] x) => ({element}[{declared}] y) {{ y = {node} }}")
    assert ort.InferenceSession(model).get_outputs()[0].shape == shape


def test_the_path(ort):
    assert ort.InferenceSession(KARATE)._model_path == str(KARATE)
    assert ort.InferenceSession(serialized(PAIR))._model_path is None


def test_config_entries(ort):
    session_options, run_options = ort.SessionOptions(), ort.RunOptions()
    session_options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    session_options.add_session_config_entry("a", "1")
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session = ort.InferenceSession(serialized(PAIR), session_options)
    assert session.run(["y"], FEED, run_options)[0].tolist() == [[1, 2]]
    assert session.get_session_options().get_session_config_entry("a") == "1"
    assert run_options.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"
    for get in session_options.get_session_config_entry, ort.RunOptions().get_run_config_entry:
        with pytest.raises(RuntimeError, match="memory"):
            get("memory.enable_memory_arena_shrinkage")


@pytest.mark.filterwarnings("error")
def test_what_is_overlooked(ort):
    session = ort.InferenceSession(serialized(PAIR), provider="CPU", read_config_from_model=0)
    assert session.run(["y"], FEED | {"unknown": None})[0].tolist() == [[1, 2]]


def test_anything_in_a_string_column(ort):
    graph = "main (string[n, 1] x) => (string[n, 1] y) { y = Identity(x) }"
    session = ort.InferenceSession(serialized(graph))
    column = [["a"], [1], [2.5], [None], [np.nan], [True]]
    for x in column, np.array(column, object):
        (y,) = session.run(None, {"x": x})
        assert y.tolist() == [["a"], ["1"], ["2.5"], ["None"], ["nan"], ["True"]]
    with pytest.raises(Exception, match="string"):
        session.run(None, {"x": np.int64([[1]])})


def test_run_async(ort):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2  # ONNX Runtime needs a worker.
    session = ort.InferenceSession(serialized(PAIR), options)

    def call(feed):
        def done(*arguments):
            calls.put((threading.get_ident(), *arguments))

        session.run_async(["y"], feed, done, "mine")
        return calls.get(timeout=TIME_LIMIT_S)

    thread, outputs, user_data, error = call(FEED)
    assert (outputs[0].tolist(), user_data, error) == ([[1, 2]], "mine", "")
    assert thread != threading.get_ident()
    wrong = FEED | {"x": FEED["scale"]}
    _, outputs, user_data, error = call(wrong)
    assert (outputs, user_data) == ([], "mine") and "rank" in error
    with pytest.raises(ValueError, match="missing"):
        call({})


def test_a_profile(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    model = proto("main (float[n] x) => (float[n] y) { y = Exp(x) }")
    model.graph.node[0].name = 'the "first"' if ort is tenon else "first"
    session = ort.InferenceSession(model.SerializeToString(), options)
    for _ in range(3):
        session.run(None, {"x": np.ones(100, np.float32)})
    assert 0 < session.get_profiling_start_time_ns() < time.time_ns()
    path = Path(session.end_profiling())
    assert re.fullmatch(r"trace_[-\d]{10}_[-\d]{8}_\d{3}\.json", path.name)
    events = json.loads(path.read_text())
    runs = [event for event in events if event["name"] == "model_run"]
    kernels = [event for event in events if event["cat"] == "Node"]
    assert len(runs) == 3
    for run, kernel in zip(runs, kernels, strict=True):
        assert kernel["name"] == f"{model.graph.node[0].name}_kernel_time"
        assert kernel["args"]["op_name"] and kernel["ph"] == "X"
        assert run["ts"] <= kernel["ts"] <= run["ts"] + run["dur"] - kernel["dur"] + 1
    assert session.run(None, {"x": [0]})[0].tolist() == [1]
    assert session.end_profiling() == ""

    path.unlink()
    ort.InferenceSession(model.SerializeToString(), options)  # Its end writes the file too.
    assert len(list(tmp_path.glob("trace_*.json"))) == 1


def test_what_is_not_done_is_said():
    model = serialized(PAIR)
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = tenon.InferenceSession(model, providers=[("CUDAExecutionProvider", {})])
    assert session.get_providers() == tenon.get_available_providers()
    with pytest.warns(UserWarning, match="no optimized model"):
        tenon.InferenceSession(model, tenon.SessionOptions(optimized_model_filepath="unwritten"))
    with pytest.warns(UserWarning, match="'pading' is ignored; is it 'padding'"):
        tenon.InferenceSession(model, pading="x")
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


@pytest.mark.parametrize("way", ["folder", "files", "tensors", "tensors beside a file"])
def test_external_data(ort, tmp_path, cache, way):
    a, b = np.float32([2, 3]), np.float32([5, 7])
    model = proto("main (float[2] x) => (float[2] y) { t = Mul(x, a) y = Add(t, b) }", a=a, b=b)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    options, source, data = (
        ort.SessionOptions(),
        path.read_bytes(),
        (tmp_path / "data").read_bytes(),
    )
    if way == "folder":
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(tmp_path))
    elif way == "files":
        options.add_external_initializers_from_files_in_memory(["data"], [data], [len(data)])
    else:
        b = -b
        given = {"b": b, "a": a} if way == "tensors" else {"b": b}
        values = list(map(ort.OrtValue.ortvalue_from_numpy, given.values()))
        options.add_external_initializers(list(given), values)
        source = source if way == "tensors" else path
    (y,) = ort.InferenceSession(source, options).run(None, {"x": [1, 10]})
    assert y.tolist() == ([1, 10] * a + b).tolist()
    assert not cache.exists()


@pytest.mark.parametrize(("name", "value"), [("w", [1.0, 2.0]), ("w", [1]), ("other", [1.0])])
def test_an_initializer_that_does_not_fit(ort, name, value):
    model = proto("main (double[1] x) => (double[1] y) { y = Mul(x, w) }", w=np.ones(1))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "absent")
    model.graph.initializer[0].ClearField("raw_data")
    options, values = ort.SessionOptions(), [ort.OrtValue.ortvalue_from_numpy(np.array(value))]
    options.add_external_initializers([name], values)
    with pytest.raises(Exception, match=name if ort is tenon else None):
        ort.InferenceSession(model.SerializeToString(), options)


def test_a_compiled_model(tmp_path, monkeypatch):
    tenon.compile(serialized(PAIR), tmp_path / "pair.tenon")
    monkeypatch.setattr(tenon._session_keywords, "installed", {"precision": "bf16", "padding": "x"})
    options = tenon.SessionOptions(graph_optimization_level=tenon.GraphOptimizationLevel(0))
    options.add_free_dimension_override_by_name("n", 4)
    expected = onnxruntime.InferenceSession(serialized(PAIR))
    monkeypatch.setenv("TENON_COMPILED_MODELS", "any")
    for source in tmp_path / "pair.tenon", (tmp_path / "pair.tenon").read_bytes():
        session = tenon.InferenceSession(source, options)
        assert described(session.get_inputs())[1:] == described(expected.get_inputs())[1:]
        assert [each.shape for each in session.get_outputs()] == [["n", 2], [2]]
        assert_close(session.run(None, FEED)[0], expected.run(None, FEED)[0])
