"""Network layers with symbolic sizes and attributes that ONNX's own cases lack."""

import re

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.command import assert_close

IMAGES = [(2, 4, 5, 7), (1, 4, 2, 3)]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def compare(tenon, inputs, nodes, feeds, weights=None, opset=21):
    """Compile all of `nodes` once, each with an output of its own, and ask ONNX Runtime."""
    outputs = ", ".join(f"y{k}" for k in range(len(nodes)))
    body = "\n".join(f"y{k} = {node}" for k, node in enumerate(nodes))
    model = tenon.model(f"main ({inputs}) => ({outputs}) {{ {body} }}", weights, opset)
    artifact = tenon.compile(model)
    peer = onnxruntime.InferenceSession(model)
    for feed in feeds:
        results = zip(nodes, tenon.run(artifact, **feed), peer.run(None, feed), strict=True)
        for node, actual, expected in results:
            print(node)
            assert_close(actual, expected, atol=2e-5)


def compare_on_images(tenon, nodes, weights=None, opset=21, shapes=IMAGES):
    feeds = [{"x": noise(*shape)} for shape in shapes]
    compare(tenon, "float[n,4,h,v] x", nodes, feeds, weights, opset)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_accurate_over_the_whole_range(tenon, dtype):
    functions = {
        "Tan": np.tan,
        "Asin": np.arcsin,
        "Acos": np.arccos,
        "Sinh": np.sinh,
        "Cosh": np.cosh,
        "Asinh": np.arcsinh,
        "Acosh": np.arccosh,
        "Atanh": np.arctanh,
        "Softplus": lambda x: np.logaddexp(x, 0),
        "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
        "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    }
    info = np.finfo(dtype)
    steps = 2.0 ** -np.arange(1, info.nmant + 1)
    powers = 2.0 ** np.linspace(info.minexp - 8, info.maxexp - 0.01, 3000)
    edges = [0, 1, np.inf, np.nan, np.log(info.max) + 0.5]
    x = np.concatenate([powers, np.linspace(0, 30, 999), 1 - steps, 1 + steps, edges])
    x = np.concatenate([x, -x]).astype(dtype)
    kind = "float" if dtype == np.float32 else "double"
    body = " ".join(f"y{name} = {name}(x)" for name in functions)
    outputs = ", ".join(f"y{name}" for name in functions)
    model = tenon.model(f"main ({kind}[n] x) => ({outputs}) {{ {body} }}")
    for (name, function), actual in zip(functions.items(), tenon.run(model, x=x), strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.longdouble)).astype(dtype)
        # Mish multiplies a subnormal power by x, and its error with it.
        least = info.smallest_subnormal * (1000 if name == "Mish" else 1)
        np.testing.assert_allclose(actual, expected, 4 * info.eps, least, err_msg=name)
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), name


def test_a_log_probability_near_zero_keeps_its_digits(tenon, level):
    x = floats([0, -18, -30], [5, 5, -np.inf], [-60, 2, -40], [np.nan, 1, 1])
    model = tenon.model("main (float[n,m] x) => (y) { y = LogSoftmax(x) }")
    shifted = x.astype(np.float64) - x.max(1, keepdims=True)
    with np.errstate(invalid="ignore"):
        expected = np.float32(shifted - np.logaddexp.reduce(shifted, 1, keepdims=True))
    assert_close(tenon.run(tenon.compile(model, level), x=x)[0], expected, rtol=1e-5, atol=0)


def test_normalizations_and_pools(tenon):
    nodes = [
        "InstanceNormalization(x, s, t)",
        "GroupNormalization<num_groups=2>(x, s, t)",
        "LpNormalization<p=1, axis=1>(x)",
        "LRN<size=3, alpha=0.5, beta=0.6>(x)",
        "Hardmax<axis=2>(x)",
        "LpPool<p=3, kernel_shape=[2,2], strides=[2,1], pads=[1,0,0,1]>(x)",
        "GlobalLpPool<p=1>(x)",
        'DepthToSpace<blocksize=2, mode="CRD">(x)',
        "CenterCropPad<axes=[-1,2]>(x, sizes)",
    ]
    weights = {"s": noise(4), "t": floats(1, 2, 3, 4), "sizes": np.array([4, 5])}
    compare_on_images(tenon, nodes, weights)


