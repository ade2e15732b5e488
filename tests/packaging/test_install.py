"""Each way of getting Tenon ends in a program, outside the checkout, that runs a model."""

import os
import re
import shutil
import subprocess
import tomllib

import pytest

from tests.support.command import BUILD, ROOT, TIME_LIMIT_S

KARATE = ROOT / "examples/karate/model.onnx"
ANSWER = "".join(f"person {k} joins side {k // 2}\n" for k in range(4))


def run(*command, **environment):
    done = subprocess.run(
        command,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT_S,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_consumer(folder, *definitions):
    source, build = folder / "consumer", folder / "consumer-build"
    shutil.copytree(ROOT / "tests/packaging/consumer", source)
    shutil.copy(ROOT / "examples/embed.c", source)
    shutil.copy(KARATE, source)
    run("cmake", "-GNinja", "-S", source, "-B", build, *definitions)
    run("cmake", "--build", build)
    return build


def assert_runs(build, artifact):
    assert run(build / "embed_shared", artifact) == ANSWER
    assert run(build / "embed_static", artifact) == ANSWER


def dynamic_entries(binary, tag):
    return set(re.findall(rf"{tag} +(\S+)", run("objdump", "-p", binary)))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--strip", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def library(prefix, name):
    (path,) = prefix.rglob(name)
    return path


def test_the_runtime_is_small_and_needs_little(prefix):
    runtime = library(prefix, "libtenon_rt.so")
    assert runtime.stat().st_size < 300_000
    needed = {name.split(".")[0] for name in dynamic_entries(runtime, "NEEDED")}
    assert needed <= {"libc", "libm", "libffi"}


@pytest.mark.parametrize("name", ["libtenon_rt.so", "libtenon_rt.a", "libtenon_compiler.so"])
def test_libraries_export_just_their_header(prefix, name):
    header = prefix / "include" / ("tenon_compiler.h" if "compiler" in name else "tenon.h")
    declared = set(re.findall(r"^TENON_API[^(]*?(\w+)\(", header.read_text(), re.MULTILINE))
    table = "--dynamic" if name.endswith(".so") else "--extern-only"
    symbols = run("nm", table, "--defined-only", library(prefix, name))
    assert set(re.findall(r"^\w+ \w (\S+)", symbols, re.MULTILINE)) == declared
    if name.endswith(".so"):
        assert dynamic_entries(library(prefix, name), "SONAME") == {f"{name}.0"}


def test_all_parts_have_the_headers_version(prefix, tmp_path):
    source = tmp_path / "version.c"
    source.write_text("""#include <stdio.h>
        #include <tenon.h>
        int main(void) {
          printf(TENON_VERSION " %d.%d.%d", TENON_VERSION_MAJOR, TENON_VERSION_MINOR,
                 TENON_VERSION_PATCH);
        }""")
    run("cc", source, f"-I{prefix}/include", "-o", tmp_path / "version")
    (rule,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["dynamic-metadata"]
    found = re.search(rule["regex"], (ROOT / rule["input"]).read_text())
    versions = [
        *run(tmp_path / "version").split(),
        run(prefix / "bin/tenon", "--version").split()[1],
        run("pkg-config", "--modversion", library(prefix, "tenon_rt.pc")).strip(),
    ]
    assert versions == [rule["result"].format(**found.groupdict())] * 4


def test_the_man_page_and_completion_are_installed(prefix):
    files = {"--man": "man/man1/tenon.1", "--completion": "bash-completion/completions/tenon"}
    for flag, path in files.items():
        assert (prefix / "share" / path).read_text() == run(prefix / "bin/tenon", flag)


def test_cmake_package(prefix, tmp_path):
    build = build_consumer(
        tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", "-DMORE_COMPONENTS=compiler;program"
    )
    assert_runs(build, build / "by_command.tenon")
    run(build / "compile", KARATE, tmp_path / "by_library.tenon")
    assert_runs(build, tmp_path / "by_library.tenon")


def test_a_program_without_custom_operators_needs_no_libffi_or_dlopen(prefix, tmp_path):
    words = [ROOT / "examples/embed.c", f"-I{prefix}/include", library(prefix, "libtenon_rt.a")]
    run("cc", *words, "-lm", "-o", tmp_path / "embed")
    assert not re.search("ffi_|dlopen", run("nm", tmp_path / "embed"))


def test_pkg_config(prefix, tmp_path):
    folder = library(prefix, "pkgconfig")

    def flags(*words):
        return run("pkg-config", "--cflags", "--libs", *words, PKG_CONFIG_PATH=folder).split()

    source = ROOT / "tests/packaging/consumer/compile.cpp"
    run("c++", source, *flags("tenon_compiler"), "-o", tmp_path / "compile")
    run(tmp_path / "compile", KARATE, tmp_path / "model.tenon", LD_LIBRARY_PATH=folder.parent)
    for linking in [], ["--static"]:
        words = [*flags("tenon_rt", *linking), *linking]
        run("cc", ROOT / "examples/embed.c", *words, "-o", tmp_path / "embed")
        printed = run(tmp_path / "embed", tmp_path / "model.tenon", LD_LIBRARY_PATH=folder.parent)
        assert printed == ANSWER


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs a system with Debian's tools")
def test_debian_packages(tmp_path):
    # dpkg-shlibdeps takes many seconds over LLVM, and one package shows that it finds it.
    quicker = ["-D", "CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS=OFF"]
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, *quicker)
    packages = {path.name.split("_")[0]: path for path in tmp_path.glob("*.deb")}
    depends = {
        name: set(re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "-f", path, "Depends")))
        for name, path in packages.items()
    }
    assert depends["libtenon-rt0"] == {"libc6", "libffi8"}
    assert depends["libtenon-rt-dev"] == {"libtenon-rt0", "libc6-dev"}
    assert depends["libtenon-compiler-dev"] == {"libtenon-compiler0", "libtenon-rt-dev"}
    assert re.search("libllvm.*libprotobuf-c", " ".join(sorted(depends["libtenon-compiler0"])))

    run("dpkg", "-x", packages["tenon"], tmp_path / "workstation")
    run(tmp_path / "workstation/usr/bin/tenon", "compile", KARATE, "-o", tmp_path / "model.tenon")
    for name in "libtenon-rt0", "libtenon-rt-dev":
        run("dpkg", "-x", packages[name], tmp_path / "device")
    build = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/device/usr")
    assert_runs(build, tmp_path / "model.tenon")


def test_fetch_content_builds_the_runtime_alone(tenon, tmp_path):
    repository = tmp_path / "repository"
    for folder in "base", "cmake", "runtime":  # Nothing of the compiler is there to be built.
        shutil.copytree(ROOT / folder, repository / folder)
    shutil.copy(ROOT / "CMakeLists.txt", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email="]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Tenon")

    build = build_consumer(tmp_path, f"-DREPOSITORY={repository.as_uri()}")
    assert_runs(build, tenon.compile(KARATE))
    assert not re.search("LLVM_CONFIG|PROTOC_C", (build / "CMakeCache.txt").read_text())
