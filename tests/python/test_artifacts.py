"""Artifacts that are damaged, or that change under a model, through Python and the command."""

import mmap
import os
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import tenon
from tests.python.support import serialized
from tests.support.command import Tenon, assert_close

WIDTH = 768  # Over a huge page of weights.
GRAPH = f"main (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{ y = MatMul(x, w) }}"
RANDOM = np.random.default_rng(0)
X = RANDOM.random((2, WIDTH), np.float32)
OLD, NEW = RANDOM.random((2, WIDTH, WIDTH), np.float32)
DAMAGE = "damaged: the checksum of its weights is wrong"


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("artifacts")
    for name, w in ("old", OLD), ("new", NEW):
        tenon.compile(serialized(GRAPH, w=w), folder / name, checked=True)
    return (folder / "old").read_bytes(), (folder / "new").read_bytes()


@pytest.fixture
def path(tmp_path, artifacts):
    (tmp_path / "model.tenon").write_bytes(artifacts[0])
    return tmp_path / "model.tenon"


def damaged(content):
    return content[:-200_000] + bytes(4096) + content[-200_000 + 4096 :]


def expect(model, w):
    assert_close(model.run({"x": X})["y"], X @ w)


def address_of(model):
    return np.frombuffer(model._engine, np.uint8).ctypes.data


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


def test_damage_is_refused_even_while_the_sound_model_is_open(path):
    sound = tenon.load(path)
    path.write_bytes(damaged(path.read_bytes()))
    for source in path, path.read_bytes():
        for options in {}, {"assume_intact": True, "verify_weights": True}:
            with pytest.raises(tenon.Error, match=DAMAGE):
                tenon.load(source, **options)
    expect(sound, OLD)


def test_the_commands_refuse_damage(path):
    path.write_bytes(damaged(path.read_bytes()))
    program = Tenon(path.parent)
    for words in ["run", *program.arguments({"x": X})], ["bench"], ["inspect"]:
        assert DAMAGE in program.refusal(words[0], path, *words[1:])
    program.call("bench", path, "--runs=1", "--assume-intact")


@pytest.mark.parametrize("assume_intact", [False, True])
@pytest.mark.parametrize("protocol", [4, 5])
def test_a_damaged_pickle_is_refused(path, protocol, assume_intact):
    content = pickle.dumps(tenon.load(path, assume_intact=assume_intact), protocol)
    expect(pickle.loads(content), OLD)
    with pytest.raises(tenon.Error, match=DAMAGE):
        pickle.loads(damaged(content))


def test_a_model_outlives_its_file(path, artifacts):
    model = tenon.load(path)
    path.write_bytes(artifacts[1])  # In place, as cp does.
    expect(model, OLD)  # The first run is repeated by a shadow.
    expect(tenon.load(path), NEW)
    os.truncate(path, 0)
    expect(model, OLD)
    expect(pickle.loads(pickle.dumps(model)), OLD)


def test_a_model_outlives_the_bytes_that_it_was_given(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        model = tenon.load(view)
        os.truncate(path, 0)
        expect(model, OLD)


def test_a_model_outlives_its_cache_entry(tmp_path, cache):
    (tmp_path / "model.onnx").write_bytes(serialized(GRAPH, w=OLD))
    models = [tenon.compile(tmp_path / "model.onnx") for _ in range(2)]
    (entry,) = cache.glob("*.tenon")
    os.truncate(entry, 0)
    for model in models:
        expect(model, OLD)


def test_a_file_that_changes_while_it_is_opened_gives_one_model_or_none(path, artifacts):
    def overwrite():
        for turn in range(60):
            path.write_bytes(artifacts[turn % 2])

    writer = threading.Thread(target=overwrite)
    writer.start()
    while writer.is_alive():
        try:
            y = tenon.load(path).run({"x": X})["y"]
        except tenon.Error as error:
            assert "compiled model" in str(error) or "truncated" in str(error)
        else:
            assert any(np.allclose(y, X @ w, rtol=1e-4) for w in (OLD, NEW))
    expect(tenon.load(path), NEW)


def test_equal_artifacts_share_a_copy_until_the_last_is_closed(path, artifacts):
    first = tenon.load(path)
    second, other = tenon.load(shutil.copy(path, path.with_name("twin"))), tenon.load(artifacts[1])
    assert address_of(first) == address_of(second) != address_of(other)
    del first
    expect(second, OLD)
    del second
    expect(tenon.load(path), OLD)
    expect(other, NEW)


def test_only_an_intact_file_is_mapped(path, tmp_path, cache):
    copied = tenon.load(path)
    assert not is_mapped(path)
    mapped = tenon.load(path, assume_intact=True)
    assert is_mapped(path)
    buffers = []
    twin = pickle.loads(pickle.dumps(mapped, 5, buffer_callback=buffers.append), buffers=buffers)
    assert address_of(twin) == address_of(mapped)
    for model in copied, mapped, twin:
        expect(model, OLD)

    (tmp_path / "model.onnx").write_bytes(serialized(GRAPH, w=OLD))
    session = tenon.InferenceSession(tmp_path / "model.onnx", assume_intact=True)
    assert is_mapped(cache)
    assert_close(session.run(None, {"x": X})[0], X @ OLD)
