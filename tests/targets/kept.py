"""Artifacts of format version 1, which every later runtime must run.

    python -m tests.targets.kept

writes those that are missing. One that a release has kept is never written anew.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support import cached_models
from tests.support.command import Tenon
from tests.targets.toolchains import TARGETS

FOLDER = Path(__file__).parent / "format_1"

# Kernels, weights, a default, a builtin, a size from data, a branch and a loop, in fixed memory.
MODEL = """
<ir_version: 10, opset_import: ["": 21], metadata_props: ["purpose": "kept"]>
kept (float[n, 8] x, bool negate, float scale)
    => (float[n, 20] y, int64[2, m] places, float[3, n, 8] powers)
<float scale = {0.5}, float zero = {0}, int64 trips = {3}> {
    product = MatMul(x, weights)
    scaled = Mul(product, scale)
    y = If(negate) <
        then_branch = negated () => (float[n, 20] a) { a = Neg(scaled) },
        else_branch = normalized () => (float[n, 20] b) { b = Softmax(scaled) }
    >
    positive = Greater(x, zero)
    places = NonZero(positive)
    last, powers = Loop(trips, "", x) <
        body = step (int64 i, bool go, float[n, 8] v) => (bool on, float[n, 8] w, float[n, 8] s) {
            on = Identity(go)
            w = Mul(v, x)
            s = Identity(v)
        }
    >
}
"""


# All else that the runtime must go on understanding: the other builtins with their tables, string
# constants, a sequence, a cache in panels, a custom function and a lower level's program.
SERVICES = """
<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
services (float[2, 2] x, string[3] words, seq(float[n, m]) list, float[1, 3, 4] boxes,
          float[1, 1, 3] scores, float[2, past] past_keys)
    => (top, places, taken, determinant, spectrum, votes, odds, joined, pieces, counts, upper,
        spelled, parsed, matches, grams, distinct, second, present_keys, product, copied)
<int64[1] one = {1}, int64[1] three = {3}, float[1] overlap = {0.5}, int64[1] two = {2},
 string suffix = {"!"}, int64 index = {1}> {
    top, places = TopK(x, one)
    taken = NonMaxSuppression(boxes, scores, three, overlap)
    determinant = Det(x)
    signal = Unsqueeze(past_keys, two)
    spectrum = DFT(signal)
    votes = ai.onnx.ml.TreeEnsembleRegressor <
        n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
        nodes_featureids = [1, 0, 0], nodes_values = [2.5, 0.0, 0.0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
        target_ids = [0, 0], target_weights = [7.0, 9.0]
    > (x)
    label, odds = ai.onnx.ml.SVMClassifier <
        classlabels_ints = [0, 1, 2], vectors_per_class = [1, 1, 1], kernel_type = "LINEAR",
        kernel_params = [1.0, 0.0, 1.0], support_vectors = [0.1, 0.2, -0.3, 0.1, 0.2, -0.2],
        coefficients = [1.0, -1.0, -1.0, 1.0, 1.0, -1.0], rho = [0.1, 0.2, 0.3],
        prob_a = [-1.0, -1.0, -1.0], prob_b = [0.0, 0.1, 0.2]
    > (x)
    joined = StringConcat(words, suffix)
    pieces, counts = StringSplit <delimiter = " "> (words)
    upper = StringNormalizer <case_change_action = "UPPER", locale = "C.UTF-8"> (words)
    spelled = Cast <to = 8> (places)
    parsed = Cast <to = 1> (spelled)
    matches = RegexFullMatch <pattern = "b.*"> (words)
    grams = TfIdfVectorizer <
        mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 0,
        ngram_counts = [0, 1], ngram_indexes = [0, 1], pool_strings = ["b c", "a", "b c"]
    > (words)
    distinct = Unique(words)
    second = SequenceAt(list, index)
    present_keys = Concat <axis = 1> (past_keys, x)
    product = MatMul(x, present_keys)
    copied = Identity(x)
}
"""
# One for each release that called other builtins for it.
SERVICE_FILES = "services", "services_2"
# The builtins behind ONNX Runtime's own operators.
CONTRIBUTED = """
<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
contributed (float[2, 2] x, string[3] words)
    => (inverse, path, tokens, hashes, distinct, places, counts)
<int64[1] any = {-1}> {
    inverse = com.microsoft.Inverse(x)
    path = com.microsoft.DynamicTimeWarping(x)
    tokens = com.microsoft.Tokenizer <
        mark = 0, mincharnum = 2, pad_value = "#", separators = [" ", ",+"]
    > (words)
    hashes = com.microsoft.MurmurHash3 <seed = 3> (words)
    flat = Reshape(x, any)
    distinct, places, counts = com.microsoft.Unique(flat)
}
"""
# The kinds of cache that SERVICES lacks.
CACHED = "window", "buffer", "merged", "state", "copied"
COPY = "operator Identity input x: f32[n...] output y: f32[n...] call memcpy(y, x, size_t 4 * n)"


def make_model() -> onnx.ModelProto:
    model = onnx.parser.parse_model(MODEL)
    weights = (np.arange(160, dtype=np.float32).reshape(8, 20) % 23 - 11) / 8
    model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    return model


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tenon = Tenon(Path(scratch))

        def keep(name: str, model: Path, *flags: str) -> None:
            if not (output := FOLDER.resolve() / f"{name}.tenon").exists():
                tenon.call("compile", model, *flags, "-o", output)

        for architecture, targets in TARGETS.items():
            keep(architecture, tenon.save(make_model()), "--dim", "n=0..16", "--target", targets)
        Path(scratch, "copy.ops").write_text(COPY)
        flags = "-O1", "--checked", "--cache", "past_*=present_*", "--operators", "copy.ops"
        for name in SERVICE_FILES:
            keep(name, tenon.model(SERVICES), *flags, "--target", "x86-64-v2,aarch64")
        keep("contributed", tenon.model(CONTRIBUTED), "--target", "x86-64-v2,aarch64")
        for name in CACHED:
            model = tenon.save(cached_models.MODELS[name].proto())
            keep(f"cache_{name}", model, "-O0", "--cache=auto", "--target", "x86-64-v2,aarch64")


if __name__ == "__main__":
    main()
