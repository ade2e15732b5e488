"""No command overwrites what it reads, and a replaced file loses nothing but its content."""

import os
import shutil
import struct
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

SCALE = "main (float[300] x) => (float[300] y) { y = Mul(x, w) }"
W = np.full(300, 2, np.float32)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def files(tenon):
    folder = tenon.folder
    for name in "e", "other":
        model = onnx.load(tenon.model(SCALE, {"w": W, "unused": W + 1}))
        onnx.save(
            model, folder / f"{name}.onnx", save_as_external_data=True, location=f"{name}.data"
        )
    spare = onnx.load(folder / "e.onnx")
    onnx.save(spare, folder / "two.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    (folder / "saved").mkdir()
    for name, value in ("x", W), ("saved/input_0", W), ("saved/output_0", W * W):
        np.save(folder / name, value)
    (folder / "none.ops").write_text("\n")
    (folder / "engine.sh").write_text("exit 2\n")
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", folder / "lib.so"], check=True)
    tenon.call("compile", "e.onnx", "-O0", "-o", "e.tenon")
    tenon.call("opt", "e.onnx", "-o", "e.tir")
    return folder


# A command, a file that it reads, and what it writes.
CLASHES = [
    ("compile e.onnx -o out", "e.onnx", "out"),
    ("compile e.onnx -o out", "e.data", "out"),
    ("compile two.onnx -o out", "unused", "out"),
    ("compile e.tir -o out", "e.tir", "out"),
    ("compile e.onnx --emit asm -o out", "e.data", "out"),
    ("compile e.onnx --emit obj -o out.o", "e.data", "out.o"),
    ("compile e.onnx --operators none.ops -o out", "none.ops", "out"),
    ("compile e.onnx --const x=x.npy -o out", "x.npy", "out"),
    ("opt e.onnx -o out", "e.data", "out"),
    ("run e.onnx x.npy -o out", "x.npy", "out/output_0.npy"),
    ("run e.onnx x.npy -o out", "x.npy", "out/output_1.npy"),
    ("run e.tenon x.npy -o out --format pb", "e.tenon", "out/output_0.pb"),
    ("bench e.tenon x.npy --trace out", "x.npy", "out"),
    ("bench e.tenon --library ./lib.so --trace out", "lib.so", "out"),
    ("inspect e.onnx --draw out.dot", "e.data", "out.dot"),
    ("inspect e.onnx --operators none.ops --draw out.dot", "none.ops", "out.dot"),
    ("check e.onnx --against other.onnx --report out", "other.onnx", "out"),
    ("check e.onnx --against other.onnx --report out", "other.data", "out"),
    ("check e.onnx --expect saved --report out", "saved/output_0.npy", "out"),
    ("check e.onnx --engine=./engine.sh --report out", "engine.sh", "out"),
    ("check e.onnx --reduce out", "e.data", "out/model.onnx"),
    ("check e.onnx x.npy --reduce out", "x.npy", "out/test_data_set_0/input_0.pb"),
]


def test_no_output_replaces_an_input(tenon, files):
    for command, read, written in CLASHES:
        output = files / written
        output.parent.mkdir(parents=True, exist_ok=True)
        for link in os.link, os.symlink:
            link(files / read, output)
            before = snapshot(files)
            message = tenon.call(*command.split(), status=2).stderr
            assert f"the output '{written}' would overwrite the input" in message, command
            assert snapshot(files) == before
            output.unlink()
        shutil.rmtree(files / "out", ignore_errors=True)

    for words in (
        "compile e.onnx -o e.data",
        f"compile e.onnx -o {files}/saved/../e.data",
        "run e.onnx x=saved/output_0.npy -o saved",
        "check e.onnx --expect saved --reduce saved/",
    ):
        assert "would overwrite the input" in tenon.refusal(*words.split())


def test_outputs_may_lie_beside_inputs(tenon, files):
    tenon.call("run", "e.tenon", "saved/input_0.npy", "-o", "saved")
    np.testing.assert_array_equal(np.load(files / "saved/output_0.npy"), W * W)


@pytest.mark.parametrize("flags", [[], ["--emit", "asm"]])
def test_a_header_is_never_the_output(tenon, flags):
    (tenon.folder / "mine.h").write_text("// Mine.\n")
    model = tenon.model(SCALE, {"w": W})
    assert "did not write" in tenon.refusal("compile", model, *flags, "-o", "mine.h")
    assert (tenon.folder / "mine.h").read_text() == "// Mine.\n"


def test_an_earlier_models_outputs_go(tenon):
    two = tenon.model("main (float x) => (float y, float z) { y = Neg(x)\n z = Abs(x) }")
    tenon.call("run", two, "x=1", "-o", "out")
    onnx.save_tensor(numpy_helper.from_array(W), tenon.folder / "out/output_1.pb")
    tenon.call("run", tenon.model("main (float x) => (float y) { y = Neg(x) }"), "x=1", "-o", "out")
    assert {path.name for path in tenon.folder.glob("out/*")} == {"output_0.npy", "output_1.pb"}


def test_a_replaced_file_keeps_its_permissions(tenon):
    model, output = tenon.model(SCALE, {"w": W}), tenon.folder / "out"
    output.touch()
    if os.geteuid() == 0:
        os.chown(output, 1234, 5678)
    for mode in 0o600, 0o664:
        output.chmod(mode)
        old = output.stat()
        tenon.call("opt", model, "-o", output)
        new = output.stat()
        assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
        assert new.st_size

    # The owner may write, user 99 may read, and the owning group may do nothing.
    entries = (0x01, 6, -1), (0x02, 4, 99), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(output, "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("this file system has no access control lists")
    tenon.call("opt", model, "-o", output)
    assert os.getxattr(output, "system.posix_acl_access") == acl
