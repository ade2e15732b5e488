"""Names that are false and ranks that only a run settles: one artifact, against ONNX Runtime."""

import json

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise


def ints(*values):
    return np.array(values, np.int64)


def squeezed(axis, source="x", result="y"):
    """PyTorch's squeeze(axis) of a symbolic dimension."""
    return f"""
        {result}_axis = Constant<value_ints=[{axis}]>() {result}_one = Constant<value_ints=[1]>()
        {result}_shape = Shape({source}) {result}_size = Gather({result}_shape, {result}_axis)
        {result}_is = Equal({result}_size, {result}_one)
        {result} = If({result}_is) <
            then_branch = t () => (a) {{ a = Squeeze({source}, {result}_axis) }},
            else_branch = e () => (b) {{ b = Identity({source}) }}>"""


# A graph, and its runs. A tuple is the shape of an input of noise.
MODELS = {
    "a name that broadcasts": (
        "(float[unk,unk] a, float[unk,unk] b) => (y) { y = Add(a, b) }",
        [(3, 3), (3, 3)],
        [(2, 5), (2, 5)],
        [(4, 1), (1, 6)],
    ),
    "a name that no size could satisfy": (
        """(float[n] a, float[n] b) => (y) <float[1] more = {1}> {
            c = Concat<axis=0>(a, more) u = Constant<value_ints=[0]>()
            rows = Unsqueeze(c, u) y = MatMul(rows, b) }""",
        [(3,), (4,)],
    ),
    "scalars as vectors": (
        "(float[n] x, float a, float b) => (y, z) { y = Mul(x, a) z = Add(a, b) }",
        [(3,), (), ()],
        [(3,), (1,), (1,)],
        [(3,), (), (1,)],
    ),
    "a false name beside a scalar as a vector": (
        "(float[n,n] x, float a) => (y) { y = Mul(x, a) }",
        [(2, 3), (1,)],
    ),
    "a position as a vector": (
        "(float[n,2] x, int64 i) => (y) { y = Gather(x, i) }",
        [(3, 2), np.int64(1)],
        [(3, 2), ints(1)],
    ),
    "empty parts": (
        "(float[a,b] x, float[c,d] y, float[e,f] z) => (all) { all = Concat<axis=1>(x, y, z) }",
        [(2, 1), (2, 2), (2, 3)],
        [(7, 0), (2, 2), (2, 3)],
        [(2, 1), (0, 0), (5, 0)],
    ),
    "a computed zero": (
        """(float[a,b] x, float[n] z) => (y) <int64[1] rest = {-1}> {
            n = Shape(z) shape = Concat<axis=0>(n, rest) y = Reshape(x, shape) }""",
        [(2, 6), (3,)],
        [(2, 6), (0,)],
    ),
    "squeeze of every axis": (
        "(float[a,b,c] x) => (y) { s = Squeeze(x) y = Exp(s) }",
        *([shape] for shape in [(2, 3, 4), (1, 3, 4), (2, 1, 1), (1, 1, 1), (0, 1, 2)]),
    ),
    "squeeze of what the data sizes": (
        """(float[n] x) => (y, z) <float zero = {0}> {
            is = Greater(x, zero) places = NonZero(is) y = Squeeze(places) z = Gather(x, y) }""",
        *([np.float32(x)] for x in [[1, -1, 2], [-1, 3, -2], [-1, -1]]),
    ),
    "two squeezes by If": (
        f"(float[a,b,c] x) => (y) {{ {squeezed(2, 'x', 's')} {squeezed(0, 's', 'y')} }}",
        *([shape] for shape in [(2, 3, 4), (1, 3, 4), (2, 3, 1), (1, 1, 1)]),
    ),
    "a rank that the data picks": (
        """(float[n] x, bool folds) => (y) <int64[2] rows = {2, 3}> { y = If(folds) <
            then_branch = t () => (a) { a = Reshape(x, rows) },
            else_branch = e () => (b) { b = Neg(x) }> }""",
        [(6,), np.bool_(True)],
        [(5,), np.bool_(False)],
    ),
    "a loop that may make no trip": (
        """(float[n] x, int64 trips) => (y) <float zero = {0}> { y = Loop(trips, , zero) <
            body = b (int64 i, bool on, float[] sum) => (bool go, more) {
                go = Identity(on) more = Add(sum, x) }> }""",
        [(3,), np.int64(2)],
        [(3,), np.int64(0)],
    ),
    "any rank": (
        "(float[] a, float[] b) => (y) { y = Sub(a, b) }",
        *([shape, shape] for shape in [(), (3,), (2, 3), (2, 1, 2, 3), (2, 1, 2, 1, 3)]),
        [(4, 2, 3), (3,)],
    ),
    "ranks that the operators settle": (
        """(float[] x, float[] w, float[] m) => (y) {
            r = Relu(x) c = Conv<kernel_shape=[2,2]>(r, w) f = Flatten(c) y = Gemm(f, m) }""",
        [(2, 3, 4, 4), (2, 3, 2, 2), (18, 5)],
    ),
    "any number of axes": (
        "(float[a,b,c] x, int64[k] axes) => (y) { y = ReduceMax<keepdims=0>(x, axes) }",
        *([(2, 3, 4), axes] for axes in [ints(1), ints(-1, 0), ints(2, 0, 1), ints()]),
    ),
    "any number of new axes": (
        "(float[n] x, int64[k] axes) => (y) { y = Unsqueeze(x, axes) }",
        *([(3,), axes] for axes in [ints(1), ints(0, 2, 3)]),
    ),
    "a shape of any length": (
        "(float[n] x, int64[k] shape) => (y) { y = Reshape(x, shape) }",
        *([(12,), shape] for shape in [ints(-1), ints(3, 4), ints(2, -1, 1, 3)]),
    ),
    "any number of slices": (
        "(float[a,b] x, int64[i] from, int64[j] to, int64[k] axes) => (y) "
        "{ y = Slice(x, from, to, axes) }",
        [(4, 5), ints(1), ints(3), ints(1)],
        [(4, 5), ints(1, 2), ints(3, 9), ints(1, 0)],
    ),
    "coordinates of any length": (
        "(float[a,b,c] x, int64[n,k] places) => (y) { y = GatherND(x, places) }",
        [(2, 3, 4), ints([1], [0])],
        [(2, 3, 4), ints([1, 2, 3])],
    ),
}