def test_automatic_pads_of_a_pool(tenon):
    """ONNX Runtime differs on each of these."""
    windows = {
        'kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1': [2, 4, 6],
        'kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER"': [1, 2, 3, 4, 5, 6, 7, 6],
        'kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER"': [0, 4],
    }
    body = " ".join(f"y{k} = MaxPool<{each}>(x)" for k, each in enumerate(windows))
    model = tenon.model(f"main (float[1,1,n] x) => (y0, y1, y2) {{ {body} }}")
    results = tenon.run(model, x=np.arange(8, dtype=np.float32).reshape(1, 1, 8))
    assert [y.ravel().tolist() for y in results] == list(windows.values())


def test_transposed_convolution(tenon):
    nodes = [
        "ConvTranspose<strides=[2,3], pads=[1,0,2,1], output_padding=[1,2]>(x, w, b)",
        "ConvTranspose<strides=[2,1], dilations=[3,2], group=2>(x, w, c)",
        "ConvTranspose<strides=[4,2], dilations=[1,2], group=4, pads=[5,3,0,0]>(x, w)",
        'ConvTranspose<strides=[2,1], auto_pad="SAME_LOWER">(x, w)',
        'ConvTranspose<strides=[2,1], auto_pad="SAME_UPPER">(x, w)',
        "ConvTranspose<strides=[3,2], group=2, pads=[1,1,0,0], output_padding=[2,1]>(x, w, c)",
        "ConvTranspose<strides=[1,2], dilations=[2,1], pads=[3,0,1,1]>(x, w, b)",
    ]
    compare_on_images(tenon, nodes, {"w": noise(4, 3, 3, 2), "b": noise(3), "c": noise(6)})


def spread(x, w, stride, dilation, groups):
    """ConvTranspose of a line, as it is defined: each tap adds x at a place of its own."""
    (batch, _, length), (_, filters, taps) = x.shape, w.shape
    x, w = x.reshape(batch, groups, -1, 1, length), w.reshape(groups, -1, filters, taps)
    y = np.zeros(
        (batch, groups, filters, (length - 1) * stride + (taps - 1) * dilation + 1), x.dtype
    )
    with np.errstate(invalid="ignore"):
        for tap in range(taps):
            y[..., tap * dilation :: stride][..., :length] += (x * w[..., tap, None]).sum(2)
    return y.reshape(batch, groups * filters, -1)


@pytest.mark.parametrize("holder", ["x", "constant", "input"])
def test_a_transposed_convolution_keeps_infinity_where_it_belongs(tenon, holder):
    forms = [(3, 2, 1, 1), (4, 2, 1, 2), (2, 3, 1, 1), (2, 2, 2, 2), (3, 1, 2, 1), (67, 2, 1, 2)]
    x = noise(2, 4, 5)
    weights = {f"w{k}": noise(4, 3, form[0]) for k, form in enumerate(forms)}
    for array in [x] if holder == "x" else weights.values():
        array[1, 2, 1] = np.inf
    fed, stored = (weights, {}) if holder == "input" else ({}, weights)
    inputs = "".join(f", float[4,3,?] {name}" for name in fed)
    outputs = ", ".join(f"y{k}" for k in range(len(forms)))
    body = " ".join(
        f"y{k} = ConvTranspose<strides=[{stride}], dilations=[{dilation}], group={groups}>(x, w{k})"
        for k, (_, stride, dilation, groups) in enumerate(forms)
    )
    model = tenon.model(f"main (float[n,4,m] x{inputs}) => ({outputs}) {{ {body} }}", stored)
    results = tenon.run(tenon.compile(model, 2), x=x, **fed)
    for y, w, form in zip(results, weights.values(), forms, strict=True):
        assert_close(y, spread(x, w, *form[1:]))


@pytest.mark.parametrize("weights", ["Div(w, norms)", "Cast<to=1>(huge)"])
def test_a_transposed_convolution_whose_weights_overflow(tenon, level, weights):
    x, w, norms = noise(1, 2, 5), noise(2, 3, 4), np.ones((2, 3, 4), np.float32)
    huge, overflowed = w.astype(np.float64), w.copy()
    w[1, 2, 0], norms[1, 2, 0], huge[1, 2, 0], overflowed[1, 2, 0] = 1, 0, 1e300, np.inf
    graph = f"main (float[n,2,m] x) => (y) {{ v = {weights} y = ConvTranspose<strides=[2]>(x, v) }}"
    artifact = tenon.compile(tenon.model(graph, {"w": w, "norms": norms, "huge": huge}), level)
    assert_close(tenon.run(artifact, x=x)[0], spread(x, overflowed, 2, 1, 1))


