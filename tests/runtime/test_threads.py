import subprocess
import threading

import numpy as np
import pytest

from tests.support.command import BUILD
from tests.support.runtime import Session, TenonError, library


def test_eight_threads_share_a_model_without_a_race(tenon):
    weight = np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8
    model = tenon.model(
        """g(float[n,64] x) => (float[n,64] y) {
            q = MatMul(x, w) k = Transpose(x) s = MatMul(q, k) p = Softmax(s) y = MatMul(p, x) }""",
        {"w": weight},
    )
    # ThreadSanitizer cannot start where addresses are randomized widely.
    unrandomized = ["setarch", "-R"]
    if subprocess.run([*unrandomized, "true"], check=False).returncode:
        unrandomized = []
    subprocess.run([*unrandomized, BUILD / "tests/crowd", tenon.compile(model)], check=True)


@pytest.mark.parametrize("body", ["y = Neg(x)", "y = Identity(x)"])
def test_an_endless_loop_can_be_cancelled(tenon, body):
    model = tenon.model(f"""g(int64 trips, float[n] start) => (float[n] end) {{
        end = Loop(trips, , start) <body = b(int64 i, bool go, float[n] x)
            => (bool on, float[n] y) {{ on = Identity(go) {body} }}> }}""")
    inputs = {"trips": np.array(2**62), "start": np.float32([1, 2])}
    with Session(tenon.compile(model)) as session:
        threading.Timer(0.05, library().tenon_context_set_cancelled, [session.context, 1]).start()
        with pytest.raises(TenonError, match="the run was cancelled"):
            session.run(inputs)
        library().tenon_context_set_cancelled(session.context, 0)
        assert session.run(inputs | {"trips": np.array(4)})[0].tolist() == [1, 2]


def test_a_builtin_that_would_take_hours_can_be_cancelled(tenon):
    model = tenon.model("""g(float[1,n,4] boxes, float[1,1,n] scores) => (int64[k,3] kept)
        <int64 most = {9999999}> { kept = NonMaxSuppression(boxes, scores, most) }""")

    def apart(count):
        boxes = np.arange(count, dtype="f")[None, :, None] + np.float32([0, 0, 1, 1])
        return {"boxes": boxes, "scores": np.ones((1, 1, count), "f")}

    with Session(tenon.compile(model)) as session:
        inputs = apart(3_000_000)
        threading.Timer(0.5, library().tenon_context_set_cancelled, [session.context, 1]).start()
        with pytest.raises(TenonError, match=r"^the run was cancelled"):
            session.run(inputs)
        library().tenon_context_set_cancelled(session.context, 0)
        assert session.run(apart(3))[0][:, 2].tolist() == [0, 1, 2]
