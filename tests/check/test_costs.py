"""check stays within its budget where data decides how much a model computes."""

import json


def test_sizes_from_data_are_bounded(tenon):
    """Most generated speeds ask for gigabytes, as they do of a voice."""
    model = tenon.model("""g(float[n] x, float[1] speed) => (float y) <float base = {1000},
        int64[1] one = {1}> {
        count = Pow(base, speed) steps = Cast<to = 7>(count)
        shape = Concat<axis = 0>(steps, steps, one)
        all = Expand(x, shape) waves = Sin(all) y = ReduceMax<keepdims = 0>(waves) }""")
    report = json.loads(tenon.call("check", model, "--json").stdout)
    assert report["verdict"] == "agree"
    assert report["judged"] >= 3
