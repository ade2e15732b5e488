"""The package as pip installs it, in an environment of its own, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.python.support import KARATE, output_of
from tests.support.command import ROOT

pytestmark = pytest.mark.ecosystem

BUILD_LIMIT_S = 3000
USE = """
import importlib.metadata, sys, tenon
assert tenon.__file__.startswith(sys.prefix)
assert tenon.__version__ == importlib.metadata.version("tenon-onnx")
feed = {"leaders": [[1, 0], [0, 0], [0, 0], [0, 1]], "friendships": [[0, 1], [2, 3]]}
(side,) = tenon.InferenceSession("model.onnx").run(["side"], feed)
print(side, tenon.check("model.onnx", feed)["verdict"])
"""
TYPED = """
import tenon
model: tenon.Model = tenon.compile("model.onnx", dims={"n": (1, 8)})
names: list[str] = [each.name for each in tenon.InferenceSession(b"").get_inputs()]
tenon.compile("model.onnx", level="high")
"""


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The files as they now are, committed or not."""
    monkeypatch.delenv("PYTHONPATH")
    folder = tmp_path / "repository"
    listing = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email="]
    output_of(*git, "init")
    output_of(*git, "add", ".")
    output_of(*git, "commit", "--no-gpg-sign", "--message=Tenon")
    return folder


def install_and_use(requirement, repository):
    home = repository.with_name("home")
    output_of(sys.executable, "-m", "venv", "--without-pip", home)
    python = home / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    output_of(*pip, "install", requirement, seconds=BUILD_LIMIT_S)
    shutil.rmtree(repository)
    shutil.copy(KARATE, home)
    assert output_of(python, "-c", USE, cwd=home) == "[0 0 1 1] agree\n"
    output_of(home / "bin/tenon", "compile", "model.onnx", "-o", "model.tenon", cwd=home)
    return home


def test_from_a_checkout(repository, tmp_path):
    pip = [sys.executable, "-m", "pip"]
    output_of(*pip, "wheel", "--no-deps", "-w", tmp_path, repository, seconds=BUILD_LIMIT_S)
    (wheel,) = tmp_path.glob("tenon_onnx-*-cp311-abi3-linux_*.whl")
    home = install_and_use(wheel, repository)

    (home / "typed.py").write_text(TYPED)
    mypy = [sys.executable, "-m", "mypy", "--python-executable", home / "bin/python", "typed.py"]
    printed = subprocess.run(mypy, cwd=home, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in printed.splitlines() if ": error:" in line] == ["5"]


def test_from_a_git_url(repository):
    install_and_use(f"git+file://{repository}", repository)


def test_missing_packages_are_named(repository, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for folder in "/usr/bin", "/bin":
        for entry in os.scandir(folder):
            if "protoc" not in entry.name and not (tools / entry.name).is_symlink():
                (tools / entry.name).symlink_to(entry.path)
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, repository]
    environment = os.environ | {
        "PATH": str(tools),
        "CMAKE_ARGS": "-DCMAKE_IGNORE_PATH=/usr/bin;/bin",
        "CMAKE_C_COMPILER_LAUNCHER": "",
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert "sudo apt-get install protobuf-c-compiler\n" in done.stderr


def test_the_stub_describes_the_extension(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(ROOT / "python"))
    (tmp_path / "allowed").write_text("tenon._runtime.*.__buffer__\n")  # Only from 3.12.
    stubtest = [sys.executable, "-m", "mypy.stubtest", "--ignore-unused-allowlist"]
    output_of(*stubtest, "--allowlist", "allowed", "tenon._runtime", cwd=tmp_path)