def test_normalized_weights_cost_a_transposed_convolution_nothing(tenon):
    def kernels(body):
        graph = f"main (float[n,64,m] x) => (y) {{ {body} y = ConvTranspose<strides=[8]>(x, v) }}"
        model = tenon.model(graph, {"w": noise(64, 80, 16), "axes": np.array([1, 2])})
        text = tenon.call("compile", model, "-O2", "--emit", "graph").stdout
        return re.findall(r"= (conv|reindex|add)\b", text)

    stored = kernels("v = Identity(w)")
    assert "conv" in stored
    assert kernels("norms = ReduceL2(w, axes) v = Div(w, norms)") == stored


@pytest.mark.parametrize("declared", ["2,3,5,7", "n,c,h,v"])
@pytest.mark.parametrize("window", ["strides=[2,2]", "strides=[2,2], ceil_mode=1"])
def test_unpooling_puts_each_maximum_back(tenon, declared, window):
    """output_shape is larger than the default shape, or with ceil_mode smaller."""
    graph = f"""main (float[{declared}] x) => (y) {{
        maxima, places = MaxPool<kernel_shape=[2,2], {window}>(x)
        shape = Shape(x)
        y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(maxima, places, shape) }}"""
    x = noise(2, 3, 5, 7)
    rows, columns = (3, 4) if "ceil" in window else (2, 3)
    expected = np.zeros_like(x)
    for row, column in np.ndindex(rows, columns):
        cell = np.s_[..., 2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
        expected[cell] = x[cell] * (x[cell] == x[cell].max((2, 3), keepdims=True))
    assert_close(tenon.run(tenon.model(graph), x=x)[0], expected)


def resize(arguments, transform="half_pixel", mode="nearest", more=""):
    attributes = f'mode="{mode}", coordinate_transformation_mode="{transform}"'
    return f"Resize<{attributes}{more and ', '}{more}>(x, , {arguments})"


def test_nearest_resize(tenon):
    nodes = [
        resize(scales, transform, more=f'nearest_mode="{rounding}"')
        for scales in ("whole", "broken")
        for transform in ("half_pixel", "asymmetric")
        for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ]
    weights = {"whole": floats(1, 1, 3, 4), "broken": floats(1, 1, 0.5, 0.6)}
    compare_on_images(tenon, nodes, weights, shapes=[(1, 4, 6, 10), (1, 4, 3, 7)])


def test_blending_resize(tenon):
    nodes = [
        resize("scales", "half_pixel_symmetric", "linear"),
        resize("scales", "asymmetric", "cubic", "exclude_outside=1"),
        resize(", sizes", "align_corners", "linear", "axes=[3,2]"),
        resize(", sizes", "half_pixel", "cubic", "axes=[2,3], antialias=1, exclude_outside=1"),
    ]
    compare_on_images(tenon, nodes, {"scales": floats(1, 1, 2, 0.7), "sizes": np.array([3, 2])})


@pytest.mark.parametrize("declared", ["2,4,5,7", "n,4,h,v"])
def test_corners_stay_aligned_where_a_scaled_size_is_rounded_down(tenon, declared):
    nodes = [
        resize(scales, "align_corners", mode)
        for scales in ("up", "down")
        for mode in ("nearest", "linear", "cubic")
    ]
    crop = 'coordinate_transformation_mode="tf_crop_and_resize"'
    nodes.append(f'Resize<mode="linear", {crop}>(x, roi, up)')
    weights = {"up": floats(1, 1, 1.5, 2.3), "down": floats(1, 1, 0.3, 0.6)}
    weights["roi"] = floats(0, 0, 0.1, 0.2, 1, 1, 0.9, 0.7)
    compare(tenon, f"float[{declared}] x", nodes, [{"x": noise(2, 4, 5, 7)}], weights)


def test_scales_that_change_no_size(tenon):
    """PyTorch copies the first image too."""
    nodes = [
        resize("scales", mode="linear"),
        resize("scales", "asymmetric", more='nearest_mode="floor"'),
    ]
    shapes = [(1, 4, 3, 5), (1, 4, 3, 9)]
    compare_on_images(tenon, nodes, {"scales": floats(1, 1, 1.25, 1.15)}, shapes=shapes)


def test_old_upsampling(tenon):
    nodes = ["Resize(x, scales)", 'Resize<mode="linear">(x, scales)']
    compare_on_images(tenon, nodes, {"scales": floats(1, 1, 2.5, 0.75)}, opset=10)


@pytest.mark.parametrize(("kind", "mode"), [("bool", "nearest"), ("uint8", "cubic")])
def test_resize_of_other_types(tenon, kind, mode):
    graph = f"main ({kind}[n,m] x) => (y) {{ y = {resize('scales', mode=mode)} }}"
    weights = {"scales": floats(2, 1.5)}
    x = np.array([[0, 255, 255, 0], [9, 0, 0, 200]]).astype(kind)
    peer = ReferenceEvaluator(str(tenon.model(graph.replace(kind, "float"), weights)))
    expected = peer.run(None, {"x": x.astype(np.float32)})[0].round().clip(0, 255).astype(kind)
    assert_close(tenon.run(tenon.model(graph, weights), x=x)[0], expected)


def test_resize_keeps_infinity_to_its_own_image(tenon):
    graph = """main (float[n,m] x, float[2] scales) => (y) {
        y = Resize<mode="linear">(x, , scales) }"""
    x = floats([1, 1], [np.inf, np.inf])
    (y,) = tenon.run(tenon.model(graph), x=x, scales=floats(1, 2))
    assert_close(y, x.repeat(2, axis=1))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample_far_outside(tenon, mode):
    nodes = [
        f'GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligns}>(x, grid)'
        for padding, aligns in [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]
    ]
    feeds = [{"x": noise(*shape), "grid": 2 * noise(shape[0], 3, 9, 2)} for shape in IMAGES]
    compare(tenon, "float[n,c,h,v] x, float[n,p,q,2] grid", nodes, feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("padding", "corners"), [("border", [3, 2]), ("zeros", [0, 0])])
def test_grid_sample_at_infinity(tenon, mode, padding, corners):
    graph = f"""main (float[1,1,2,2] x, float[1,1,2,2] grid) => (y) {{
        y = GridSample<mode="{mode}", padding_mode="{padding}">(x, grid) }}"""
    x, grid = floats([[[1, 2], [3, 4]]]), floats([[[-np.inf, np.inf], [np.inf, -np.inf]]])
    assert_close(tenon.run(tenon.model(graph), x=x, grid=grid)[0], floats([[corners]]))


def test_a_coordinate_that_is_nan_gives_nan(tenon):
    graph = """main (float[1,1,1,1] x, float[1,1,1,2] grid, float[1,2,1,1] offsets) => (a, b, c) {
        a = GridSample(x, grid)  b = GridSample<mode="cubic">(x, grid)
        c = DeformConv(x, x, offsets) }"""
    grid = floats([[[np.nan, 0]]])
    feed = {"x": floats([[[1]]]), "grid": grid, "offsets": grid.reshape(1, 2, 1, 1)}
    assert np.isnan(tenon.run(tenon.model(graph), **feed)).all()


@pytest.mark.parametrize("place", range(3))
def test_regions_and_deformed_taps_read_all_four_neighbours(tenon, place):
    """Even those of weight 0, as in torchvision. The padding reads none."""
    graph = """main (float[1,1,3,3] x) => (aligned, deformed) {
        aligned = RoiAlign<output_height=3, output_width=3, sampling_ratio=1>(x, boxes, images)
        deformed = DeformConv<pads=[1,1,1,1]>(x, w, offsets) }"""
    weights = {"boxes": floats([0, 0, 3, 3]), "images": np.array([0]), "w": floats([[[1]]])}
    weights["offsets"] = np.zeros((1, 2, 5, 5), np.float32)
    x, expected = noise(1, 1, 3, 3), noise(1, 1, 3, 3)
    near = slice(max(place - 1, 0), place + 1)
    x[..., place, place] = expected[..., near, near] = np.nan
    aligned, deformed = tenon.run(tenon.model(graph, weights), x=x)
    assert_close(aligned, expected)
    assert_close(deformed, np.pad(expected, [(0, 0), (0, 0), (1, 1), (1, 1)]))


def test_regions_of_different_sizes(tenon):
    nodes = [
        "RoiAlign<output_height=2, output_width=3>(x, boxes, images)",
        'RoiAlign<mode="max", spatial_scale=0.5, output_width=2>(x, boxes, images)',
        "MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, rois)",
    ]
    rois = floats([1, 0, 0, 13, 9], [0, -5, -3, 3, 2], [1, 2, 2, 2, 2], [0, 20, 1, 25, 3])
    feed = {"x": noise(2, 3, 5, 7), "rois": rois, "boxes": rois[:, 1:].copy()}
    feed["images"] = rois[:, 0].astype(np.int64)
    inputs = "float[n,c,h,v] x, float[r,5] rois, float[r,4] boxes, int64[r] images"
    none = {name: array if name == "x" else array[:0] for name, array in feed.items()}
    compare(tenon, inputs, nodes, [feed, none])


def test_deformable_convolution(tenon):
    graph = """main (float[n,4,h,v] x, float[n,24,p,q] offsets, float[n,12,p,q] mask) => (y) {
        y = DeformConv<group=2, offset_group=2, pads=[1,0,1,1], strides=[2,1]>
            (x, w, offsets, b, mask) }"""
    model = tenon.model(graph, {"w": noise(6, 2, 3, 2), "b": noise(6)})
    feed = {"x": noise(2, 4, 5, 4), "offsets": noise(2, 24, 3, 4), "mask": noise(2, 12, 3, 4)}
    assert_close(tenon.run(model, **feed)[0], ReferenceEvaluator(str(model)).run(None, feed)[0])


def test_grouped_attention_from_an_empty_cache(tenon):
    inputs = """float[n,4,s,8] q, float[n,2,s,8] k, float[n,2,s,6] v,
        float[n,2,p,8] past_k, float[n,2,p,6] past_v"""
    graph = f"""main ({inputs}) => (y, all_k, all_v) {{
        y, all_k, all_v = Attention<is_causal=1>(q, k, v, , past_k, past_v) }}"""
    artifact = tenon.compile(tenon.model(graph, opset=23))
    q, k, v = noise(2, 4, 5, 8), noise(2, 2, 5, 8), noise(2, 2, 5, 6)
    powers = np.tril(np.exp(q @ k.repeat(2, axis=1).swapaxes(2, 3) / 8**0.5))
    expected = powers / powers.sum(-1, keepdims=True) @ v.repeat(2, axis=1)
    past_k, past_v = k[:, :, :0], v[:, :, :0]
    for step in np.s_[:, :, :3], np.s_[:, :, 3:4], np.s_[:, :, 4:]:
        feed = {"q": q[step], "k": k[step], "v": v[step], "past_k": past_k, "past_v": past_v}
        y, past_k, past_v = tenon.run(artifact, **feed)
        assert_close(y, expected[step])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("DepthToSpace<blocksize=3>(x)", "4 channels cannot be divided by 9"),
        ("GroupNormalization<num_groups=0>(x, s, s)", "'num_groups' is 0"),
        ("Resize(x, , s)", "a scale is -1"),
        ("Resize(x)", "either scales or sizes"),
        ("ConvTranspose<strides=[0,1]>(x, x)", "'strides' is 0"),
    ],
)
def test_refusals(tenon, node, message):
    graph = f"main (float[4,4,h,v] x) => (y) {{ y = {node} }}"
    model = tenon.model(graph, {"s": floats(1, 1, -1, 1)})
    assert message in tenon.refusal("compile", model, "-o", "refused.tenon")


def test_a_scale_of_one_that_arrives_at_run_time_leaves_its_axis_alone(tenon):
    shifted = 'coordinate_transformation_mode="tf_half_pixel_for_nn"'
    nodes = [
        f"Resize<{mode}, {shifted}>(x, roi, s)" for mode in ('mode="linear"', 'nearest_mode="ceil"')
    ]
    feeds = [{"x": noise(2, 4, 3, 5), "s": floats(1, 1, 2, width)} for width in (1, 2)]
    compare(tenon, "float[n,4,h,v] x, float[4] s", nodes, feeds, {"roi": floats()}, opset=11)
