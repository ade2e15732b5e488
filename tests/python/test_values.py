"""Each kind of value, on its way in and out."""

import array
import ctypes
import functools
import sys

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import tenon
from tests.python.support import serialized
from tests.support.command import assert_close

COMPLEX = {TensorProto.COMPLEX64, TensorProto.COMPLEX128}
SIX_BITS = {TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2}
NUMBERS = sorted(set(helper.get_all_tensor_dtypes()) - COMPLEX - SIX_BITS - {TensorProto.STRING})


@functools.cache
def identity(declared):
    graph = f"main ({declared} x) => ({declared} y) {{ y = Identity(x) }}"
    model = tenon.compile(serialized(graph))
    return lambda value: model.run({"x": value})["y"]


class Dlpack:
    """Offers nothing else. `code` replaces the element type's, as the C header numbers them."""

    def __init__(self, values, code=None, versioned=True):
        self.values, self.code, self.versioned = values, code, versioned

    def __dlpack__(self, **keywords):
        if not self.versioned and keywords:
            raise TypeError
        capsule = self.values.__dlpack__(**keywords)
        if self.code is not None:
            is_new = "versioned" in repr(capsule)
            find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            name = b"dltensor_versioned" if is_new else b"dltensor"
            start = find(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
            ctypes.c_uint8.from_address(start + 20 + 32 * is_new).value = self.code
        return capsule


def test_every_element_type():
    """Through casts, so that a value which was misread cannot come back right."""
    nodes, inputs, outputs, feed = [], [], [], {}
    for number in NUMBERS:
        for source, given, result, wanted in (
            (f"x{number}", number, f"wide{number}", TensorProto.FLOAT),
            (f"f{number}", TensorProto.FLOAT, f"y{number}", number),
        ):
            nodes.append(helper.make_node("Cast", [source], [result], to=wanted))
            inputs.append(helper.make_tensor_value_info(source, given, [3]))
            outputs.append(helper.make_tensor_value_info(result, wanted, [3]))
        dtype = helper.tensor_dtype_to_np_dtype(number)
        is_unsigned = dtype.name.startswith(("uint", "float8_e8"))
        feed[f"x{number}"] = np.float32([1, 2, 1] if is_unsigned else [-1, -2, 1]).astype(dtype)
        feed[f"f{number}"] = feed[f"x{number}"].astype(np.float32)
    graph = helper.make_graph(nodes, "casts", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)])
    session = tenon.InferenceSession(model.SerializeToString(), level=0)
    assert [argument.type for argument in session.get_inputs()[::2]] == [
        f"tensor({TensorProto.DataType.Name(number).lower()})" for number in NUMBERS
    ]
    results = session.run(None, feed)
    literals = session.run(None, {name: value.tolist() for name, value in feed.items()})
    for values in results, literals:
        for number, wide, narrow in zip(NUMBERS, values[::2], values[1::2], strict=True):
            expected = feed[f"x{number}"]
            assert_close(wide, feed[f"f{number}"], 0, 0)
            assert (narrow.dtype, narrow.tobytes()) == (expected.dtype, expected.tobytes())


def test_layouts():
    copy = identity("float[a, b]")
    base = np.arange(48, dtype=np.float32).reshape(6, 8)
    records = np.zeros((2, 3), [("flag", "u1"), ("value", "f4")])
    records["value"] = base[:2, :3]
    for value in (
        base.T,
        base[::-1, ::-3],
        base[1:, 2:5],
        base[:0],
        np.broadcast_to(base[1], (4, 8)),
        base.astype(">f4"),
        records["value"],
        np.frombuffer(b"\0" + base.tobytes(), np.float32, offset=1).reshape(6, 8),
        base.view(np.recarray),
    ):
        expected = np.array(value, np.float32)
        assert_close(copy(value), expected, 0, 0)
        assert_close(copy(memoryview(value)), expected, 0, 0)
    assert_close(copy(Dlpack(base[::2].T)), base[::2].T, 0, 0)


@pytest.fixture
def address_of(tmp_path):
    """Where the model reads its input: memmove() returns its first argument."""

    def build(declared, spelled):
        path = tmp_path / "address.ops"
        path.write_text(f"""operator test.Address
                              input x: {spelled}[n]
                              output y: u64[]
                              call y = memmove(x, x, size_t 0)""")
        graph = f"main ({declared}[n] x) => (uint64 y) {{ y = test.Address(x) }}"
        model = tenon.compile(serialized(graph), operators=[path], libraries=["libc.so.6"])
        return lambda value: model.run({"x": value})["y"]

    return build


def test_inputs_are_not_copied_or_kept(address_of):
    address = address_of("float", "f32")
    values = array.array("f", range(100))
    view = np.frombuffer(values, np.float32)
    frozen = view[:]
    frozen.flags.writeable = False
    for value in values, memoryview(values), view, frozen, Dlpack(view), Dlpack(view, None, False):
        references = sys.getrefcount(value), sys.getrefcount(view)
        assert address(value) == values.buffer_info()[0]
        assert (sys.getrefcount(value), sys.getrefcount(view)) == references


@pytest.mark.parametrize("versioned", [False, True])
def test_bfloat16_through_dlpack(address_of, versioned):
    values = np.array([1.5, -3], ml_dtypes.bfloat16)
    tensor = Dlpack(values.view(np.uint16), 4, versioned)
    assert_close(identity("bfloat16[n]")(tensor), values, 0, 0)
    assert address_of("bfloat16", "bf16")(tensor) == values.ctypes.data
    with pytest.raises(tenon.InputError, match="not bfloat16"):
        identity("bfloat16[n]")(Dlpack(values.view(np.float16), None, versioned))


