"""ort/api.def and ort/types.h against ONNX Runtime's own header, by static assertions."""

import re
import subprocess

import pytest

from tests.ort.library import ROWS
from tests.ort.peers import HEADERS
from tests.python.support import output_of
from tests.support.command import ROOT

pytestmark = pytest.mark.onnxruntime

TYPES = (ROOT / "ort/types.h").read_text()
TABLE = (ROOT / "ort/api.def").read_text()
PRELUDE = """
#include <stddef.h>
#include <onnxruntime_c_api.h>
#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define MEMBER(type, name) __typeof__(((type *)0)->name)
"""


def complaints(assertions):
    source = PRELUDE + "".join(f'_Static_assert({line}, "");\n' for line in assertions)
    command = ["cc", "-fsyntax-only", "-xc", f"-I{HEADERS}", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


@pytest.fixture(scope="module")
def results():
    """Of each function in the header, in its order."""
    text = output_of("cc", "-E", "-P", HEADERS / "onnxruntime_c_api.h")
    members = text.partition("struct OrtApi {")[2].partition("\n};")[0].split(";")[:-1]
    found = (re.match(r"\s*(.*?)\(\s*\*\s*(\w+)\)", member, re.DOTALL) for member in members)
    return {match[2]: match[1] for match in found}


def test_the_order(results):
    assert len(results) > 400
    assert [name for _, _, name in ROWS[: len(results)]] == [*results]


def test_only_a_function_with_a_status_returns_one(results):
    for kind, _, name in ROWS[: len(results)]:
        if kind == "_LACKS":
            assert results[name].strip() in ("OrtStatusPtr", "OrtStatus*"), name
        if kind == "_TABLE":
            assert re.fullmatch(r"const Ort\w+Api\* *", results[name]), name


def test_the_signatures(results):
    rows = re.findall(r"^TN_ORT\(([^,]+),\s+(\w+),([^)]*)\)", TABLE, re.MULTILINE)
    assert len(rows) == sum(not kind for kind, _, _ in ROWS)
    same = "SAME(MEMBER(OrtApi, {1}), {0} (*)({2}))"
    assert complaints(same.format(*row) for row in rows if row[1] in results) == ""
    assert "static assertion failed" in complaints([same.format("void", "ReleaseEnv", "int")])


def test_the_constants_and_structs():
    assertions = [f"{name} == {n}" for name, n in re.findall(r"^  (\w+) = (\d+),", TYPES, re.M)]
    enums = re.search(r"typedef int ([^;]*);", TYPES)[1].split(",")
    assertions += [f"sizeof({name}) == sizeof(int)" for name in enums]
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", TYPES, re.DOTALL):
        ours = f"struct {{{body}}}"
        assertions.append(f"sizeof({name}) == sizeof({ours})")
        for member in body.split(";")[:-1]:
            field = re.search(r"(\w+)(?:\)\(|$)", member)[1]
            assertions.append(f"offsetof({name}, {field}) == offsetof({ours}, {field})")
            assertions.append(f"SAME(MEMBER({name}, {field}), MEMBER({ours}, {field}))")
    for result, name, parameters in re.findall(r"typedef (\w+) \(\*(\w+)\)(\([^;]*);", TYPES):
        assertions.append(f"SAME({name}, {result} (*){parameters})")
    assert len(assertions) > 60 and complaints(assertions) == ""
