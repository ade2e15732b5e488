"""The cache: a model computes what its files now say, and nothing is compiled twice."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tenon
from tests.python.support import output_of, proto, run_script, serialized
from tests.support.command import PROGRAM, TIME_LIMIT_S

SCALE = "main (float[1] x) => (float[300] y) { y = Mul(x, w) }"


def weights(factor):
    return np.full(300, factor, np.float32)


def scaling(factor):
    return serialized(SCALE, w=weights(factor))


def cached(model, **options):
    return tenon.compile(model, cache_bytes=True, **options)


def factor_of(model, **options):
    return cached(model, **options).run({"x": [1]})["y"][-1]


def test_content_decides(tmp_path, compiles):
    path = tmp_path / "model.onnx"
    for factor in 2, 3, 2:
        path.write_bytes(scaling(factor))
        os.utime(path, (0, 0))
        assert factor_of(path) == factor_of(scaling(factor), threads=1) == factor
    assert len(compiles) == 2


def test_options_and_compiler_decide(compiles):
    def misses(**options):
        before = len(compiles)
        cached(scaling(2), **options)
        return len(compiles) > before

    portable = cached(scaling(2)).target
    for options in {"level": 1}, {"constants": {"x": [1]}}, {"constants": {"x": [2]}}:
        assert misses(**options) and not misses(**options)
    assert misses(target=portable)
    assert not misses() and not misses(level=3) and not misses(target=portable)
    compiles.rewrite(first="true")
    assert misses()


@pytest.mark.parametrize("place", ["initializer", "branch"])
def test_data_files_decide(tmp_path, compiles, place):
    model = proto(SCALE, w=weights(2))
    if place == "branch":
        model = proto("""main (float[1] x) => (float[300] y) {
            yes = Constant<value = bool {1}>()
            w = If(yes) <then_branch = a () => (float[300] v) { v = Constant<value = float {0}>() },
                         else_branch = b () => (float[300] u) { u = Identity(x) }>
            y = Mul(x, w)
        }""")
        constant = model.graph.node[1].attribute[0].g.node[0]
        constant.attribute[0].t.CopyFrom(numpy_helper.from_array(weights(2)))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", convert_attribute=True)
    assert factor_of(path) == factor_of(path) == 2
    (tmp_path / "data").write_bytes(weights(3).tobytes())
    assert factor_of(path) == 3
    assert len(compiles) == 2
    with pytest.raises(tenon.CompileError, match="give its path"):
        tenon.compile(path.read_bytes())
    (tmp_path / "data").unlink()
    with pytest.raises(tenon.CompileError, match="cannot read the data file"):
        tenon.compile(path)


def test_a_file_that_changes_meanwhile_is_not_kept(tmp_path, compiles):
    path, later = tmp_path / "model.onnx", tmp_path / "later.onnx"
    path.write_bytes(scaling(2))
    later.write_bytes(scaling(3))
    compiles.rewrite(first=f"cp {later} {path}")
    assert factor_of(path) == 3
    assert factor_of(scaling(2)) == 2


def test_builds_are_told_apart_by_the_linkers_digest(tmp_path, cache, monkeypatch):
    program = tmp_path / "tenon"
    output_of("strip", "-o", program, PROGRAM)
    factor_of(scaling(2))
    monkeypatch.setattr(tenon._origin, "PROGRAM", program)
    factor_of(scaling(2))
    assert len(list(cache.iterdir())) == 1
    digest = bytes.fromhex(output_of("readelf", "-n", program).split("Build ID:")[1].split()[0])
    program.write_bytes(program.read_bytes().replace(digest, digest[::-1]))
    factor_of(scaling(2))
    assert len(list(cache.iterdir())) == 2


def test_a_digest_cannot_be_foreseen(cache):
    digests = set()
    for _ in range(2):
        factor_of(scaling(2))
        (entry,) = cache.iterdir()
        digests.add(entry.name.split("-")[2])
        entry.unlink()
    assert len(digests) == 2


@pytest.mark.parametrize("by", ["option", "variable"])
def test_an_entry_for_several_targets_serves_whoever_names_none(
    tmp_path, compiles, monkeypatch, by
):
    path, targets = tmp_path / "model.onnx", "x86-64-v2,aarch64"
    path.write_bytes(scaling(2))
    with monkeypatch.context() as build:
        if by == "variable":
            build.setenv("TENON_COMPILE_OPTIONS", f"--target {targets}")
        tenon.compile(path, target=targets if by == "option" else None)
    assert tenon.InferenceSession(path).run(None, {"x": [1]})[0][0] == 2
    assert tenon.compile(path).target in targets.split(",") and len(compiles) == 1
    native = tenon.compile(path, target="native").target
    assert tenon.compile(path).target == native and len(compiles) == 2


def test_an_entry_for_one_low_target_serves_only_who_names_it(compiles):
    cached(scaling(2), target="aarch64" if os.uname().machine == "aarch64" else "x86-64-v2")
    cached(scaling(2))
    assert len(compiles) == 2


def test_damage_is_repaired(cache):
    factor_of(scaling(2))
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    assert weights(2).tobytes() in whole
    for damaged in b"", whole[:-100], whole.replace(weights(2).tobytes(), weights(3).tobytes()):
        entry.write_bytes(damaged)
        assert factor_of(scaling(2)) == 2
        assert entry.read_bytes() == whole


def test_processes_compile_once(tmp_path, cache, compiles):
    (tmp_path / "model.onnx").write_bytes(scaling(2))
    script = """if True:
        import sys, tenon
        tenon._origin.PROGRAM = sys.argv[2]
        print(flush=True)
        input()
        print(tenon.compile(sys.argv[1]).run({"x": [1]})["y"][0])"""
    command = [sys.executable, "-c", script, tmp_path / "model.onnx", compiles.path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen(command, **pipes) for _ in range(3)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    printed = "".join(child.communicate(timeout=TIME_LIMIT_S)[0] for child in children)
    assert (printed.split(), len(compiles)) == (["2.0", "2.0", "2.0"], 1)
    assert [path.suffix for path in cache.iterdir()] == [".tenon"]


def test_ctrl_c_ends_the_wait_for_another_compile(tmp_path, cache):
    (tmp_path / "model.onnx").write_bytes(scaling(2))
    factor_of(tmp_path / "model.onnx")
    (entry,) = cache.iterdir()
    entry.unlink()
    script = """
        import fcntl, signal, sys, tenon
        lock = open(sys.argv[2], "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            tenon.compile(sys.argv[1])
        except KeyboardInterrupt:
            print("interrupted")
    """
    lock = cache / f"{entry.name[:16]}-{'0' * 48}.lock"
    assert run_script(script, tmp_path / "model.onnx", lock) == "interrupted\n"
    assert list(cache.iterdir()) == [lock]


def test_the_least_recently_used_go(cache, compiles, monkeypatch):
    monkeypatch.setenv("TENON_COMPILE_CACHE_MB", "1")
    graph = SCALE.replace("300", "100000")
    a, b, c = (serialized(graph, w=np.arange(100_000, dtype=np.float32) + k) for k in range(3))
    factor_of(a)
    held = cached(b)
    abandoned = cache / f"{'0' * 64}.x.work"
    abandoned.mkdir()
    (cache / "users.tenon").write_bytes(bytes(2_000_000))
    for path in cache.iterdir():
        os.utime(path, (0, 0))
    for model in a, c, a, c:
        factor_of(model)
    assert len(compiles) == 3
    assert held.run({"x": [1]})["y"][0] == 1
    factor_of(b)
    assert len(compiles) == 4
    assert (cache / "users.tenon").exists() and not abandoned.exists()


def test_only_files_are_cached_unasked(tmp_path, cache):
    path = tmp_path / "model.onnx"
    path.write_bytes(scaling(2))
    tenon.InferenceSession(scaling(3))
    tenon.InferenceSession(path, constants={"x": [1]})
    assert not cache.exists()
    tenon.InferenceSession(path)
    tenon.InferenceSession(scaling(3), cache_bytes=True)
    assert len(list(cache.iterdir())) == 2


@pytest.mark.parametrize("private", [None, "model.onnx", "data", "."])
def test_an_entry_is_as_private_as_its_sources(cache, private):
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # Others cannot enter pytest's folders.
        folder = Path(name)
        model = proto(SCALE, w=weights(2))
        onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="data")
        for path in folder, *folder.iterdir():
            path.chmod(0o700 if private and path == folder / private else 0o755)
        tenon.compile(folder / "model.onnx")
    os.umask(umask)
    (entry,) = cache.iterdir()
    assert entry.stat().st_mode & 0o777 == (0o600 if private else 0o644)


def test_doing_without(cache, tmp_path, monkeypatch):
    cache.mkdir()
    cache.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="another user may write"):
        assert factor_of(scaling(2)) == 2
    assert list(cache.iterdir()) == []

    (tmp_path / "file").touch()
    monkeypatch.setenv("TENON_COMPILE_CACHE", str(tmp_path / "file/cache"))
    with pytest.warns(RuntimeWarning, match="Not a directory"):
        assert factor_of(scaling(2)) == 2

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TENON_COMPILE_CACHE", "off")
    assert factor_of(scaling(2)) == 2
    assert not (tmp_path / "home").exists()
    monkeypatch.delenv("TENON_COMPILE_CACHE")
    factor_of(scaling(2))
    assert len(list(tmp_path.glob("home/tenon/*.tenon"))) == 1
