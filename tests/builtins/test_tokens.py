"""Tokenizer, against ONNX Runtime."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from tests.builtins.test_text import random_pattern
from tests.frontend.test_strings import strings
from tests.support.command import assert_close
from tests.support.one_node import OneNode
from tests.support.runtime import Session

USUAL = {"mark": 0, "mincharnum": 1, "pad_value": "#"}


def agree(tenon, rules, *runs):
    """One model has a Tokenizer for each of `rules`."""
    nodes = [
        helper.make_node("Tokenizer", ["x"], [f"y{k}"], domain="com.microsoft", **USUAL | each)
        for k, each in enumerate(rules)
    ]
    x = helper.make_tensor_value_info("x", TensorProto.STRING, [None] * runs[0].ndim)
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "tokens", [x], outputs)
    path = tenon.save(helper.make_model(graph, opset_imports=opsets, ir_version=10))
    peer = onnxruntime.InferenceSession(str(path))
    with Session(tenon.compile(path)) as session:
        for texts in runs:
            results = zip(
                rules, session.run({"x": texts}), peer.run(None, {"x": texts}), strict=True
            )
            for rule, actual, expected in results:
                assert actual.tolist() == expected.tolist(), rule


def test_what_skl2onnx_writes(tenon):
    separators = [" ", "[.]", r"\?", ",", ";", ":", r"\!", r"\(", r"\)", "\n", '"', "'", "-"]
    rules = [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b", "mark": 1},
        {"tokenexp": "."},
        {"tokenexp": r"[\pL\p{Nd}]+|\P{^Sc}", "mincharnum": 2},
        {"tokenexp": r"\p{Han}|\p{Greek}+|[^\PL\p{Latin}]"},
        {"separators": [""], "mark": 1},
        {"separators": separators, "mincharnum": 2},
    ]
    texts = strings("Is it (a) well-known\nfact?", "", "Ærø, λόγος; 東京 ٤٢ €5 я", "x_1 a.b")
    agree(tenon, rules, texts.reshape(2, 2), strings("", "")[None], strings("?")[None])


def test_random_patterns(tenon):
    rng = np.random.default_rng(0)
    rules = []
    for k in range(40):
        patterns = [random_pattern(rng, 1 + k // 2 % 2) for _ in range(1 + k % 3)]
        rule = {"separators": patterns} if k % 2 else {"tokenexp": patterns[0]}
        rules.append(rule | {"mincharnum": int(rng.choice([1, 1, 2, 3]))})
    texts = ["".join(x) for size in range(6) for x in itertools.product("ab \n", repeat=size)]
    agree(tenon, rules, strings(*texts))


def test_more_states_than_are_kept(tenon):
    texts = ["".join(x) for x in np.random.default_rng(0).choice(["a", "b"], (30, 300))]
    agree(tenon, [{"tokenexp": "[ab]{0,9}a[ab]{12}bb"}], strings(*texts))


def test_tries_that_run_far_and_fail_are_not_repeated(tenon):
    x = strings("a" * 2_000_000 + " ab")
    node = OneNode(tenon, "Tokenizer", [x], microsoft=True, tokenexp="a*b", **USUAL)
    assert_close(node.run(x)[0], strings("ab")[None])


@pytest.mark.parametrize(
    ("rule", "message"),
    [({}, "'tokenexp' or 'separators' is needed"), ({"tokenexp": "(a"}, "is not closed")],
)
def test_refusals(tenon, rule, message):
    x = strings("a")
    assert message in OneNode(tenon, "Tokenizer", [x], microsoft=True, **USUAL | rule).refusal(x)
