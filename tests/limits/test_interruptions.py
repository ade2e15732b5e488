"""Whatever stops a compile, the folder holds the old files or whole new ones, and nothing else.

strace makes the system calls fail, or sends the signal, at an exact point.
"""

import os
import select
import signal
import subprocess

import numpy as np
import pytest

from tests.support.command import PROGRAM, REFUSED, TIME_LIMIT_S
from tests.support.runtime import Session

WEIGHTS = np.arange(1 << 20, dtype=np.float32)  # They take several writes.
OUTPUTS = {"model.tenon": [], "model.o": ["--emit", "obj"], "model.s": ["--emit", "asm"]}


@pytest.fixture
def model(tenon):
    (tenon.folder / "out").mkdir()
    return tenon.model("g(float x) => (float[?] y) { y = Add(x, w) }", {"w": WEIGHTS})


def files(tenon):
    return {path.name: path.read_bytes() for path in (tenon.folder / "out").iterdir()}


def compile_under(tenon, model, output, *tampering):
    command = ["strace", "-o", tenon.folder / "trace", *tampering, PROGRAM, "compile", model, "-O0"]
    command += ["-o", tenon.folder / "out" / output, *OUTPUTS[output]]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize(("output", "write"), [("model.tenon", 2), ("model.o", 2), ("model.s", 1)])
def test_a_full_disk_or_a_kill_changes_nothing(tenon, model, output, write, replaces):
    if replaces:
        old = tenon.model("g(float x) => (float y) { y = Neg(x) }")
        tenon.call("compile", old, "-o", f"out/{output}", *OUTPUTS[output])
    before = files(tenon)

    done = compile_under(tenon, model, output, f"--inject=write:error=ENOSPC:when={write}")
    assert done.returncode == REFUSED
    assert f"{output}: No space left on device" in done.stderr
    assert files(tenon) == before

    done = compile_under(tenon, model, output, f"--inject=write:signal=KILL:when={write}")
    assert done.returncode == -signal.SIGKILL
    assert files(tenon) == before


def test_an_object_waits_for_its_header(tenon, model):
    done = compile_under(tenon, model, "model.o", "--inject=write:error=ENOSPC:when=1")
    assert "model.h: No space left on device" in done.stderr
    assert files(tenon) == {}


def test_a_file_system_without_unnamed_files(tenon, model):
    folder = tenon.folder / "out"
    lacking = [f"--trace-path={folder}", "--inject=openat:error=EOPNOTSUPP"]
    assert compile_under(tenon, model, "model.tenon", *lacking).returncode == 0
    assert "INJECTED" in (tenon.folder / "trace").read_text()
    assert files(tenon) == {"model.tenon": tenon.compile(model, 0).read_bytes()}


@pytest.mark.parametrize("flags", [["-o", "/dev/stdout"], ["--emit", "asm"]])
def test_a_closed_pipe_is_no_success(tenon, model, flags):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [PROGRAM, "compile", model, *flags], stdout=writer, cwd=tenon.folder / "out", check=False
    )
    os.close(writer)
    assert done.returncode in (-signal.SIGPIPE, REFUSED)
    assert files(tenon) == {}


def test_links_and_descriptors_are_written_through(tenon, model):
    whole = tenon.compile(model).read_bytes()
    link, target = tenon.folder / "link", tenon.folder / "out" / ("n" * 255)
    target.write_text("old")
    link.symlink_to(target)
    tenon.call("compile", model, "-o", link)
    assert link.is_symlink()
    assert files(tenon) == {target.name: whole}

    with target.open("w+b") as file:
        subprocess.run([PROGRAM, "compile", model, "-o", "/dev/fd/1"], stdout=file, check=True)
        assert file.read() == whole


def test_an_artifact_is_replaced_while_in_use(tenon, model):
    artifact, x = tenon.compile(model), {"x": np.array(1, np.float32)}
    with Session(artifact) as old:
        negation = tenon.model("g(float x) => (float y) { y = Neg(x) }")
        tenon.call("compile", negation, "-o", artifact)
        with Session(artifact) as new:
            np.testing.assert_array_equal(old.run(x)[0], WEIGHTS + 1)
            assert new.run(x)[0] == -1


def test_the_old_file_stays_until_the_new_one_is_on_the_disk(tenon, model):
    (tenon.folder / "out/model.tenon").write_text("old")
    done = compile_under(tenon, model, "model.tenon", "--inject=fsync:error=EIO")
    assert "model.tenon: Input/output error" in done.stderr
    assert files(tenon) == {"model.tenon": b"old"}


# The command starts a process of its own, and both hold the pipe open for as long as they live.
LINGER = "sh -c 'exec 3>pipe; sleep 1000 & echo started >&3; wait'"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize(
    "words",
    [
        ["check", "model0.onnx", "--engine", LINGER],
        ["check", "model0.onnx", "--randomize-weights", "--transform", LINGER + " {in} {out}"],
        ["fuzz", "--count", "1", "--nodes", "2", "--engine", LINGER],
    ],
)
def test_nothing_outlives_a_killed_check(tenon, words, ending):
    tenon.model("g(float[2] x) => (float[2] y) { y = Add(x, w) }", {"w": WEIGHTS[:2]})
    os.mkfifo(tenon.folder / "pipe")
    scratch = tenon.folder / "scratch"
    scratch.mkdir()
    check = subprocess.Popen(
        ["env", "--default-signal=INT", f"TMPDIR={scratch}", PROGRAM, *words],
        cwd=tenon.folder,
        stdout=subprocess.PIPE,
        process_group=0,
    )
    with (tenon.folder / "pipe").open("rb", buffering=0) as pipe:
        assert pipe.readline() == b"started\n"
        assert list(scratch.iterdir())
        (os.kill if ending == signal.SIGKILL else os.killpg)(check.pid, ending)
        assert select.select([pipe], [], [], TIME_LIMIT_S)[0] and pipe.read() == b""
    check.communicate(timeout=TIME_LIMIT_S)  # Those who clean up hold its output open.
    assert list(scratch.iterdir()) == []
