"""What may be opened, and from where: compiled models, external data, the environment's options."""

import numpy as np
import onnx
import pytest

import tenon
from tests.python.support import proto, run_script, serialized

SCALE = "main (float[n] x) => (float[n] y, float[n] z) { y = Mul(x, w)\n z = Neg(x) }"
W = np.float32([3])
WIDE = np.arange(300, dtype=np.float32)


def test_a_compiled_model_opens_with_no_compiler(tmp_path, cache, monkeypatch):
    path = tmp_path / "model.tenon"
    tenon.compile(serialized(SCALE, w=W), path)
    monkeypatch.setattr(tenon._origin, "PROGRAM", tmp_path / "absent")
    monkeypatch.setenv("TENON_COMPILE_OPTIONS", "--precision bf16")
    assert tenon.InferenceSession(path).run(["y"], {"x": [2]})[0] == 6
    with pytest.raises(tenon.CompileError, match="native code"):
        tenon.InferenceSession(path.read_bytes())
    monkeypatch.setenv("TENON_COMPILED_MODELS", "any")
    for model in path, path.read_bytes():
        assert tenon.InferenceSession(model).run(["y"], {"x": [2]})[0] == 6
        assert tenon.compile(model, assume_intact=True).run({"x": [2]})["z"] == -2
    assert not cache.exists()
    with pytest.raises(tenon.CompileError, match="compiled already, so --keep cannot apply"):
        tenon.compile(path, keep="y")
    with pytest.raises(tenon.Error, match="truncated"):
        tenon.compile(path.read_bytes()[:-1])
    with pytest.raises(tenon.Error, match=r"cannot start Tenon's compiler, .*absent"):
        tenon.compile(serialized(SCALE, w=W))
    monkeypatch.setenv("TENON_COMPILED_MODELS", "off")
    for model in path, path.read_bytes():
        with pytest.raises(tenon.CompileError, match="native code"):
            tenon.InferenceSession(model)
    monkeypatch.setenv("TENON_COMPILED_MODELS", "any")
    assert tenon.compile(path.rename(tmp_path / "model.onnx")).run({"x": [2]})["y"] == 6


@pytest.fixture
def apart(tmp_path):
    """The bytes of a model whose weights are in the file `data`."""
    model = proto("main (float[1] x) => (float[300] y) { y = Mul(x, w) }", w=WIDE)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="data")
    return (tmp_path / "model.onnx").read_bytes()


def test_external_data_of_bytes(apart, tmp_path, cache):
    def weights(model, data, **options):
        return tenon.compile(model, external_data=data, **options).run({"x": [1]})["y"].tolist()

    for data in tmp_path, {"data": WIDE.tobytes()}, {"./data": tmp_path / "data", "other": b""}:
        assert weights(apart, data) == WIDE.tolist()
    assert weights(tmp_path / "model.onnx", {"data": (-WIDE).tobytes()}) == (-WIDE).tolist()
    assert not cache.exists()
    for factor in 2, 3:
        content, expected = (WIDE * factor).tobytes(), (WIDE * factor).tolist()
        assert weights(apart, {"data": content}, cache_bytes=True) == expected
        (tmp_path / "data").write_bytes(content)
        assert weights(apart, tmp_path, cache_bytes=True) == expected
    with pytest.raises(tenon.CompileError, match="'data' has only 4"):
        weights(apart, {"data": bytes(4)})


def test_a_data_folder_may_link_only_into_its_store(apart, tmp_path):
    folder = tmp_path / "snapshots/main"
    folder.mkdir(parents=True)
    (folder / "data").symlink_to(tmp_path / "data")
    with pytest.raises(tenon.CompileError, match="outside the model's folder"):
        tenon.compile(apart, external_data=folder)
    (tmp_path / "blobs").mkdir()
    (folder / "data").unlink()
    (folder / "data").symlink_to((tmp_path / "data").rename(tmp_path / "blobs/0123"))
    assert tenon.compile(apart, external_data=folder).run({"x": [1]})["y"][-1] == 299


def test_options_from_the_environment_go_to_the_models_that_they_fit(monkeypatch):
    options = "--keep 'y[ :1]' --padding=mask --dim n=2 --dim other=3 --cache 'past*=present*' -O2"
    monkeypatch.setenv("TENON_COMPILE_OPTIONS", options)
    model = tenon.compile(serialized(SCALE, w=W))
    assert [(port.name, port.shape) for port in model.outputs] == [("y", (1,))]
    assert model.inputs[0].shape == (2,)
    assert tenon.compile(serialized(SCALE, w=W), dims={"n": 5}).inputs[0].shape == (5,)
    other = tenon.compile(serialized("main (float[k] a) => (float[k] b) { b = Neg(a) }"))
    assert other.outputs[0].shape == ("k",)
    for text, words in ("-o x", "takes only -O"), ("--keep", "needs a value"), ("'", "quote"):
        monkeypatch.setenv("TENON_COMPILE_OPTIONS", text)
        with pytest.raises(tenon.CompileError, match=words):
            tenon.compile(serialized(SCALE, w=W))


def test_the_environment_lets_bytes_in_and_its_files_decide(tmp_path, compiles, monkeypatch):
    monkeypatch.setenv("TENON_COMPILE_CACHE_BYTES", "1")
    monkeypatch.setenv("TENON_COMPILE_OPTIONS", f"--const x={tmp_path}/x.npy")
    for x in 1, 2, 1:
        np.save(tmp_path / "x.npy", np.float32([x]))
        assert tenon.compile(serialized(SCALE, w=W)).run({})["y"] == 3 * x
    assert len(compiles) == 2


def test_a_host_that_ignores_its_children():
    script = f"""
        import signal, tenon
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print(tenon.compile({serialized(SCALE, w=W)!r}).run({{"x": [2]}})["y"])
        try:
            tenon.compile(b"<html>")
        except tenon.CompileError as error:
            print("HTML" in str(error))
    """
    assert run_script(script) == "[6.]\nTrue\n"
