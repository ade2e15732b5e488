"""`tenon inspect`, against counts made from the operators' definitions and against real runs."""

import json
import os
import re
import xml.etree.ElementTree as ET
from itertools import pairwise

import numpy as np
import onnx
import pytest

from tests.support.command import ROOT, Array, Tenon

CASES = ROOT / "tests/cases"
BERT = CASES / "exports/bert_torchscript/model.onnx"


def ones(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def inspect(tenon: Tenon, *words: object, status: int = 0) -> dict:
    return json.loads(tenon.call("inspect", *words, "--json", status=status).stdout)


def value(figure: int | str, sizes: dict[str, int]) -> int:
    """A figure at these sizes. Its division rounds down."""
    formula = re.sub(r'"([^"]*)"', lambda quoted: str(sizes[quoted[1]]), str(figure))
    functions = {"select": lambda condition, a, b: a if condition else b}
    return int(eval(formula.replace("/", "//"), functions | sizes))


def dims(sizes: dict[str, int]) -> list[str]:
    return [f"--dim={name}={size}" for name, size in sizes.items()]


@pytest.fixture
def network(tenon):
    return tenon.model(
        """main (float[n, 6, h, h] image) => (float[1] wrong) {
            features = Conv<group = 2, strides = [2, 2]>(image, filter)
            active = Relu(features)
            pooled = ReduceMean<keepdims = 0>(active, axes)
            hidden = MatMul(pooled, square)
            wrong = MatMul(hidden, square)
        }""",
        {"filter": ones(8, 3, 3, 3), "square": ones(8, 8), "unused": ones(99), "axes": np.r_[2, 3]},
    )


@pytest.mark.parametrize("sizes", [{"n": 1, "h": 3}, {"n": 5, "h": 32}])
def test_costs_as_formulas_and_as_numbers(tenon, network, sizes):
    n, side = sizes["n"], (sizes["h"] - 3) // 2 + 1
    features = n * 8 * side * side
    expected = {  # Elements, MACs and bytes of weights.
        "features": (features, features * 3 * 3 * 3, 8 * 27 * 4),
        "active": (features, 0, 0),
        "pooled": (n * 8, 0, 0),
        "hidden": (n * 8, n * 64, 256),
        "wrong": (n * 8, n * 64, 256),
    }
    symbolic, fixed = inspect(tenon, network), inspect(tenon, network, *dims(sizes))
    assert symbolic["inputs"] == [
        {"name": "image", "dtype": "float32", "shape": ["n", 6, "h", "h"]}
    ]
    assert symbolic["outputs"] == [{"name": "wrong", "dtype": "float32", "shape": ["n", 8]}]
    assert (type(symbolic["macs"]), type(fixed["macs"])) == (str, int)
    for report in symbolic, fixed:
        keys = "elements", "macs", "weight_bytes"
        rows = {
            row["name"]: tuple(value(row[key], sizes) for key in keys) for row in report["nodes"]
        }
        assert rows == expected
        assert value(report["macs"], sizes) == features * 27 + 2 * n * 64
        assert value(report["activation_bytes"], sizes) == 4 * (2 * features + 3 * n * 8)
        assert (report["parameters"], report["weight_bytes"]) == (216 + 64, 4 * (216 + 64))


def test_a_low_rank_expand_does_not_fool_it(tenon):
    model = CASES / "regressions/expand_low_rank/model.onnx"
    (sqrt,) = (node for node in inspect(tenon, model)["nodes"] if node["op_type"] == "Sqrt")
    assert sqrt["elements"] == 9000
    assert re.search(r"Sqrt .* 9,000 ", tenon.call("inspect", model).stdout)


@pytest.mark.parametrize(
    ("body", "weights", "macs"),
    [
        ("y = Gemm<transB = 1>(flat, w)", {"w": ones(5, 24)}, 7 * 5 * 24),
        ('y = Einsum<equation = "abc,cd->abd">(x, w)', {"w": ones(6, 5)}, 7 * 4 * 6 * 5),
        ("y = Conv<group = 4, pads = [1, 1]>(x, w)", {"w": ones(4, 1, 3)}, 7 * 4 * 6 * 3),
        (
            "y = LSTM<hidden_size = 3>(x, w, r)",
            {"w": ones(1, 12, 6), "r": ones(1, 12, 3)},
            7 * 4 * 12 * (6 + 3),
        ),
    ],
)
def test_macs_of_operators(tenon, body, weights, macs):
    graph = f"main (float[n, 4, 6] x) => (float[] y) {{ flat = Flatten(x) {body} }}"
    assert value(inspect(tenon, tenon.model(graph, weights))["macs"], {"n": 7}) == macs


def test_branches_and_loops(tenon):
    model = tenon.model(
        """main (float[n, 4] x, bool go, int64 count) => (float[n, 4] y, float[n, 4] z) {
            y = If(go) <
                then_branch = a () => (float[n, 4] t) { once = MatMul(x, w) t = MatMul(once, w) },
                else_branch = b () => (float[n, 4] e) { e = MatMul(x, w) }>
            z = Loop(count, yes, x) <body = c (int64 i, bool on, float[n, 4] s)
                => (bool more, float[n, 4] next) { more = Identity(on) next = MatMul(s, w) }>
        }""",
        {"w": ones(4, 4), "yes": np.array(True)},
    )
    report = inspect(tenon, model)
    assert report["data_symbols"] == ["z.trips"]
    assert value(report["macs"], {"n": 3, "z.trips": 5}) == 3 * 16 * (2 + 5)
    assert report["parameters"] // 16 == 1  # Three regions share `w`, beside a few truth values.
    within = {node["name"]: node.get("within") for node in report["nodes"]}
    assert (within["e"], within["next"]) == ("the else branch of 'y'", "the body of 'z'")
    settled = inspect(tenon, model, "--const=count=9", "--const=go=false", "--dim=n=3")
    assert settled["macs"] == 3 * 16 * (1 + 9)


def test_guards_say_which_sizes_run(tenon):
    model = tenon.model("main (float[a] x, float[b] y) => (float[c] z) { z = Add(x, y) }")
    artifact = tenon.compile(model)
    conditions = [[g["condition"] for g in inspect(tenon, m)["guards"]] for m in (model, artifact)]
    for a, b in (1, 3), (3, 1), (2, 2), (2, 3), (0, 1), (0, 2):
        fits = a == b or 1 in (a, b)
        for listed in conditions:
            assert all(value(condition, {"a": a, "b": b}) for condition in listed) == fits
        tenon.call("inspect", artifact, *dims({"a": a, "b": b}), status=0 if fits else 2)
    assert " or " in conditions[0][0]


def test_a_size_that_the_data_decides(tenon):
    model = tenon.model("main (float[n] x) => (int64[1, k] y) { y = NonZero(x) }")
    for subject in model, tenon.compile(model):
        one, count = inspect(tenon, subject)["outputs"][0]["shape"]
        assert (one, [count]) == (1, inspect(tenon, model)["data_symbols"])


def test_a_workspace_that_the_data_decides(tenon):
    model = tenon.model("""main (float[n] x) => (float[1, 1] y) {
        places = NonZero(x)
        row = Cast<to = 1>(places)
        column = Transpose(row)
        table = MatMul(column, row)
        y = ReduceSum(table)
    }""")
    artifact = tenon.compile(model)
    for subject in model, artifact:
        report = inspect(tenon, subject)
        (count,) = report["data_symbols"]
        for x in [0, 1, 0], [1, 0, 1] * 20:
            words = "bench", artifact, f"x={x}", "--threads=1", "--runs=1", "--json"
            asked = json.loads(tenon.call(*words).stdout)["workspace_bytes"]
            assert value(report["workspace_bytes"], {"n": len(x), count: sum(x)}) == asked


def test_an_artifact_tells_what_its_model_does_and_what_a_run_needs(tenon):
    artifact = tenon.compile(BERT)
    source, compiled = inspect(tenon, BERT), inspect(tenon, artifact)
    for key in "inputs", "outputs", "guards", "macs", "weight_bytes", "stored_weight_bytes":
        assert compiled[key] == source[key]
    assert [guard["condition"] for guard in compiled["guards"]] == ["seq <= 64"]
    for sizes in {"batch": 1, "seq": 7}, {"batch": 3, "seq": 64}:
        words = "bench", artifact, *dims(sizes), "--threads=1", "--runs=1", "--json"
        asked = json.loads(tenon.call(*words).stdout)["workspace_bytes"]
        sized = inspect(tenon, artifact, *dims(sizes))
        assert sized["outputs"][0]["shape"] == [*sizes.values(), 32]
        assert sized["macs"] == value(source["macs"], sizes)
        assert sized["workspace_bytes"] == asked == value(source["workspace_bytes"], sizes)
    assert "65 do not broadcast" in tenon.refusal("inspect", artifact, "--dim=seq=65")
    assert "did you mean 'batch'?" in tenon.refusal("inspect", artifact, "--dim=bacth=1")
    assert "compiled already" in tenon.refusal("inspect", artifact, "-O1")


def test_an_extent_that_branches(tenon):
    model = tenon.model(
        """main (float[n] x, float[m] other) => (float[k] y) {
            length = Shape(other)
            end = Sub(length, three)
            y = Slice(x, zero, end)
        }""",
        {"zero": np.r_[0], "three": np.r_[3]},
    )
    artifact = tenon.compile(model)
    (formula,) = inspect(tenon, artifact)["outputs"][0]["shape"]
    assert "select" in formula
    for n, m in (5, 0), (2, 0), (5, 3), (5, 6), (5, 20):
        sizes = {"n": n, "m": m}
        (number,) = inspect(tenon, artifact, *dims(sizes))["outputs"][0]["shape"]
        assert number == value(formula, sizes) == len(range(n)[: m - 3])


def test_a_model_with_a_cache(tenon):
    model, pair = CASES / "exports/gpt2_cache_dynamo/model.onnx", "--cache=input2=cat_4"
    source, compiled = inspect(tenon, model, pair), inspect(tenon, tenon.compile(model, 3, pair))
    assert source["macs"] == inspect(tenon, model)["macs"]
    for key in "inputs", "outputs", "macs", "workspace_bytes":
        assert compiled[key] == source[key]


def test_an_artifact_for_any_cpu_has_its_weights_verified(tenon, network):
    artifact = tenon.compile(network, 1, "--target=aarch64,x86-64-v2", "--checked", "--dim=n=2..9")
    report = inspect(tenon, artifact)
    assert (report["level"], sorted(report["targets"])) == (1, ["aarch64", "x86-64-v2"])
    assert {"2 <= n", "n <= 9"} <= {guard["condition"] for guard in report["guards"]}
    whole = artifact.read_bytes()
    artifact.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert "the checksum of its weights is wrong" in tenon.refusal("inspect", artifact)


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_an_artifact_without_a_summary(tenon, architecture):
    kept = ROOT / f"tests/targets/format_1/{architecture}.tenon"
    report = inspect(tenon, kept)
    assert report["inputs"]
    assert (report["macs"], report["level"]) == (None, None)
    assert "every checksum is right" in tenon.call("inspect", kept).stdout


def test_values_that_are_not_tensors(tenon):
    model = tenon.model(
        """main (seq(float[]) list, optional(int64[2]) maybe, float[2] bias) => (int64 n, bool b) {
            n = SequenceLength(list)
            b = OptionalHasElement(maybe)
        }""",
        {"bias": ones(2)},
    )
    for subject in model, tenon.compile(model):
        items, maybe, bias = inspect(tenon, subject)["inputs"]
        assert items == {"name": "list", "dtype": "float32", "shape": None, "kind": "sequence"}
        assert (maybe["dtype"], maybe["optional"], bias["has_default"]) == ("int64", True, True)


def test_every_unsupported_operator_is_listed(tenon):
    # More than fit in one message.
    names = [f"AnOperatorThatNobodyHas{k}" for k in range(200)]
    nodes = " ".join(f"v{k} = com.example.{name}(x)" for k, name in enumerate([*names, names[0]]))
    model = tenon.model(
        f"""<ir_version: 10, opset_import: ["": 13, "com.example": 1]>
        main (float[n, 3] x) => (float[n, 3] y) {{ {nodes} y = Gelu(x) }}"""
    )
    report = inspect(tenon, model, status=2)
    listed = {row["op_type"]: (row["count"], row["reason"]) for row in report["unsupported"]}
    expected = {f"com.example.{name}": (1 + (name == names[0]), None) for name in names}
    assert listed == expected | {"Gelu": (1, "not in opset 13")}
    assert (report["inputs"][0]["shape"], report["macs"]) == (["n", 3], None)
    done = tenon.call("inspect", model, status=2)
    assert all(name in done.stdout for name in listed)
    assert "unsupported operators" in done.stderr


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_subnormal_weights(tenon, level, name, dtype):
    least, normal = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).smallest_normal
    w = np.array([least, least - normal, normal, 0, -0.0, np.inf], dtype)
    model = tenon.model(f"main ({name}[6] x) => ({name}[6] y) {{ y = Mul(x, w) }}", {"w": w})
    assert inspect(tenon, model)["subnormal_weights"] == [{"name": "w", "count": 2}]
    assert "--flush-subnormals" in tenon.call("inspect", model).stdout
    assert inspect(tenon, model, "--flush-subnormals")["subnormal_weights"] == []
    flushed = np.array([0, -0.0, *w[2:]], dtype)
    for flags, expected in ([], w), (["--flush-subnormals"], flushed):
        (y,) = tenon.run(tenon.compile(model, level, *flags), x=np.ones(6, dtype))
        assert y.tobytes() == expected.tobytes()


