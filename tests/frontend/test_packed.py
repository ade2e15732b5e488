"""Pack, Unpack and DequantizePacked, against ONNX's reference."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from tests.support.command import assert_close
from tests.support.one_node import OneNode, integers, noise

FORMATS = [
    name for name in GGUF_FORMATS if not name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3"))
]


def model_of(nodes, inputs, outputs, constants=()):
    ports = [helper.make_tensor_value_info(name, *type_) for name, type_ in inputs.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "g", ports, results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 29)])


@pytest.mark.parametrize(("word", "axis"), [(2, -1), (12, 0)])
def test_packing_and_back(tenon, word, axis):
    ways = [{"bits": bits} for bits in (3, 4, 8)]
    ways += [{"radix": r, "group_size": g} for r, g in [(3, 5), (5, 1), (6, 5), (250, 7)]]
    nodes, radixes = [], [way.get("radix") or 2 ** way["bits"] for way in ways]
    for k, way in enumerate(ways):
        nodes += [
            helper.make_node("Pack", [f"x{k}"], [f"p{k}"], axis=axis, output_type=word, **way),
            helper.make_node("Unpack", [f"p{k}", "count"], [f"u{k}"], axis=axis, **way),
        ]
    inputs = {f"x{k}": (2, ["m", "n"]) for k in range(len(ways))} | {"count": (7, [])}
    model = model_of(nodes, inputs, [node.output[0] for node in nodes])
    artifact = tenon.compile(tenon.save(model))
    for shape in (19, 131), (1, 1), (0, 0):
        feed = {f"x{k}": integers(np.uint8, 0, r - 1, *shape) for k, r in enumerate(radixes)}
        feed["count"] = np.asarray(shape[axis])
        wanted = ReferenceEvaluator(model).run(None, feed)
        for actual, expected in zip(tenon.run(artifact, **feed), wanted, strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"bits": 3}, "dimension 0 of the input is 4, but must be 2"),
        ({"bits": 9}, "'bits' is 9, but must be at most 8"),
        ({"bits": 2, "radix": 3}, "either attribute 'bits', or"),
        ({"radix": 3, "group_size": 40}, "does not fit an int64"),
    ],
)
def test_invalid_packing_is_refused(tenon, attributes, message):
    inputs = np.zeros(4, np.uint8), np.int64(5)
    assert message in OneNode(tenon, "Unpack", inputs, opset=29, **attributes).refusal(*inputs)


def dequantize(name, shape, most=255):
    """A node from `name` to `name`.out, and bytes for it. Low ones make modest scales."""
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    node = helper.make_node("DequantizePacked", [name], [f"{name}.out"], format=name, shape=shape)
    return node, integers(np.uint8, 0, most, np.prod(shape) // elements * size)


@pytest.mark.filterwarnings("ignore:(overflow|invalid value)")
def test_every_gguf_format(tenon):
    nodes, data = zip(*(dequantize(name, [32, 512]) for name in FORMATS), strict=True)
    model = model_of(nodes, {name: (2, [None]) for name in FORMATS}, [f"{n}.out" for n in FORMATS])
    feed = dict(zip(FORMATS, data, strict=True))
    results = tenon.run(tenon.save(model), **feed)
    for actual, expected in zip(results, ReferenceEvaluator(model).run(None, feed), strict=True):
        assert_close(actual, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    ("name", "bytes_a_weight"), [("q4_0", 0.7), ("q6_k", 1.4), ("tq1_0", 0.4), ("q4_k", 4.1)]
)
def test_weights_are_decoded_when_compiling(tenon, name, bytes_a_weight):
    node, data = dequantize(f"gguf:{name}", [256, 1024], most=40)
    product = helper.make_node("Gemm", ["x", node.output[0]], ["y"], transB=1)
    weights = [numpy_helper.from_array(data, node.input[0])]
    model = model_of([node, product], {"x": (1, ["n", 1024])}, ["y"], weights)
    artifact = tenon.compile(tenon.save(model))
    assert artifact.stat().st_size < 256 * 1024 * bytes_a_weight + 40_000
    assert b"map_" not in artifact.read_bytes()
    (expected,) = ReferenceEvaluator(model).run(None, {"x": noise(3, 1024)})
    (actual,) = tenon.run(artifact, x=noise(3, 1024))
    assert_close(actual, expected, atol=1e-5 * abs(expected).max())


def test_a_format_with_a_codebook_is_refused(tenon):
    x = np.zeros(66, np.uint8)
    node = OneNode(tenon, "DequantizePacked", [x], opset=29, format="gguf:iq2_xxs", shape=[256])
    assert "'gguf:iq2_xxs' is not supported; after 'gguf:' may come q4_0" in node.refusal(x)
