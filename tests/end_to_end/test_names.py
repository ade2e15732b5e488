"""Text from a model stays text in all that Tenon writes: never code, markup or a path."""

import json
import re
import subprocess

import pytest
from onnx import TensorProto, helper

from tests.check.test_report import Page
from tests.support.command import PROGRAM, ROOT

# protobuf writes only UTF-8, so these letters stand in for bytes that are not.
NOT_UTF8 = "QQQ"
NAMES = [
    *("'\"", "*/ marker /*", "\\\nmarker", "marker??/", "??/\n#error marker", "while", "{}{{%n"),
    *("</script></pre><script>marker", "../marker", "../../marker", "\x1b[2J\r\x9b\u202e"),
    f"a{NOT_UTF8}",
]


def save(graph, path):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    helper.set_model_props(model, {name: name for name in NAMES})
    path.write_bytes(model.SerializeToString().replace(NOT_UTF8.encode(), b"\xff\xc3!"))
    return path


def write_model(path, middle="Sin"):
    """Each name is an input's, and part of a dimension's, a node's, a value's and an output's."""
    inputs, nodes, outputs = [], [], []
    for name in NAMES:
        inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["".join(NAMES)]))
        nodes.append(helper.make_node(middle, [name], [f"{name}1"], f"{name}2"))
        nodes.append(helper.make_node("Gather", [f"{name}1", "at"], [f"{name}3"], f"{name}4"))
        outputs.append(helper.make_tensor_value_info(f"{name}3", TensorProto.FLOAT, [1]))
    inputs.append(helper.make_tensor_value_info("at", TensorProto.INT64, [1]))
    return save(helper.make_graph(nodes, "".join(NAMES), inputs, outputs), path)


@pytest.fixture
def model(tenon):
    return write_model(tenon.folder / "names.onnx")


def printed(tenon, *words, status=0):
    done = subprocess.run([PROGRAM, *words], cwd=tenon.folder, capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return plain(done.stdout)


def plain(data):
    text = data.decode()
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
    return text


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_a_header_and_its_symbols(tenon, model):
    tenon.call("compile", model, "--emit", "obj", "-o", "model.o")
    assert re.fullmatch(rb"[ -~\n]*", (tenon.folder / "model.h").read_bytes())
    flags = "-std=c99", "-trigraphs", "-Wall", "-Werror", "-fsyntax-only", "-I", ROOT / "runtime"
    source = '#include "model.h"'
    subprocess.run(
        ["cc", *flags, "-xc", "-"], input=source, cwd=tenon.folder, text=True, check=True
    )
    symbols = subprocess.check_output(["nm", "-j", tenon.folder / "model.o"], text=True).split()
    assert {re.sub(r"^map(_[a-z]+)+_\d+$", "kernel", symbol) for symbol in symbols} == {
        "kernel",
        "model_artifact",
        "model_artifact_size",
    }


@pytest.mark.parametrize("stage", ["loops", "llvm", "asm"])
def test_kernels_hold_no_name(tenon, model, stage):
    listing = printed(tenon, "compile", model, "--emit", stage)
    assert "gather" in listing
    assert "marker" not in listing


def test_bytecode_has_names_only_in_quotes(tenon, model):
    tenon.call("compile", model, "--emit", "bytecode", "-o", "listing")
    listing = plain((tenon.folder / "listing").read_bytes())
    assert listing == printed(tenon, "compile", model, "--emit", "bytecode")
    assert "marker" in listing
    for line in listing.splitlines():
        assert re.fullmatch(r" *\d+  [\w ,@#+-]+", re.sub(r'"(\\.|[^"\\])*"', "", line))


def test_the_reports_of_check(tenon, model):
    other = write_model(tenon.folder / "other.onnx", "Cos")
    words = "check", model, "--against", other
    assert "marker" in printed(tenon, *words, "--report", "page.html", status=1)
    page = Page(plain((tenon.folder / "page.html").read_bytes()))
    assert "script" not in page.tags
    assert "</script></pre><script>marker" in page.text

    report = json.loads(printed(tenon, *words, "--json", status=1))
    assert report["blame"]["value"] == f"{NAMES[0]}1"
    assert "</script></pre><script>marker" in report["cases"][0]["shape"]


FINDING = "model.onnx", "README.md", "cause.txt", "message.txt", "versions.txt", "reproduce.py"


def test_a_reduced_model_has_numbered_files(tenon):
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in NAMES]
    output = helper.make_tensor_value_info("../../y", TensorProto.FLOAT, [2])
    node = helper.make_node("Sum", NAMES, [output.name], "../node")
    model = save(helper.make_graph([node], "../graph", inputs, [output]), tenon.folder / "in.onnx")
    printed(tenon, "check", model, "--transform", "false {in} {out}", "--reduce", "a/b", status=1)
    values = ["output_0", *(f"input_{k}" for k in range(len(inputs)))]
    assert files_in(tenon.folder) == {
        "in.onnx",
        *(f"a/b/{name}" for name in FINDING),
        *(f"a/b/test_data_set_0/{value}.pb" for value in values),
    }


def test_a_finding_is_filed_under_its_seed(tenon):
    """The fuzzer makes its own models, so an engine's level is the only foreign name."""
    engine = r"""sh -c 'printf "../../\033[2J\377" > $1/levels.txt'"""
    words = "--seed", "3", "--count", "1", "--nodes", "1", "--engine", engine, "-o", "a/b"
    assert r"../../\x1b[2J\xff fails" in printed(tenon, "fuzz", *words, status=1)
    data = r"a/b/seed_3/(\w+\.onnx|test_data_set_0/\w+\.pb)"
    texts = {path for path in files_in(tenon.folder) if not re.fullmatch(data, path)}
    assert texts <= {f"a/b/seed_3/{name}" for name in FINDING}
    assert (tenon.folder / "a/b/seed_3/model.onnx").exists()
