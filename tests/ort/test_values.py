"""Tensors, strings, sequences and maps: by themselves, and through a model."""

import ctypes

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.ort.library import MAP, SEQUENCE, STRING, StatusError, Word, texts, words
from tests.python.support import serialized

NUMBERS = "float double float16 bfloat16 bool int8 uint8 int16 uint16 int32 uint32 int64 uint64"


def plain(value):
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return None if value is None else value.tolist()


def test_tensors_of_every_type(api):
    names = [*NUMBERS.split(), "float8e4m3fn", "float8e5m2"]
    inputs, outputs = (", ".join(f"{t}[n, 2] {side}_{t}" for t in names) for side in "xy")
    nodes = " ".join(f"y_{t} = Identity(x_{t})" for t in names)
    session = api.session(serialized(f"main ({inputs}) => ({outputs}) {{ {nodes} }}"))
    for rows in 3, 0, 2000:
        numbers = np.arange(rows * 2).reshape(rows, 2) % 5
        types = (helper.tensor_dtype_to_np_dtype(getattr(TensorProto, t.upper())) for t in names)
        feed = {f"x_{t}": numbers.astype(dtype) for t, dtype in zip(names, types, strict=True)}
        results = api.run(session, feed, *(f"y_{t}" for t in names))
        for x, y in zip(feed.values(), results, strict=True):
            assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


def test_four_bits_are_packed(api):
    graph = """main (int4[5] x) => (float[5] wide, int4[5] back) {
        one = Constant<value = float {1}>()
        zero = Constant<value = int4 {0}>()
        wide = DequantizeLinear(x, one)
        negated = Neg(wide)
        back = QuantizeLinear(negated, one, zero)
    }"""
    x = api.view(np.uint8([0xF1, 0x97, 0x02]), TensorProto.INT4, [5])
    wide, back = api.run_values(api.session(serialized(graph)), {"x": x}, {"wide": 0, "back": 0})
    assert api.read(wide).tolist() == [1, -1, 7, -7, 2]
    low, middle, high = api.bytes_of(back)
    assert (low, middle, high & 0xF) == (0x1F, 0x79, 0xE)


def test_any_byte_but_zero_is_true(ours):
    session = ours.session(serialized("main (bool[n] x) => (bool[n] y) { y = Not(x) }"))
    x = np.uint8([0, 1, 2, 255] * 3)
    assert ours.run(session, {"x": x.view(bool)}, "y")[0].tolist() == (x == 0).tolist()


def test_a_tensor_by_itself(api):
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    view = api.view(array)
    assert api.address(view) == api.get("GetTensorData", view) == array.ctypes.data
    assert api.get("TensorAt", view, words([1, 2]), 2) == array.ctypes.data + 20
    assert (api.get("IsTensor", view), api.get("IsSparseTensor", view)) == (1, 0)
    assert api.describe(api.get("GetTypeInfo", view)) == (TensorProto.INT32, [2, 3])
    memory = api.get("GetTensorMemoryInfo", view)
    assert ctypes.string_at(api.get("MemoryInfoGetName", memory)) == b"Cpu"
    assert api.get("CompareMemoryInfo", memory, api.cpu) == 0
    assert api.get("CompareMemoryInfo", memory, api.get("CreateCpuMemoryInfo", 1, 0)) != 0

    own = api.get("CreateTensorAsOrtValue", api.allocator, words([3, 2]), 2, TensorProto.DOUBLE)
    assert (api.address(own) % 64, len(api.bytes_of(own))) == (0, 48)
    for wrong in (
        lambda: api.view(array, shape=[2, 4]),
        lambda: api.view(array, shape=[-1, 3]),
        lambda: api.view(array, shape=[2**62, 4]),
        lambda: api.view(array, dtype=99),
        lambda: api.get("TensorAt", view, words([2, 0]), 2),
        lambda: api.get("GetValueCount", view),
        lambda: api.FillStringTensor(view, texts(["a"] * 6), 6),
    ):
        with pytest.raises(StatusError):
            wrong()


