"""scikit-learn classifiers through skl2onnx, with its default ZipMap, fitted to synthetic rows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.command import Array
from tests.support.model_inputs import table


def export_classifier(classifier: Any, classes: Array, path: Path) -> None:
    rows = table(2200)["X"]
    fitted, held_out = rows[:2000], rows[2000:]
    classifier.fit(fitted, classes[fitted[:, : len(classes)].argmax(axis=1)])
    onnx.save(to_onnx(classifier, fitted[:1]), path)

    labels, maps = onnxruntime.InferenceSession(path).run(None, {"X": held_out})
    probabilities = [[row[label] for label in classifier.classes_] for row in maps]
    np.testing.assert_allclose(probabilities, classifier.predict_proba(held_out), atol=1e-5)
    np.testing.assert_array_equal(labels, classifier.predict(held_out))


def random_forest(path: Path) -> None:
    export_classifier(RandomForestClassifier(random_state=0), np.array([2, 3, 5, 7]), path)


def logistic_pipeline(path: Path) -> None:
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    export_classifier(pipeline, np.array(["ash", "birch", "cedar"]), path)
