"""Run, RunAsync and IoBinding: whose memory the outputs are, threads, and failures."""

import ctypes
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.ort.library import FAIL, INVALID_ARGUMENT, StatusError, Word, texts, words
from tests.python.support import serialized
from tests.support.command import TIME_LIMIT_S, assert_close

PAIR = serialized("main (float[n] x) => (float[n] y, float[n] z) { y = Neg(x)\n z = Add(x, x) }")
LOOP = serialized("""main (float[1] x, int64 trips) => (float[1] y) {
    y = Loop(trips, , x) <body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Cos(a)
    }>
}""")


def ramp(count, start=0):
    return np.arange(start, start + count, dtype=np.float32)


def test_outputs_outlive_later_runs_and_the_session(api):
    session, kept = api.session(PAIR), []
    for k, count in enumerate([3, 5000, 5000, 400_000, 5000, 3]):
        x = ramp(count, k)
        z, y = api.run_values(session, {"x": api.view(x)}, {"z": 0, "y": 0})
        kept.append((x, y))
        (back,) = api.run_values(session, {"x": z}, {"y": 0})
        assert_close(api.read(back), -2 * x)
        api.ReleaseValue(z)
        api.ReleaseValue(back)
    api.ReleaseSession(session)
    for x, y in kept:
        assert_close(api.read(y), -x)
        api.ReleaseValue(y)


def test_a_released_output_serves_the_next_run(ours):
    session, addresses = ours.session(PAIR), set()
    for count in 300_000, 290_000, 280_000:
        (y,) = ours.run_values(session, {"x": ours.view(ramp(count))}, {"y": 0})
        addresses.add(ours.address(y))
        ours.ReleaseValue(y)
    assert len(addresses) == 1


def test_outputs_in_the_hosts_buffers(api):
    session, x = api.session(PAIR), ramp(1000)
    y, misaligned = np.zeros(1001, np.float32), np.zeros(4001, np.uint8)[1:].view(np.float32)
    outputs = {"y": api.view(y[:1000]), "z": api.view(misaligned)}
    assert api.run_values(session, {"x": api.view(x)}, outputs) == [*outputs.values()]
    assert y.tolist() == [*-x, 0] and misaligned.tolist() == [*2 * x]
    api.run(session, {"x": x + 1}, "y")
    assert y[0] == 0  # The buffer served one call.
    state = api.view(x)
    api.run_values(session, {"x": state}, {"z": state})
    assert_close(x, 2 * ramp(1000))
    for wrong in y, y[:999], y[:1000].reshape(2, -1), y[:1000].view(np.int32):
        with pytest.raises(StatusError):
            api.run_values(session, {"x": api.view(x)}, {"y": api.view(wrong)})


def test_wrong_calls(api):
    session = api.session(PAIR)
    for feed, outputs, name in [
        ({"x": ramp(2), "other": ramp(2)}, ["y"], "other"),
        ({"x": ramp(2)}, ["y", "other"], "other"),
        ({"x": np.int64([1])}, ["y"], "int64"),
        ({"x": ramp(2).reshape(1, 2)}, ["y"], "rank"),
        ({"x": [ramp(2)]}, ["y"], "x"),
        ({"x": ramp(2)}, [], "output"),
    ]:
        with pytest.raises(StatusError, match=name) as failure:
            api.run(session, feed, *outputs)
        assert failure.value.code == INVALID_ARGUMENT
    assert api.run(session, {"x": ramp(2)}, "z")[0].tolist() == [0, 2]
    with pytest.raises(StatusError, match="x"):  # Nothing stays bound from the last call.
        api.run(session, {}, "y")


def test_unusual_inputs_are_compiled_for(api):
    chain = " ".join(f"v{k + 1} = Identity(v{k})" for k in range(1000))
    graph = f"main (float[n] a, float[n] b) => (float[m] v1000) {{ v0 = Add(a, b) {chain} }}"
    session = api.session(serialized(graph))
    for a, b in (ramp(2), ramp(1, 5)), (ramp(1, 5), ramp(3)), (ramp(4), ramp(4)):
        assert_close(api.run(session, {"a": a, "b": b}, "v1000")[0], a + b)
    with pytest.raises(StatusError, match="broadcast"):
        api.run(session, {"a": ramp(2), "b": ramp(3)}, "v1000")


