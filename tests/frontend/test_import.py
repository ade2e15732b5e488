"""The importer, where ONNX's own cases do not reach: symbolic sizes, extreme arguments, errors."""

import itertools

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.one_node import OneNode, agrees, noise

LEAST, MOST = -(2**63), 2**63 - 1


def compiled(tenon, graph, opset=21):
    return tenon.compile(tenon.model(graph, opset=opset), 0)


def test_slice_takes_any_int64_at_run_time(tenon):
    artifact = compiled(
        tenon,
        """main (float[n] x, int64[1] start, int64[1] end, int64[1] step) => (float[m] y)
        <int64[1] axes = {0}> { y = Slice(x, start, end, axes, step) }""",
    )
    runs = [(LEAST, MOST, 1), (MOST, LEAST, -1), (-1, LEAST, -2), (1, -1, MOST), (3, 0, LEAST)]
    for size, (start, end, step) in itertools.product((0, 1, 5), runs):
        x = noise(size)
        arguments = {"start": [start], "end": [end], "step": [step]}
        (y,) = tenon.run(artifact, x=x, **arguments)
        assert_close(y, x[start:end:step])
    # Unlike Python, ONNX clamps a start before the first element to it even when going backward.
    (y,) = tenon.run(artifact, x=x, start=[-9], end=[LEAST], step=[-1])
    assert_close(y, x[:1])


@pytest.mark.parametrize("level", [0, 3])
def test_slices_in_a_row_take_steps_of_any_length(tenon, level):
    model = tenon.model(
        f"""main (float[5, n] x, int64[1] axis, int64[1] step) => (float[a, b] y)
        <int64[1] first = {{1}}, int64[1] end = {{{MOST}}}, int64[1] zero = {{0}}> {{
            once = Slice(x, first, end, axis, end)
            twice = Slice(once, zero, end, axis, step)
            y = Slice(twice, zero, end, zero, end)
        }}"""
    )
    artifact, x = tenon.compile(model, level), noise(5, 3)
    for step in 2, MOST:
        assert_close(tenon.run(artifact, x=x, axis=[0], step=[step])[0], x[1:2])
        assert_close(tenon.run(artifact, x=x, axis=[1], step=[step])[0], x[:1, 1:2])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_and_then_pads(tenon, mode):
    artifact = compiled(
        tenon,
        f"""main (float[n] x, int64[2] pads) => (float[m] y) {{
            y = Pad<mode="{mode}">(x, pads) }}""",
    )
    for size, before, after in [(1, 2, 3), (3, 7, 0), (5, -2, 4), (4, 3, -1)]:
        x = noise(size)
        (y,) = tenon.run(artifact, x=x, pads=[before, after])
        cropped = x[max(-before, 0) : size + min(after, 0)]
        assert_close(y, np.pad(cropped, (max(before, 0), max(after, 0)), mode))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 1, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij,kj,kl->li", [(3, 3, 2), (4, 2), (4, 5)]),
        ("abc,cbd->da", [(2, 3, 0), (0, 3, 4)]),
        ("bA,c", [(2, 3), (4,)]),
        ("ij,jk->k", [(2, 1), (3, 4)]),
    ],
)
def test_einsum_over_unnamed_dimensions(tenon, equation, shapes):
    inputs = {f"x{k}": noise(*shape) for k, shape in enumerate(shapes)}
    declared = ", ".join(f"float[{','.join('?' * x.ndim)}] {name}" for name, x in inputs.items())
    node = f'y = Einsum<equation="{equation}">({", ".join(inputs)})'
    (y,) = tenon.run(compiled(tenon, f"main ({declared}) => (float y) {{ {node} }}"), **inputs)
    assert_close(y, np.einsum(equation, *inputs.values()))


@pytest.mark.parametrize(
    "node",
    [
        "y = AveragePool<kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,0], ceil_mode=1>(x)",
        "y = AveragePool<kernel_shape=[3,3], strides=[2,3], pads=[1,1,1,1], ceil_mode=1,"
        " count_include_pad=1>(x)",
        'y = AveragePool<kernel_shape=[2,3], strides=[1,2], auto_pad="SAME_LOWER">(x)',
        "m, y = MaxPool<kernel_shape=[2,2], dilations=[2,1], pads=[1,0,1,1]>(x)",
        "m, y = MaxPool<kernel_shape=[2,2], strides=[2,1], storage_order=1>(x)",
        'y = Conv<group=2, strides=[2,1], auto_pad="SAME_UPPER">(x, w)',
        "y = Conv<group=2, dilations=[2,1], pads=[2,0,1,3]>(x, w)",
    ],
)
def test_windows_over_symbolic_sizes(tenon, node):
    output = "int64" if node.startswith("m") else "float"
    graph = f"main (float[n,4,h,v] x) => ({output}[?,?,?,?] y) {{ {node} }}"
    model = tenon.model(graph, {"w": noise(6, 2, 2, 3)})
    artifact = tenon.compile(model, 0)
    peer = onnxruntime.InferenceSession(model)
    for shape in [(1, 4, 2, 2), (2, 4, 5, 6), (1, 4, 8, 7)]:
        x = noise(*shape)
        assert_close(tenon.run(artifact, x=x)[0], peer.run(None, {"x": x})[0])


