"""tenon.install() and `python -m tenon`, each in an interpreter of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.python.support import output_of, run_script, serialized
from tests.support.command import BUILD, assert_close
from tests.support.one_node import noise

NEGATE = "main (float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.onnx").write_bytes(serialized(NEGATE))
    return tmp_path / "model.onnx"


@pytest.fixture
def on_both(tmp_path):
    def run(script, *arguments):
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        for launcher in ["-m", "tenon"], []:
            yield output_of(sys.executable, *launcher, tmp_path / "script.py", *arguments)

    return run


def test_a_script_runs_as_under_python(on_both, model, tmp_path):
    (tmp_path / "beside.py").write_text("NAME = 'beside'")
    script = """
        import importlib.metadata, importlib.util, sys
        import beside, onnxruntime
        print(__name__, __file__, sys.argv, sys.path[0], beside.NAME)
        print(onnxruntime.__version__, importlib.metadata.version("onnxruntime"))
        print(onnxruntime.__file__, importlib.util.find_spec("onnxruntime").name)
        print(onnxruntime.InferenceSession(sys.argv[1]).run(["y"], {"x": [1]}))
        print("onnxruntime_pybind" in open("/proc/self/maps").read())"""
    ours, theirs = on_both(script, model, "-m", "--option", "--", "--help")
    assert ours == theirs.replace("True\n", "False\n") != theirs


def test_a_module_with_options_and_its_exit_status(model, tmp_path):
    (tmp_path / "tool.py").write_text("""if __name__ == "__main__":
        import sys, onnxruntime
        session = onnxruntime.InferenceSession(sys.argv[1])
        print([(each.name, each.shape) for each in session.get_outputs()])
        sys.exit(5)""")

    def launch(*words):
        command = [sys.executable, "-m", "tenon", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    done = launch("--option", "keep=z", "--option", "dims={'n': 3}", "-m", "tool", model)
    assert (done.returncode, done.stdout) == (5, "[('z', [3])]\n")
    for words, message in [
        (["--option", "kep=z", "tool.py"], "no option 'kep'"),
        (["absent.py"], "no file 'absent.py'"),
    ]:
        done = launch(*words)
        assert done.returncode == 2 and message in done.stderr


def test_options_apply_where_their_names_do(model, tmp_path):
    tokens = """main (float[b, s, 2] x, int64[b, s] mask) => (float[b, s, 2] y) { y = Exp(x) }"""
    (tmp_path / "tokens.onnx").write_bytes(serialized(tokens))
    script = """
        import sys, tenon
        tenon.install(padding="mask", dims={"n": 2}, keep="z", caches={"past.*": "present.*"})
        from onnxruntime import InferenceSession
        feed = {"x": [[[0, 0], [0, 0]]], "mask": [[1, 0]]}
        print(InferenceSession(sys.argv[2]).run(None, feed)[0].tolist())
        print(InferenceSession(sys.argv[2], padding=None).run(None, feed)[0].tolist())
        print(InferenceSession(sys.argv[1]).get_outputs())"""
    assert run_script(script, model, tmp_path / "tokens.onnx").splitlines() == [
        "[[[1.0, 1.0], [0.0, 0.0]]]",
        "[[[1.0, 1.0], [1.0, 1.0]]]",
        "[NodeArg(name='z', type='tensor(float)', shape=[2])]",
    ]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_children_have_it_too(model, tmp_path, method):
    (tmp_path / "script.py").write_text("""
