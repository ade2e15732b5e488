"""Each input format, and how files find their inputs."""

import io
import json
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support.command import PROGRAM

NUMPY_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
A, B = np.float32([5, 7]), np.float32([1, 2])


def identity(tenon, dtype, shape):
    name = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
    declared = f"{name}[{', '.join(shape)}]" if shape else name
    return tenon.model(f"main ({declared} x) => ({declared} y) {{ y = Identity(x) }}")


def result(tenon, model, *words):
    tenon.call("run", model, *words, "-o", "out")
    return np.load(tenon.folder / "out/output_0.npy")


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.fixture
def subtract(tenon):
    for stem, array in {"a": A, "b": B, "first": A, "second": B}.items():
        np.save(tenon.folder / stem, array)
    return tenon.model("main (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")


@pytest.mark.parametrize("code", NUMPY_TYPES)
def test_npy_in_every_version_and_order(tenon, code):
    artifact = tenon.compile(identity(tenon, code, "ijk"))
    x = (np.arange(24).reshape(2, 3, 4) * 5 % 23).astype(code)
    swapped = x.astype(x.dtype.newbyteorder(">"))
    forms = [(x, 1), (swapped, 2), (np.asfortranarray(x), 3), (np.asfortranarray(swapped), 1)]
    for array, version in forms:
        with (tenon.folder / "x.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        assert_same(result(tenon, artifact, "x.npy"), x)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,)])
def test_npy_scalar_and_empty(tenon, shape):
    x = np.full(shape, 2.5, np.float32)
    np.save(tenon.folder / "x.npy", x)
    assert_same(result(tenon, identity(tenon, "f4", "ij"[: len(shape)]), "x.npy"), x)


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_every_truncation_of_a_file_is_refused(tenon):
    artifact = tenon.compile(identity(tenon, "f4", "n"))
    np.savez_compressed(tenon.folder / "whole.npz", x=A)
    wholes = {"x.npy": npy_bytes(A), "x.npz": (tenon.folder / "whole.npz").read_bytes()}
    for name, whole in wholes.items():
        for size in [*range(0, len(whole), 11), len(whole) - 1]:
            (tenon.folder / name).write_bytes(whole[:size])
            assert f"{name}: " in tenon.refusal("run", artifact, name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy_bytes(np.complex64([1])), "type '<c8' is not supported"),
        (npy_bytes(np.array([None])), "type '|O' is not supported"),
        (npy_bytes(np.zeros(1, [("a", "f4")])), "type 'record' is not supported"),
        (npy_bytes(np.zeros([1] * 13)), "rank is above 12"),
        (npy_bytes(A) * 2, "describes 8 bytes of data, but 144 follow"),
        (npy_bytes(A).replace(b"(2,), }" + b" " * 18, b"(4611686018427387906,), }"), "malformed"),
        (npy_bytes(A).replace(b"(2,), } ", b"(-2,), }"), "malformed"),
        (npy_bytes(A).replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_npy_that_cannot_be_read(tenon, content, message):
    (tenon.folder / "x.npy").write_bytes(content)
    assert message in tenon.refusal("run", identity(tenon, "f4", "n"), "x.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tenon, subtract, save):
    save(tenon.folder / "named.npz", b=B, a=A)
    save(tenon.folder / "ordered.npz", A, B)
    assert_same(result(tenon, subtract, "named.npz"), A - B)
    assert_same(result(tenon, subtract, "ordered.npz"), A - B)
    assert_same(result(tenon, subtract, "a=named.npz", "b=[0,1]"), A - np.float32([0, 1]))


def test_npz_with_a_wrong_checksum(tenon, subtract):
    path = tenon.folder / "in.npz"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", npy_bytes(A))
    path.write_bytes(path.read_bytes().replace(A.tobytes(), B.tobytes()))
    assert "in.npz: CRC error" in tenon.refusal("run", subtract, "in.npz", "b.npy")


def test_json(tenon, subtract):
    members = {"b": B.tolist(), "a": A.tolist()}
    (tenon.folder / "in.json").write_text(json.dumps(members, indent=1), "utf-8-sig", None, "\r\n")
    (tenon.folder / "list.json").write_text("[5, 7e0]")
    assert_same(result(tenon, subtract, "in.json"), A - B)
    assert_same(result(tenon, subtract, "list.json", "second.npy"), A - B)


def test_json_as_python_writes_it(tenon):
    values = {
        'NaN"-1': np.float32([1e3, np.nan, -np.inf, 2e-7, np.inf, 2**60]),
        "Infinity": np.int64([[7, 2**63 - 1], [-(2**53) - 1, -3]]),
    }
    types = helper.np_dtype_to_tensor_dtype
    ports = [helper.make_tensor_value_info(k, types(v.dtype), v.shape) for k, v in values.items()]
    model = tenon.save(helper.make_model(helper.make_graph([], "main", ports, ports)))
    members = {name: array.tolist() for name, array in values.items()}
    (tenon.folder / "in.json").write_text(json.dumps(members))
    for actual, expected in zip(tenon.run(model, "in.json"), values.values(), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("given", "code"),
    [
        (np.float64([0.1, -1e-60, np.nan, -np.inf, 3.4e38]), "f4"),
        (np.float32([0.1, 65504]), "f2"),
        (np.int32([-(2**31), 5]), "i8"),
        (np.int64([0, 255]), "u1"),
        (np.uint64([2**63 - 1]), "i8"),
        (np.zeros(0), "f4"),
    ],
)
def test_another_width_is_converted_with_a_notice(tenon, given, code):
    np.save(tenon.folder / "x.npy", given)
    model = identity(tenon, code, "n")
    for words in ["run", "x.npy", "-o", "out"], ["check", "x.npy"], ["opt", "--const=x=x.npy"]:
        notice = tenon.call(words[0], model, *words[1:]).stderr
        assert f"input 'x' is {given.dtype}, and is converted to {np.dtype(code)}" in notice
    assert_same(np.load(tenon.folder / "out/output_0.npy"), given.astype(code))


@pytest.mark.parametrize(
    ("given", "code", "message"),
    [
        (np.float64([[1, 2], [1e39, 3]]), "f4", "input 'x' at [1][0]: 1e+39 is no float32"),
        (np.int64([[2**31]]), "i4", "2147483648 is no int32"),
        (np.int32([[-1]]), "u8", "-1 is no uint64"),
        (np.uint64([[2**63]]), "i8", "9223372036854775808 is no int64"),
        (np.float32([[1]]), "i8", "float32"),
        (np.int64([[1]]), "f4", "int64"),
    ],
)
def test_an_array_is_never_changed_to_fit(tenon, given, code, message):
    np.save(tenon.folder / "x.npy", given)
    assert message in tenon.refusal("run", identity(tenon, code, "ij"), "x.npy")


@pytest.mark.parametrize("name", ["a b", "é/ü:0", "k=v", "=", "/a/b.npy"])
def test_any_name_and_path(tenon, name):
    model = onnx.load(identity(tenon, "f4", "n"))
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    folder = tenon.folder / "a é:=b"
    folder.mkdir()
    onnx.save(model, folder / "m=1 é.onnx")
    np.save(folder / "x=2: ü.npy", A)
    np.savez(folder / "all.npz", **{name: A})
    (folder / "all.json").write_text(json.dumps({name: A.tolist()}))
    path, array = "a é:=b/m=1 é.onnx", "a é:=b/x=2: ü.npy"
    for word in array, f"{name}={array}", f"{name}=[5,7]", "a é:=b/all.npz", "a é:=b/all.json":
        assert_same(result(tenon, path, word), A)
    assert_same(result(tenon, path, "--const", f"{name}={array}"), A)
    assert_same(result(tenon, path, "--shape", f"{name}=2", array), A)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": [1],\n "b": [1,]}', "in.json: not valid JSON at line 2, column 10: a comma"),
        ('{"a": [1],\n}', "a comma comes before the closing bracket"),
        ('{"a": [1], // one\n"b": [1]}', "JSON has no comments"),
        ('{"a": [1], "b": [1', "the text ends too soon"),
        ("```json\n[1]\n```", "line 1, column 1: it cannot go on with '```json'"),
        ("\n", "the file is empty"),
        ('{"a": [1]} {"b": [1]}', "not valid JSON at line 1"),
        ('{"a": [NaN, NaNa]}', "not valid JSON at line 1, column 13"),
        ('{"a": ["1\\u00002"]}', "would be cut short"),
        ('{"a": [1], "a": [2]}', "input 'a' is given twice"),
        ('{"c": [1]}', "in.json: no input is called 'c'; the model has 'a', 'b'"),
        ('{"a": [1, null]}', "in.json: input 'a' at [1]: null is no float32"),
        ("[1]\0[2]", "not UTF-8"),
    ],
)
def test_json_that_cannot_be_read(tenon, subtract, text, message):
    (tenon.folder / "in.json").write_text(text)
    assert message in tenon.refusal("run", subtract, "in.json")


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("-0.1", np.float32(-0.1)),
        ("-inf", np.float64("-inf")),
        ("True", np.True_),
        ("9007199254740993", np.int64(2**53 + 1)),
        ("-9223372036854775808", np.int64(-(2**63))),
        ("18446744073709551615", np.uint64(2**64 - 1)),
        ("[true, 0, 1]", np.array([True, False, True])),
        ("[[1, 2.0], [-128, 1e2]]", np.int8([[1, 2], [-128, 100]])),
        ('["nan", "Infinity", 0.1]', np.float16([np.nan, np.inf, 0.1])),
        ("[[], []]", np.zeros((2, 0), np.float32)),
    ],
)
def test_literal(tenon, literal, expected):
    model = identity(tenon, expected.dtype, "ij"[: expected.ndim])
    assert_same(result(tenon, model, f"x={literal}"), expected)