def test_strings(api):
    tensor = api.get("CreateTensorAsOrtValue", api.allocator, words([2, 2]), 2, STRING)
    api.FillStringTensorElement(tensor, "é", 1)
    ctypes.memmove(api.get("GetResizedStringTensorElementBuffer", tensor, 2, 3), b"a\0b", 3)
    assert api.get("GetStringTensorElementLength", tensor, 1) == 2
    buffer = ctypes.create_string_buffer(b"....", 4)
    api.GetStringTensorElement(tensor, 4, 2, buffer)
    assert buffer.raw == b"a\0b."
    for wrong in (
        lambda: api.GetStringTensorElement(tensor, 2, 2, buffer),
        lambda: api.FillStringTensorElement(tensor, "x", 4),
        lambda: api.FillStringTensor(tensor, texts(["x"]), 1),
    ):
        with pytest.raises(StatusError):
            wrong()

    graph = "main (string[n, 2] x) => (string[n, 2] y) { y = StringConcat(x, x) }"
    session = api.session(serialized(graph))
    for given in 0, api.value(np.full((2, 2), "")):
        (y,) = api.run_values(session, {"x": tensor}, {"y": given})
        assert api.read(y).tolist() == [["", "éé"], ["a\0ba\0b", ""]]


def test_sequences_and_optionals(api):
    graph = """main (seq(float[n]) s, float[m] x, optional(float[2]) o)
        => (seq(float[?]) longer, bool has, optional(float[2]) same, seq(float[?]) none) {
        longer = SequenceInsert(s, x)
        has = OptionalHasElement(o)
        same = Identity(o)
        none = SequenceEmpty()
    }"""
    session = api.session(serialized(graph))
    assert api.ports(session, "Input") == {
        "s": ("sequence", (1, ["n"])),
        "x": (1, ["m"]),
        "o": ("optional", (1, [2])),
    }
    feed = {"s": [np.float32([1]), np.float32([2, 3])], "x": np.float32([4])}
    outputs = "longer", "has", "same", "none"
    assert plain(api.run(session, feed, *outputs)) == [[[1], [2, 3], [4]], False, None, []]
    feed["o"] = np.float32([5, 6])
    assert plain(api.run(session, feed, "same", "has")) == [[5, 6], True]
    for parts in [np.float32([1]), np.int64([1])], []:
        with pytest.raises(StatusError):
            api.value(parts)


def test_maps_have_rising_keys(api):
    graph = """main (map(string, float) m) => (seq(map(string, float)) rows) {
        v = ai.onnx.ml.DictVectorizer<string_vocabulary = ["z", "b", "c"]>(m)
        both = Concat<axis = 0>(v, v)
        rows = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "b", "c"]>(both)
    }"""
    session = api.session(serialized(graph))
    assert api.ports(session, "Output") == {"rows": ("sequence", ("map", STRING, (1, [])))}
    given = np.array(["z", "b", "z"]), np.float32([1, 2, 3])
    assert plain(api.read(api.value(given))) == (["b", "z"], [2, 1])
    assert plain(api.run(session, {"m": given}, "rows")) == [[(["b", "c", "z"], [2, 0, 1])] * 2]
    maps = api.value([(np.int64([7, -1]), np.float32([1, 2]))])
    assert plain(api.read(maps)) == [([-1, 7], [2, 1])]
    assert api.get("GetValueType", maps) == SEQUENCE
    assert api.get("GetValueType", api.get("GetValue", maps, 0, api.allocator)) == MAP
    with pytest.raises(StatusError):
        api.get("GetValue", maps, 1, api.allocator)


def test_a_hosts_allocator_gets_its_memory_back(api):
    held = {}

    def allocate(_, size):
        buffer = ctypes.create_string_buffer(size)
        held[ctypes.addressof(buffer)] = buffer
        return ctypes.addressof(buffer)

    functions = [
        ctypes.CFUNCTYPE(Word, Word, Word)(allocate),
        ctypes.CFUNCTYPE(None, Word, Word)(lambda _, address: held.pop(address) and None),
        ctypes.CFUNCTYPE(Word, Word)(lambda _: api.cpu),
    ]
    allocator = words([1, *(ctypes.cast(f, ctypes.c_void_p).value for f in functions), 0, 0, 0])
    made = api.get("CreateTensorAsOrtValue", allocator, words([4]), 1, TensorProto.FLOAT)
    buffer = allocate(None, 16), 16, words([4]), 1, TensorProto.FLOAT
    adopted = api.get("CreateTensorWithDataAndDeleterAsOrtValue", allocator, *buffer)
    assert {api.address(made), api.address(adopted)} == held.keys()
    api.ReleaseValue(made)
    api.ReleaseValue(adopted)
    assert not held
