"""Help, suggestions, colour, progress, the man page, completion and traces."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from tests.support.command import PROGRAM, TIME_LIMIT_S, Tenon


@pytest.fixture
def model(tenon):
    return tenon.model(
        """main (float[batch, 4] features, int64 count) => (float[batch, 4] y) {
            first = MatMul(features, w)
            y = Loop(count, "", first) <body = b (int64 i, bool on, float[batch, 4] s)
                => (bool more, float[batch, 4] again) { more = Identity(on) again = Sin(s) }>
        }""",
        {"w": np.ones((4, 4), np.float32)},
    )


def flags_by_command(tenon: Tenon) -> dict[str, list[str]]:
    commands = re.findall(r"^  (\w+) ", tenon.call("--help").stdout, re.MULTILINE)
    helps = {command: tenon.call("help", command).stdout for command in commands}
    return {name: re.findall(r"^  (-\S+)", text, re.MULTILINE) for name, text in helps.items()}


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("comple M", "did you mean 'tenon compile'?"),
        ("--verison", "did you mean 'tenon --version'?"),
        ("m.onnx", "did you mean 'tenon inspect m.onnx'?"),
        ("translate M", "see 'tenon --help'"),
        ("run M --thread=2", "has no option --thread; did you mean --threads?"),
        ("run M --output out", "did you mean -o?"),
        ("bench M --prof", "did you mean --profile?"),
        ("compile M --seed 2", "see 'tenon compile --help'"),
        ("run M feautres=[]", "did you mean 'features'? The model has 'features', 'count'"),
        ("run M picture=[]", "'picture'; the model has 'features', 'count'"),
        ("opt M --shape Features=1,4", "did you mean 'features'?"),
        ("opt M --dim batc=1", "did you mean 'batch'?"),
        ("bench M --dim bacth=1", "did you mean 'batch'?"),
    ],
)
def test_suggestions(tenon, model, words, advice):
    assert advice in tenon.refusal(*(model if word == "M" else word for word in words.split()))


def on_a_terminal(*words: object, **environment: str) -> str:
    reader, terminal = pty.openpty()
    settings = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    command = [str(word) for word in (PROGRAM, *words)]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=settings):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How a terminal says that nobody writes to it any more.
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("words", [["inspect"], ["check", "--dim=batch=1"], ["run", "--nothing"]])
def test_colour_and_progress_are_for_a_terminal(tenon, model, words):
    piped = tenon.call(*words, model, status=2 if "run" in words else 0)
    plain = piped.stdout + piped.stderr
    assert "\x1b" not in plain
    assert on_a_terminal(*words, model, TERM="dumb") == plain

    def after_the_bar(shown):
        return shown.rpartition("\r\x1b[K")[2]

    assert after_the_bar(on_a_terminal(*words, model, NO_COLOR="1")) == plain
    coloured = after_the_bar(on_a_terminal(*words, model))
    assert coloured != plain == re.sub(r"\x1b\[[\d;]+m", "", coloured)


def test_compiling_shows_a_bar_and_wipes_it(tenon, model):
    shown = on_a_terminal("compile", model, "-o", tenon.folder / "out.tenon")
    shares = [int(share) for share in re.findall(r"(\d+)%", shown)]
    assert len(shares) > 5
    assert shares == sorted(shares)
    assert shown.endswith("\r\x1b[K")


def test_the_man_page_has_every_flag(tenon):
    page = subprocess.run(
        ["groff", "-man", "-Tascii", "-P-cbou", "-ww"],
        input=tenon.call("--man").stdout,
        capture_output=True,
        text=True,
        check=True,
    )
    assert page.stderr == ""
    parts = re.split(r"^   tenon (\w+)$", page.stdout.split("\nEXAMPLES")[0], flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    for command, flags in flags_by_command(tenon).items():
        assert set(flags) <= set(re.findall(r"^ +(-\S+)", sections[command], re.MULTILINE))


def test_bash_completion(tenon):
    script = tenon.call("--completion").stdout

    def offers(*words):
        ask = 'COMP_WORDS=(tenon "$@") COMP_CWORD=$#; _tenon; echo "${COMPREPLY[@]}"'
        command = ["bash", "-uc", script + ask, "bash", *words]
        return subprocess.check_output(command, text=True, timeout=TIME_LIMIT_S).split()

    assert offers("c") == ["compile", "check"]
    for command, flags in flags_by_command(tenon).items():
        assert offers(command, "-") == flags
    assert offers("compile", "--emit", "l") == ["loops", "llvm"]
    assert offers("run", "m", "--format", "=") == offers("run", "--format", "") == ["npy", "pb"]
    assert offers("compile", "--target", "=", "a")[0] == "aarch64"
    assert offers("compile", "-o", "") == offers("run", "m") == []  # Left to bash's own paths.


def test_a_trace_has_each_call_of_a_kernel_in_order(tenon, model):
    tenon.call("bench", model, "count=3", "--runs=2", "--trace=trace.json")
    events = json.loads((tenon.folder / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    told = [event["args"]["nodes"] if "args" in event else event["name"] for event in slices]
    assert told == ["run", "first", "again", "again", "again"] * 2
    for run, *kernels in slices[:5], slices[5:]:
        times = [time for event in kernels for time in (event["ts"], event["ts"] + event["dur"])]
        times = [round(time, 3) for time in (run["ts"], *times, run["ts"] + run["dur"])]
        assert times == sorted(times)
    assert slices[1]["args"]["operations"] == 2 * 4 * 4


def test_a_trace_repeats_one_step_of_a_cache(tenon):
    model = tenon.model("""main (float[1, 2] x, float[m, 2] past) => (y, now) {
        now = Concat<axis = 0>(past, x)
        y = Sin(now)
    }""")
    tenon.call("bench", model, "--cache=past=now", "--dim=m=4", "--runs=3", "--trace=trace.json")
    events = json.loads((tenon.folder / "trace.json").read_text())["traceEvents"]
    details = [event["args"] for event in events if "nodes" in event.get("args", {})]
    assert [each["operations"] for each in details if each["nodes"] == "y"] == [5 * 2] * 3
