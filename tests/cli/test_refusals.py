"""A broken file or a wrong input gets exit status 2, and a message in the model's own names."""

import numpy as np
import onnx
import pytest

MASKED = """
main (int64[batch, seq] ids, int64[batch, seq] mask, float[3] scale)
    => (int64[batch, seq] y, float[3] z) {
    y = Mul(ids, mask)
    z = Neg(scale)
}
"""
UNSUPPORTED = """
<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
main (float[n] x) => (float[n] y) {
    a = com.example.Frobnicate(x)
    b = Relu(a)
    y = com.example.Twiddle(b)
}
"""


@pytest.mark.parametrize(
    ("wrong", "fragments"),
    [
        (
            {"mask": np.ones((2, 12), np.int64)},
            ["input 'mask': dimension 1 is 12, but 'seq' is 16 from input 'ids'"],
        ),
        ({"scale": np.ones(4, np.float32)}, ["input 'scale'", "dimension 0 is 4", "3"]),
        ({"ids": np.ones((2, 16), np.float32)}, ["input 'ids'", "float32", "int64"]),
        ({"scale": np.ones(3, np.int64)}, ["input 'scale'", "int64", "float32"]),
        ({"mask": np.ones(16, np.int64)}, ["input 'mask'", "rank"]),
    ],
)
def test_wrong_input(tenon, level, wrong, fragments):
    artifact = tenon.compile(tenon.model(MASKED), level)
    tokens = np.ones((2, 16), np.int64)
    right = {"ids": tokens, "mask": tokens, "scale": np.ones(3, np.float32)}
    np.savez(tenon.folder / "in.npz", **right | wrong)
    message = tenon.refusal("run", artifact, "in.npz", "-o", "out")
    for fragment in [artifact.name, *fragments]:
        assert fragment in message
    assert not (tenon.folder / "out").exists()


def test_size_outside_its_bound(tenon, level):
    model = tenon.model("main (float[n] x) => (float[n] y) { y = Neg(x) }")
    artifact = tenon.compile(model, level, "--dim", "n=2..3")
    assert "[-1, -2, -3]" in tenon.call("run", artifact, "x=[1,2,3]").stdout
    for literal in "x=[1]", "x=[1,2,3,4]":
        message = tenon.refusal("run", artifact, literal)
        assert "input 'x'" in message
        assert "'n'" in message


def test_index_outside_its_table(tenon, level):
    model = tenon.model(
        "main (float[n] x, int64[k] i) => (float[k] picked) {picked = Gather(x, i)}"
    )
    assert "'picked'" in tenon.refusal("run", model, f"-O{level}", "x=[1,2]", "i=[0,2]")


def test_every_unsupported_operator_is_listed(tenon):
    model = tenon.model(UNSUPPORTED)
    message = tenon.refusal("compile", model, "-o", "out.tenon")
    for fragment in model.name, "Frobnicate", "Twiddle":
        assert fragment in message


@pytest.mark.parametrize(
    "command", [["compile", "-o", "out"], ["run"], ["bench"], ["inspect"], ["check"], ["opt"]]
)
def test_broken_model(tenon, command):
    whole = tenon.model(MASKED).read_bytes()
    for content in b"", whole[: len(whole) // 2], b"version https://git-lfs.github.com/spec/v1\n":
        (tenon.folder / "broken.onnx").write_bytes(content)
        assert "broken.onnx" in tenon.refusal(*command, "broken.onnx")
    assert "absent.onnx" in tenon.refusal(*command, "absent.onnx")


def test_broken_artifact(tenon):
    whole = tenon.compile(tenon.model(MASKED)).read_bytes()
    for content in b"", whole[:-1], whole.replace(b"scale", b"scalp"):
        (tenon.folder / "broken.tenon").write_bytes(content)
        assert "broken.tenon" in tenon.refusal("bench", "broken.tenon")
    assert "absent.tenon" in tenon.refusal("run", "absent.tenon")


def test_a_failed_compile_leaves_the_old_output(tenon):
    good, unsupported = tenon.model(MASKED), tenon.model(UNSUPPORTED)
    (tenon.folder / "broken.onnx").write_bytes(b"\xff" * 9)
    artifact = tenon.compile(good)

    def snapshot():
        return {path: path.read_bytes() for path in tenon.folder.iterdir()}

    before = snapshot()
    for words in [unsupported], ["broken.onnx"], [good, "--target", "z80"], [good, "--dim", "q=1"]:
        tenon.refusal("compile", *words, "-o", artifact)
        tenon.refusal("compile", *words, "-o", artifact, "--emit", "llvm")
    assert "would overwrite the input" in tenon.refusal("compile", good, "-o", good.name)
    assert "absent/out.tenon" in tenon.refusal("compile", good, "-o", "absent/out.tenon")
    assert snapshot() == before


def test_names_from_a_file_stay_text(tenon):
    path = tenon.model("main (float[2] x) => (float[2] y) { y = Neg(x) }")
    model = onnx.load(path)
    model.graph.input[0].name = model.graph.node[0].input[0] = name = "in=%s\x1b[2J\n"
    model.graph.output[0].name = model.graph.node[0].output[0] = "out%n\x9b\r"
    onnx.save(model, path)
    printed = tenon.call("run", path, f"{name}=[1,2]").stdout
    assert printed == "out%n\\x9b\\x0d: float32[2] = [-1, -2]\n"
    assert "input 'in=%s\\x1b[2J\\x0a'" in tenon.refusal("run", path, f"{name}=[1]")