def test_what_bfloat16_costs(tenon):
    # Rounding to 8 bits is at its worst just above a power of two.
    worst = np.float32(1 + 2**-8)
    model = tenon.model(
        """main (float[n, 32] x, float[32, 2] other) => (float[n, 32] y, float[n, 2] z) {
            y = MatMul(x, w)
            z = MatMul(x, other)
        }""",
        {"w": ones(32, 32) * worst},
    )
    exact, lowered = inspect(tenon, model), inspect(tenon, model, "--precision=bf16")
    assert (exact["rounded_products"], lowered["rounded_products"]) == (0, 1)
    assert [node["name"] for node in lowered["nodes"] if node.get("rounded")] == ["y"]
    assert (lowered["macs"], lowered["weight_bytes"]) == (exact["macs"], exact["weight_bytes"])
    artifact = tenon.compile(model, 3, "--precision=bf16")
    (percent,) = re.findall(r"off by ([\d.]+)%", tenon.call("inspect", artifact).stdout)
    y, _ = tenon.run(artifact, x=ones(1, 32) * worst, other=ones(32, 2))
    assert np.max(abs(y / (32 * worst**2) - 1)) * 100 == pytest.approx(float(percent), abs=0.05)


@pytest.mark.parametrize(
    ("weights", "stride", "is_rounded"),
    [
        ((32, 32, 3, 3), 1, False),
        ((160, 176, 3, 3), 1, False),
        ((32, 32, 1, 7), 1, False),
        ((32, 32, 3), 1, False),
        ((32, 32, 3, 3), 2, True),
        ((31, 32, 3, 3), 1, True),
        ((32, 16, 3, 3), 1, True),
        ((176, 176, 3, 3), 1, True),
        ((32, 32, 5, 5), 1, True),
        ((32, 32, 1, 1), 1, True),
        ((32, 32, 8), 1, True),
        ((32, 32, 3, 3, 3), 1, True),
    ],
)
def test_which_convolutions_bfloat16_rounds(tenon, weights, stride, is_rounded):
    axes = len(weights) - 2
    for sides in ["a", "b", "c"], ["9"] * 3, ["300"] * 3:
        model = tenon.model(
            f"""main (float[1, {weights[1]}, {",".join(sides[:axes])}] x)
                => (float[{",".join("?" * len(weights))}] y) {{
                y = Conv<strides={[stride] * axes}>(x, w) }}""",
            {"w": ones(*weights)},
        )
        assert inspect(tenon, model, "--precision=bf16")["rounded_products"] == is_rounded


