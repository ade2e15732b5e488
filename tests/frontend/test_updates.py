"""What a loop updates or extends: right against ONNX Runtime, and in place where that is safe."""

import numpy as np
import pytest

from tests.frontend.test_control import agree, noise
from tests.support.values import assert_as_onnx_runtime

CONSTANTS = """<int64[2] one_by_one = {1, 1}, int64[1] first = {0}, int64[1] final = {-1},
    int64 two = {2}, int64 zero = {0}, int64[1] far = {1000}, int64[1] second = {1}>"""
UPDATE = "at = Reshape(i, one_by_one) {to} = ScatterND({of}, at, {row})"
IS_EVEN = "rest = Mod(i, two) even = Equal(rest, zero)"


def update(to="next", of="last", row="u"):
    return UPDATE.format(to=to, of=of, row=row)


def on_even_trips(then, otherwise="e = Identity(last)"):
    return f"""{IS_EVEN} next = If(even) <then_branch = g () => (t) {{ {then} }},
        else_branch = g () => (e) {{ {otherwise} }}>"""


def twice(step):
    return f"""next = Loop(two, , last) <body = g (int64 j, bool on, float[?, ?] old)
        => (bool again, new) {{ again = Identity(on) {step} }}>"""


def total_of(value):
    return f"seen = ReduceSum<keepdims=0>({value})"


# What makes `next` from `last`, and perhaps a scalar `seen`.
IN_PLACE = {
    "rows": update(),
    "added rows": 'at = Reshape(i, one_by_one) next = ScatterND<reduction="add">(last, at, u)',
    "elements": "size = Shape(u) at = Expand(i, size) next = ScatterElements(last, at, u)",
    "columns": f"""turned = Transpose(last) row = Transpose(v) {update("new", "turned", "row")}
        next = Transpose(new)""",
    "two updates": f"{update('half')} other = Neg(at) next = ScatterND(half, other, u)",
    "from the row before": f"""back = Sub(i, second) old = Gather(last, back) row = Add(old, u)
        {update(row="row")}""",
    "read after": f"{update()} old = Gather(last, i) {total_of('old')}",
    "old and new": f"""{update()} new = Gather(next, i) old = Gather(last, i)
        change = Sub(new, old) {total_of("change")}""",
    "in a branch": on_even_trips(update("t")),
    "in an inner loop": twice(
        'at = Reshape(j, one_by_one) new = ScatterND<reduction="add">(old, at, u)'
    ),
    "below": "next = Concat<axis=0>(last, u)",
    "above": "row = Cast<to=1>(i) more = Add(u, row) next = Concat<axis=0>(more, last)",
    "left and right": "more = Neg(v) next = Concat<axis=1>(v, last, more)",
    "from the last column": """old = Gather<axis=1>(last, final) more = Add(old, v)
        next = Concat<axis=1>(last, more)""",
    "extended, then read": f"""next = Concat<axis=1>(v, last)
        old = Slice(last, final, far, second) {total_of("old")}""",
    "extended, then updated": """longer = Concat<axis=1>(last, v) size = Shape(v)
        at = Expand(i, size) next = ScatterElements<axis=1, reduction="mul">(longer, at, v)""",
    "either end by turns": on_even_trips(
        "t = Concat<axis=1>(last, v)", "e = Concat<axis=1>(v, last)"
    ),
    "extended in an inner loop": twice("new = Concat<axis=1>(v, old)"),
}
COPIED = {
    "both versions whole": f"{update()} change = Sub(next, last) {total_of('change')}",
    "two axes": """column = Gather<axis=1>(last, first) wider = Concat<axis=1>(last, column)
        row = Gather(wider, final) next = Concat<axis=0>(wider, row)""",
    "itself": "next = Concat<axis=1>(last, last)",
    "changed in one branch": on_even_trips(update("t"), "e = Neg(last)"),
}


