"""Classifiers of scikit-learn and LightGBM, fitted to synthetic rows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxmltools
import onnxruntime
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from bench.export.pytorch import Builder
from tests.support.model_inputs import Inputs

FEATURES = 30


def fitted(model: Any, batch: int, rows: int = 4000) -> Builder:
    def build(path: Path) -> Inputs:
        x, y = make_classification(
            rows + batch, FEATURES, n_informative=15, n_classes=3, random_state=0
        )
        seen, unseen = np.split(x.astype(np.float32), [rows])
        model.fit(seen, y[:rows])
        if isinstance(model, LGBMClassifier):
            model.booster_.save_model(path.with_name("lightgbm.txt"))
            types = [("X", FloatTensorType([None, FEATURES]))]
            proto = onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
        else:
            opsets = {"": 17, "ai.onnx.ml": 3}
            proto = skl2onnx.to_onnx(model, seen, options={"zipmap": False}, target_opset=opsets)
        onnx.save(proto, path)

        labels, scores = onnxruntime.InferenceSession(path).run(None, {"X": unseen})
        np.testing.assert_array_equal(labels, model.predict(unseen))
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(scores, model.predict_proba(unseen), atol=1e-4)
        return {"X": unseen}

    return build


BUILDERS = {
    "random_forest": fitted(RandomForestClassifier(max_depth=12, random_state=0), 1000),
    "lightgbm": fitted(LGBMClassifier(n_jobs=1, verbose=-1), 1000),
    "svm": fitted(SVC(), 1000, rows=2000),
    "knn": fitted(KNeighborsClassifier(), 100),
}
