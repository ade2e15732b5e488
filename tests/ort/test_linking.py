"""A program that was linked with some release of ONNX Runtime, and then meets this library."""

import os
import platform
import re
import shutil
import subprocess

import pytest

from tests.ort.library import OURS
from tests.python.support import output_of, serialized
from tests.support.command import BUILD, ROOT, TIME_LIMIT_S
from tests.support.counting import CountingCompiler
from tests.targets.emulation import HASWELL, NEHALEM

NEGATE = serialized("main (float[n] x) => (float[n] y) { y = Neg(x) }")


def link(folder, release="1.17.3", soname="libonnxruntime.so.1", cc="cc"):
    """With a library that only has that release's name and symbol version."""
    folder.mkdir(exist_ok=True)
    (folder / "stub.c").write_text("void *OrtGetApiBase(void) { return 0; }")
    (folder / "stub.map").write_text(f"VERS_{release} {{ global: OrtGetApiBase; local: *; }};")
    flags = f"-Wl,-soname,{soname},--version-script={folder}/stub.map"
    output_of(cc, "-shared", folder / "stub.c", flags, "-o", folder / soname)
    output_of(cc, ROOT / "tests/ort/host.c", f"-I{ROOT}", folder / soname, "-o", folder / "host")
    assert f"OrtGetApiBase@VERS_{release}" in output_of("nm", "-D", folder / "host")
    return folder / "host"


def call(*command, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=TIME_LIMIT_S, check=False
    )
    return done.stdout + re.sub(r"qemu.*warning.*\n", "", done.stderr)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return link(tmp_path_factory.mktemp("host"))


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.onnx").write_bytes(NEGATE)
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("release", ["1.10.0", "1.24.2", "1.32.0", "1.41.7"])
def test_any_release(tmp_path, model, release):
    assert call(link(tmp_path, release), model, LD_LIBRARY_PATH=OURS.parent) == "-2\n"


def test_preloading_displaces_a_library_of_any_name(tmp_path, model):
    host = link(tmp_path, "1.16.3", "libonnxruntime.so.1.16.3")
    assert call(host, model, LD_LIBRARY_PATH=tmp_path, LD_PRELOAD=OURS) == "-2\n"


def test_it_exports_and_needs_little():
    exported = re.findall(r" T (\w+)", output_of("nm", "-D", "--defined-only", OURS))
    providers = "OrtSessionOptionsAppendExecutionProvider_"
    assert [name for name in exported if not name.startswith(providers)] == ["OrtGetApiBase"]
    needed = re.findall(r"NEEDED +(\w+)", output_of("objdump", "-p", OURS))
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread"}


def test_alone_it_takes_compiled_models(tenon, tmp_path, host, model):
    shutil.copy(OURS, tmp_path)
    assert call(host, tenon.compile(model), LD_LIBRARY_PATH=tmp_path) == "-2\n"
    assert "cannot start Tenon's compiler" in call(host, model, LD_LIBRARY_PATH=tmp_path)


def test_it_installs_in_a_folder_of_its_own_and_can_be_moved(tmp_path, host, model):
    output_of("cmake", "--install", BUILD, "--component", "program", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    (library,) = prefix.rglob("libonnxruntime.so.1")
    assert library.parent.name == "tenon"
    assert call(host, model, LD_LIBRARY_PATH=library.parent) == "-2\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates older CPUs of this kind")
@pytest.mark.parametrize("is_portable", [True, False])
def test_a_cache_from_another_cpu(tmp_path, host, model, cache, is_portable):
    compiler = CountingCompiler(tmp_path / "lib")
    folder = {"LD_LIBRARY_PATH": shutil.copy(OURS, tmp_path / "lib").rpartition("/")[0]}
    options = "--target x86-64-v2,x86-64-v3" if is_portable else "--target native"
    assert call(host, model, **folder, TENON_COMPILE_OPTIONS=options) == "-2\n"
    cache.chmod(0o555)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    printed = [
        call(*unprivileged, *cpu.emulator(), host, model, **folder)
        for cpu in ((NEHALEM, HASWELL) if is_portable else (NEHALEM,))
    ]
    if is_portable:
        assert (printed, len(compiler)) == (["-2\n"] * 2, 1)
    else:
        assert "cannot cache compiled models" in printed[0] and len(compiler) == 2