@pytest.mark.parametrize("name", [*IN_PLACE, *COPIED])
def test_carried_tensors(tenon, name):
    step = (IN_PLACE | COPIED)[name]
    if "seen" not in step:
        step += " seen = Cast<to=1>(i)"
    model = tenon.model(
        f"""main (float[n, m] x, float[1, m] u, float[n, 1] v, int64 trips)
            => (float[?, ?] y, float[?] all, float[n, m] unchanged) {CONSTANTS} {{
          y, all = Loop(trips, , x) <body = g (int64 i, bool go, float[?, ?] last)
              => (bool more_trips, next, float seen) {{ more_trips = Identity(go) {step} }}>
          unchanged = Neg(x) }}"""
    )
    feeds = [
        {"x": noise(n, m), "u": noise(1, m), "v": noise(n, 1), "trips": trips}
        for n, m, trips in ((3, 4, 3), (12, 70, 9), (5, 2, 0), (2, 2, 1))
    ]
    agree(tenon, model, feeds)
    swaps = "swap" in tenon.call("compile", model, "--emit", "bytecode").stdout
    assert swaps == (name in COPIED)


def test_scan_extends_its_state(tenon):
    model = tenon.model(
        """main (float[b, 1, 3] start, float[n, b, 1, 3] x) => (float[?, ?, ?] y) {
          y = Scan(start, x) <num_scan_inputs = 1, body = g (last, row) => (next) {
              next = Concat<axis=1>(row, last) }> }"""
    )
    start, x = noise(2, 1, 3), noise(40, 2, 1, 3)
    (y,) = tenon.run(model, start=start, x=x)
    np.testing.assert_array_equal(y, np.concatenate([*x[::-1], start], axis=1))
    assert "swap" not in tenon.call("compile", model, "--emit", "bytecode").stdout


def test_a_run_of_scatters_needs_one_buffer(tenon):
    model = tenon.model(
        """main (float[n, 8] x, int64[1, 1] at, float[1, 8] u) => (float[n, 8] y, float[1, 8] old)
            <int64[1, 1] start = {0}, int64[1] first = {0}> {
          a = ScatterND(x, at, u)
          b = ScatterND<reduction="add">(a, start, u)
          old = Gather(a, first)
          y = ScatterND<reduction="mul">(b, at, old) }"""
    )
    agree(tenon, model, [{"x": noise(5, 8), "at": [[at]], "u": noise(1, 8)} for at in (0, 3)])
    assert tenon.call("compile", model, "--emit", "bytecode").stdout.count("reserve") == 2


@pytest.mark.parametrize("also", ["", "at the back", "in the middle"])
def test_inserting_in_front_of_a_sequence(tenon, also):
    more = {
        "": "next = Identity(longer)",
        "at the back": "next = SequenceInsert(longer, x)",
        "in the middle": "one = Constant<value_int=1>() next = SequenceInsert(longer, x, one)",
    }[also]
    model = tenon.model(
        f"""main (seq(float[?]) s, float[n] x, int64 trips)
            => (seq(float[?]) y, float[?] joined, float[?] sums) {CONSTANTS} {{
          y, sums = Loop(trips, , s) <body = g (int64 i, bool go, seq(float[?]) last)
              => (bool on, seq(float[?]) next, float seen) {{
            on = Identity(go) end = Add(i, second) part = Slice(x, first, end)
            longer = SequenceInsert(last, part, zero) {more}
            element = SequenceAt(next, i) {total_of("element")} }}>
          joined = ConcatFromSequence<axis=0>(y) }}"""
    )
    cases = [
        {"s": s, "x": noise(6), "trips": np.array(trips)}
        for s, trips in (([noise(2), noise(0)], 9), ([noise(3)], 1), ([], 4))
    ]
    assert_as_onnx_runtime(tenon, model, *cases)
    swaps = "swap" in tenon.call("compile", model, "--emit", "bytecode").stdout
    assert swaps == (also == "in the middle")
