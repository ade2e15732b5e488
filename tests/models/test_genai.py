"""What onnxruntime-genai's model builder writes by default, for tiny models of each family.

Both engines get the same inputs at each step: the states that ONNX Runtime gave at the last.
"""

import re
import subprocess

import numpy as np
import onnx
import pytest

from tests.models.genai_families import FAMILIES, VOCABULARY, WINDOW
from tests.models.peer import Peer, assert_match
from tests.support.command import ROOT
from tests.support.model_inputs import normal
from tests.support.real_models import CACHE, torch_python

pytestmark = pytest.mark.real_model

CAPACITY = WINDOW + 2  # Of a sliding KV cache.
# The batch, and the new tokens of each step: a second prompt is taken only at batch 1.
TEXTS = [(1, [9, 1, 1, 1, 3, 1]), (2, [3, 1, 1, 1, 1, 1])]
HEAD_SIZE = 32


def built(family, precision):
    folder = CACHE / "genai" / f"{family}-{precision}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        command = [torch_python(), "-m", "tests.models.export.genai", folder.parent, family]
        subprocess.run(command, cwd=ROOT, check=True)
    return sorted(folder.glob("*.onnx"))


def step_inputs(graph, batch, before, new):
    """All but the states that a step carries over, which are as at the start."""
    sizes = {"batch_size": batch, "sequence_length": new, "total_sequence_length": before + new}
    sizes |= {"past_sequence_length": 0, "past_sliding_length": CAPACITY, "kv_cache_dim": HEAD_SIZE}
    rng, inputs = np.random.default_rng(before), {}
    for port in graph.input:
        declared = port.type.tensor_type
        shape = [dim.dim_value or sizes[dim.dim_param] for dim in declared.shape.dim]
        if port.name == "input_ids":
            value = rng.integers(0, VOCABULARY, shape)
        elif port.name == "position_ids":  # An image's three positions differ.
            value = before + np.arange(new) + np.indices(shape)[0]
        else:
            value = np.ones(shape) if port.name == "attention_mask" else normal(*shape)
        inputs[port.name] = value.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    return inputs


def specified(graph, outputs, total):
    """Without the rows of a sliding KV cache that hold no token."""
    dropped = max(total - WINDOW, 0) // (CAPACITY - WINDOW + 1) * (CAPACITY - WINDOW + 1)
    return [
        output[:, :, : total - dropped] if "sliding" in str(port.type) else output
        for port, output in zip(graph.output, outputs, strict=True)
    ]


def decode(path, peer, *others):
    """Yield for each step the outputs of every engine."""
    graph = onnx.load(path, load_external_data=False).graph
    pasts = {re.sub(r"^past(_key_values)?", "present", x.name): x.name for x in graph.input}
    for batch, steps in TEXTS if "input_ids" in pasts or "inputs_embeds" in pasts else [(2, [0])]:
        states, before = {}, 0
        for new in steps:
            inputs = step_inputs(graph, batch, before, new) | states
            outputs = [engine.run(inputs) for engine in (peer, *others)]
            named = zip(graph.output, outputs[0], strict=True)
            states = {pasts[port.name]: value for port, value in named if port.name in pasts}
            before += new
            yield [specified(graph, each, before) for each in outputs]


@pytest.mark.parametrize("family", FAMILIES)
def test_float32(compiled, family):
    for path in built(family, "fp32"):
        for expected, actual in decode(path, Peer(path), compiled(path)):
            assert_match(actual, expected)


class OnlyFirstPasts:
    def __init__(self, session):
        self._session = session

    def run(self, inputs):
        tokens = inputs.get("input_ids", inputs.get("inputs_embeds"))
        if inputs["attention_mask"].shape[1] > tokens.shape[1]:
            inputs = {name: x for name, x in inputs.items() if not name.startswith("past")}
        return self._session.run(inputs)


@pytest.mark.parametrize("family", ["gemma2", "gpt_oss", "qwen3_5_moe"])
def test_with_the_caches_in_the_context(compiled, family):
    """Each has one layer whose state is of a fixed size, and then one whose cache grows."""
    (path,) = built(family, "fp32")
    engine = OnlyFirstPasts(compiled(path, 3, "--cache", "auto"))
    for expected, actual in decode(path, Peer(path), engine):
        assert_match(actual, expected)


def without_rounding(tenon, path):
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return tenon.save(model)


@pytest.mark.parametrize("family", FAMILIES)
def test_int4(tenon, compiled, family):
    """The builder lets activations be rounded to int8, where a last bit can make a whole step. So
    the engines must match without that, and with it differ by less than the rounding does."""
    for path in built(family, "int4"):
        exact = without_rounding(tenon, path)
        engines = Peer(exact), compiled(exact), Peer(path), compiled(path)
        apart = rounding = 0
        for expected, actual, theirs, ours in decode(path, *engines):
            assert_match(actual, expected)
            apart += np.abs(ours[0] - theirs[0]).sum()
            rounding += np.abs(theirs[0] - expected[0]).sum()
        assert apart <= rounding