def test_what_is_fused_and_why_not(tenon):
    model = tenon.model(
        """main (float[n, 32] x) => (float[n, 32] a, float[n, 1] b) {
            wave = Sin(x)
            product = MatMul(wave, w)
            active = Relu(product)
            shared = Softmax(active)
            a = Neg(shared)
            b = ReduceMax(shared, axis)
        }""",
        {"w": ones(32, 32), "axis": np.r_[1]},
    )
    assert "kernels" not in inspect(tenon, model)
    kernels = inspect(tenon, model, "-O2")["kernels"]
    assert [(kernel["nodes"], kernel["stored_because"]) for kernel in kernels] == [
        (["wave"], "a product reads its operands from memory"),
        (
            ["product", "active"],
            "only element-wise work and transposes can follow a product in its kernel",
        ),
        (["shared"], "it is needed in more than one place"),
        (["a"], "it is an output"),
        (["b"], "it is an output"),
    ]
    for level in "-O0", "-O2":
        words = "bench", model, level, "--runs=1", "--profile", "--json"
        ran = [site["nodes"] for site in json.loads(tenon.call(*words).stdout)["profile"]]
        told = [", ".join(kernel["nodes"]) for kernel in inspect(tenon, model, level)["kernels"]]
        assert sorted(told) == sorted(ran)