import multiprocessing, os, sys, onnxruntime
os.environ.pop("PYTHONPATH", None)  # They find tenon as they find any package.
def outputs(path):
    return [each.name for each in onnxruntime.InferenceSession(path).get_outputs()]
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[2]).Pool(1) as pool:
        print(pool.apply(outputs, [sys.argv[1]]))""")
    launcher = sys.executable, "-m", "tenon", "--option", "keep=z"
    assert output_of(*launcher, tmp_path / "script.py", model, method) == "['z']\n"


def test_exceptions(on_both, model):
    script = """
        import sys, numpy as np, onnxruntime
        from onnxruntime.capi import _pybind_state
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        state = onnxruntime.capi.onnxruntime_pybind11_state
        content = open(sys.argv[1], "rb").read()
        session, stop = InferenceSession(content), onnxruntime.RunOptions()
        stop.terminate = True
        for name, call in [
            ("NoSuchFile", lambda: InferenceSession(sys.argv[1] + ".absent")),
            ("InvalidProtobuf", lambda: InferenceSession(content[:-9])),
            ("InvalidGraph", lambda: InferenceSession(content.replace(b"Neg", b"Foo"))),
            ("InvalidArgument", lambda: session.run(None, {"x": np.ones(1)})),
            ("InvalidArgument", lambda: session.run(["w"], {"x": [1]})),
            ("Fail", lambda: session.run(None, {"x": [1]}, stop)),
        ]:
            try:
                call()
            except getattr(state, name) as error:
                print(name, isinstance(error, (_pybind_state.InvalidProtobuf, state.EPFail)))
        print(hasattr(state, "NotImplemented"), hasattr(state, "RuntimeException"))"""
    ours, theirs = on_both(script, model)
    assert ours == theirs and len(ours.splitlines()) == 7


def test_without_the_real_package(model, tmp_path):
    packages = tmp_path / "packages"
    packages.mkdir()
    for entry in Path(np.__file__).parents[1].iterdir():
        if entry.name.startswith(("numpy", "ml_dtypes")):
            (packages / entry.name).symlink_to(entry)
    script = f"""if True:
        import importlib.metadata as metadata, importlib.util, sys
        sys.path += {[str(packages), str(BUILD / "python")]}
        assert not importlib.util.find_spec("onnxruntime")
        import tenon
        tenon.install()
        assert importlib.util.find_spec("onnxruntime")
        assert not importlib.util.find_spec("onnxruntime.quantization")
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert metadata.packages_distributions()["onnxruntime"] == ["onnxruntime"]
        assert not list(metadata.distributions(name="onnxruntime-gpu"))
        print(metadata.version("onnxruntime"), onnxruntime.__version__)
        print(TypeHelper.get_io_numpy_type_map(onnxruntime.InferenceSession(sys.argv[1]))["y"])"""
    printed = output_of(sys.executable, "-S", "-c", script, model)
    assert printed == "1.32.0 1.32.0\n<class 'numpy.float32'>\n"


def test_a_late_call_warns():
    script = """
        import warnings, onnxruntime, tenon
        with warnings.catch_warnings(record=True) as caught:
            tenon.install()
            tenon.install()
        from onnxruntime import InferenceSession
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        print(InferenceSession is tenon.InferenceSession, *(each.message for each in caught))"""
    assert run_script(script).count("True onnxruntime was imported before") == 1


def test_the_real_tools(on_both, tmp_path):
    graph = """main (float[n, 32] x) => (float[n, 8] y) {
        same = Identity(x)
        a = MatMul(same, w)
        y = Relu(a)
    }"""
    (tmp_path / "float.onnx").write_bytes(serialized(graph, '"": 21', w=noise(32, 8)))
    script = """
        import os, sys, numpy as np, onnx, onnxruntime
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
        from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
        from onnxruntime.transformers.onnx_model import OnnxModel
        os.chdir(sys.argv[1])
        engine = onnxruntime.InferenceSession.__module__.partition(".")[0]
        x = np.random.default_rng(0).standard_normal((8, 32), np.float32)
        class Reader(quantization.CalibrationDataReader):
            feeds = iter([{"x": x[:4]}, {"x": x[4:]}])
            def get_next(self):
                return next(self.feeds, None)
        quantization.quant_pre_process("float.onnx", "lean.onnx", skip_symbolic_shape=True)
        quantization.quantize_static("lean.onnx", f"{engine}.onnx", Reader())
        native = MatMulBnb4Quantizer(onnx.load("lean.onnx"), quant_type=1, block_size=32)
        print(native.bnb4_block_quant(x))"""
    ours, theirs = on_both(script, tmp_path)
    assert ours == theirs
    ours, theirs = (onnx.load(tmp_path / f"{name}.onnx").graph for name in ("tenon", "onnxruntime"))
    assert ours.node == theirs.node and "Identity" not in [node.op_type for node in ours.node]
    for pair in zip(ours.initializer, theirs.initializer, strict=True):
        assert_close(*map(onnx.numpy_helper.to_array, pair))
