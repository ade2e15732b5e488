"""compile(), load(), check(), inspect() and the backend."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tenon
from tenon import backend
from tests.python.support import KARATE, output_of, proto, serialized
from tests.support.command import PROGRAM, assert_close

SUM = serialized(
    "main (float[n] a, float[n] b) => (float[n] y, float[n] z) { y = Add(a, b) z = Neg(a) }"
)
UNKNOWN = serialized("main (float[n] x) => (float[n] y) { y = test.Frobnicate(x) }")
DENSE = "main (float[n, 8] x) => (float[n, 5] y) { y = MatMul(x, w) }"
NOISE = serialized("main () => (float[8] y) { y = RandomUniform<shape = [8]>() }")


def test_files_are_those_of_the_command(tmp_path):
    ours, theirs = tmp_path / "ours.tenon", tmp_path / "theirs.tenon"
    dims = {"num_nodes": (1, 9), "num_edges": 2}
    assert tenon.compile(KARATE, ours, level=2, dims=dims, target=["native", "aarch64"]) is None
    flags = "-O2 --dim num_nodes=1..9 --dim num_edges=2 --target native,aarch64"
    output_of(PROGRAM, "compile", KARATE, *flags.split(), "-o", theirs)
    assert ours.read_bytes() == theirs.read_bytes()
    assert output_of(PROGRAM, "--version").split() == ["tenon", tenon.__version__]


def test_loading(tmp_path):
    path = tmp_path / "sum.tenon"
    tenon.compile(SUM, path)
    changing = bytearray(path.read_bytes())
    models = [tenon.load(source) for source in (path, str(path), path.read_bytes(), changing)]
    changing.clear()
    for model in models:
        assert model.inputs[1] == tenon.Port(
            "b", "tensor", np.float32, ("n",), None, False, False, None
        )
        outputs = model.run({"a": [1, 2], "b": [3, 4]})
        assert {name: y.tolist() for name, y in outputs.items()} == {"y": [4, 6], "z": [-1, -2]}
        assert list(model.run({"a": [], "b": []}, iter(["z"]))) == ["z"]
    for source in SUM, b"", path.read_bytes()[:-1], tmp_path:
        with pytest.raises(tenon.Error):
            tenon.load(source)
    with pytest.raises(FileNotFoundError):
        tenon.load(tmp_path / "absent.tenon")
    with pytest.raises(tenon.Error, match=r"absent\.so"):
        tenon.load(path, libraries=[tmp_path / "absent.so"])
    with pytest.raises(ValueError, match="thread count is -1"):
        tenon.load(path, threads=-1)
    with pytest.raises(tenon.CompileError, match="compiled already"):
        tenon.compile(path, tmp_path / "again.tenon")
    with pytest.raises(tenon.CompileError, match="native code"):
        tenon.InferenceSession(path.rename(tmp_path / "disguised.onnx"))


def test_options():
    with pytest.raises(tenon.CompileError, match="--shape") as refusal:
        tenon.compile(SUM, shapes={"c": [None]})
    assert "shapes=" in refusal.value.__notes__[0]
    untied = tenon.compile(SUM, shapes={"b": [None]}, checked=True)
    assert untied.run({"a": [1, 2], "b": [3]})["y"].tolist() == [4, 5]
    for constant in [3, float("inf")], np.float32([3, np.inf]):
        model = tenon.compile(SUM, constants={"b": constant})
        assert model.run({"a": [1, 2]})["y"].tolist() == [4, np.inf]
    wide = serialized("main (int64 x) => (int64 y) { y = Neg(x) }")
    assert tenon.compile(wide, constants={"x": 2**63 - 1}).run({})["y"].item() == 1 - 2**63
    default = serialized("main (float[1] w) => (float[1] y) { y = Neg(w) }", w=np.float32([2]))
    assert tenon.compile(default).inputs[0].has_default
    assert tenon.compile(default, freeze_defaults=True).inputs == ()


def test_refused_models(tmp_path, cache):
    for model, options, error, words in [
        (UNKNOWN, {}, tenon.CompileError, "^the model: .*Frobnicate"),
        (b"<html>", {}, tenon.CompileError, "HTML"),
        (b"", {}, tenon.CompileError, "empty"),
        (tmp_path, {}, tenon.CompileError, "folder"),
        (SUM, {"dims": {"m": 1}}, tenon.CompileError, "no dimension is called 'm'"),
        (SUM, {"constants": {"b": np.int64([1])}}, tenon.CompileError, "int64"),
        (SUM, {"levle": 1}, TypeError, "no option 'levle'"),
        (tmp_path / "absent.onnx", {}, FileNotFoundError, "absent"),
        (onnx.ModelProto(), {}, TypeError, "SerializeToString"),
    ]:
        with pytest.raises(error, match=words):
            tenon.compile(model, **options)
    assert list(cache.iterdir()) == []


def test_a_compiler_that_gives_up_is_no_success(tmp_path, monkeypatch):
    stand_in = tmp_path / "tenon"
    stand_in.write_text("#!/bin/sh\necho LLVM ERROR >&2\nexit 1\n")
    stand_in.chmod(0o755)
    monkeypatch.setattr(tenon._origin, "PROGRAM", stand_in)
    for call in lambda: tenon.compile(SUM, tmp_path / "out.tenon"), lambda: tenon.check(SUM):
        with pytest.raises(tenon.Error, match="LLVM ERROR"):
            call()


def test_names_stay_text():
    source = proto("main (float[n] x) => (float[n] y) { y = Neg(x) }")
    source.graph.input[0].name = source.graph.node[0].input[0] = name = "é\x1b[2J\u202e"
    model = tenon.compile(source.SerializeToString())
    assert model.inputs[0].name == name
    assert r"(é\x1b[2J\u202e)" in repr(model)
    for inputs in {}, {name: "text"}:
        with pytest.raises(tenon.InputError) as refusal:
            model.run(inputs)
        assert r"'é\x1b[2J\u202e'" in str(refusal.value)


def test_a_seed_serves_one_call(tmp_path):
    tenon.compile(NOISE, tmp_path / "noise.tenon")
    output_of(PROGRAM, "run", tmp_path / "noise.tenon", "--seed", 5, "-o", tmp_path)
    model = tenon.load(tmp_path / "noise.tenon")
    draws = [model.run({}, seed=seed)["y"].tobytes() for seed in (5, None, np.int8(5), None, 6)]
    assert draws[0] == draws[2] == np.load(tmp_path / "output_0.npy").tobytes()
    assert len(set(draws)) == 4


def test_check(tmp_path):
    assert tenon.check(SUM, dims={"n": 3})["verdict"] == "agree"
    root = serialized("main (float[n] x) => (float[n] y) { y = Sqrt(x) }")
    assert "all NaN" in tenon.check(root, {"x": [-1]})["reason"]
    relu, other = "main (float[n] x) => (float[n] y) { y = Relu(x) }", tmp_path / "other.onnx"
    onnx.save(proto(relu.replace("Relu", "Abs")), other)
    assert tenon.check(serialized(relu), {"x": [1, 2]}, against=other)["verdict"] == "agree"
    report = tenon.check(serialized(relu), {"x": np.float32([1, -2])}, against=other)
    assert report["verdict"] == "mismatch"


def test_check_takes_every_kind_of_value():
    model = serialized("""main (seq(int64[n]) s, map(string, float) m, optional(float[k]) o,
                                string[j] w, float[i] b)
        => (int64[t] all, float[1, 1] row, bool has, string[j] twice, float[i] minus) {
        all = ConcatFromSequence<axis = 0>(s)
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a"]>(m)
        has = OptionalHasElement(o)
        twice = StringConcat(w, w)
        minus = Neg(b)
    }""")
    inputs = {
        "s": [np.int64([2**60 + 1]), [1, 2]],
        "m": {"a": np.float32(2)},
        "o": None,
        "w": np.array(["é", ""]),
        "b": np.float32([1, 2]).data,
    }
    assert tenon.check(model, inputs)["verdict"] == "agree"


def test_inspect(tmp_path):
    model = serialized(DENSE, w=np.ones((8, 5), np.float32))
    report = tenon.inspect(model, dims={"n": 3}, draw=tmp_path / "graph.dot")
    assert (report["macs"], report["weight_bytes"]) == (3 * 8 * 5, 8 * 5 * 4)
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")
    assert "Frobnicate" in str(tenon.inspect(UNKNOWN)["unsupported"])
    with pytest.raises(tenon.CompileError, match="not a valid ONNX model"):
        tenon.inspect(model[:-20])


def test_precision_and_subnormals():
    x = np.full((1, 8), 1 + 2**-10, np.float32)
    model = serialized(DENSE, w=np.ones((8, 5), np.float32))
    assert tenon.compile(model).run({"x": x})["y"][0, 0] == x.sum()
    assert tenon.compile(model, precision="bf16").run({"x": x})["y"][0, 0] == 8
    model = serialized(DENSE, w=np.full((8, 5), 1e-40, np.float32))
    assert tenon.compile(model).run({"x": x})["y"].all()
    assert not tenon.compile(model, flush_subnormals=True).run({"x": x})["y"].any()


def test_streams():
    source = serialized("""main (float[n, 2] x, float[m, 2] past) => (float[2] y, float[k, 2] now) {
        now = Concat<axis = 0>(past, x)
        axes = Constant<value = int64[1] {0}>()
        y = ReduceSum<keepdims = 0>(now, axes)
    }""")
    model = tenon.compile(source, caches={"past": "now"})
    assert [port.cache_axis for port in model.inputs] == [None, 0]
    rows = np.arange(12, dtype=np.float32).reshape(6, 2)
    first, second = model.stream(), model.stream()
    for k in range(6):
        step = {"x": rows[k : k + 1]}
        (y,) = first.run(step).values()
        assert_close(y, rows[: k + 1].sum(axis=0))
        assert_close(second.run({"x": -step["x"]}, ["now"])["now"], -rows[: k + 1])
        assert_close(model.run(step)["now"], step["x"])  # Which remembers nothing.
    del model
    first.rewind(2)
    assert_close(first.run({"x": rows[5:]}, ["now"])["now"], rows[[0, 1, 5]])
    first.run({"x": rows[:1], "past": rows[4:]})
    assert_close(first.run({"x": rows[1:2]}, ["now"])["now"], rows[[4, 5, 0, 1]])
    with pytest.raises(tenon.InputError, match="has only 4"):
        first.rewind(5)

    class Reentrant:
        def __array__(self, *arguments, **keywords):
            first.rewind()

    with pytest.raises(tenon.Error, match="one call at a time"):
        first.run({"x": Reentrant()})
    with pytest.raises(tenon.Error, match="without --cache"):
        tenon.compile(source).stream()


def test_backend():
    x = np.float32([[1, -2], [3, 4]])
    model = proto("main (float[2] w, float[a, 2] x) => (float[a, 2] y) { y = Mul(x, w) }", w=x[1])
    prepared = backend.prepare(model, level=1, rtol=0)
    for inputs in x, [x], {"x": x}, [x[1], x]:
        assert_close(prepared.run(inputs)["y"], x * x[1])
    with pytest.raises(tenon.InputError, match="takes 2 inputs, not 3"):
        prepared.run([x, x, x])
    clip = helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert_close(backend.run_node(clip, [x, np.float32(2)])[0], np.minimum(x, 2))
    with pytest.raises(tenon.Error, match="CUDA"):
        backend.run_model(model, [x], "CUDA")
