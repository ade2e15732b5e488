"""Many patterns, numbers and keys, against Python's own."""

import itertools
import re

import numpy as np
import pytest

from tests.frontend.test_strings import matcher, strings
from tests.support.command import assert_close
from tests.support.one_node import OneNode
from tests.support.runtime import Session


def random_pattern(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", ".", "[^a]", "é", r"\b", "^", r"\n", r"\w", ""])
    parts = [random_pattern(rng, depth - 1) for _ in range(2)]
    repeat = rng.choice(["", "*", "+", "?", "{2}", "{0}", "{0,2}", "{1,3}", "{2,}"])
    return f"(?:{rng.choice(['', '|']).join(parts)}){repeat}"


def test_patterns(tenon):
    rng = np.random.default_rng(0)
    patterns = [rng.choice(["", "(?m)"]) + random_pattern(rng, 1 + k % 2) for k in range(150)]
    texts = ["".join(x) for size in range(5) for x in itertools.product("abé\n", repeat=size)]
    with Session(tenon.compile(matcher(tenon, patterns))) as session:
        for pattern, y in zip(patterns, session.run({"x": strings(*texts)}), strict=True):
            assert y.tolist() == [bool(re.fullmatch(pattern, x, re.ASCII)) for x in texts], pattern


def test_a_pattern_with_more_states_than_are_kept(tenon):
    texts = ["".join(x) for x in np.random.default_rng(0).choice(["a", "b"], (100, 300))]
    (y,) = tenon.run(matcher(tenon, ["[ab]*a[ab]{20}"]), x=strings(*texts))
    assert y.tolist() == [x[-21] == "a" for x in texts]


@pytest.mark.parametrize("most", [-1, 0, 3, 20])
def test_splitting_long_texts(tenon, most):
    rng = np.random.default_rng(0)
    parts = [" ", "\t", "\x1c", "\u3000", "\x85", "é", "\u2010", "\0a", "!", "word", "x" * 70]
    x = strings(*("".join(parts[k] for k in rng.integers(11, size=n % 60)) for n in range(900)))
    node = OneNode(tenon, "StringSplit", [x], outputs=2, maxsplit=most)
    pieces = [row[:count].tolist() for row, count in zip(*node.run(x), strict=True)]
    assert pieces == [text.rstrip().split(None, most) for text in x]


def test_integers_are_spelled(tenon):
    x = np.uint64([10**power + step for power in range(20) for step in (-1, 0, 7)] + [2**64 - 1])
    for numbers in x, -x.astype(np.int64):
        (y,) = OneNode(tenon, "Cast", [numbers], to=8).run(numbers)
        assert y.tolist() == list(map(str, numbers))


def test_numbers_are_spelled_and_read_as_c_does(tenon):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(3000) * 10.0 ** rng.integers(-6, 10, 3000)
    edges = np.outer([1, 0.999999995, 0.99999999499, 1.00000005], 10.0 ** np.arange(-5, 10))
    x = np.concatenate([x, x.round(2), np.arange(3000) / 1024, edges.ravel(), [-0.0, 12345678.5]])
    (words,) = OneNode(tenon, "Cast", [x], to=8).run(x)
    assert words.tolist() == [f"{number:.8g}" for number in x]
    words = strings(*words, *(f"{number:.9f}" for number in x), "5.", "-.5", "007", "9" * 16)
    (y,) = OneNode(tenon, "Cast", [words], to=11).run(words)
    assert y.tobytes() == np.float64([float(word) for word in words]).tobytes()
    node = OneNode(tenon, "Cast", [words], to=13)
    for word in ".", "-", "1.2.3", "-1":
        assert "is not a number" in node.refusal(strings(word))


def test_keys_that_lie_far_apart(tenon):
    rng = np.random.default_rng(0)
    for keys in [2**63 - 1, -(2**63)], np.arange(999) << 40, rng.integers(-(2**62), 2**62, 4096):
        x = np.concatenate([keys, np.int64(keys) + 1, [0, -1]])
        values = range(len(keys))
        node = OneNode(
            tenon, "LabelEncoder", [x], ml_opset=2, keys_int64s=keys, values_int64s=values
        )
        places = dict(zip(np.int64(keys).tolist(), values, strict=True))
        assert_close(node.run(x)[0], np.int64([places.get(key, -1) for key in x.tolist()]))


def test_counts_go_past_what_float32_counts_by_ones(tenon):
    x = np.zeros(6000, np.int64)
    lengths = {"min_gram_length": 2, "max_gram_length": 2, "max_skip_count": 6000}
    pool = {"pool_int64s": [0, 0], "ngram_counts": [0, 0], "ngram_indexes": [0]}
    node = OneNode(tenon, "TfIdfVectorizer", [x], mode="TF", **lengths, **pool)
    assert node.run(x)[0].tolist() == [6000 * 5999 / 2]
