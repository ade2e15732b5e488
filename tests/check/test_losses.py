"""Which layer lost the accuracy: models from ONNX Runtime's tools, with one layer spoiled."""

import json
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.check.test_report import NAME, Page

RANDOM = np.random.default_rng(5)
X = RANDOM.normal(size=(2, 4, 6, 6)).astype(np.float32)
FILTERS = {f"w{k}": RANDOM.normal(0, 0.2, (4, 4, 3, 3)).astype(np.float32) for k in range(1, 5)}
# `second` and `beside` differ only in their weights.
CNN = """g(float[n,4,6,6] x) => (float[n,4,3,3] y) {
    [first] c1 = Conv<pads = [1,1,1,1]>(x, w1)
    [relu1] r1 = Relu(c1)
    [second] c2 = Conv<pads = [1,1,1,1]>(r1, w2)
    [relu2] r2 = Relu(c2)
    [beside] c3 = Conv<pads = [1,1,1,1]>(r1, w3)
    [sum] s = Add(r2, c3)
    [pool] p = MaxPool<kernel_shape = [2,2], strides = [2,2]>(s)
    [last] y = Conv<pads = [1,1,1,1]>(p, w4) }"""
ROWS = RANDOM.normal(size=(8, 32)).astype(np.float32)
MATRICES = {f"w{k}": RANDOM.normal(0, 0.2, (32, 32)).astype(np.float32) for k in range(1, 4)}
MLP = """g(float[n,32] x) => (float[n,32] y) {
    [one] a = MatMul(x, w1)
    [relu] b = Relu(a)
    [two] c = MatMul(b, w2)
    [tanh] d = Tanh(c)
    [three] y = MatMul(d, w3) }"""


def check(tenon, model, *flags, status=1, **inputs):
    done = tenon.call("check", model, *tenon.arguments(inputs), *flags, "--json", status=status)
    report = json.loads(done.stdout)
    errors = [loss["error"] for loss in report["losses"]]
    assert errors == sorted(errors, reverse=True)
    return report


def errors_of(report):
    return {loss["node"]: loss["error"] for loss in report["losses"]}


def relative(actual, truth):
    return np.linalg.norm(actual - truth) / np.linalg.norm(truth)


def scale_constant(model, name, factor):
    (constant,) = (each for each in model.graph.initializer if each.name == name)
    scaled = numpy_helper.to_array(constant) * np.float32(factor)
    constant.CopyFrom(numpy_helper.from_array(np.asarray(scaled), name))


def quantized(tenon, source, form, **options):
    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": X}])

        def get_next(self):
            return next(self.batches, None)

    path = tenon.folder / "quantized.onnx"
    kinds = {"activation_type": quantization.QuantType.QUInt8}
    form = quantization.QuantFormat[form]
    quantization.quantize_static(source, path, Calibration(), form, extra_options=options, **kinds)
    return onnx.load(path)


def halved(tenon, source, **options):
    half = ONNXModel(convert_float_to_float16(onnx.load(source), **options))
    half.topological_sort()
    return tenon.save(half.model)


def forget_names(model):
    names = {"": ""}
    graph = model.graph
    del graph.value_info[:]
    for each in *graph.input, *graph.output:
        names[each.name] = each.name
    for each in graph.initializer:
        each.name = names.setdefault(each.name, f"v{len(names)}")
    for node in graph.node:
        node.name = ""
        for values in node.input, node.output:
            values[:] = [names.setdefault(name, f"v{len(names)}") for name in values]


@pytest.mark.parametrize("keeps_names", [True, False], ids=["named", "renamed"])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_spoiled_scale_is_found(tenon, form, keeps_names):
    source = tenon.model(CNN, FILTERS)
    model = quantized(tenon, source, form)
    scale_constant(model, "r2_scale" if form == "QDQ" else "c2_scale", 1 / 8)
    if not keeps_names:
        forget_names(model)
    report = check(tenon, source, "--against", tenon.save(model), x=X)
    worst, *others = report["losses"]
    assert (worst["node"], worst["operator"], worst["value"]) == ("second", "Conv", "r2")
    assert (report["blame"]["node"], report["blame"]["value"]) == ("node 'second' (Conv)", "r2")
    assert {loss["node"] for loss in others} == {"first", "beside", "sum", "last"}
    assert worst["error"] > 0.4
    assert others[0]["error"] < 0.05
    last = next(loss for loss in others if loss["node"] == "last")
    assert last["accumulated"] > 5 * last["error"]


def test_spoiled_weights_are_found_where_activations_stay(tenon):
    source = tenon.model(CNN, FILTERS)
    model = quantized(tenon, source, "QDQ", QDQKeepRemovableActivations=True)
    assert "Relu" in [node.op_type for node in model.graph.node]
    scale_constant(model, "w3_scale", 0.75)
    errors = errors_of(check(tenon, source, "--against", tenon.save(model), x=X))
    assert errors.pop("beside") == pytest.approx(0.25, abs=0.01)
    assert set(errors) == {"first", "second", "sum", "last"}
    assert max(errors.values()) < 0.05


def test_dynamic_quantization_belongs_to_the_product(tenon):
    outlier = MATRICES["w2"].copy()
    outlier[0, 0] = 8
    source = tenon.model(MLP, MATRICES | {"w2": outlier})
    quantization.quantize_dynamic(source, tenon.folder / "dynamic.onnx")
    errors = errors_of(check(tenon, source, "--against", "dynamic.onnx", x=ROWS))
    assert next(iter(errors)) == "two"
    assert set(errors) == {"one", "two", "three"}