def feed_of(peer, run):
    values = (noise(*x, seed=k) if isinstance(x, tuple) else x for k, x in enumerate(run))
    return {port.name: np.asarray(x) for port, x in zip(peer.get_inputs(), values, strict=True)}


def assert_agrees(tenon, model, runs, subject):
    peer = onnxruntime.InferenceSession(model)
    for run in runs:
        feed = feed_of(peer, run)
        for actual, expected in zip(tenon.run(subject, **feed), peer.run(None, feed), strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("name", MODELS)
def test_one_artifact(tenon, name):
    graph, *runs = MODELS[name]
    model = tenon.model(f"main {graph}")
    assert_agrees(tenon, model, runs, tenon.compile(model))


@pytest.mark.parametrize(
    "flags",
    [["--checked"], ["--target", "x86-64-v2,native,aarch64"], ["--dim", "n=0..9"]],
    ids=lambda flags: flags[0],
)
def test_with_other_options(tenon, flags):
    graph, *runs = MODELS["squeeze of what the data sizes"]
    model = tenon.model(f"main {graph}")
    assert_agrees(tenon, model, runs, tenon.compile(model, 2, *flags))


def large(tenon, inputs, nodes, length=1000):
    """A model that is not worth a program for every use of its names. `nodes` give `v0`."""
    chain = " ".join(f"v{k + 1} = Identity(v{k})" for k in range(length))
    return tenon.model(f"main ({inputs}) => (v{length}) {{ {nodes} {chain} }}")


def test_a_large_model_takes_false_names_that_nothing_relates(tenon):
    model = large(
        tenon,
        "float[unk,unk,4] q, float[unk,unk,4] k, float[unk,unk] mask",
        """t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) one = Constant<value_ints=[1]>()
           m = Unsqueeze(mask, one) v0 = Add(s, m)""",
    )
    runs = [(2, 3, 4), (2, 3, 4), (2, 3)], [(2, 3, 4), (2, 5, 4), (2, 5)]
    assert_agrees(tenon, model, runs, tenon.compile(model))


def test_a_small_model_has_a_last_resort(tenon):
    model = large(tenon, "float[n] a, float[n] b", "v0 = Add(a, b)", length=50)
    assert_agrees(tenon, model, [[(3,), (1,)]], tenon.compile(model))


def test_what_has_the_onnx_file_compiles_the_rest(tenon):
    model = large(tenon, "float[n] a, float[n] b", "v0 = Add(a, b)")
    artifact, runs = tenon.compile(model), [[(3,), (1,)]]
    assert "specializations" not in json.loads(tenon.call("inspect", artifact, "--json").stdout)
    message = tenon.refusal("run", artifact, "a=[1,2,3]", "b=[1]")
    assert "dimension 0 is 1, but 'n' is 3 from input 'a'" in message
    assert "--like" in message
    assert_agrees(tenon, model, runs, model)
    assert_agrees(tenon, model, runs, tenon.compile(model, 3, "--like", "a=5", "--like", "b=1"))

    any_rank = tenon.model("main (float[] x) => (y) { y = Neg(x) }")
    assert_agrees(tenon, any_rank, [[(1, 2, 1, 2, 1, 2, 1, 2)]], any_rank)


@pytest.mark.parametrize("size", ["small", "large"])
def test_a_real_mismatch_names_the_inputs_and_the_node(tenon, size):
    if size == "large":
        subject = large(tenon, "float[n] a, float[n] b", "v0 = Add(a, b)")
    else:
        subject = tenon.compile(
            tenon.model("main (float[n] a, float[n] b) => (v0) {v0 = Add(a,b)}")
        )
    assert tenon.refusal("run", subject, "a=[1,2,3]", "b=[1,2]").endswith(
        "input 'b': dimension 0 is 2, but 'n' is 3 from input 'a'; "
        "node 'v0' (Add): sizes 3 and 2 do not broadcast\n"
    )


def test_a_fault_of_the_right_program_is_the_one_reported(tenon):
    model = tenon.model("main (float[n,3] x, int64[1] i) => (y) { s = Squeeze(x) y = Gather(s,i) }")
    message = tenon.refusal("run", tenon.compile(model), "x=[[1,2,3]]", "i=[7]")
    assert "(Gather)" in message
    assert "Squeeze" not in message


def test_the_names_that_a_user_gives_are_demands(tenon):
    model = tenon.model("main (float[n] a, float[n] b) => (y) { y = Add(a, b) }")
    message = tenon.refusal("run", model, "--shape", "a=m", "--shape", "b=m", "a=[1,2]", "b=[1]")
    assert "dimension 0 is 1, but 'm' is 2" in message


def test_caches_grow_under_any_program(tenon):
    model = tenon.model(
        """main (float[batch,n,2] x, float[batch,n,2] past) => (y, present) {
            present = Concat<axis=1>(past, x) y = Squeeze(present) }"""
    )
    runs = [(2, 2, 2), (2, 2, 2)], [(2, 1, 2), (2, 3, 2)], [(1, 1, 2), (1, 3, 2)]
    assert_agrees(tenon, model, runs, tenon.compile(model, 3, "--cache", "past=present"))


def test_padding_is_zeroed_under_any_program(tenon):
    model = tenon.model("main (float[b,t,2] x, int64[b,t] mask) => (y) { y = Squeeze(x) }")
    artifact = tenon.compile(model, 3, "--padding", "mask")
    for mask in ints([1, 1, 0]), ints([1, 0, 0], [1, 1, 1]):
        x = noise(*mask.shape, 2)
        expected = np.where(mask[..., None], x, 0).squeeze()
        assert_close(tenon.run(artifact, x=x, mask=mask)[0], expected)


def test_check_and_inspect(tenon):
    model = tenon.model("main (float[n,3] x) => (y) { s = Squeeze(x) y = Softmax<axis=0>(s) }")
    assert tenon.call("check", model, "x=[[1,2,3]]").stdout.endswith("agree\n")
    for subject in model, tenon.compile(model):
        assert "and 1 more specialization," in tenon.call("inspect", subject).stdout
