"""Trees of every form, against following each row's way in Python."""

import operator

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support.command import assert_close
from tests.support.one_node import OneNode

TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MEMBER = len(TESTS)
FEATURES = 5
# 0.1 and 1e300 are no float32, and lie between two of the others once those are rounded.
VALUES = [0.0, -0.0, 1e-45, -1e-45, 0.1, np.float32(0.1), np.nextafter(np.float32(0.1), 0), 1e300]
VALUES = np.float64([*VALUES, np.inf, -np.inf, 3.4028234663852886e38, -1e300, *range(-4, 5)])


class Forest:
    def __init__(self, sizes, modes, shares):
        self.rng = np.random.default_rng(0)
        self.modes, self.shares, self.branches, self.leaves = modes, shares, [], []
        self.roots = [self.grow(size)[0] for size in sizes]

    def grow(self, size):
        """A position, and whether it is a leaf's. Half the splits are as uneven as can be."""
        rng = self.rng
        if size == 0:
            if self.shares and self.branches and rng.random() < 0.1:
                return rng.integers(len(self.branches)), False
            self.leaves.append((rng.integers(3), rng.integers(-9, 10) / 4))
            return len(self.leaves) - 1, True
        left = rng.integers(size) if rng.random() < 0.5 else 0
        links = self.grow(left), self.grow(size - 1 - left)
        mode = rng.choice(self.modes)
        values = rng.choice(VALUES, rng.integers(1, 9) if mode == MEMBER else 1)
        self.branches.append((mode, rng.integers(FEATURES), values, rng.integers(2), *links))
        return len(self.branches) - 1, False

    def attributes(self):
        modes, features, values, missing, true, false = zip(*self.branches, strict=True)
        sets = [[*v, np.nan] for mode, v in zip(modes, values, strict=True) if mode == MEMBER]
        tensors = {
            "nodes_modes": np.uint8(modes),
            "nodes_splits": np.float64([v[0] for v in values]),
            "leaf_weights": np.float64([weight for _, weight in self.leaves]),
            "membership_values": np.concatenate([*sets, [np.nan]]),
        }
        return {name: numpy_helper.from_array(x) for name, x in tensors.items()} | {
            "n_targets": 3,
            "tree_roots": self.roots,
            "nodes_featureids": features,
            "nodes_missing_value_tracks_true": missing,
            "nodes_truenodeids": [k for k, _ in true],
            "nodes_trueleafs": [int(is_leaf) for _, is_leaf in true],
            "nodes_falsenodeids": [k for k, _ in false],
            "nodes_falseleafs": [int(is_leaf) for _, is_leaf in false],
            "leaf_targetids": [target for target, _ in self.leaves],
        }

    def predict(self, row, tally):
        votes = [[], [], []]
        for position in self.roots:
            is_leaf = False
            while not is_leaf:
                mode, feature, values, missing, true, false = self.branches[position]
                x = row[feature]
                passes = x in values if mode == MEMBER else TESTS[mode](x, values[0])
                position, is_leaf = true if passes or (missing and x != x) else false
            votes[self.leaves[position][0]].append(self.leaves[position][1])
        return [tally(weights or [0]) for weights in votes]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("modes", "shares", "aggregate", "tally"),
    [(range(4), False, 1, sum), (range(7), False, 2, min), (range(7), True, 1, sum)],
)
def test_every_row_reaches_its_leaves(tenon, runner, dtype, modes, shares, aggregate, tally):
    forest = Forest([1, 2, 5, 9, 30, 30, 63, 200, 700, 3, 17], modes, shares)
    with np.errstate(over="ignore"):
        x = forest.rng.choice([*VALUES, np.nan, 0.5], (263, FEATURES)).astype(dtype)
    options = forest.attributes() | {"aggregate_function": aggregate}
    run = runner(OneNode(tenon, "TreeEnsemble", [x], ml_opset=5, **options).path)
    expected = np.array([forest.predict(row, tally) for row in x.tolist()], dtype)
    for rows in 0, 1, 11, 13, 64, 100, 263:
        assert_close(run(x[:rows])[0], expected[:rows], 0, 0)
