"""Threads, signals, forks and pickles. Nothing is timed: a failure is a run that never ends."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from tests.python.support import run_script, serialized
from tests.support.command import assert_close

WEIGHTS = np.random.default_rng(0).random((64, 256), np.float32)
PRODUCT = serialized("main (float[n, 64] x) => (float[n, 256] y) { y = MatMul(x, w) }", w=WEIGHTS)

# From inside the run it writes a byte to a pipe, and then it loops.
ANNOUNCE = """operator test.Announce
                input x: f32[1]
                output y: f32[1] = x
                call write(int 100, y, size_t 1)"""
LOOP = serialized("""main (float[1] x, int64 trips) => (float[1] y) {
    start = test.Announce(x)
    y = Loop(trips, , start) <body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Cos(a)
    }>
}""")
PRELUDE = """
import os, signal, sys, threading, numpy as np, tenon
from concurrent.futures import ThreadPoolExecutor
announcements, end = os.pipe()
os.dup2(end, 100)
folder = sys.argv[1]
session = tenon.InferenceSession(
    f"{folder}/loop.onnx", operators=[f"{folder}/announce.ops"], libraries=["libc.so.6"])

def forever(options=None):
    session.run(None, {"x": [0], "trips": 2**40}, options)

def once():
    (y,) = session.run(None, {"x": [0], "trips": 1})
    os.read(announcements, 1)
    return y.tolist()

def when_running(action):
    threading.Thread(target=lambda: (os.read(announcements, 1), action())).start()

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.fixture
def with_loop(tmp_path):
    (tmp_path / "announce.ops").write_text(ANNOUNCE)
    (tmp_path / "loop.onnx").write_bytes(LOOP)
    return lambda script: run_script(PRELUDE + "if True:" + script, tmp_path).splitlines()


def test_ctrl_c(with_loop):
    printed = with_loop("""
        def interrupted():
            try:
                forever()
            except KeyboardInterrupt:
                print("interrupted", once())

        when_running(press_ctrl_c)
        interrupted()
        when_running(lambda: signal.raise_signal(signal.SIGINT))  # On another thread.
        interrupted()

        def patient(*_):
            print("first press")
            signal.signal(signal.SIGINT, signal.default_int_handler)
            when_running(press_ctrl_c)

        signal.signal(signal.SIGINT, patient)
        when_running(press_ctrl_c)
        interrupted()
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("as before")
    """)
    stopped = "interrupted [1.0]"
    assert printed == [stopped, stopped, "first press", stopped, "as before"]


def test_ctrl_c_ends_a_compile(tmp_path, monkeypatch):
    (tmp_path / "model.onnx").write_bytes(LOOP)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    script = """
        import os, select, signal, sys, threading, tenon
        os.chdir(sys.argv[1])
        os.mkfifo("pipe.ops")  # At which the compiler waits.
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def press_ctrl_c():
            closing.register(os.open("pipe.ops", os.O_WRONLY), 0)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        closing = select.poll()
        threading.Thread(target=press_ctrl_c).start()
        try:
            tenon.compile("model.onnx", operators=["pipe.ops"])
        except KeyboardInterrupt:
            print(closing.poll()[0][1] == select.POLLERR, os.listdir("scratch"))
    """
    assert run_script(script, tmp_path) == "True []\n"


def test_python_goes_on_during_runs_and_can_end_them(with_loop):
    printed = with_loop("""
        options = tenon.RunOptions()
        with ThreadPoolExecutor(2) as pool:
            runs = [pool.submit(forever, options) for _ in range(2)]
            for _ in runs:
                os.read(announcements, 1)
            print(once(), flush=True)
            if (child := os.fork()) == 0:  # With two runs under way.
                print(once(), flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            options.terminate = True
            runs.append(pool.submit(forever, options))
        print(*("terminate" in str(run.exception()) for run in runs))
        options.terminate = False
        print(session.run(None, {"x": [0], "trips": 1}, options)[0])
    """)
    assert printed == ["[1.0]", "[1.0]", "True True True", "[1.]"]


def test_threads_share_a_session():
    session = tenon.InferenceSession(PRODUCT, tenon.SessionOptions(intra_op_num_threads=2))
    batches = [np.random.default_rng(n).random((n, 64), np.float32) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], batches))
    for x, y in zip(batches, results, strict=True):
        assert_close(y, x @ WEIGHTS)


def test_forked_children_have_workers_and_their_own_draws(tmp_path):
    graph = """main (float[n, 64] x) => (float[n, 256] y, float[4] noise) {
        y = MatMul(x, w)
        noise = RandomUniform<shape = [4]>()
    }"""
    (tmp_path / "model.onnx").write_bytes(serialized(graph, w=WEIGHTS))
    script = """
        import os, sys, numpy as np, tenon
        options = tenon.SessionOptions(intra_op_num_threads=3)
        session = tenon.InferenceSession(sys.argv[1], options)
        feed = {"x": np.ones((500, 64), np.float32)}
        expected = session.run(None, feed)[0]
        for _ in range(3):
            if (child := os.fork()) == 0:
                y, noise = session.run(None, feed)
                threads = len(os.listdir("/proc/self/task"))
                del session
                print(np.array_equal(y, expected), threads, noise, flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    lines = run_script(script, tmp_path / "model.onnx").splitlines()
    assert len(set(lines)) == 3
    assert all(line.startswith("True 3 ") for line in lines)


def test_a_pickle_needs_no_file_and_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_COMPILE_CACHE", "off")
    path = tmp_path / "model.onnx"
    path.write_bytes(PRODUCT)
    session = tenon.InferenceSession(path, tenon.SessionOptions(intra_op_num_threads=2))
    path.unlink()
    x = np.ones((3, 64), np.float32)
    buffers = []
    apart = pickle.dumps(session, 5, buffer_callback=buffers.append)
    assert len(apart) < WEIGHTS.nbytes / 10
    assert b"tenon._" not in apart  # Names that a later version could lack.
    twins = [pickle.loads(pickle.dumps(session, protocol)) for protocol in (2, 4, 5)]
    twins += [pickle.loads(apart, buffers=buffers), copy.deepcopy(session)]
    (tmp_path / "session.pickle").write_bytes(pickle.dumps(session))
    del session, buffers
    for twin in twins:
        assert_close(twin.run(None, {"x": x})[0], x @ WEIGHTS)
        assert twin.get_session_options().intra_op_num_threads == 2
        assert twin.get_modelmeta().graph_name == "main"

    script = """
        import pickle, sys, tenon
        tenon._origin.PROGRAM = None
        print(pickle.load(open(sys.argv[1], "rb")).run(None, {"x": [[1] * 64]})[0][0, 0])
        print("LLVM" in open("/proc/self/maps").read())
    """
    first, has_llvm = run_script(script, tmp_path / "session.pickle").split()
    assert (float(first), has_llvm) == (pytest.approx(WEIGHTS[:, 0].sum()), "False")
