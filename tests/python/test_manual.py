"""The Python snippets of the README and the manual."""

import re

import numpy as np

import tenon
from tests.python.support import run_script, serialized
from tests.support.command import ROOT


def snippets(page: str, language: str) -> str:
    text = (ROOT / page).read_text()
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def test_the_snippets_run_as_one_program(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    run_script(snippets("docs/python.md", "python"))
    ending = "print(onnxruntime.InferenceSession.__module__)"
    assert run_script(snippets("docs/onnxruntime.md", "python") + ending) == "tenon\n"


def test_the_fragment_about_streams(tmp_path, monkeypatch):
    graph = """main (int64[1, n] input_ids, float[1, m, 3] "past_key_values.0")
        => (float[1, k, 3] logits, float[1, k, 3] "present.0") {
        rows = Gather(table, input_ids)
        "present.0" = Concat<axis = 1>("past_key_values.0", rows)
        logits = Neg("present.0")
    }"""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "decoder.onnx").write_bytes(serialized(graph, table=np.eye(3, dtype=np.float32)))
    names = {"tenon": tenon, "prompt": [[2, 0]]}
    exec(snippets("docs/python.md", "py"), names)
    assert names["logits"].argmin(axis=2).tolist() == [[2, 0, 1]]


def test_the_readmes_fragment(tmp_path, monkeypatch):
    graph = """main (int64[n] input_ids, int64[n] attention_mask) => (int64[n] y) {
        y = Mul(input_ids, attention_mask)
    }"""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").write_bytes(serialized(graph))
    names = {"ids": [4, 5], "mask": [1, 0]}
    exec(snippets("README.md", "python"), names)
    assert names["outputs"][0].tolist() == [4, 0]


def test_the_test_of_a_pass(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(snippets("docs/other-tools.md", "python"), names)
    names["test_drop_dropouts"]()
