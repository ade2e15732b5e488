"""--shape, --const and --freeze-defaults."""

import numpy as np
import pytest

from tests.support.command import assert_close

JOIN = "main (float[n, 2] a, float[n, 2] b) => (y) { y = Concat<axis=0>(a, b) }"


def test_shape_unties(tenon):
    model = tenon.model(JOIN)
    a, b = np.float32([[1, 2]]), np.float32([[3, 4], [5, 6]])
    (y,) = tenon.run(tenon.compile(model, 3, "--shape", "b=?,2"), a=a, b=b)
    assert_close(y, np.concatenate([a, b]))


def test_shape_names_fixes_and_frees_axes(tenon):
    flags = ["--shape", "a=3, width", "--shape", "b=rows,width", "--dim", "rows=4"]
    assert "f32[7, width]" in tenon.call("opt", tenon.model(JOIN), *flags).stdout


def test_shape_gives_a_rank(tenon):
    model = tenon.model("main (float[] x) => (y) { y = Neg(x) }")
    assert "f32[a, b, c]" in tenon.call("opt", model, "--shape", "x=a,b,c").stdout
    x = np.float32([[1, 2]])
    assert_close(tenon.run(model, "--shape", "x=a,b", x=x)[0], -x)


def test_const_drops_the_other_branch_and_its_weights(tenon):
    w = np.arange(50_000, dtype=np.float32)
    model = tenon.model(
        """main (int64 rate, float[n] x) => (y) <int64 high = {16000}> {
            c = Equal(rate, high)
            y = If(c) <then_branch = g () => (t) { t = Neg(x) },
                       else_branch = g () => (e) { e = Add(x, w) }> }""",
        {"w": w},
    )
    x = np.float32([2])
    small = tenon.compile(model, 0, "--const", "rate=16000")
    assert small.stat().st_size < w.nbytes
    assert_close(tenon.run(small, x=x)[0], -x)
    np.save(tenon.folder / "low.npy", np.int64(8000))
    assert_close(tenon.run(model, "--const", "rate=low.npy", x=x)[0], x + w)
    assert "agree" in tenon.call("check", model, "--const", "rate=16000").stdout


def test_defaults_can_be_frozen_or_replaced(tenon):
    model = tenon.model(
        "main (float[n] x, float[1] w) => (y) { y = Mul(x, w) }", {"w": np.float32([3])}
    )
    x = np.float32([1, 2])
    frozen = tenon.compile(model, 3, "--freeze-defaults")
    assert_close(tenon.run(frozen, x=x)[0], 3 * x)
    assert "no input is called 'w'" in tenon.refusal("run", frozen, "x=[1]", "w=[2]")
    assert_close(tenon.run(model, "--freeze-defaults", "--const", "w=[5]", x=x)[0], 5 * x)
    assert "compiled already" in tenon.refusal("run", frozen, "--const", "x=[1]")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "c=1"], "no input is called 'c'; the model has 'a', 'b'"),
        (["--shape", "a=1"], "--shape gives rank 1, but the model takes rank 2"),
        (["--shape", "a=1,,2"], "--shape takes a number"),
        (["--shape", "a=-3,2"], "--shape takes a number"),
        (["--like", "c=1"], "--like: no input is called 'c'"),
        (["--like", "a=1"], "input 'a': the rank is 1, but the model takes rank 2"),
        (["--like", "a=1,3"], "input 'a': dimension 1 is 3, but must be 2"),
        (["--like", "a=n,2"], "--like takes a number"),
        (["--shape", "a"], "--shape takes INPUT=AXIS"),
        (["--shape", "a=1,2", "--const", "a=[[1,2]]"], "more than one"),
        (["--const", "a=[[1,2,3]]"], "dimension 1 is 3, but the model takes 2"),
        (["--const", "a=what"], "nor a literal"),
    ],
)
def test_bad_settings_are_refused(tenon, flags, message):
    assert message in tenon.refusal("opt", tenon.model(JOIN), *flags)
