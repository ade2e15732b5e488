"""What the package leaves behind: on the disk, among the processes and in memory."""

import os
import re
import select
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tenon
from tests.python.support import output_of, run_script, serialized
from tests.support.command import BUILD, TIME_LIMIT_S

SCALE = serialized(
    "main (float[300] x, float[1] k) => (float[300] y) { t = Mul(x, w)\n y = Add(t, k) }",
    w=np.full(300, 2, np.float32),
)
HARMLESS = r'</memfd:tenon|"/dev/null"|"/proc/self/fd/\d+", .*<unfinished'


def written_files(tmp_path, script):
    """What the script, or any process of it, creates or opens to write, by strace's account."""
    (tmp_path / "model.onnx").write_bytes(SCALE)
    prelude = "import sys, numpy as np, tenon\nmodel = open('model.onnx', 'rb').read()\n"
    tracer = ["strace", "-f", "-qq", "-y", "-o", "trace", "--seccomp-bpf", "--trace=%file"]
    output_of(*tracer, sys.executable, "-B", "-c", prelude + textwrap.dedent(script), cwd=tmp_path)
    writes = re.compile(r"O_WRONLY|O_RDWR|O_CREAT|^\d+ +(creat|mkdir|mknod|link|symlink|rename)")
    lines = (tmp_path / "trace").read_text().splitlines()
    assert any("execve(" in line and 'tenon/tenon"' in line for line in lines)
    return [line for line in lines if writes.search(line) and not re.search(HARMLESS, line)]


def test_bytes_never_reach_the_disk(tmp_path):
    script = """
        import onnx, tenon.backend
        x, k = np.ones(300, np.float32), np.float32([1])
        assert tenon.InferenceSession(model).run(None, {"x": x, "k": k})[0][0] == 3
        assert tenon.compile(model, constants={"k": k}).run({"x": x})["y"][0] == 3
        assert tenon.compile("model.onnx", constants={"k": [2]}).run({"x": x})["y"][0] == 4
        assert tenon.backend.run_model(onnx.load_from_string(model), [x, k])[0][0] == 3
        assert tenon.check(model, {"x": x, "k": [1]})["verdict"] == "agree"
        assert tenon.inspect(model, constants={"k": k})["parameters"] == 301
    """
    assert written_files(tmp_path, script) == []


def test_only_what_is_asked_for_is_written(tmp_path):
    (tmp_path / "asked").mkdir()
    script = """
        tenon.compile(model, "asked/model.tenon")
        tenon.inspect(model, draw="asked/graph.dot")
        tenon.check(model, report="asked/page.html")
    """
    lines = written_files(tmp_path, script)
    assert lines and all('"asked' in line for line in lines)


def test_an_output_is_not_what_was_read(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(SCALE)
    with pytest.raises(tenon.CompileError, match="would overwrite the input"):
        tenon.compile(path, path)
    assert path.read_bytes() == SCALE


def test_closed_standard_streams():
    script = f"""
        import os, tenon
        out = os.dup(1)
        os.closerange(0, 3)
        os.write(out, tenon.compile({SCALE!r}).inputs[0].name.encode())
    """
    assert run_script(script) == "x"


@pytest.mark.parametrize("thread", ["main", "other"])
def test_the_compiler_dies_with_python(tmp_path, thread):
    (tmp_path / "model.onnx").write_bytes(SCALE)
    os.mkfifo(tmp_path / "pipe.ops")  # At which the compiler waits.
    script = """if True:
        import sys, threading, tenon
        thread = threading.Thread(target=lambda: tenon.compile("model.onnx", operators="pipe.ops"))
        thread.run() if sys.argv[1] == "main" else thread.start()"""
    python = subprocess.Popen([sys.executable, "-c", script, thread], cwd=tmp_path)
    with (tmp_path / "pipe.ops").open("w") as pipe:
        python.kill()
        python.wait()
        closing = select.poll()
        closing.register(pipe, 0)
        assert closing.poll(TIME_LIMIT_S * 1000)


def test_a_compiler_that_starts_too_late_to_be_told_ends_at_once():
    environment = {**os.environ, "TENON_PARENT_PID": str(os.getppid())}
    done = subprocess.run([BUILD / "tenon", "--version"], env=environment, check=False)
    assert done.returncode == -signal.SIGKILL


# ---- Memory. Each call needs 40 MB in the workspace and 40 MB for its output.

SPREAD = """main (float[n] x) => (float[n, 1000] y) {
    axes = Constant<value = int64[1] {1}>()
    axis = Constant<value = int64 {0}>()
    column = Unsqueeze(x, axes)
    wide = Mul(column, w)
    sums = CumSum(wide, axis)
    y = CumSum(sums, axis)
}"""
CROWD = """
import sys, threading, time, numpy as np, tenon
large, small = {"x": np.ones(10_000, np.float32)}, {"x": np.ones(2, np.float32)}

def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6

def in_threads(count, work):
    threads = [threading.Thread(target=work) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

class Waiting:
    "An input that is handed over only once every thread is inside its call."
    def __init__(self, barrier, array):
        self.barrier, self.array = barrier, array
    def __array__(self, *args, **keywords):
        self.barrier.wait()
        return self.array

def at_once(model, inputs):
    barrier = threading.Barrier(6)
    in_threads(6, lambda: model.run({"x": Waiting(barrier, inputs["x"])}))

def falls_below(limit, meanwhile=lambda: time.sleep(0.05)):
    deadline = time.monotonic() + 20
    while megabytes() > limit and time.monotonic() < deadline:
        meanwhile()
    return megabytes() <= limit
"""


@pytest.mark.parametrize(
    ("options", "meanwhile"),
    [
        ("", ""),
        ("dims={'n': (1, 10_000)}", ""),
        ("", "lambda: at_once(model, small)"),
    ],
)
def test_idle_workspaces_are_given_back(tmp_path, options, meanwhile):
    (tmp_path / "model.onnx").write_bytes(serialized(SPREAD, w=np.ones(1000, np.float32)))
    script = f"""if True:
        model = tenon.compile(sys.argv[1], threads=1, {options})
        before = megabytes()
        at_once(model, large)
        print(falls_below(before + 130, {meanwhile}))
        at_once(model, small)
        print(model.run(large)["y"][:3, 0], model.run(small)["y"][:, 999])
    """
    assert run_script(CROWD + script, tmp_path / "model.onnx") == "True\n[1. 3. 6.] [1. 3.]\n"


def test_an_idle_stream_keeps_only_its_caches(tmp_path):
    graph = """main (float[n] x, float[1, m] past) => (float[n, 1000] y, float[1, k] present) {
        axes = Constant<value = int64[1] {1}>()
        first = Constant<value = int64[1] {0}>()
        column = Unsqueeze(x, axes)
        y = Mul(column, w)
        row = Unsqueeze(x, first)
        present = Concat<axis = 1>(past, row)
    }"""
    (tmp_path / "model.onnx").write_bytes(serialized(graph, w=np.ones(1000, np.float32)))
    script = """if True:
        model = tenon.compile(sys.argv[1], threads=1, caches={"past": "present"})
        before = megabytes()
        streams = [model.stream() for _ in range(4)]
        for k, stream in enumerate(streams):
            stream.run({"x": large["x"] * k})
        print(falls_below(before + 20))
        print(*(stream.run(small, ["present"])["present"].sum() for stream in streams))
    """
    printed = run_script(CROWD + script, tmp_path / "model.onnx")
    assert printed == "True\n2.0 10002.0 20002.0 30002.0\n"
