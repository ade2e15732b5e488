"""Sequences and optionals whose lengths, shapes and positions are known only at run time."""

import numpy as np
import pytest

from tests.support.values import assert_as_onnx_runtime, assert_same_value, run_values


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + sum(shape)


def test_positions_at_run_time(tenon):
    model = tenon.model("""
        main (seq(float[n, n]) s, float[a, b] x, int64 at, int64 gone)
            => (seq(float[?, ?]) longer, seq(float[?, ?]) shorter, float[?, ?] y, int64 length) {
          longer = SequenceInsert(s, x, at)
          shorter = SequenceErase(longer, gone)
          y = SequenceAt(shorter, gone)
          length = SequenceLength(shorter)
        }""")
    s = [ramp(2, 3), ramp(0, 2), ramp(1, 4)]
    positions = (0, 0), (3, 2), (-1, -3), (-3, -1), (2, 1)
    cases = [
        {"s": s, "x": ramp(3, 1), "at": np.array(at), "gone": np.array(gone)}
        for at, gone in positions
    ]
    assert_as_onnx_runtime(tenon, model, *cases)
    message = tenon.refusal("run", model, "s=[[[1]]]", "x=[[2]]", "at=2", "gone=0")
    assert "position 2 is out of range for a sequence of length 1" in message
    message = tenon.refusal("run", model, "s=[[1]]", "x=[[2]]", "at=0", "gone=0")
    assert "has rank 1, but the model declares 2" in message


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_splitting_by_a_list_of_any_length(tenon, axis):
    model = tenon.model(f"""
        main (float[a, b, c] x, int64[n] lengths, int64 step)
            => (seq(float[?, ?, ?]) s, float[?, ?, ?] y, seq(float[?, ?, ?]) t) {{
          s = SplitToSequence<axis = {axis}>(x, lengths)
          y = ConcatFromSequence<axis = {axis}>(s)
          t = SplitToSequence<axis = {axis}>(x, step)
        }}""")
    cases = [
        {"x": ramp(5, 5, 5), "lengths": np.array(lengths), "step": np.array(step)}
        for lengths, step in (([5], 1), ([0, 2, 0, 0, 3, 0], 2), ([1, 3, 1], 7))
    ]
    assert_as_onnx_runtime(tenon, model, *cases)
    message = tenon.refusal("run", model, "x=[[[1]]]", "lengths=[2,-1]", "step=1")
    assert "2 of the lengths lie outside 0 to 1" in message


def test_slices_are_stacked_again(tenon):
    model = tenon.model("""
        main (float[a, b, c] x) => (seq(float[?, ?]) s, float[?, ?, ?] y, float[?, ?] z) {
          s = SplitToSequence<axis = 1, keepdims = 0>(x)
          y = ConcatFromSequence<axis = -1, new_axis = 1>(s)
          z = ConcatFromSequence<axis = 1>(s)
        }""")
    assert_as_onnx_runtime(tenon, model, {"x": ramp(2, 3, 4)}, {"x": ramp(1, 1, 2)})


def test_joining_checks_the_shapes(tenon):
    model = tenon.model("""
        main (seq(float[?, ?]) s) => (float[?, ?] y) { y = ConcatFromSequence<axis = 1>(s) }""")
    assert_as_onnx_runtime(tenon, model, {"s": [ramp(2, 3), ramp(2, 0), ramp(2, 1)]})
    assert "one shape but along the axis" in tenon.refusal("run", model, "s=[[[1]],[[1],[2]]]")
    assert "the sequence is empty" in tenon.refusal("run", model, "s=[]")


def test_elements_have_their_own_ranks(tenon):
    graph = """
        main (float[n] x, float y, int64 k) => (seq(float[]) s, float[?] z) {{
          first = Constant<value_int = 0>()
          s = SequenceConstruct(x, y)
          z = SequenceAt(s, {})
        }}"""
    model = tenon.model(graph.format("first"))
    inputs = {"x": ramp(3), "y": np.array(2, np.float32), "k": np.array(0)}
    outputs = run_values(tenon, model, model, inputs)
    assert_same_value(outputs, [[inputs["x"], inputs["y"]], inputs["x"]])
    model = tenon.model(graph.format("k"))
    artifact = tenon.compile(model)
    for k, name in enumerate("xy"):
        outputs = run_values(tenon, model, artifact, {**inputs, "k": np.array(k)})
        assert_same_value(outputs[1], inputs[name])


def test_a_loop_reads_what_it_appended(tenon):
    model = tenon.model("""
        main (float[n] x, int64 trips) => (float[?] y, seq(float[?]) doubled) {
          last = Constant<value_int = -1>()
          go = Constant<value = bool {1}>()
          start = SequenceConstruct(x)
          s = Loop(trips, go, start) <body = body (int64 i, bool c, seq(float[?]) old)
              => (bool d, seq(float[?]) new) {
            d = Identity(c)
            latest = SequenceAt(old, last)
            grown = Concat<axis = 0>(latest, x)
            new = SequenceInsert(old, grown)
          }>
          y = ConcatFromSequence<axis = 0>(s)
          doubled = SequenceMap(s) <body = twice (float[?] e) => (float[?] f) { f = Add(e, e) }>
        }""")
    cases = [{"x": ramp(n), "trips": np.array(trips)} for n, trips in ((2, 0), (3, 9), (0, 2))]
    assert_as_onnx_runtime(tenon, model, *cases)
    assert "verdict: agree" in tenon.call("check", model, "x=[1,2]", "trips=3").stdout


def test_optionals(tenon):
    model = tenon.model("""
        main (optional(float[2]) o) => (float[2] y, optional(float[2]) same) {
          same = Identity(o)
          has = OptionalHasElement(o)
          y = If(has) <
            then_branch = given () => (float[2] a) { a = OptionalGetElement(o) },
            else_branch = default () => (float[2] b) { b = Constant<value_floats = [7.0, 8.0]>() }>
        }""")
    assert_as_onnx_runtime(tenon, model, {"o": ramp(2)}, {"o": None})
    assert "must be 2" in tenon.refusal("run", model, "o=[1,2,3]")
    model = tenon.model("main (optional(float[n]) o) => (float[n] y) { y = OptionalGetElement(o) }")
    assert "the optional is empty" in tenon.refusal("run", model)


def test_a_sequence_is_no_tensor(tenon):
    model = tenon.model("main (seq(float[n]) s) => (float[n] y) { y = Relu(s) }")
    assert "'s' is a sequence of float32, but must be a tensor" in tenon.refusal("run", model)
