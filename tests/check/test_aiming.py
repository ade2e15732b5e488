"""What `tenon fuzz` is aimed at, and commands that stay alive."""

import json
import shlex
import sys

import onnx
import pytest

from tests.support.command import ROOT


def generated(tenon, *words, count=12):
    tenon.call("fuzz", "--generate", "--count", count, "-o", "made", *words)
    models = [onnx.load(path) for path in tenon.folder.glob("made/seed_*/model.onnx")]
    assert len(models) == count
    for model in models:
        onnx.checker.check_model(model, full_check=True)
    return models


def op_types(model):
    return {node.op_type for node in model.graph.node}


def pairs(model):
    makers = {name: node.op_type for node in model.graph.node for name in node.output}
    return {(makers.get(name), node.op_type) for node in model.graph.node for name in node.input}


def test_chosen_operators_follow_one_another(tenon):
    models = generated(tenon, "--ops", "Softmax,Log", "--skip-ops", "Add,Mul")
    assert all(op_types(model) & {"Softmax", "Log"} for model in models)
    assert not any(op_types(model) & {"Add", "Mul"} for model in models)
    assert {("Softmax", "Log"), ("Log", "Softmax")} <= set().union(*map(pairs, models))


def test_types_and_opsets(tenon):
    models = generated(tenon, "--types", "float16", "--opset", "13..14")
    assert {model.opset_import[0].version for model in models} == {13, 14}
    types = {x.type.tensor_type.elem_type for model in models for x in model.graph.input}
    floats = {onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE}
    assert types & floats == {onnx.TensorProto.FLOAT16}


def test_what_cannot_be_made_does_not_pass(tenon):
    done = tenon.call("fuzz", "--ops", "Gelu", "--opset", 13, "--count", 2, status=4)
    assert "no model has a Gelu" in done.stdout
    assert "no valid model has what is asked for" in done.stderr


def test_mutations_are_valid_parts_of_the_model(tenon):
    path = ROOT / "tests/cases/exports/resnet_torchscript/model.onnx"
    own = {node.name: node for node in onnx.load(path).graph.node}
    models = generated(tenon, "--mutate", path, "--nodes", 4)
    assert all({node.name for node in model.graph.node} & own.keys() for model in models)
    assert all(any(node != own.get(node.name) for node in model.graph.node) for model in models)
    assert len({model.SerializeToString() for model in models}) == len(models)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--ops", "Sofmax"], "did you mean 'Softmax'?"),
        (["--ops", "Add", "--skip-ops", "Add"], "both"),
        (["--types", "flot16"], "did you mean 'float16'?"),
        (["--opset", "7"], "from 13 to"),
        (["--mutate", "a.onnx", "--ops", "Add"], "leave out --ops"),
        (["--known", "missing"], "missing"),
    ],
)
def test_refusals(tenon, words, message):
    assert message in tenon.refusal("fuzz", *words)


def test_a_budget_ends_the_campaign(tenon):
    words = "--budget", 1, "--transform", "cp {in} {out}", "--json"
    assert json.loads(tenon.call("fuzz", *words).stdout)["models"] > 0


def test_known_findings_are_passed(tenon):
    words = "fuzz", "--count", 2, "--nodes", 1, "--transform", "false {in} {out}", "--json"
    first = tenon.call(*words, "-o", "a [b]", status=1)
    (group,) = json.loads(first.stdout)["groups"]
    assert f"fuzz: found: {group['culprit']}\n" in first.stderr
    for known in "a [b]", group["folder"], f"{group['folder']}/cause.txt":
        again = json.loads(tenon.call(*words, "--known", known).stdout)
        assert (again["groups"], again["known"]) == ([], {group["culprit"]: 2})


COUNTING = f"""import os, sys
sys.path.insert(0, {str(ROOT / "adapters")!r})
import protocol
print("start", file=open("log", "a"), flush=True)
seen = []

def transform(model):
    seen.append(model)
    print(len(seen), file=open("log", "a"), flush=True)

protocol.serve_transform(transform)
"""


@pytest.mark.parametrize(("wrapper", "starts"), [("", 1), ("sh -c '\"$@\"; exit' - ", 3)])
def test_a_command_stays_alive_unless_it_is_wrapped(tenon, wrapper, starts):
    (tenon.folder / "tool.py").write_text(COUNTING)
    command = f"{wrapper}{shlex.quote(sys.executable)} tool.py {{in}} {{out}}"
    tenon.call("fuzz", "--count", 3, "--nodes", 1, "--jobs", 1, "--transform", command)
    assert sorted((tenon.folder / "log").read_text().split()) == ["1"] * 3 + ["start"] * starts
