"""A setter of the compiler's C API gives the artifact that its flag gives, and not the default."""

import ctypes
import re

import numpy as np
import onnx
import pytest

from tests.python.support import proto
from tests.support.command import BUILD, ROOT

GRAPH = """main (float[n, 64] x, float[64] bias) => (float[n, 64] y) {
    product = MatMul(x, w)
    y = Add(product, bias)
}"""
W = np.random.default_rng(0).random((64, 64), np.float32)
W[0, 0] = 1e-40


@pytest.fixture
def folder(tenon, monkeypatch):
    monkeypatch.chdir(tenon.folder)
    model = proto(GRAPH, w=W, bias=W[1])
    onnx.save(model, "model.onnx", save_as_external_data=True, location="data")
    (tenon.folder / "other").mkdir()
    (tenon.folder / "other/data").write_bytes((-W).tobytes())
    return tenon.folder


def compile_in_c(setter, *arguments, output="library.tenon"):
    """Returns the message of a failure."""
    library = ctypes.CDLL(str(BUILD / "libtenon_compiler.so"))
    compiler, error = ctypes.c_void_p(), ctypes.create_string_buffer(1024)
    arguments = [a.encode() if isinstance(a, str) else a for a in arguments]
    failed = (
        library.tenon_compiler_create(ctypes.byref(compiler), error)
        or getattr(library, f"tenon_compiler_{setter}")(compiler, *arguments, error)
        or library.tenon_compile(compiler, b"model.onnx", output.encode(), error)
    )
    library.tenon_compiler_destroy(compiler)
    return error.value.decode() if failed else None


def by_command(tenon, *flags):
    tenon.call("compile", "model.onnx", "-o", "command.tenon", *flags)
    return (tenon.folder / "command.tenon").read_bytes()


@pytest.mark.parametrize(
    ("flag", "arguments"),
    [
        ("--freeze-defaults", [1]),
        ("--flush-subnormals", [1]),
        ("--checked", [1]),
        ("--tune=x86-64-v2", ["x86-64-v2"]),
        ("--plan=random=3", ["random=3"]),
        ("--data-folder=other", ["other"]),
        ("--data-file=data=other/data", ["data", "other/data"]),
    ],
)
def test_a_setter_is_its_flag(tenon, folder, flag, arguments):
    setter = "set" + flag.partition("=")[0][1:].replace("-", "_")
    assert compile_in_c(setter, *arguments) is None
    assert (folder / "library.tenon").read_bytes() == by_command(tenon, flag) != by_command(tenon)


@pytest.mark.parametrize(("setter", "on"), [("set_verify", 1), ("set_checked", 0)])
def test_what_changes_no_byte(tenon, folder, setter, on):
    assert compile_in_c(setter, on) is None
    assert (folder / "library.tenon").read_bytes() == by_command(tenon)


def test_measured_plans(tenon, folder):
    by_command(tenon, "--measure", "--budget=1", "--plans=kept")
    assert compile_in_c("set_plans", "kept") is None
    assert (folder / "library.tenon").read_bytes() == by_command(tenon, "--plans=kept")
    assert "would overwrite the input" in compile_in_c("set_plans", "kept", output="kept")
    assert "not a file of measured plans" in compile_in_c("set_plans", "data")


def test_every_option_has_a_setter(tenon):
    flags = set(re.findall(r"^  (-[-\w]+)", tenon.call("compile", "--help").stdout, re.MULTILINE))
    of_measuring = {"--measure", "--at", "--size", "--budget", "--threads", "--library"}
    starting_processes = {"--pass"}
    options = flags - of_measuring - starting_processes - {"-o", "--emit", "--name", "--help"}
    named = re.findall(r"(?<= )-[-\w]+", (ROOT / "driver/tenon_compiler.h").read_text())
    assert "--dim" in options and options <= set(named)
