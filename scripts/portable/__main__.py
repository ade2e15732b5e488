"""Usage, from the repository's root: python -m scripts.portable TOOLCHAIN_FOLDER

Writes the wheel and the tarball that need nothing but glibc to build/. Both come from one build.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

from scripts.portable.toolchain import GLIBC, MACHINE, Toolchain, run

OUTPUT = Path("build").absolute()
TREE = OUTPUT / "portable"


def build_wheel(toolchain: Toolchain, scratch: Path) -> Path:
    settings = {
        "build-dir": TREE,
        "build.targets": "all",
        "cmake.define.CMAKE_INSTALL_LIBDIR": "lib",
        "cmake.define.LLVM_CONFIG": toolchain.folder / "bin/llvm-config",
        "cmake.define.TENON_INSTALL": "ON",
        "cmake.define.TENON_NOTICES": toolchain.notices,
        "cmake.define.TENON_PORTABLE": "ON",
    }
    pip = [toolchain.folder / "bin/python", "-I", "-m", "pip"]
    options = [f"--config-settings={name}={value}" for name, value in settings.items()]
    run(*pip, "wheel", "--no-deps", "-w", scratch, *options, ".", env=toolchain.environment)

    # auditwheel gives the tag, and refuses if a binary needs more than the tag promises.
    tag = f"manylinux_{GLIBC.replace('.', '_')}_{MACHINE}"
    audit = [sys.executable, "-m", "auditwheel", "repair", "--only-plat", "--plat", tag]
    with_patchelf = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    run(*audit, "-w", scratch / "tagged", *scratch.glob("*.whl"), env=os.environ | with_patchelf)
    (wheel,) = scratch.glob("tagged/*.whl")
    return wheel


def build_tarball(version: str, scratch: Path) -> Path:
    name = f"tenon-{version}-linux-{MACHINE}"
    run("cmake", "--install", TREE, "--strip", "--prefix", scratch / name)
    archive = shutil.make_archive(
        str(scratch / name), "gztar", scratch, name, owner="root", group="root"
    )
    return Path(archive)


def main(toolchain: Toolchain) -> None:
    if not toolchain.is_current():
        print(f"Missing: a toolchain for glibc {GLIBC}. Installing it in {toolchain.folder}.")
        shutil.rmtree(TREE, ignore_errors=True)
        toolchain.install()
    print(f"Building in {TREE}.")
    with tempfile.TemporaryDirectory() as folder:
        wheel = build_wheel(toolchain, Path(folder))
        tarball = build_tarball(wheel.name.split("-")[1], Path(folder))
        # So that `pip install build/*.whl` finds just one.
        for old in *OUTPUT.glob("tenon_onnx-*.whl"), *OUTPUT.glob("tenon-*-linux-*.tar.gz"):
            old.unlink()
        for made in wheel, tarball:
            print(f"build/{made.name}: {made.stat().st_size / 1e6:.1f} MB")
            shutil.move(made, OUTPUT)


if __name__ == "__main__":
    main(Toolchain(Path(sys.argv[1]).absolute()))
