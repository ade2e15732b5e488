"""ai.onnx.ml against ONNX Runtime, on models that are built here."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from tests.support.command import assert_close
from tests.support.one_node import OneNode, agrees, integers, noise

SAMPLES = [[noise(37, 4, seed=7)], [noise(1, 4, seed=8)]]
WORDS = np.array([["b", "", "zebra"], ["é", "a", "b"]], object)
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def floats(count, seed=0):
    return noise(count, seed=seed).tolist()


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("ArrayFeatureExtractor", [noise(5), [[4], [0]]], {}),
        ("CategoryMapper", [WORDS], {"cats_strings": ["é", "b"], "cats_int64s": [7, -3]}),
        ("CategoryMapper", [[7, 1, -3]], {"cats_strings": ["é", "b"], "cats_int64s": [7, -3]}),
        ("FeatureVectorizer", [noise(2, 3), noise(2, 2)], {"inputdimensions": [2, 4]}),
        (
            "Imputer",
            [np.float32([[np.nan, 1], [2, np.nan]])],
            {"imputed_value_floats": [5.0, 6.0], "replaced_value_float": np.nan},
        ),
        ("Imputer", [[[-1, 3]]], {"imputed_value_int64s": [9], "replaced_value_int64": -1}),
        ("LabelEncoder", [WORDS], {"classes_strings": ["a", "b", "c"], "default_int64": 9}),
        ("Normalizer", [np.float32([[0, 0], [-4, 1]])], {"norm": "MAX"}),
        ("Normalizer", [noise(3, 5)], {"norm": "L1"}),
        ("Normalizer", [[3, -4]], {"norm": "L2"}),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["zebra", "b", "a"]}),
        ("OneHotEncoder", [np.float32([2.5, 7, 1])], {"cats_int64s": [7, 2]}),
        ("Scaler", [integers("i4", -9, 9, 2, 3)], {"offset": floats(3), "scale": floats(3, 1)}),
        (
            "LinearRegressor",
            SAMPLES[0],
            {"coefficients": floats(8), "intercepts": floats(2), "targets": 2},
        ),
    ],
)
def test_features(tenon, operator, inputs, attributes):
    agrees(tenon, operator, inputs, ml_opset=1, **attributes)


def test_label_encoder_searches_many_keys(tenon, level):
    keys = np.random.default_rng(0).permutation(3000) * 3 - 4000
    x = np.arange(-4010, 5010)
    node = OneNode(
        tenon, "LabelEncoder", [x], ml_opset=2, keys_int64s=keys, values_floats=floats(3000)
    )
    node.agrees([x], level=level)


def test_label_encoder_matches_nan_and_takes_the_last_of_equal_keys(tenon):
    x = np.float32([-np.nan, -0.0, 2, 3])
    keys = [2.0, np.nan, 0.0, 2.0]
    node = OneNode(
        tenon, "LabelEncoder", [x], ml_opset=4, keys_floats=keys, values_strings=list("abcd")
    )
    assert node.run(x)[0].tolist() == ["b", "c", "d", "_Unused"]


def test_an_unknown_category_may_be_an_error(tenon):
    node = OneNode(tenon, "OneHotEncoder", [[1]], ml_opset=1, cats_int64s=[1, 2], zeros=0)
    node.agrees([[2, 1]])
    assert "1 of the values are in no category" in node.refusal([2, 3])


@pytest.mark.parametrize(
    "node",
    [
        "DictVectorizer<int64_vocabulary=[4, 9, 0, 1]>",
        "CastMap",
        'CastMap<map_form="SPARSE", max_map=6>',
    ],
)
def test_maps_become_rows(tenon, node):
    model = tenon.model(
        f"""<ir_version: 10, opset_import: ["ai.onnx.ml": 1]>
        main (map(int64, float) x) => (float[1, n] y) {{ y = ai.onnx.ml.{node}(x) }}"""
    )
    given = {4: 1.5, 0: -2.0, 3: 7.0}
    proto = numpy_helper.from_dict({np.int64(k): np.array(v, np.float32) for k, v in given.items()})
    (tenon.folder / "x.pb").write_bytes(proto.SerializeToString())
    tenon.call("run", model, "x=x.pb", "--format", "pb", "-o", "out")
    y = numpy_helper.to_array(onnx.load_tensor(tenon.folder / "out/output_0.pb"))
    assert_close(y, onnxruntime.InferenceSession(model).run(None, {"x": given})[0])


def test_rows_become_maps(tenon):
    model = tenon.model(
        """<ir_version: 10, opset_import: ["ai.onnx.ml": 1]>
        main (float[n, 2] x) => (seq(map(string, float)) y) {
            y = ai.onnx.ml.ZipMap<classlabels_strings=["no", "yes"]>(x) }"""
    )
    x = noise(3, 2)
    tenon.call("run", model, *tenon.arguments({"x": x}), "--format", "pb", "-o", "out")
    maps = onnx.SequenceProto.FromString((tenon.folder / "out/output_0.pb").read_bytes())
    assert numpy_helper.to_list(maps) == [{b"no": no, b"yes": yes} for no, yes in x]


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_linear_classifier(tenon, transform):
    model = {
        "coefficients": [0.0] * 4 + (noise(8) / 30).tolist(),
        "intercepts": [0.01 * (transform == "PROBIT"), 0.4, 0.5],
        "classlabels_strings": ["c", "a", "b"],
        "post_transform": transform,
    }
    agrees(tenon, "LinearClassifier", *SAMPLES, ml_opset=1, outputs=2, **model)


@pytest.mark.parametrize(
    ("kernel", "sizes", "calibrated"),
    [
        ("RBF", [3, 1, 4, 2], True),
        ("POLY", [3, 5, 2], False),
        ("SIGMOID", [6, 4], False),
        ("LINEAR", [6, 4], True),
    ],
)
def test_support_vector_machines(tenon, kernel, sizes, calibrated):
    classes = len(sizes)
    pairs = classes * (classes - 1) // 2
    shared = {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": floats(40),
        "ml_opset": 1,
    }
    model = {
        "vectors_per_class": sizes,
        "coefficients": floats(10 * (classes - 1), 1),
        "rho": (noise(pairs) / 4).tolist(),
        "classlabels_ints": [5, 3, 8, 1][:classes],
    }
    if calibrated:
        model |= {"prob_a": floats(pairs, 2), "prob_b": floats(pairs, 3)}
    agrees(tenon, "SVMClassifier", *SAMPLES, outputs=2, **shared, **model)
    model = {
        "n_supports": 10,
        "coefficients": floats(10),
        "rho": [0.2],
        "one_class": int(calibrated),
    }
    agrees(tenon, "SVMRegressor", *SAMPLES, **shared, **model)


def forest(prefix, targets, weigh=lambda weights: weights):
    """Five full trees of depth 3, with every mode, and with their votes in no order."""
    rng = np.random.default_rng(0)
    trees, ids = np.divmod(np.arange(75), 15)
    leaves = rng.permutation(np.repeat(np.flatnonzero(ids >= 7), len(targets)))
    return {
        "nodes_treeids": trees,
        "nodes_nodeids": ids,
        "nodes_modes": [MODES[rng.integers(6)] if k < 7 else "LEAF" for k in ids],
        "nodes_featureids": rng.integers(4, size=75),
        "nodes_values": rng.integers(-1, 2, 75).astype(np.float32),
        "nodes_truenodeids": np.where(ids < 7, 2 * ids + 1, 0),
        "nodes_falsenodeids": np.where(ids < 7, 2 * ids + 2, 0),
        "nodes_missing_value_tracks_true": rng.integers(2, size=75),
        f"{prefix}_treeids": trees[leaves],
        f"{prefix}_nodeids": ids[leaves],
        f"{prefix}_ids": rng.choice(targets, leaves.size),
        f"{prefix}_weights": weigh(noise(leaves.size)),
        "ml_opset": 3,
    }


def ties_and_gaps():
    x = integers("f4", -1, 2, 50, 4)
    return np.where(x == 2, np.float32("nan"), x)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(tenon, aggregate):
    model = {"n_targets": 4, "aggregate_function": aggregate, **forest("target", [0, 1, 3])}
    # ONNX Runtime drops the base value of a target without votes, so that one is 0 here.
    model["base_values"] = [0.5, -1.0, 0.0, 2.0]
    agrees(tenon, "TreeEnsembleRegressor", [ties_and_gaps()], *SAMPLES, **model)


def test_a_target_without_votes_has_its_base_value(tenon):
    model = {"n_targets": 2, "base_values": [0.5, 3.0], **forest("target", [0])}
    agrees(tenon, "TreeEnsembleRegressor", *SAMPLES, reference=True, **model)


@pytest.mark.parametrize(
    "model",
    [
        {"classlabels_strings": list("xyz"), "post_transform": "SOFTMAX", "base_values": floats(3)}
        | forest("class", [0, 1, 2]),
        {"classlabels_int64s": [4, 2], "post_transform": "LOGISTIC", "base_values": [0.3]}
        | forest("class", [0]),
        {"classlabels_int64s": [4, 2]} | forest("class", [0], lambda weights: abs(weights) / 7),
        {"classlabels_int64s": [4, 2]} | forest("class", [1]),
    ],
)
def test_tree_classifier(tenon, model):
    agrees(tenon, "TreeEnsembleClassifier", [ties_and_gaps()], outputs=2, **model)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "a tree has a cycle"),
        ("nodes_falsenodeids", 15, "tree 0 has no node 15"),
        ("nodes_nodeids", 0, "tree 0 has node 0 twice"),
        ("nodes_featureids", -1, "feature -1 is out of range"),
        ("nodes_featureids", 4, "the trees read feature 4, but the input has only 4"),
        ("nodes_modes", "BRANCH", "entry 1 of 'nodes_modes' is no mode"),
        ("target_ids", 1, "target 1 is out of range"),
    ],
)
def test_bad_trees_are_refused(tenon, name, value, message):
    model = forest("target", [0])
    model[name][1] = value
    node = OneNode(tenon, "TreeEnsembleRegressor", SAMPLES[0], n_targets=1, **model)
    assert message in node.refusal(*SAMPLES[0])
