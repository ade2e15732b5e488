"""What `make wheel` has written, where there is nothing but the C library."""

import json
import re
import shlex
import shutil
import sys
import tarfile
import zipfile

import numpy as np
import pytest

from tests.ort.test_linking import NEGATE, link
from tests.packaging.bare_root import RELEASES, BareRoot
from tests.packaging.test_install import ANSWER, KARATE, build_consumer, dynamic_entries
from tests.python.support import output_of, serialized
from tests.support.command import BUILD, ROOT, assert_close
from tests.support.one_node import noise

pytestmark = pytest.mark.portable

TOOLS = ROOT / ".venv-wheel"
GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread)|ld-linux[\w-]+)\.so\.\d")
# Whose each archive is, by the start of its name.
NOTICES = {"LLVM": "llvm", "stdc++": "gcc", "ffi": "libffi", "zip": "libzip", "z.": "zlib"} | {
    name: name for name in ["cjson", "protobuf-c", "zstd"]
}

# Between them, the model and its inputs need every bundled library.
GRAPH = """main (float[m, 24] x, float[40] bias) => (float[m, 40] y) {
    product = MatMul(x, w)
    copy = test.Copy(product)
    sum = Add(copy, bias)
    y = Softmax(sum)
}"""
COPY = """operator test.Copy
  input x: f32[m, n]
  output y: f32[m, n]
  call memcpy(y, x, size_t 4*m*n)
"""
COMMANDS = """
tenon compile model.onnx --operators copy.ops --target native,aarch64,x86-64-v2 -o model.tenon
tenon run model.tenon x.npz bias=bias.json --library libc.so.6 -o outputs
tenon check model.onnx --operators copy.ops --library libc.so.6 --dim m=1..9 --json >report.json
"""
IN_PYTHON = """
import json, numpy, tenon
options = {"operators": ["copy.ops"], "libraries": ["libc.so.6"]}
feed = {"x": numpy.load("x.npz")["x"], "bias": json.load(open("bias.json"))}
numpy.save("from_python.npy", tenon.compile("model.onnx", **options).run(feed)["y"])
print(tenon.check("model.onnx", feed, **options)["verdict"])
"""


def write_case(folder):
    x, w, bias = noise(9, 24), noise(24, 40), noise(40)
    (folder / "model.onnx").write_bytes(serialized(GRAPH, w=w))
    (folder / "copy.ops").write_text(COPY)
    np.savez_compressed(folder / "x.npz", x=x)
    (folder / "bias.json").write_text(json.dumps(bias.tolist()))
    powers = np.exp(x.astype(float) @ w + bias)
    return np.float32(powers / powers.sum(axis=1, keepdims=True))


def assert_commands_gave(expected, folder):
    assert_close(np.load(folder / "outputs/output_0.npy"), expected)
    assert json.loads((folder / "report.json").read_text())["verdict"] == "agree"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def unpack(tarball, destination):
    with tarfile.open(tarball) as archive:
        archive.extractall(destination.parent, filter="data")
    return destination.with_name(tarball.name.removesuffix(".tar.gz")).rename(destination)


@pytest.fixture(scope="module")
def wheel():
    (path,) = BUILD.glob("tenon_onnx-*-cp311-abi3-manylinux_2_28_*.whl")
    return path


@pytest.fixture(scope="module")
def tarball():
    (path,) = BUILD.glob("tenon-*-linux-*.tar.gz")
    return path


@pytest.fixture(scope="module")
def unpacked(wheel, tarball, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "wheel")
    unpack(tarball, folder / "tarball")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def old_cc():
    """Its programs run on glibc 2.28."""
    (path,) = TOOLS.glob("toolchain/bin/*-gcc")
    return path


@pytest.fixture(params=RELEASES, ids=lambda release: f"debian{release}")
def root(request):
    root = BareRoot(request.param)
    assert root.sh("cat /etc/debian_version").startswith(f"{request.param}.")
    assert not re.search("LLVM|protobuf|cjson|libzip", root.sh("/sbin/ldconfig -p"))
    yield root
    shutil.rmtree(root.home)


def test_both_are_small_and_hold_the_same_program(wheel, tarball, unpacked):
    assert max(wheel.stat().st_size, tarball.stat().st_size) < 45e6
    large = sorted(path for path in files_in(unpacked) if path.stat().st_size > 2e6)
    assert large == [unpacked / "tarball/bin/tenon", unpacked / "wheel/tenon/tenon"]
    assert large[0].read_bytes() == large[1].read_bytes()


def test_every_binary_needs_glibc_alone(unpacked):
    binaries = [path for path in files_in(unpacked) if path.read_bytes().startswith(b"\x7fELF")]
    stems = {path.name.split(".")[0] for path in binaries}
    assert stems == {"tenon", "_runtime", "libtenon_rt", "libonnxruntime"}
    for path in binaries:
        assert all(map(GLIBC.fullmatch, dynamic_entries(path, "NEEDED"))), path
        assert not dynamic_entries(path, "R(?:UN)?PATH"), path
        versions = re.findall(r"GLIBC_2\.(\d+)", output_of("objdump", "-p", path))
        assert max(map(int, versions)) <= 28, path


