"""For each deliberate fault, a few nodes that it gets wrong, and whom check must blame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx

from tests.support.command import Array


class Trigger(NamedTuple):
    """`nodes` make y from x, both float[n, m]; the rest are their other operands."""

    nodes: str
    inputs: str = ""
    constants: str = ""
    blame: tuple[str, str] | None = None  # A field and its value; by default, the fault's rewrite.
    flags: str = ""  # For a fault that only some plans have.


def schedule(name: str) -> tuple[str, str]:
    return "schedule", name


def back_to_float(integers: str) -> str:
    return f"{integers} f = Cast<to=1>(i) y = Add(x, f)"


IMAGE = "first = Constant<value_ints=[0,1]>() image = Unsqueeze(x, first)"
SUMMED = "s = ReduceMean<keepdims=0>(t) y = Add(x, s)"
SAME_PLANS = "--tune x86-64-v4"  # On every CPU.
FLOATS, INTEGERS = "float[n,m] a", "int64[n,m] k"
LARGE = "int64[1] large = {9007199254740993}, int64[1] one = {1}"

TRIGGERS = {
    "drop-any-zero": Trigger(
        "t = Add(a, zero) r = Reciprocal(t) s = Sign(r) y = Add(x, s)", FLOATS, "float zero = {0}"
    ),
    "cancel-own-sum": Trigger("t = Add(x, a) d = Sub(x, t) y = Add(x, d)", FLOATS),
    "drop-inner-bound": Trigger("t = Relu(x) y = Clip(t, low)", constants="float low = {-1}"),
    "divide-downward": Trigger(back_to_float("i = Div(k, four)"), INTEGERS, "int64 four = {4}"),
    "round-half-up": Trigger("t = Round(a) y = Add(x, t)", FLOATS),
    "select-by-arithmetic": Trigger("y = Where(c, x, a)", f"bool[n,m] c, {FLOATS}"),
    "compare-low-halves": Trigger(back_to_float("i = Less(k, j)"), f"{INTEGERS}, int64[n,m] j"),
    "skip-integer-cast": Trigger(back_to_float("t = Cast<to=6>(a) i = Cast<to=9>(t)"), FLOATS),
    "skip-narrow-rounding": Trigger("t = Cast<to=10>(x) y = Cast<to=1>(t)"),
    "ordered-cast-to-bool": Trigger(back_to_float("t = Div(a, a) i = Cast<to=9>(t)"), FLOATS),
    "compose-backward": Trigger(
        "p = Transpose<perm=[1,0,2]>(cube) q = Transpose<perm=[0,2,1]>(p) t = Mul(q, other)"
        + f" {SUMMED}",
        "float[3,3,3] cube, float[3,3,3] other",
    ),
    "pad-from-before-slice": Trigger(
        "t = Slice(x, one, end, one) y = Pad(t, pads)",
        constants="int64[1] one = {1}, int64[1] end = {9999}, int64[4] pads = {0,1,0,0}",
    ),
    "pad-into-pool": Trigger(
        f"{IMAGE} p = Pad(image, pads) t = MaxPool<kernel_shape=[2,2]>(p) y = Squeeze(t, first)",
        constants="int64[8] pads = {0,0,1,1,0,0,0,0}",
    ),
    "clamp-indices": Trigger("y = Gather(x, rows)", "int64[n] rows"),
    "forget-scattered-base": Trigger(
        'y = ScatterND<reduction="add">(x, rows, a)', f"int64[n,1] rows, {FLOATS}"
    ),
    "fold-remainder-as-python": Trigger(
        back_to_float("i = Mod<fmod=1>(p, q)"), constants="int64 p = {-7}, int64 q = {3}"
    ),
    "fold-division-as-double": Trigger(
        back_to_float("t = Div(large, one) i = BitwiseAnd(t, one)"), constants=LARGE
    ),
    "fold-default": Trigger("y = Add(x, bias)", "float[1,1] bias = {0.75}"),
    "fold-random": Trigger(f"t = RandomUniform<shape=[3]>() {SUMMED}"),
    "merge-randoms": Trigger(
        f"p = RandomUniform<shape=[3]>() q = RandomUniform<shape=[3]>() t = Sub(p, q) {SUMMED}"
    ),
    "commute-subtraction": Trigger("p = Sub(x, a) q = Sub(a, x) y = Max(p, q)", FLOATS),
    "short-winograd-constant": Trigger(
        f"c = Conv<pads=[1,1,1,1]>(deep, wide) t = Mul(c, c) {SUMMED}",
        "float[1,32,n,m] deep",
        blame=("rewrite", "winograd"),
    ),
    # The power makes some pixels many orders of magnitude louder than the rest.
    "winograd-misses-outliers": Trigger(
        "e = Pow(base, gain) loud = Mul(deep, e) c = Conv<pads=[1,1,1,1]>(loud, wide)"
        f" t = Tanh(c) {SUMMED}",
        "float[1,32,n,m] deep, float[1,1,n,m] gain",
        "float base = {1e7}",
        blame=("rewrite", "winograd"),
    ),
    "reuse-too-early": Trigger(
        "t = CumSum(x, one) p = Slice(t, last, start, axis, last) y = CumSum(p, one)",
        constants="int64 one = {1}, int64[1] last = {-1}, int64[1] start = {-9999},"
        " int64[1] axis = {1}",
    ),
    "merge-equal-extents": Trigger(f"t = Concat<axis=0>(x, x) {SUMMED}", blame=("pass", "import")),
    "short-tail-mask": Trigger("y = Erf(x)", blame=schedule("map")),
    "maximum-from-zero": Trigger(
        "t = ReduceMax(x, axis) y = Sub(x, t)", "", "int64[1] axis = {1}", schedule("reduce")
    ),
    "scatter-overwrites": Trigger(
        'y = ScatterND<reduction="add">(x, rows, a)',
        f"int64[n,1] rows, {FLOATS}",
        blame=schedule("scatter"),
    ),
    "tile-drops-remainder": Trigger("y = MatMul(x, a)", "float[m,m] a", blame=schedule("gemm")),
    "tile-ignores-border": Trigger(
        f"c = Conv<pads=[1,1,1,1]>(deep, narrow) t = Mul(c, c) {SUMMED}",
        "float[1,16,n,m] deep",
        blame=schedule("gemm"),
    ),
    "chain-stops-early": Trigger(
        "p = MatMul(q, k) s = Softmax(p) t = MatMul(s, v) u = MatMul(t, k) y = Squeeze(u, first)",
        "float[1,n,8] q, float[1,8,m] k, float[1,m,8] v",
        "int64[1] first = {0}",
        schedule("attention"),
    ),
    "scan-crashes": Trigger("y = CumSum(x, one)", "", "int64 one = {1}", schedule("scan")),
    "plain-dilates-by-stride": Trigger(
        f"c = Conv<dilations=[2,2], pads=[2,2,2,2]>(deep, narrow) t = Mul(c, c) {SUMMED}",
        "float[1,16,n,m] deep",
        blame=schedule("plain"),
    ),
    "depth-block-ends-early": Trigger(
        "t = MatMul(a, b) y = Add(x, t)",
        "float[n,4000] a, float[4000,m] b",
        blame=schedule("gemm"),
        flags=SAME_PLANS,
    ),
    "tail-tile-lacks-a-row": Trigger(
        f"t = MatMul(rows, dense) {SUMMED}",
        "float[n,256] rows",
        blame=schedule("gemm"),
        flags=SAME_PLANS,
    ),
    # Only more keys than one block holds show it, so a probe must find that size.
    "sums-do-not-decay": Trigger(
        f"p = MatMul(q, k) w = Softmax(p) t = MatMul(w, v) {SUMMED}",
        "float[4,n,8] q, float[4,8,m] k, float[4,m,8] v",
        blame=schedule("attention"),
        flags=SAME_PLANS,
    ),
    "stage-lacks-its-halo": Trigger(
        "e = Conv(deep, expanding) c = Conv<group=32, pads=[1,1,1,1]>(e, depthwise)"
        f" t = Mul(c, c) {SUMMED}",
        "float[1,16,n,m] deep",
        blame=schedule("stages"),
        flags=f"{SAME_PLANS} --plan stages=2",
    ),
    "last-key-is-not-seen": Trigger(
        "p = MatMul(q, k) size = Shape<start=1>(p) all = Expand(yes, size)"
        " shown = Trilu<upper=0>(all) b = Where(shown, p, hidden) w = Softmax(b)"
        f" t = MatMul(w, v) {SUMMED}",
        "float[4,n,8] q, float[4,8,n] k, float[4,n,8] v",
        "bool yes = {1}, float hidden = {-3.4e38}",
        ("rewrite", "mask-tiles"),
    ),
    "padding-is-on-the-right": Trigger(
        f"p = MatMul(tokens, dense) t = Where(shown, p, zero) {SUMMED}",
        "float[n,m,256] tokens, bool[n,m,1] shown",
        "float zero = {0}",
        ("rewrite", "pack-rows"),
    ),
    "slice-lacks-its-halo": Trigger(
        f"c = Conv<pads=[1,1,1,1]>(deep, narrow) t = Slice(c, zero, four, two) {SUMMED}",
        "float[1,16,n,m] deep",
        "int64[1] zero = {0}, int64[1] two = {2}, int64[1] four = {4}",
        ("rewrite", "hoist-slice"),
    ),
}


def filler(source: str, result: str, count: int) -> str:
    """Nodes that pass on any difference, and trigger nothing."""
    steps = ("Neg({})", "Mul({}, scale)", "Add({}, shift)", "LeakyRelu<alpha=0.9>({})")
    names = [source, *(f"{result}_{k}" for k in range(1, count)), result]
    return " ".join(f"{names[k + 1]} = {steps[k % 4].format(names[k])}" for k in range(count))


def model_around(trigger: Trigger, nodes: int) -> onnx.ModelProto:
    """The trigger in the middle of a model of so many nodes."""
    inputs = ", ".join(filter(None, ["float[n,m] input", trigger.inputs]))
    constants = ", ".join(
        filter(None, ["float scale = {1.03}, float shift = {0.1}", trigger.constants])
    )
    before = (nodes - trigger.nodes.count(" = ")) // 2
    after = nodes - trigger.nodes.count(" = ") - before
    body = f"{filler('input', 'x', before)} {trigger.nodes} {filler('y', 'output', after)}"
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21]>
        main ({inputs}) => (float[?,?] output) <{constants}> {{ {body} }}"""
    )
    rng = np.random.default_rng(0)
    weights: dict[str, Array] = {
        "wide": rng.normal(0, 0.1, (32, 32, 3, 3)),
        "narrow": rng.normal(0, 0.1, (40, 16, 3, 3)),
        "expanding": rng.normal(0, 0.1, (32, 16, 1, 1)),
        "depthwise": rng.normal(0, 0.1, (32, 1, 3, 3)),
        "dense": rng.normal(0, 0.1, (256, 200)),
    }
    for name, weight in weights.items():
        if name in trigger.nodes:
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype("f"), name))
    return model