def test_the_length_of_a_range_is_not_rounded_to_float32(tenon):
    runs = np.float32([[0, 0.3, 0.1], [1, 1.6, 0.2], [0, 1, 0.04], [0.7, -0.2, -0.3], [0, 2, 0.5]])
    agrees(tenon, "Range", *runs)


def test_shrink_wraps_integers(tenon):
    agrees(tenon, "Shrink", [np.uint8([0, 1, 5])], bias=3.0)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_whole_attributes_keep_long_integers_exact(tenon, dtype):
    x = dtype([2**53 + 3, np.iinfo(dtype).max - 2])
    (y,) = OneNode(tenon, "Shrink", [x], bias=2.0).run(x)
    assert y.tolist() == (x - 2).tolist()
    inputs = [x.reshape(2, 1), dtype([[1]]), dtype([1])]
    (y,) = OneNode(tenon, "Gemm", inputs, beta=-2.0).run(*inputs)
    assert y.ravel().tolist() == (x - 2).tolist()


def test_the_first_clip_has_no_default_bounds(tenon):
    x = np.float32([np.inf, -np.inf])
    assert OneNode(tenon, "Clip", [x], opset=1, min=0.0).run(x)[0].tolist() == [np.inf, 0]


def test_nodes_may_be_out_of_order(tenon):
    graph = "main (float[n] x) => (float[7, 7] y) { y = Add(b, a) b = Neg(a) a = Exp(x) }"
    assert_close(tenon.run(compiled(tenon, graph), x=noise(3))[0], np.zeros(3, np.float32))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu<alpha=1.0>(x)", "node 'y' (Relu): unknown attribute 'alpha'"),
        ("y = Softmax<axis=1.0>(x)", "attribute 'axis' must be an integer"),
        ("y = Softmax<axis=2>(x)", "axis 2 is out of range for rank 2"),
        ("y = Add<broadcast=1>(x, x)", "'broadcast' was removed in opset 7"),
        ("y = Add(x)", "takes 2 inputs, but has 1"),
        ("y = Add(x, z)", "input 'z' is not defined"),
        ("y, z = Relu(x)", "has no output 1"),
        ("z = Relu(x)", "output 'y' is not defined"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("y = Relu(z) z = Neg(y)", "depends on its own output"),
        ('y = Einsum<equation="ij,jk">(x)', "a term for each"),
    ],
)
def test_bad_nodes_are_named(tenon, nodes, message):
    model = tenon.model(f"main (float[n, 2] x) => (float[n, 2] y) {{ {nodes} }}")
    refusal = tenon.refusal("compile", model, "-o", "out.tenon")
    assert model.name in refusal
    assert message in refusal


def test_an_unknown_dimension_lists_the_known_ones(tenon):
    model = tenon.model("main (float[batch, ?] x) => (float y) { y = Relu(x) }")
    refusal = tenon.refusal("compile", model, "--dim", "n=2", "-o", "out.tenon")
    assert "'batch', 'x.1'" in refusal


def test_shapes_computed_in_int32_stay_symbolic(tenon):
    model = tenon.model(
        """main (float[n, m] x) => (float[k] y, int32 wrapped) <int32 big = {1073741824}> {
            shape = Shape(x)
            narrow = Cast<to=6>(shape)
            count = ReduceProd(narrow)
            wide = Cast<to=7>(count)
            y = Reshape(x, wide)
            wrapped = Mul(count, big) }"""
    )
    graph = tenon.call("opt", model).stdout
    assert "-> f32[n*m]" in graph
    assert " bind " not in graph
    x = noise(2, 3)
    y, wrapped = tenon.run(model, x=x)
    assert_close(y, x.ravel())
    assert_close(wrapped, np.int32([-(2**31)]))


def test_a_repeated_mask_has_one_count(tenon):
    model = tenon.model(
        """main (float[n] x) => (int64[1, k] twice, int64[1, m] others) <float zero = {0}> {
            a = Greater(x, zero)  i = NonZero(a)
            b = Greater(x, zero)  j = NonZero(b)
            c = Less(x, zero)  others = NonZero(c)
            twice = Add(i, j) }"""
    )
    graph = tenon.call("opt", model).stdout
    assert graph.count(" bind ") == 2
    assert "broadcast(" not in graph
    twice, others = tenon.run(model, x=np.float32([1, -1, 2, 0]))
    assert_close(twice, np.array([[0, 4]]))
    assert_close(others, np.array([[1]]))


def test_an_input_that_a_guard_makes_one_wide_is_broadcast(tenon):
    model = tenon.model("""g (float[n, k] x, float[n, m] z) => (first, y) <int64[1] axes = {1}> {
        first = Squeeze(x, axes) y = Add(x, z) }""")
    x, z = np.float32([[1], [2]]), np.float32([[10, 20, 30], [40, 50, 60]])
    assert_close(tenon.run(tenon.compile(model), x=x, z=z)[1], x + z)