def test_an_empty_list_takes_its_fixed_sizes_from_the_model(tenon):
    model = identity(tenon, "f4", ["n", "3"])
    assert_same(result(tenon, model, "x=[]"), np.zeros((0, 3), np.float32))


@pytest.mark.parametrize(
    ("code", "literal", "message"),
    [
        ("i4", "[1, 2.5]", "input 'x' at [1]: 2.5 is no int32"),
        ("i1", "[128]", "128 is no int8"),
        ("u8", "[-1]", "-1 is no uint64"),
        ("?", "[2]", "2 is no bool"),
        ("f2", "[70000]", "70000 is no float16"),
        ("f8", "[1e999]", "is no float64"),
        ("i8", "[9.007199254740993e15]", "write out its digits"),
        ("i8", "[NaN]", "NaN is no int64"),
        ("i8", '["9223372036854775808"]', "9223372036854775808 is no int64"),
        ("f4", "[[1, 2], [3]]", "input 'x' at [1]: expected a list of 2"),
        ("f4", "[1, [2]]", "a list is no float32"),
        ("f4", "[" * 13 + "]" * 13, "nested too deeply"),
        ("f4", "1,2", "nor a literal"),
    ],
)
def test_a_literal_is_never_changed_to_fit(tenon, code, literal, message):
    assert message in tenon.refusal("run", identity(tenon, code, "n"), f"x={literal}")


