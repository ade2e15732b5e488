"""The operators on strings, beyond ASCII and at the edges that the ONNX suite leaves out."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.support.one_node import OneNode
from tests.support.values import assert_as_onnx_runtime


def strings(*texts):
    return np.array(texts, dtype=object)


def matcher(tenon, patterns):
    """A model with an output for each pattern."""
    names = [f"y{k}" for k in range(len(patterns))]
    graph = helper.make_graph(
        [
            helper.make_node("RegexFullMatch", ["x"], [name], pattern=pattern)
            for name, pattern in zip(names, patterns, strict=True)
        ],
        "main",
        [helper.make_tensor_value_info("x", TensorProto.STRING, ["n"])],
        [helper.make_tensor_value_info(name, TensorProto.BOOL, ["n"]) for name in names],
    )
    path = tenon.folder / "matcher.onnx"
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)
    return path


def test_patterns_match_as_re2_does(tenon):
    patterns = [
        *(".", "..", "(?s).+", r"\W", r"[^a]", r"[]^-]+", r"[\d-z]*", "[é-😀]", r"\x{e9}|\101"),
        *("a|", "(?i)k|S", "(?i:[^k])", "a(?i)b|c", "a{2}", "a{,2}", "a{1,}?b??", "(?P<n>a|b)+"),
        *(r"a\b.*", r"a\Bb", r"a$\n", r"a\n^b", "[[:^alpha:][:upper:]]", r"\s", r"a\x00b", ""),
        *(r"(?m)a$\n^b", r"(\b\w ?)+", r"(?m)a\z\n", r"[^\x00-\x{10ffff}]"),
    ]
    texts = strings(
        *("", "a", "A", "aa", "ab", "aB", "C", "a{,2}", "é", "aé", "語", "😀", "😁", "\n", "\v"),
        *("a\n", "a\nb", "a\0b", "a b", "]^-", "1-z", "k", "K", "\u212a", "\u017f"),
    )
    assert_as_onnx_runtime(tenon, matcher(tenon, patterns), {"x": texts})


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(?i)\pL", "is not supported"),
        (r"\p{Elvish}", "an unknown Unicode class"),
        (r"\p{L", "an unknown Unicode class"),
        ("(?i)é", "beyond ASCII"),
        ("((a{99}){99}){99}", "so many"),
        (r"(a)\1", "malformed"),
        ("(?=a)", "look-ahead"),
        ("a**", "a repeat of"),
        ("[a", "unfinished"),
        ("a)", "closes nothing"),
    ],
)
def test_other_patterns_are_refused(tenon, pattern, message):
    assert message in tenon.refusal("compile", matcher(tenon, [pattern]), "-o", "m.tenon")


def test_made_strings_equal_constant_ones(tenon):
    model = tenon.model("""
        main (string[a, 1] x, string[b] y) => (string[a, b] z, bool[a, b] same, string[a, b] w) {
          word = Constant<value_string = "tenon">()
          z = StringConcat(x, y)
          same = Equal(z, word)
          w = Where(same, x, z)
        }""")
    x = strings("te", "", "tenon").reshape(3, 1)
    assert_as_onnx_runtime(tenon, model, {"x": x, "y": strings("non", "", "é" * 3000)})
    assert "verdict: agree" in tenon.call("check", model).stdout


def test_strings_are_compared_inside_a_branch(tenon, level):
    model = tenon.model("""
        main (string[n] x, string[n] y, bool c) => (bool[n] z) {
          twice = StringConcat(x, x)
          z = If(c) <then_branch = t () => (bool[n] a) { a = Constant<value = bool[0] {}>() },
                     else_branch = e () => (bool[n] b) { b = Equal(twice, y) }>
        }""")
    inputs = {"x": strings("a", "b"), "y": strings("aa", "b"), "c": np.array(False)}
    assert tenon.run(tenon.compile(model, level), **inputs)[0].tolist() == [True, False]


@pytest.mark.parametrize("attributes", ['delimiter = "--"', "maxsplit = 1", 'delimiter = ""'])
def test_splitting(tenon, attributes):
    model = tenon.model(f"""
        main (string[n] x) => (string[n, ?] y, int64[n] z) {{
          y, z = StringSplit<{attributes}>(x)
        }}""")
    x = strings("a--b---c--", " one  two three ", "  ", "--", "é")
    assert_as_onnx_runtime(tenon, model, {"x": x})


@pytest.mark.parametrize(("delimiter", "most"), [("", -1), ("", 1), (",", -1), (",", 0)])
def test_splitting_as_python_does(tenon, delimiter, most):
    spaces = [c for c in map(chr, range(0x4000)) if c.isspace()]
    x = strings("", ",", "a\u200bb,\u2010à", *(f"{c}a{c}{c}é{c}b" for c in spaces))
    node = OneNode(tenon, "StringSplit", [x], outputs=2, delimiter=delimiter, maxsplit=most)
    pieces = [row[:count].tolist() for row, count in zip(*node.run(x), strict=True)]
    assert pieces == [text.split(delimiter or None, most) for text in x]


def test_lower_case_is_pythons(tenon):
    x = strings("ΟΔΟΣ ΣΑΣ.", "Σ", "ΑΣ'Α", "Α\u0301Σ", "ΑΣ\u0301Α", "1Σ", "İZMİR")  # noqa: RUF001
    (y,) = OneNode(tenon, "StringNormalizer", [x], case_change_action="LOWER").run(x)
    assert y.tolist() == [text.lower() for text in x]


def test_unique_sorts_by_text(tenon):
    model = tenon.model("""
        main (string[n] x) => (string[?] y, int64[?] first) { y, first = Unique(x) }""")
    assert_as_onnx_runtime(tenon, model, {"x": strings("é", "b", "ab", "", "a", "b", "Z")})


def test_normalizing(tenon, level):
    model = tenon.model("""
        main (string[1, n] x) => (string[1, ?] y) {
          y = StringNormalizer<case_change_action = "UPPER", stopwords = ["Été", "a"]>(x)
        }""")
    artifact = tenon.compile(model, level)
    assert tenon.run(artifact, x=strings(["éTÉ", "да", "A", "a b"]))[0].tolist() == [["ДА", "A B"]]
    assert tenon.run(artifact, x=strings(["a"]))[0].tolist() == [[""]]


def test_casts(tenon):
    model = tenon.model("""
        main (float[n] x, int64[m] i) => (string[n] s, string[m] t, float[n] y, int64[m] j) {
          s = Cast<to = 8>(x)
          t = Cast<to = 8>(i)
          y = Cast<to = 1>(s)
          j = Cast<to = 7>(t)
        }""")
    x = np.float32([0.1, -0.0, 314.15926, 1e20, np.nan, np.inf, -np.inf])
    assert_as_onnx_runtime(tenon, model, {"x": x, "i": np.int64([0, -(2**63), 2**63 - 1])})
    model = tenon.model("main (string[n] x) => (int32[n] y) { y = Cast<to = 6>(x) }")
    assert tenon.run(model, x=strings("100.5", "-3"))[0].tolist() == [100, -3]
    assert "'12 monkeys' is not a number" in tenon.refusal("run", model, 'x=["12 monkeys"]')


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_counting_words(tenon, mode):
    model = tenon.model(f"""
        main (string[a, b] x) => (float[a, 4] y) {{
          y = TfIdfVectorizer<
            mode = "{mode}", min_gram_length = 1, max_gram_length = 3, max_skip_count = 2,
            pool_strings = ["b", "a", "a", "b", "b", "a", "b"], ngram_counts = [0, 2, 4],
            ngram_indexes = [2, 0, 3, 1], weights = [0.5, 2.0, 3.0, 4.0]>(x)
        }}""")
    words = np.random.default_rng(0).choice(strings("a", "b", "c"), (3, 11))
    assert_as_onnx_runtime(tenon, model, {"x": words}, {"x": words[:1, :1]})
