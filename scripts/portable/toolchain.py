"""A folder in which Tenon can be built for every Linux with glibc 2.28 or newer.

conda-forge has a compiler for that glibc, and LLVM as archives. Three small libraries have no
archive there, so they are built from the distribution's source packages, which carry its security
fixes.
"""

from __future__ import annotations

import asyncio
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import rattler

GLIBC = "2.28"
LLVM = "19"  # Debian's, so that the wheel makes the same code as a build from source.
APT = Path("/etc/apt")
MACHINE = platform.machine()
SUBDIR = str(rattler.Platform.current())

TOOLS = [
    f"gcc_impl_{SUBDIR} 14.*",
    f"sysroot_{SUBDIR} {GLIBC}.*",
    # Newer headers assume that None has no reference count, even for the stable ABI of 3.11.
    "python 3.11.*",
    "pip",
]
# What ends up in the binaries, and therefore needs a notice.
CONDA_LIBRARIES = {
    "llvmdev": f"{LLVM}.*",
    "libffi": "3.*",
    "xxhash": "0.8.*",
    "zlib": "1.*",
    "zstd-static": "1.*",
}
# Each with its header, and the one file that is the library.
ONE_FILE_LIBRARIES = {
    "cjson": ("cJSON.h", "cJSON.c"),
    "protobuf-c": ("protobuf-c/protobuf-c.h", "protobuf-c/protobuf-c.c"),
}
# These packages' copyright files cover Unicode's tables, and the code of others within LLVM.
MORE_NOTICES = {"unicode": "unicode-data", "llvm": f"libllvm{LLVM}"}
# A .npz file is stored or deflated, and never encrypted.
LIBZIP_SWITCHED_OFF = [
    *(f"ENABLE_{part}" for part in ["BZIP2", "LZMA", "ZSTD", "GNUTLS", "MBEDTLS", "OPENSSL"]),
    *(
        f"BUILD_{part}"
        for part in ["SHARED_LIBS", "TOOLS", "REGRESS", "OSSFUZZ", "EXAMPLES", "DOC"]
    ),
]


def run(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> None:
    """Shows the output only if the command fails."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise SystemExit(f"{done.stdout.decode(errors='replace')}\nFailed: {' '.join(words)}")


class Apt:
    """The machine's repositories with their sources. It writes to `folder` alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name in "parts", "lists":
            (folder / name).mkdir()
        for path in *APT.glob("sources.list"), *APT.glob("sources.list.d/*"):
            text = re.sub(r"(?m)^Types:.*", "Types: deb deb-src", path.read_text())
            text = re.sub(r"(?m)^deb(\s.*)", r"deb\1\ndeb-src\1", text)  # The older format.
            (folder / "parts" / path.name).write_text(text)
        self.call("update")

    def call(self, *words: str) -> None:
        places = {"Etc::SourceList": "none", "Etc::SourceParts": "parts", "State::Lists": "lists"}
        options = [f"-oDir::{key}={self.folder / name}" for key, name in places.items()]
        run("apt-get", *options, f"-oDir::Cache={self.folder}/cache", *words, cwd=self.folder)

    def source(self, name: str) -> Path:
        self.call("source", name)
        (tree,) = self.folder.glob(f"{name}-*/")
        return tree

    def copyright(self, name: str) -> Path:
        self.call("download", name)
        run("dpkg-deb", "--extract", *self.folder.glob(f"{name}_*.deb"), self.folder / name)
        return self.folder / name / "usr/share/doc" / name / "copyright"


class Toolchain:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.notices = folder / "share/notices"
        self.environment = os.environ | {
            "CC": str(self.tool("gcc")),
            "CFLAGS": f"-isystem {folder}/include",
            "LDFLAGS": "",
            "CMAKE_PREFIX_PATH": str(folder),
        }

    def tool(self, name: str) -> Path:
        return self.folder / f"bin/{MACHINE}-conda-linux-gnu-{name}"

    def is_current(self) -> bool:
        recipe = self.folder / "recipe"
        return recipe.exists() and recipe.read_bytes() == Path(__file__).read_bytes()

    def install(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            asyncio.run(self._install_conda_packages())
            apt = Apt(scratch)
            for name, (header, source) in ONE_FILE_LIBRARIES.items():
                self._build_one_file(name, apt.source(name), header, source)
            self._build_libzip(apt.source("libzip"))
            for name, package in MORE_NOTICES.items():
                self._add_notice(name, apt.copyright(package))
        self._add_notice("llvm", Path("/usr/share/common-licenses/BSD"))  # Its copyright names it.
        self._add_notice("gcc", self.folder / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION")
        shutil.copy(__file__, self.folder / "recipe")

    async def _install_conda_packages(self) -> None:
        specs = [*TOOLS, *map(" ".join, CONDA_LIBRARIES.items())]
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, self.folder, show_progress=False)
        for path in self.folder.glob("conda-meta/*.json"):
            record = rattler.PrefixRecord.from_path(path)
            if (name := record.name.normalized) in CONDA_LIBRARIES:
                (notice,) = Path(str(record.extracted_package_dir)).glob(
                    "info/licenses/**/LICENSE*"
                )
                self._add_notice(re.sub("(dev|-static)$", "", name), notice)
        # It has every binary look for libraries in this folder.
        (specs_file,) = self.folder.glob("lib/gcc/*/*/specs")
        specs_file.unlink()

    def _build_one_file(self, name: str, tree: Path, header: str, source: str) -> None:
        run(self.tool("gcc"), "-O2", "-fPIC", "-DNDEBUG", "-c", source, "-o", "all.o", cwd=tree)
        run(self.tool("ar"), "rcs", self.folder / f"lib/lib{name}.a", tree / "all.o")
        (self.folder / "include" / name).mkdir()
        shutil.copy(tree / header, self.folder / "include" / name)
        self._add_notice(name, tree / "LICENSE")

    def _build_libzip(self, tree: Path) -> None:
        settings = dict.fromkeys(LIBZIP_SWITCHED_OFF, "OFF") | {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_INSTALL_LIBDIR": "lib",
            "CMAKE_INSTALL_PREFIX": str(self.folder),
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # For Debian 12's libzip under CMake 4.
            "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        run("cmake", "-GNinja", "-Bbuild", *definitions, cwd=tree, env=self.environment)
        run("cmake", "--build", "build", "--target", "install", cwd=tree)
        self._add_notice("libzip", tree / "LICENSE")

    def _add_notice(self, name: str, file: Path) -> None:
        (self.notices / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, self.notices / name)