def test_any_byte_but_zero_is_true():
    model = tenon.compile(serialized("main (bool[n] x) => (int32[n] y) { y = Cast<to = 6>(x) }"))
    mask = np.uint8([0, 255, 2, 1]).view(bool)
    assert model.run({"x": mask})["y"].tolist() == [0, 1, 1, 1]
    assert model.run({"x": mask[::2]})["y"].tolist() == [0, 1]


def test_literals_take_the_type():
    assert_close(identity("float")(3), np.array(3, np.float32))
    assert_close(identity("float")(np.float32(0.1)), np.array(0.1, np.float32), 0, 0)
    assert_close(identity("int32[n]")([]), np.int32([]))
    assert_close(identity("int32[n]")((1, 2.0, True)), np.int32([1, 2, 1]))
    assert identity("uint64[n]")([1, 2**63 + 1]).tolist() == [1, 2**63 + 1]
    assert identity("float16[n]")([float("-inf")]).tolist() == [float("-inf")]


@pytest.mark.parametrize(
    ("declared", "value", "words"),
    [
        ("float", np.float64(1), "the element type is float64, but the model takes float32"),
        ("float", np.zeros((1,) * 20, np.float32), "the rank is 20"),
        ("float", "1", "the type is str, but the model takes a tensor"),
        ("int32[n]", np.int64([1]), "the element type is int64"),
        ("int32[n]", Dlpack(np.float32([1])), "the element type is float32"),
        ("int32[n]", [2.5], "int32 cannot hold 2.5"),
        ("int32[n]", [2**31], "int32 cannot hold 2147483648"),
        ("int32[n]", [float("nan")], "NaN"),
        ("int32[n]", ["1"], "not all numbers"),
        ("int32[n]", [[1], [2, 3]], "inhomogeneous"),
        ("uint64[n]", [-1], "uint64 cannot hold -1"),
        ("float16[n]", [70000], "float16 cannot hold 70000"),
        ("string[n]", [1], "the type is int, but the model takes strings"),
        ("string[n]", ["a", None], "the type is NoneType"),
        ("string[n]", ["\ud800"], "surrogate"),
        ("seq(float[n])", np.float32([1]), "a list of tensors"),
        ("seq(float[n])", [np.float64([1])], "the element type is float64"),
    ],
)
def test_refusals(declared, value, words):
    with pytest.raises(tenon.InputError, match=f"input 'x': .*{words}"):
        identity(declared)(value)


def test_a_float4_does_not_saturate():
    graph = "main (float4e2m1[n] x) => (y) { y = Cast<to = 1>(x) }"
    source = serialized(graph, '"": 23')
    model = tenon.compile(source)
    assert model.run({"x": [-6.9, 1.4]})["y"].tolist() == [-6, 1.5]
    assert tenon.compile(source, constants={"x": [-6.9]}).run({})["y"].tolist() == [-6]
    with pytest.raises(tenon.InputError, match="cannot hold -7"):
        model.run({"x": [1, -7]})
    with pytest.raises(tenon.CompileError, match="-7 is no float4e2m1"):
        tenon.compile(source, constants={"x": [1, -7]})


def test_strings():
    model = serialized("main (string[a, b] x) => (string[a, b] y) { y = StringConcat(x, x) }")
    ours, theirs = tenon.InferenceSession(model), onnxruntime.InferenceSession(model)
    words = np.array([["to", ""], ["bé", "日本"]])
    for value in words, words.astype(object), words.T, words.tolist(), words[:0]:
        assert_close(ours.run(None, {"x": value})[0], theirs.run(None, {"x": value})[0])
    (raw,) = ours.run(None, {"x": [[b"\xff\0"]]})
    assert ours.run(None, {"x": raw})[0][0, 0].encode(errors="surrogateescape") == b"\xff\0" * 4
    assert identity("string")("one").tolist() == "one"


def test_sequences_and_optionals():
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    elements = [matrix.T, matrix[:0], [[1, 2]]]
    for actual, given in zip(identity("seq(float[a, b])")(elements), elements, strict=True):
        assert_close(actual, np.float32(given), 0, 0)
    assert identity("seq(float[a, b])")([]) == []
    texts = identity("seq(string[n])")([["a", "b"], np.array(["c"])])
    assert [element.tolist() for element in texts] == [["a", "b"], ["c"]]
    assert_close(identity("optional(float[a, b])")(matrix), matrix)
    assert identity("optional(float[a, b])")(None) is None
    assert identity("optional(seq(float[n]))")([[4]])[0].tolist() == [4]


@pytest.mark.parametrize(
    ("key", "vocabulary", "labels", "value"),
    [
        ("string", 'string_vocabulary = ["a", "b"]', "strings = ['n', 'y']", {"b": 0.5, "z": 1.0}),
        ("int64", "int64_vocabulary = [7, 9]", "int64s = [3, 4]", {9: 0.25, 7: 2.0}),
    ],
)
def test_maps(key, vocabulary, labels, value):
    labels = labels.replace("'", '"')
    model = serialized(f"""main (map({key}, float) x) => (seq(map({key}, float)) y) {{
        row = ai.onnx.ml.DictVectorizer<{vocabulary}>(x)
        y = ai.onnx.ml.ZipMap<classlabels_{labels}>(row)
    }}""")
    ours = tenon.InferenceSession(model)
    assert ours.run(None, {"x": value}) == onnxruntime.InferenceSession(model).run(
        None, {"x": value}
    )
    assert list(ours.run(None, {"x": {}})[0][0].values()) == [0, 0]
    with pytest.raises(tenon.InputError, match="one number or string"):
        ours.run(None, {"x": dict.fromkeys(value, (1, 2))})
