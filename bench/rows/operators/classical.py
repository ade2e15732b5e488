"""The operators of classical machine learning, and those of strings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from bench.rows.operators.case import (
    Case,
    case,
    integers,
    reals,
    texts,
    weights,
)


def ml(operator: str, outputs: tuple[str, ...] = ("y",), **attributes: Any) -> NodeProto:
    return helper.make_node(operator, ["x"], outputs, domain="ai.onnx.ml", **attributes)


def forest(trees: int, depth: int, features: int, leaf: str, columns: int = 1) -> dict[str, Any]:
    """The attributes of full trees. `leaf` is "target" or "class"."""
    rng = np.random.default_rng(0)
    count, inner = 2 ** (depth + 1) - 1, 2**depth - 1
    tree, node = np.divmod(np.arange(trees * count), count)
    splits = node < inner
    attributes = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": rng.integers(0, features, len(node)),
        "nodes_values": rng.uniform(-1, 1, len(node)),
        "nodes_modes": np.where(splits, "BRANCH_LEQ", "LEAF"),
        "nodes_truenodeids": (2 * node + 1) * splits,
        "nodes_falsenodeids": (2 * node + 2) * splits,
        f"{leaf}_treeids": tree[~splits],
        f"{leaf}_nodeids": node[~splits],
        f"{leaf}_ids": tree[~splits] % columns,
        f"{leaf}_weights": rng.random((~splits).sum()),
    }
    return {name: values.tolist() for name, values in attributes.items()}


def estimators() -> Iterator[Case]:
    for rows in 1, 1000:
        yield case(
            f"Boosted trees, {rows} rows",
            ml("TreeEnsembleRegressor", n_targets=1, **forest(200, 6, 30, "target")),
            x=reals("n,30"),
            n=rows,
        )
    yield case(
        "Deep forest",
        ml(
            "TreeEnsembleClassifier",
            ("y", "y2"),
            classlabels_int64s=range(10),
            **forest(20, 11, 30, "class", 10),
        ),
        x=reals("n,30"),
        n=1000,
    )
    vectors: dict[str, Any] = {
        "support_vectors": weights(1000, 30).ravel(),
        "kernel_type": "RBF",
        "kernel_params": [0.1, 0.0, 3.0],
    }
    yield case(
        "SVMRegressor",
        ml("SVMRegressor", n_supports=1000, coefficients=weights(1000), rho=[0.1], **vectors),
        x=reals("n,30"),
        n=100,
    )
    yield case(
        "SVMClassifier",
        ml(
            "SVMClassifier",
            ("y", "y2"),
            classlabels_ints=range(20),
            vectors_per_class=[50] * 20,
            coefficients=weights(19_000),
            rho=weights(190),
            **vectors,
        ),
        x=reals("n,30"),
        n=100,
    )


def strings() -> Iterator[Case]:
    words = [f"Word{i}" for i in range(5000)]
    yield case(
        "LabelEncoder strings",
        ml("LabelEncoder", keys_strings=words, values_int64s=range(5000)),
        x=texts("n"),
        n=5000,
    )
    yield case(
        "LabelEncoder integers",
        ml("LabelEncoder", keys_int64s=range(5000), values_int64s=range(5000)),
        x=integers("n", 5000),
        n=20_000,
    )
    yield case(
        "OneHotEncoder", ml("OneHotEncoder", cats_strings=words[:500]), x=texts("n", 1, 500), n=1000
    )
    yield case(
        "TfIdfVectorizer",
        helper.make_node(
            "TfIdfVectorizer",
            ["x"],
            ["y"],
            mode="TF",
            min_gram_length=1,
            max_gram_length=1,
            max_skip_count=0,
            ngram_counts=[0],
            ngram_indexes=range(5000),
            pool_strings=words,
        ),
        x=texts("n,50"),
        n=100,
    )
    yield case("StringSplit", "y, y2 = StringSplit(x)", x=texts("n", 10), n=1000)
    yield case("StringConcat", "y = StringConcat(x, x)", x=texts("n", 3), n=5000)
    yield case(
        "StringNormalizer",
        'y = StringNormalizer<case_change_action="LOWER", locale="C.UTF-8">(x)',
        x=texts("n", 3),
        n=5000,
    )
    yield case(
        "RegexFullMatch",
        'y = RegexFullMatch<pattern="(Word[0-9]+ ?)*7">(x)',
        x=texts("n", 5),
        n=2000,
    )
    yield case("Cast to string", "y = Cast<to=8>(x)", x=integers("n", 10**6), n=5000)
