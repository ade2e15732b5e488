"""scikit-learn classifiers. They return labels, and a map of probabilities for each row."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.models.peer import Peer
from tests.support.model_inputs import table
from tests.support.real_models import exported

pytestmark = pytest.mark.real_model


def text(label):
    return label.decode() if isinstance(label, bytes) else label


@pytest.mark.parametrize("name", ["random_forest", "logistic_pipeline"])
def test_classifier(tenon, tmp_path, name, level):
    artifact, peer = tenon.compile(exported(name), level), Peer(exported(name))
    for count in [17, 1, 1000, 2]:
        rows = table(count)["X"][::-1] * 0.9  # Not the rows that it was fitted to.
        if name == "logistic_pipeline":
            rows[::3, 1] = np.nan
        np.save(tmp_path / "rows.npy", rows)
        tenon.call("run", artifact, "X=rows.npy", "--format", "pb", "-o", "out")
        labels = numpy_helper.to_array(onnx.load_tensor(tmp_path / "out/output_0.pb"))
        maps = onnx.SequenceProto.FromString((tmp_path / "out/output_1.pb").read_bytes())

        expected_labels, expected_maps = peer.run({"X": rows})
        assert labels.tolist() == expected_labels.tolist()
        for ours, theirs in zip(numpy_helper.to_list(maps), expected_maps, strict=True):
            probabilities = {text(label): value.item() for label, value in ours.items()}
            assert probabilities == pytest.approx(theirs, abs=1e-5)