def drawn(path: os.PathLike[str], kind: str) -> list[list[str]]:
    """The title and the lines of each node, edge or cluster of an SVG file."""
    groups = (group for group in ET.parse(path).iterfind(".//{*}g") if group.get("class") == kind)
    return [[part.text for part in group if part.text] for group in groups]


def test_drawing(tenon, network):
    tenon.call("inspect", network, "-O3", "--draw", "both.svg")
    nodes = {title: lines for title, *lines in drawn(tenon.folder / "both.svg", "node")}
    edges = [title.split("->") for title, *_ in drawn(tenon.folder / "both.svg", "edge")]
    before = [(nodes[a][0], nodes[b][0]) for a, b in edges if a.startswith("before")]
    chain = ["image", "Conv", "Relu", "ReduceMean", "MatMul", "MatMul", "wrong"]
    assert sorted(before) == sorted(pairwise(chain))
    assert any("Conv Relu" in lines[1] for title, lines in nodes.items() if "after" in title)
    assert "an .svg or a .dot" in tenon.refusal("inspect", network, "--draw", "graph.png")


def test_drawing_without_graphviz(tenon, network, monkeypatch):
    monkeypatch.setenv("PATH", str(tenon.folder))
    assert "install Graphviz" in tenon.refusal("inspect", network, "--draw", "graph.svg")
    tenon.call("inspect", network, "--draw", "graph.dot")
    assert (tenon.folder / "graph.dot").read_text().startswith("digraph")


def test_names_stay_text(tenon):
    name = '</b>"é&amp;\\N\\]%s\x1b[2J\x9b\u202eXX'
    path = tenon.model("main (float[n] x) => (float[n] y) { y = Neg(x) }")
    model = onnx.load(path)
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    model.producer_name = name
    model.metadata_props.add(key=name, value=name)
    path.write_bytes(model.SerializeToString().replace(b"XX", b"\xff\xc3"))
    shown = '</b>"é&amp;\\N\\]%s\\x1b[2J\\x9b\\u202e\\xff\\xc3'

    for subject in path, tenon.compile(path):
        printed = tenon.call("inspect", subject).stdout
        assert f"{shown}  float32[{shown}]" in printed
        raw = tenon.call("inspect", subject, "--json").stdout
        assert all(c == "\n" or (c.isprintable() and c != "\ufffd") for c in printed + raw)
        assert json.loads(raw)["inputs"][0]["name"] == name.replace("XX", "\ufffd\ufffd")
    tenon.call("inspect", path, "-O3", "--draw", "graph.svg")
    assert sum(lines.count(shown) for lines in drawn(tenon.folder / "graph.svg", "node")) == 4
