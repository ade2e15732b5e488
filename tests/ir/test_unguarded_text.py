"""Hand-written text that lacks a guard fails the run, and never reads outside a tensor."""

import numpy as np
import pytest

BRANCH = """%yes = const true : bool[]
  %z = if %yes, %x : f32[m] (%a: f32[n]) { return %a } else (%b: f32[n]) { return %b }"""
LOOP = """%trips = const 0 : i64[]
  %yes = const true : bool[]
  %z = loop %trips, %yes, %x : f32[m] (%i: i64[], %a: f32[n]) {
    %go = const true : bool[]
    return %go, %a
  }"""
KERNEL = """%z = fused %x : f32[m] (%a: f32[n]) {
    %b = reindex %a map=[#0] : f32[m]
    return %b
  }"""

# With x = 0..5: the nodes, the largest m that they allow, and the result there.
CASES = [
    ("%z = reindex %x map=[#0 + 2] : f32[m]", 4, [2, 3, 4, 5]),
    ("%z = reindex %x map=[n - 1 - 2*#0] : f32[m]", 3, [5, 3, 1]),
    ("%z = reindex %x map=[3*#0 / 2] : f32[m]", 4, [0, 1, 3, 4]),
    ("%z = reindex %x map=[2 + #0 - #1] : f32[2, m]", 3, [[2, 1, 0], [3, 2, 1]]),
    ("%z = reshape %x : f32[m, 2]", 3, [[0, 1], [2, 3], [4, 5]]),
    (BRANCH, 6, range(6)),
    (LOOP, 6, range(6)),
    (KERNEL, 6, range(6)),
]


@pytest.mark.parametrize("level", [0, 3])
@pytest.mark.parametrize(("nodes", "most", "expected"), CASES)
def test_a_missing_guard_is_supplied(tenon, nodes, most, expected, level):
    text = f"func @main(%x: f32[n], %y: f32[m]) {{\n  {nodes}\n  return %z\n}}"
    (tenon.folder / "m.tir").write_text(text)
    artifact, x = tenon.compile(tenon.folder / "m.tir", level), np.arange(6, dtype=np.float32)
    (z,) = tenon.run(artifact, x=x, y=np.zeros(most, np.float32))
    np.testing.assert_array_equal(z, expected)
    tenon.refusal("run", artifact, *tenon.arguments({"x": x, "y": np.zeros(most + 1, np.float32)}))


def test_an_empty_walk_needs_no_guard(tenon):
    text = (
        "func @main(%x: f32[n], %y: f32[m]) { %z = reindex %x map=[#0 + 9] : f32[m]\n return %z }"
    )
    (tenon.folder / "m.tir").write_text(text)
    assert tenon.call("run", "m.tir", "x=[1]", "y=[]").stdout == "output_0: float32[0] = []\n"
    assert "outside its tensor" in tenon.refusal("run", "m.tir", "x=[1]", "y=[1]")


def test_a_map_that_never_fits(tenon):
    text = "func @main(%x: f32[2]) { %z = reindex %x map=[#0] : f32[3]\n return %z }"
    (tenon.folder / "m.tir").write_text(text)
    assert "outside its tensor" in tenon.refusal("run", "m.tir", "x=[1,2]")
