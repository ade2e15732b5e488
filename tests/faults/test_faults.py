"""check must find, blame and reduce each deliberate fault, and the fuzzer must find it unaided."""

import json
import os
import re
import signal
import subprocess
from functools import partial
from pathlib import Path

import onnx
import pytest

from tests.faults.triggers import TRIGGERS, model_around
from tests.support.command import BUILD, PROGRAM, TIME_LIMIT_S
from tests.tools.run_cases import judge


def call_faulty(fault, *words, statuses=(1,), seconds=TIME_LIMIT_S, prepare=None):
    done = subprocess.run(
        [BUILD / "tests/faulty_tenon", *map(str, words)],
        env=os.environ | {"TENON_FAULT": fault},
        capture_output=True,
        text=True,
        timeout=seconds,
        preexec_fn=prepare,
        check=False,
    )
    assert done.returncode in statuses, done.stdout + done.stderr
    return done


def test_every_fault_has_a_trigger():
    source = "".join(path.read_text() for path in Path(__file__).parent.glob("*.c"))
    assert set(re.findall(r'(?:tn_fault_is\(|^    \{)"([a-z-]+)"', source, re.MULTILINE)) == set(
        TRIGGERS
    )


@pytest.mark.parametrize("fault", TRIGGERS)
def test_found_blamed_and_reduced(tenon, fault):
    trigger, folder = TRIGGERS[fault], tenon.folder / "reduced"
    model = model_around(trigger, 200)
    assert len(model.graph.node) == 200
    check = ["check", *trigger.flags.split()]
    report = json.loads(
        call_faulty(fault, *check, tenon.save(model), "--reduce", folder, "--json").stdout
    )
    field, culprit = trigger.blame or ("rewrite", fault)
    assert report["blame"][field] == culprit
    assert field != "schedule" or culprit in report["blame"]["plan"]

    reduced = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(reduced, full_check=True)
    assert len(reduced.graph.node) <= 6
    inputs = sorted(folder.glob("test_data_set_0/input_*.pb"))
    call_faulty(fault, *check, folder / "model.onnx", *inputs)
    tenon.call(*check, folder / "model.onnx", *inputs)


def test_a_reproducer_keeps_its_symbols_and_right_answers(tenon):
    fault, folder = "cancel-own-sum", tenon.folder / "reduced"
    model = tenon.save(model_around(TRIGGERS[fault], 20))
    text = call_faulty(fault, "check", model, "--reduce", folder).stdout
    assert re.search(
        r"level: +-O1\n.*\npass: +simplify\nrewrite: +cancel-own-sum.*\nvalue: +'d' ", text
    )
    assert re.search(r"Before the rewrite:\n(.*\n)*- +%\d+ = sub", text)
    graph = onnx.load(folder / "model.onnx").graph
    assert [node.op_type for node in graph.node] == ["Add", "Sub"]
    assert [dim.dim_param for dim in graph.input[0].type.tensor_type.shape.dim] == ["n", "m"]
    assert onnx.load_tensor(folder / "test_data_set_0/input_0.pb").dims == [1, 1]
    judge(folder, "3", str(PROGRAM))


def test_a_fault_behind_amplified_rounding_is_found(tenon):
    """Any of the outputs may flip between 1 and -1, so at the outputs anything is excused."""
    model = tenon.model("""g(float[n,40] x) => (float[n,40] y) <int64[1] axis = {1}> {
        p = Softmax(x) one = ReduceSum(p, axis) whole = Floor(one)
        t = Mul(x, whole) y = Erf(t) }""")
    assert "(Floor)" in tenon.call("check", model).stdout
    report = json.loads(call_faulty("short-tail-mask", "check", model, "--json").stdout)
    assert (report["blame"]["value"], report["blame"]["pass"]) == ("y", "lowering")


def test_a_crash_shows_where_the_caller_ignores_its_children(tenon):
    model = tenon.save(model_around(TRIGGERS["scan-crashes"], 4))
    ignore = partial(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
    assert "it crashed" in call_faulty("scan-crashes", "check", model, prepare=ignore).stdout


def test_a_checked_artifact_reports_a_difference(tenon):
    fault, artifact = "cancel-own-sum", tenon.folder / "checked.tenon"
    model = tenon.save(model_around(TRIGGERS[fault], 8))
    inputs = "input=[[1,2]]", "a=[[3,4]]"
    call_faulty(fault, "compile", model, "-O1", "--checked", "-o", artifact, statuses=[0])
    done = tenon.call("run", artifact, *inputs, status=1)
    assert "output: float32[1, 2]" in done.stdout
    assert re.search("output 'output': element 0 is .* at -O0", done.stderr)
    tenon.call("run", tenon.compile(model, 3, "--checked"), *inputs)


def test_a_checked_artifact_sees_past_a_mask(tenon):
    model = tenon.model("""g(float[2] x, float[2] a) => (float[2] y) <float[2] mask = {0, -1e30}>
        { t = Add(x, a) d = Sub(x, t) y = Add(d, mask) }""")
    artifact = tenon.folder / "checked.tenon"
    words = "compile", model, "-O1", "--checked", "-o", artifact
    call_faulty("cancel-own-sum", *words, statuses=[0])
    assert "element 0" in tenon.call("run", artifact, "x=[1,2]", "a=[3,4]", status=1).stderr


@pytest.mark.fuzzing
@pytest.mark.parametrize("fault", TRIGGERS)
def test_the_fuzzer_finds_it_unaided(fault):
    words = "--count", 2000, "--nodes", 2, "--stop-after", 1, "--json"
    group = json.loads(call_faulty(fault, "fuzz", *words, seconds=1800).stdout)["groups"][0]
    print(f"seed {group['first_seed']}, blamed on {group['culprit']}")