def test_every_linked_archive_has_its_notice(unpacked):
    rules = (BUILD / "portable/build.ninja").read_text()
    archives = set(re.findall(r"(?:/toolchain/lib/|-l:)lib(\S+\.a)\b", rules))
    owners = {next(v for k, v in NOTICES.items() if name.startswith(k)) for name in archives}
    assert owners == set(NOTICES.values())
    for pattern in "wheel/*.dist-info/licenses", "tarball/share/doc/tenon/licenses":
        notices = unpacked.glob(f"{pattern}/*/*")
        found = {path.parent.name for path in notices if "copyright" in path.read_text().lower()}
        assert found == owners | {"xxhash", "unicode"}  # A header, and tables.


def test_the_tarball_on_glibc_2_28(unpacked, old_cc, tmp_path, monkeypatch):
    (libraries,) = TOOLS.glob("toolchain/*/sysroot/lib64")
    (loader,) = libraries.glob("ld-linux*")
    assert "version 2.28" in output_of(loader, libraries / "libc.so.6")
    expected = write_case(tmp_path)
    words = [loader, "--library-path", libraries, unpacked / "tarball/bin/tenon"]
    function = f'tenon() {{ {shlex.join(map(str, words))} "$@"; }}'
    output_of("sh", "-ec", function + COMMANDS, cwd=tmp_path)
    assert_commands_gave(expected, tmp_path)

    monkeypatch.setenv("TENON_COMPILE_CACHE", "off")
    (tmp_path / "negate.onnx").write_bytes(NEGATE)
    words = [loader, "--library-path", f"{libraries}:{unpacked}/tarball/lib/tenon"]
    assert output_of(*words, link(tmp_path / "ort", cc=old_cc), tmp_path / "negate.onnx") == "-2\n"


def test_the_tarball_serves_this_machines_compiler(unpacked, tmp_path):
    prefix = unpacked / "tarball"
    build = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of(prefix / "bin/tenon", "compile", KARATE, "-o", tmp_path / "karate.tenon")
    words = [ROOT / "examples/embed.c", f"-I{prefix}/include", prefix / "lib/libtenon_rt.a"]
    output_of("cc", "-static", *words, "-pthread", "-lm", "-o", build / "embed_alone")
    for name in "embed_shared", "embed_static", "embed_alone":
        assert output_of(build / name, tmp_path / "karate.tenon") == ANSWER


def test_the_tarball_in_a_bare_root(root, tarball, old_cc):
    prefix = unpack(tarball, root.home / "any folder")
    expected = write_case(root.home)
    on_the_path = 'PATH="$HOME/any folder/bin:$PATH"\n'
    root.sh(on_the_path + COMMANDS)
    assert_commands_gave(expected, root.home)

    words = [ROOT / "examples/embed.c", f"-I{prefix}/include", f"-L{prefix}/lib", "-ltenon_rt"]
    output_of(old_cc, *words, "-o", root.home / "embed")
    shutil.copy(KARATE, root.home / "karate.onnx")
    root.sh(on_the_path + "tenon compile karate.onnx -o karate.tenon")
    assert root.sh('LD_LIBRARY_PATH="$HOME/any folder/lib" ./embed karate.tenon') == ANSWER

    link(root.home / "ort", cc=old_cc)
    (root.home / "negate.onnx").write_bytes(NEGATE)
    assert root.sh('LD_LIBRARY_PATH="$HOME/any folder/lib/tenon" ort/host negate.onnx') == "-2\n"


def test_the_wheel_in_a_bare_root(root, wheel):
    version = root.sh("python3 --version").split()[1]
    download = ["download", "--only-binary=:all:", f"--python-version={version}"]
    output_of(sys.executable, "-m", "pip", *download, "--dest", root.home / "wheels", wheel)
    root.sh("python3 -m venv env && env/bin/pip install --no-compile --no-index wheels/*")
    expected = write_case(root.home)
    root.sh(". env/bin/activate" + COMMANDS)
    assert_commands_gave(expected, root.home)

    (root.home / "use.py").write_text(IN_PYTHON)
    assert root.sh("env/bin/python use.py") == "agree\n"
    assert_close(np.load(root.home / "from_python.npy"), expected)


def test_the_wheels_command_and_adapters(wheel, tmp_path, monkeypatch):
    options = ["--no-deps", "--ignore-installed", "--prefix", tmp_path]
    output_of(sys.executable, "-m", "pip", "install", *options, wheel)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    monkeypatch.setenv("PYTHONPATH", str(packages))
    engine = f"'{sys.executable}' -m tenon.adapters.onnx_runtime"
    case = ROOT / "examples/karate/club.json"
    report = output_of(tmp_path / "bin/tenon", "check", KARATE, case, "--engine", engine, "--json")
    assert json.loads(report)["verdict"] == "agree"
    shutil.rmtree(packages)