@pytest.mark.parametrize("keeps_ports", [True, False])
def test_a_float16_overflow_is_the_worst_loss(tenon, keeps_ports):
    source = tenon.model("""g(float[n] x) => (float[n] y) <float gain = {300}> {
        [scale] a = Mul(x, gain)
        [square] b = Mul(a, a)
        [root] c = Sqrt(b)
        [shrink] y = Div(c, gain) }""")
    half = halved(tenon, source, keep_io_types=keeps_ports)
    errors = errors_of(check(tenon, source, "--against", half, x=np.float32([0.1, 0.3, 2.7])))
    assert errors.pop("square") == 1
    assert 0 < max(errors.values()) < 1e-3


def test_a_shrunken_mask_is_no_loss(tenon):
    source = tenon.model("""g(float[n] x, float[n] hidden) => (float[n] y) <float low = {-1e30}> {
        [penalty] p = Mul(hidden, low)
        [masked] s = Add(x, p)
        [softmax] y = Softmax(s) }""")
    half = halved(tenon, source, keep_io_types=True)
    inputs = {"x": np.float32([0.1, 0.7, 0.3]), "hidden": np.float32([0, 0, 1])}
    errors = errors_of(check(tenon, source, "--against", half, **inputs))
    assert 0 < max(errors.values()) < 1e-3


@pytest.mark.parametrize("as_text", [False, True])
def test_the_losses_of_bfloat16_are_numpys(tenon, as_text):
    def product(x, w):
        x, w = (each.astype(ml_dtypes.bfloat16).astype(np.float32) for each in (x, w))
        return x @ w

    w1, w2, w3 = MATRICES.values()
    b = np.maximum(product(ROWS, w1), 0)
    d = np.tanh(product(b, w2))
    expected = {
        "one": relative(b, np.maximum(ROWS @ w1, 0)),
        "two": relative(product(b, w2), b @ w2),
        "three": relative(product(d, w3), d @ w3),
    }
    model = tenon.model(MLP, MATRICES)
    if as_text:
        tenon.call("opt", model, "-o", "model.tir")
        model = "model.tir"  # There, each primitive is a layer.
        expected["one"] = relative(product(ROWS, w1), ROWS @ w1)
    report = check(tenon, model, "--precision", "bf16", status=0, x=ROWS)
    assert errors_of(report) == pytest.approx(expected, rel=0.02)
    exact = np.tanh(np.maximum(ROWS @ w1, 0) @ w2) @ w3
    last = next(loss for loss in report["losses"] if loss["node"] == "three")
    assert last["accumulated"] == pytest.approx(relative(product(d, w3), exact), rel=0.02)


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_the_worst_layer_can_be_kept_in_float(tenon, precision):
    # Rounded to a few bits, the sums of this matrix lose what is left when its halves cancel.
    w1, w2, _ = MATRICES.values()
    weights = {"w1": np.hstack([w1[:, :16]] * 2), "w2": w2 + np.vstack([w1[:16], -w1[:16]]) * 5}
    model = tenon.model(MLP, MATRICES | weights)
    errors = errors_of(check(tenon, model, "--precision", precision, status=0, x=ROWS))
    assert next(iter(errors)) == "two"
    kept = check(tenon, model, "--precision", precision, "--keep-float", "two", status=0, x=ROWS)
    assert set(errors_of(kept)) == {"one", "three"}


def test_a_model_in_the_same_precision_has_no_losses(tenon):
    other = tenon.model(MLP, MATRICES | {"w2": 2 * MATRICES["w2"]})
    report = check(tenon, tenon.model(MLP, MATRICES), "--against", other, x=ROWS)
    assert (report["losses"], report["blame"]["value"]) == ([], "c")


def test_a_fault_among_integers_is_not_blamed_on_rounding(tenon):
    graph = """g(float[n] x, int32[n] k) => (float[n] y, int32[n] j)
        <float c = {{3}}, float r = {{0.33333334}}>
        {{ y = {} b = Cast<to = {}>(k) j = Cast<to = 6>(b) }}"""
    source, other = (
        tenon.model(graph.format(*each)) for each in [("Div(x, c)", 7), ("Mul(x, r)", 2)]
    )
    report = check(tenon, source, "--against", other, x=ROWS[0], k=np.full(32, 300, np.int32))
    assert [loss["value"] for loss in report["losses"]] == ["y"]
    assert report["blame"]["value"] == "j"


def test_the_ranking_is_printed_and_drawn(tenon):
    model = onnx.load(tenon.model(MLP, MATRICES))
    model.graph.node[0].name = NAME
    words = tenon.save(model), *tenon.arguments({"x": ROWS}), "--precision", "int4"
    losses = check(tenon, *words, status=0)["losses"]
    text = tenon.call("check", *words, "--report", "page.html").stdout
    assert re.findall(r"node '(.*)' \(MatMul\)", text) == [loss["node"] for loss in losses]
    source = (tenon.folder / "page.html").read_text()
    bars = [float(width) for width in re.findall(r'<div style="width:([\d.]+)%', source)]
    shares = [100 * loss["error"] / losses[0]["error"] for loss in losses]
    assert bars == pytest.approx(shares, abs=0.1)
    assert f"{NAME} (MatMul)" in Page(source).text
    assert "script" not in Page(source).tags
