"""Where memory may not become executable, and files may not be executed."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.python.support import output_of, serialized
from tests.support.command import BUILD, PROGRAM, ROOT

UNAVAILABLE = 77
OPERATORS, LIBRARY = ROOT / "tests/custom/functions.ops", BUILD / "tests/libcustom_functions.so"
GRAPH = """main (float[n] x) => (float[n] y)
    { t = Tanh(x) c = test.Clamp<high = 0.25>(t) y = Add(c, x) }"""
X = [-2, 0.125, 3]
EXPECTED = np.clip(np.tanh(X), -0.5, 0.25) + X

EVERY_WAY = f"""
import json, pathlib, pickle, sys, tenon
model, artifact, operators, library = sys.argv[1:]
models = [
    tenon.load(source, libraries=[library], assume_intact=intact)
    for source in (artifact, pathlib.Path(artifact).read_bytes())
    for intact in (False, True)
]
models += [pickle.loads(pickle.dumps(m)) for m in models]
results = [m.run({{"x": {X}}})["y"] for m in models]
for source in model, pathlib.Path(model).read_bytes():
    session = tenon.InferenceSession(source, operators=[operators], libraries=[library])
    results += session.run(None, {{"x": {X}}})
print(json.dumps([y.tolist() for y in results]))
"""
# In a namespace of its own, so that nobody else sees the mount.
NOEXEC = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
MOUNT = 'mount -t tmpfs -o noexec tmpfs "$0"; cp model.tenon "$0"; exec "$@"'


@pytest.fixture(params=["prctl", "seccomp"])
def hardened(request):
    prefix = [BUILD / "tests/hardened", request.param]
    if subprocess.run([*prefix, "true"], check=False).returncode == UNAVAILABLE:
        pytest.skip("the kernel lacks it")
    return prefix


@pytest.fixture
def model(tenon):
    (tenon.folder / "model.onnx").write_bytes(serialized(GRAPH))
    tenon.call("compile", "model.onnx", "--operators", OPERATORS, "--checked", "-o", "model.tenon")
    return tenon.folder / "model.onnx"


def test_the_commands(hardened, model):
    def call(*words):
        return output_of(*hardened, PROGRAM, *words, "--library", LIBRARY, cwd=model.parent)

    declared = model, "--operators", OPERATORS
    for k, words in enumerate([declared, ["model.tenon"], ["model.tenon", "--assume-intact"]]):
        call("run", *words, f"x={X}", "-o", k)
        np.testing.assert_allclose(np.load(model.parent / f"{k}/output_0.npy"), EXPECTED, 1e-6)
    assert json.loads(call("check", *declared, f"x={X}", "--json"))["verdict"] == "agree"


@pytest.mark.parametrize("is_noexec", [False, True])
def test_python(hardened, model, is_noexec, monkeypatch):
    folder, prefix = model.parent, hardened
    if is_noexec:
        folder = model.parent / "noexec"
        folder.mkdir()
        prefix = [*NOEXEC, MOUNT, folder, *hardened]
        if subprocess.run([*prefix, "true"], cwd=model.parent, check=False).returncode:
            pytest.skip("this user may not mount")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    monkeypatch.setenv("TENON_COMPILE_CACHE", str(folder / "cache"))
    words = sys.executable, "-c", EVERY_WAY, model, folder / "model.tenon", OPERATORS, LIBRARY
    results = json.loads(output_of(*prefix, *words, cwd=model.parent))
    np.testing.assert_allclose(results, [EXPECTED] * 10, 1e-6)