def test_pb_goes_by_its_own_name_or_else_by_position(tenon, subtract):
    for stem, array, name in ("p", B, "b"), ("q", A, "a"), ("r", A, "other"), ("s", B, ""):
        onnx.save_tensor(numpy_helper.from_array(array, name), tenon.folder / f"{stem}.pb")
    assert_same(result(tenon, subtract, "p.pb", "q.pb"), A - B)
    assert_same(result(tenon, subtract, "r.pb", "s.pb"), A - B)
    assert_same(result(tenon, subtract, "a=p.pb", "b=q.pb"), B - A)


def test_a_type_that_only_pb_holds(tenon):
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    model = identity(tenon, x.dtype, "n")
    assert_same(tenon.run(model, x=x)[0], x)
    message = tenon.refusal("run", model, "x=[1]", "-o", "out")
    assert "output 'y' is bfloat16, which .npy cannot hold; use --format pb" in message


@pytest.mark.parametrize(
    "words",
    [
        ["first.npy", "second.npy"],
        ["b.npy", "a.npy"],
        ["b=second.npy", "a=first.npy"],
        ["second.npy", "a=first.npy"],
    ],
    ids=" ".join,
)
def test_matching(tenon, subtract, words):
    assert_same(result(tenon, subtract, *words), A - B)


def test_numbered_files_stay_in_order(tenon):
    model = tenon.model("main (float[n] in_1, float[n] in_2) => (float[n] y) {y = Sub(in_1, in_2)}")
    np.save(tenon.folder / "in_0.npy", A)
    np.save(tenon.folder / "in_1.npy", B)
    assert_same(result(tenon, model, "in_0.npy", "in_1.npy"), A - B)


def test_an_input_with_a_default_takes_only_a_spare_file(tenon, subtract):
    model = tenon.model("main (float[2] p, float[2] q) => (float[2] y) {y = Sub(p, q)}", {"p": A})
    assert_same(result(tenon, model, "second.npy"), A - B)
    assert_same(result(tenon, model, "second.npy", "first.npy"), B - A)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.npy", "b.npy", "first.npy"], "first.npy: no input is left for it"),
        (["a=a.npy", "a=b.npy"], "input 'a' is given twice"),
        (["c=a.npy"], "no input is called 'c'; the model has 'a', 'b'"),
        (["absent.npy"], "absent.npy: No such file"),
        (["a.csv"], "'a.csv' is neither a .npy"),
        (["a.npy"], "input 'b'"),
    ],
)
def test_matching_that_fails(tenon, subtract, words, message):
    assert message in tenon.refusal("run", subtract, *words)


def test_an_input_from_a_pipe(tenon):
    np.save(tenon.folder / "x", np.float32([1, 2]))
    np.savez(tenon.folder / "x", x=np.float32([1, 2]))
    model = tenon.compile(tenon.model("main (float[2] x) => (float[2] y) { y = Neg(x) }"), 0)
    for content in b"[1, 2]", *((tenon.folder / name).read_bytes() for name in ("x.npy", "x.npz")):
        printed = subprocess.check_output([PROGRAM, "run", model, "/dev/stdin"], input=content)
        assert printed == b"y: float32[2] = [-1, -2]\n"