def test_a_binding(api):
    session = api.session(PAIR)
    binding, x, y = api.get("CreateIoBinding", session), ramp(2000), np.zeros(2000, np.float32)
    for bind, name, array in (api.BindInput, "x", x), (api.BindOutput, "y", y):
        value = api.view(array)
        bind(binding, name, value)
        api.ReleaseValue(value)
    api.BindOutputToDevice(binding, "z", api.cpu)
    names, lengths = ctypes.POINTER(ctypes.c_char)(), ctypes.POINTER(Word)()
    places = ctypes.byref(names), ctypes.byref(lengths)
    assert api.get("GetBoundOutputNames", binding, api.allocator, *places) == 2
    assert (names[:2], lengths[:2]) == (b"yz", [1, 1])

    api.RunWithBinding(session, 0, binding)
    bound, z = api.bound_outputs(binding)
    assert api.address(bound) == y.ctypes.data and y[1] == -1 and api.read(z)[1] == 2
    x += 1
    api.RunWithBinding(session, 0, binding)
    assert y[1] == -2 and api.read(z)[1] == 4  # A result that is still bound is overwritten,
    api.BindOutputToDevice(binding, "z", api.cpu)
    api.BindInput(binding, "x", z)
    api.RunWithBinding(session, 0, binding)
    assert api.read(z)[1] == 4 and api.read(api.bound_outputs(binding)[1])[1] == 8  # but no other.

    api.ClearBoundInputs(binding)
    with pytest.raises(StatusError):
        api.RunWithBinding(session, 0, binding)
    with pytest.raises(StatusError):
        api.BindInput(binding, "other", z)
    api.ReleaseIoBinding(binding)
    assert api.read(z)[1] == 4


def test_a_result_on_the_device_may_change_its_shape(ours):
    graph = "main (float[n] past) => (float[m] present) { present = Concat<axis = 0>(past, past) }"
    session = ours.session(serialized(graph))
    binding, past = ours.get("CreateIoBinding", session), ours.view(ramp(100))
    ours.BindOutputToDevice(binding, "present", ours.cpu)
    for step in range(1, 8):
        ours.BindInput(binding, "past", past)
        ours.ReleaseValue(past)
        ours.RunWithBinding(session, 0, binding)
        (past,) = ours.bound_outputs(binding)
        assert_close(ours.read(past), np.tile(ramp(100), 2**step))


def test_strings_and_sequences_on_the_device_are_replaced(ours):
    graph = """main (string[n] s, float[m] x) => (string[n] t, seq(float[m]) parts) {
        t = StringConcat(s, s) parts = SequenceConstruct(x, x) }"""
    session = ours.session(serialized(graph))
    binding = ours.get("CreateIoBinding", session)
    for name in "t", "parts":
        ours.BindOutputToDevice(binding, name, ours.cpu)
    for text, count in ("long", 3), ("a", 1):
        ours.BindInput(binding, "s", ours.value(np.array([text])))
        ours.BindInput(binding, "x", ours.view(ramp(count)))
        ours.RunWithBinding(session, 0, binding)
        t, parts = map(ours.read, ours.bound_outputs(binding))
        assert (t.tolist(), np.shape(parts)) == ([text * 2], (2, count))


def test_sessions_share_the_environments_threads(ours):
    sessions = [ours.session(model, DisablePerSessionThreads=()) for model in (PAIR, PAIR)]
    ours.ReleaseSession(sessions[0])
    assert_close(ours.run(sessions[1], {"x": ramp(10**6)}, "y")[0], -ramp(10**6))


def test_threads_share_a_session(api):
    session = api.session(PAIR, SetIntraOpNumThreads=(2,))
    batches = [ramp(50 * k, k) for k in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: api.run(session, {"x": x}, "y", "z"), batches)
    for x, (y, z) in zip(batches, results, strict=True):
        assert np.array_equal(y, -x) and np.array_equal(z, 2 * x)


def test_terminating(api):
    session, options = api.session(LOOP), api.get("CreateRunOptions")

    def run(trips):
        return api.run(session, {"x": ramp(1), "trips": np.array(trips)}, "y", options=options)

    threading.Timer(0.1, api.RunOptionsSetTerminate, [options]).start()
    with ThreadPoolExecutor(2) as pool:
        for call in [pool.submit(run, 2**40) for _ in range(3)]:
            failure = call.exception(TIME_LIMIT_S)
            assert failure.code == FAIL and "terminate" in str(failure)
    api.RunOptionsUnsetTerminate(options)
    assert run(1) == [1]


@pytest.mark.parametrize("name", ["y", "absent"])
def test_running_on_another_thread(api, name):
    session, answers = api.session(PAIR, SetIntraOpNumThreads=(2,)), queue.Queue()
    kind = ctypes.CFUNCTYPE(None, Word, Word, Word, Word)
    callback = kind(lambda *arguments: answers.put((threading.get_ident(), *arguments)))
    inputs, outputs = (texts(["x"]), words([api.view(ramp(2))]), 1), (texts([name]), 1, words([0]))
    api.RunAsync(session, 0, *inputs, *outputs, callback, 7)
    thread, state, _, count, status = answers.get(timeout=TIME_LIMIT_S)
    assert thread != threading.get_ident() and state == 7
    if name == "y":
        assert (count, status, api.read(outputs[2][0]).tolist()) == (1, 0, [0, -1])
    else:
        assert count == 0 and status
