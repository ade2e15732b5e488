import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from examples.karate import train
from tests.support.command import BUILD, ROOT, assert_close

MODEL = train.HERE / "model.onnx"


def read_graph(name):
    graph = json.loads((train.HERE / name).read_text())
    return {"leaders": np.float32(graph["leaders"]), "friendships": np.int64(graph["friendships"])}


def output_of(*command):
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_saved_model_computes_what_was_trained():
    weights = {w.name: onnx.numpy_helper.to_array(w) for w in onnx.load(MODEL).graph.initializer}
    layers = [train.Layer(weights[f"own{k}"], weights[f"friends{k}"]) for k in range(3)]
    club = read_graph("club.json")
    mean = train.mean_over_friends(club["friendships"], len(club["leaders"]))
    probability = train.forward(layers, mean, club["leaders"])[-1]

    side, confidence = onnxruntime.InferenceSession(MODEL).run(None, club)
    assert_close(side, probability.argmax(axis=1))
    assert_close(confidence, np.float32(probability.max(axis=1)))
    assert np.mean(side == train.JOINED) > 0.85


def test_one_artifact_serves_every_graph(tenon, level):
    artifact = tenon.compile(MODEL, level)
    strangers = {"leaders": np.eye(2, dtype=np.float32), "friendships": np.zeros((0, 2), np.int64)}
    peer = onnxruntime.InferenceSession(MODEL)
    for graph in read_graph("club.json"), read_graph("triangles.json"), strangers:
        outputs = tenon.run(artifact, **graph)
        for actual, expected in zip(outputs, peer.run(None, graph), strict=True):
            assert_close(actual, expected)


def test_embedding_the_runtime(tenon):
    printed = output_of(BUILD / "examples/embed", tenon.compile(MODEL))
    assert printed.splitlines() == [f"person {k} joins side {k // 2}" for k in range(4)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "side: int64[6] = [0, 0, 0, 1, 1, 1]"),
        (["tests/cases/regressions/dense_all_symbolic/model.onnx"], "float32[32, 32]"),
    ],
)
def test_demo(arguments, expected):
    printed = output_of(ROOT / "examples/demo", *arguments)
    assert expected in printed
    assert "agree" in printed
