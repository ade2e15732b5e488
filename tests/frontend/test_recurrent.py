"""RNN, GRU and LSTM with the attributes that ONNX's own cases lack, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.runtime import Session, TenonError

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
WIDTH, HIDDEN = 3, 5


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32) / 2


def layer(tenon, op, attributes, layout=0):
    directions = 2 if "bidirectional" in attributes else 1
    rows = GATES[op] * HIDDEN
    weights = {
        "w": noise(directions, rows, WIDTH),
        "r": noise(directions, rows, HIDDEN),
        "b": noise(directions, 2 * rows),
        "p": noise(directions, 3 * HIDDEN),
    }
    x = "batch, steps" if layout else "steps, batch"
    state = f"batch, {directions}" if layout else f"{directions}, batch"
    outputs, more = ("y, h, c", ", h0, p") if op == "LSTM" else ("y, h", "")
    graph = f"""main (float[{x}, {WIDTH}] x, int32[batch] lengths, float[{state}, {HIDDEN}] h0)
        => ({outputs}) {{ {outputs} = {op}<hidden_size={HIDDEN}, layout={layout}, {attributes}>
            (x, w, r, b, lengths, h0{more}) }}"""
    return tenon.model(graph, weights), directions


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", 'direction="reverse", clip=0.4, activations=["Softsign"]'),
        (
            "RNN",
            'direction="bidirectional", activations=["LeakyRelu", "ScaledTanh"],'
            "activation_alpha=[0.3, 0.8], activation_beta=[1.5]",
        ),
        ("GRU", 'direction="bidirectional", linear_before_reset=1, clip=0.7'),
        (
            "GRU",
            'activations=["HardSigmoid", "Elu"],activation_alpha=[0.3, 0.8], activation_beta=[0.4]',
        ),
        ("LSTM", 'direction="bidirectional", clip=0.6'),
        (
            "LSTM",
            'input_forget=1, activations=["Sigmoid", "Affine", "Softplus"],'
            "activation_alpha=[0.5], activation_beta=[0.1]",
        ),
    ],
)
def test_layer(tenon, op, attributes):
    model, directions = layer(tenon, op, attributes)
    reference = onnxruntime.InferenceSession(model)
    batch_first = tenon.compile(layer(tenon, op, attributes, layout=1)[0], 0)
    with Session(tenon.compile(model), 1) as session, Session(batch_first, 1) as transposed:
        for steps, lengths in [(1, [1]), (6, [6, 2, 0, 5])]:
            x, h0 = noise(steps, len(lengths), WIDTH), noise(directions, len(lengths), HIDDEN)
            feed = {"x": x, "lengths": np.int32(lengths), "h0": h0}
            expected = reference.run(None, feed)
            for actual, wanted in zip(session.run(feed), expected, strict=True):
                assert_close(actual, wanted)
            outputs = transposed.run({**feed, "x": x.swapaxes(0, 1), "h0": h0.swapaxes(0, 1)})
            for actual, wanted in zip(outputs, expected, strict=True):
                assert_close(actual, np.moveaxis(wanted, -2, 0))
        with pytest.raises(TenonError, match="a sequence length is 7, but X has 6 steps"):
            session.run({**feed, "lengths": np.int32([1, 7, 1, 1])})


@pytest.mark.parametrize("op", GATES)
def test_recurrent_weights_are_packed_when_compiling(tenon, op):
    model, _ = layer(tenon, op, 'direction="bidirectional"')
    lines = tenon.call("opt", model, "-O1").stdout.splitlines()
    panels = [line for line in lines if f", {HIDDEN}, 16]" in line and " = " in line]
    assert panels
    assert all(" = const" in line for line in panels)
