"""--cache auto, and each kind of cache, against ONNX Runtime, which is fed its own presents."""

import json
import re

import numpy as np
import onnxruntime
import pytest

from tests.support.cached_models import HEADS, MODELS, WINDOW, CachedModel, carry_over, each
from tests.support.command import assert_close
from tests.support.one_node import noise
from tests.support.runtime import Session, TenonError
from tests.targets import kept

AUTO = "--cache", "auto"
NAMED = "--cache", "past_*=present_*"


def pairs_of(tenon, model, *flags):
    """For each output that has a past: the number of that input, and the kind."""
    text = tenon.call("compile", model, "-O0", "--emit=graph", *flags).stdout
    pairs = {}
    ports = r'%(\d+) as "(\w+)"(?: cache=(\w+) input=(\d+))?'
    for value, name, kind, past in re.findall(ports, text[text.rindex("return") :]):
        if implied := re.search(rf"%{value} = append %(\d+)", text):
            kind, past = kind or "growing", implied[1]
        if kind:
            pairs[name] = int(past), kind
    return pairs


class Text:
    """One text, stepped by both engines."""

    def __init__(self, ours, theirs, model, batch):
        self.ours, self.theirs, self.model, self.batch = ours, theirs, model, batch
        self.pasts, self.length = model.pasts(batch), 0

    def step(self, new):
        inputs = self.model.step(self.batch, self.length, new)
        expected = self.theirs.run(None, inputs | self.pasts)
        for actual, wanted in zip(self.ours.run(inputs), expected, strict=True):
            assert_close(actual, wanted)
        names = [port.name for port in self.theirs.get_outputs()]
        self.pasts = carry_over(self.pasts, dict(zip(names, expected, strict=True)))
        self.length += new


def peer(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options)


@pytest.mark.parametrize("name", MODELS)
def test_pairs_are_found_in_the_graph(tenon, name):
    proto = MODELS[name].proto()
    inputs = [port.name for port in proto.graph.input]
    expected = {
        f"present_{x}": (inputs.index(f"past_{x}"), kind) for x, kind in MODELS[name].kinds.items()
    }
    assert pairs_of(tenon, tenon.save(proto), *AUTO) == expected


@pytest.mark.parametrize(
    ("name", "level", "flags"),
    [(name, 3, AUTO) for name in MODELS if name != "group_query"]
    + [("merged", 0, NAMED), ("window", 1, NAMED), ("buffer", 0, (*NAMED, "--keep", "y"))],
)
def test_texts(tenon, name, level, flags):
    path = tenon.save(MODELS[name].proto())
    with Session(tenon.compile(path, level, *flags), threads=2) as ours:
        for batch, steps in [(1, [15, 1, 1, 30, 1, 1, 17, 70, 1, 16]), (3, [2, 1, 1])]:
            ours.rewind(0)
            text = Text(ours, peer(path), MODELS[name], batch)
            for new in steps:
                text.step(new)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"group_query"}))
def test_float16_caches(tenon, name):
    """Keys and values that float16 holds exactly give the float32 model's results."""
    model = MODELS[name]
    path = tenon.save(model.proto())
    theirs, pasts, length = peer(path), model.pasts(2), 0
    names = [port.name for port in theirs.get_outputs()]
    narrowed = {
        f"present_{x}" for x, kind in model.kinds.items() if kind not in ("state", "copied")
    }
    with Session(tenon.compile(path, 3, "--cache", "float16"), threads=2) as ours:
        for new in 15, 1, 30, 1:
            inputs = {
                key: x.astype("f2").astype("f4") if x.dtype == np.float32 else x
                for key, x in model.step(2, length, new).items()
            }
            expected = dict(zip(names, theirs.run(None, inputs | pasts), strict=True))
            for key, actual in zip(names, ours.run(inputs), strict=True):
                assert actual.dtype == (np.float16 if key in narrowed else np.float32)
                assert_close(actual.astype("f4"), expected[key])
            pasts, length = carry_over(pasts, expected), length + new


@pytest.mark.parametrize(
    ("group", "more_outputs", "rows"),
    [(3, "", "2, 3*new"), (7, "", "2, 7*new"), (16, "", "4, 8*new"), (2, ", weights", "4, new")],
)
def test_heads_that_share_keys_attend_together(tenon, group, more_outputs, rows):
    """With a gain for each head and token, and unless the weights are wanted."""
    heads = HEADS * group
    new, past = (f"float[batch, {HEADS}, {x}, FEATURES]" for x in ("new", "past"))
    repeat = """present_@ = Concat<axis = 2>(past_@, @) one_@ = Unsqueeze(present_@, axis)
        many_@ = Expand(one_@, repeats) all_@ = Reshape(many_@, shape)"""
    graph = f"""main (float[batch, {heads}, new, FEATURES] q, {new} k, {new} v, {past} past_k,
        {past} past_v, float[1, {heads}, new, 1] gain) => (y, present_k, present_v {more_outputs})
        <int64[1] axis = {{2}}, int64[5] repeats = {{1, 1, {group}, 1, 1}},
         int64[4] shape = {{0, {heads}, -1, FEATURES}}> {{ {each(repeat)}
        keys = Transpose<perm = [0, 1, 3, 2]>(all_k) scores = MatMul(q, keys)
        scaled = Mul(scores, gain) weights = Softmax(scaled) y = MatMul(weights, all_v) }}"""
    model = CachedModel(
        dict.fromkeys("kv", "growing"),
        graph,
        more=lambda batch, before, new, features: {
            "q": noise(batch, heads, new, features, seed=before),
            "gain": noise(1, heads, new, 1),
        },
    )
    path = tenon.save(model.proto())
    assert f"packed : f32[batch, {rows}, 24]" in tenon.call("opt", path, "-O3", *AUTO).stdout
    with Session(tenon.compile(path, 3, *AUTO), threads=2) as ours:
        text = Text(ours, peer(path), model, batch=2)
        for count in 1, 19, 1, 400, 1, 2:
            text.step(count)


@pytest.mark.parametrize("name", kept.CACHED)
def test_kept_artifacts_still_step(tenon, name):
    with Session(kept.FOLDER.resolve() / f"cache_{name}.tenon") as ours:
        text = Text(ours, peer(tenon.save(MODELS[name].proto())), MODELS[name], batch=2)
        for new in 15, 1, 30, 1:
            text.step(new)


@pytest.mark.parametrize("name", ["merged", "window", "copied"])
def test_taking_tokens_back(tenon, name):
    model = MODELS[name]
    path = tenon.save(model.proto())
    with Session(tenon.compile(path, 1, *AUTO)) as ours:
        text = Text(ours, peer(path), model, 2)
        text.step(20)
        before = text.pasts
        text.step(3)
        ours.rewind(20)
        text.pasts, text.length = before, 20
        text.step(1)
        text.step(WINDOW)
        if name == "window":
            with pytest.raises(TenonError, match="only to 0: the cache 'past_k' is a window"):
                ours.rewind(5)
        text.step(1)


@pytest.mark.parametrize(("name", "words"), [("buffer", "fixed size"), ("state", "is a state")])
def test_what_has_no_length_is_rewound_only_to_zero(tenon, name, words):
    model = MODELS[name]
    with Session(tenon.compile(tenon.save(model.proto()), 1, *AUTO)) as ours:
        ours.run(model.step(1, 0, 4))
        with pytest.raises(TenonError, match=words):
            ours.rewind(2)


@pytest.mark.parametrize("name", ["merged", "window", "buffer"])
def test_attention_reads_each_kind_in_place(tenon, name):
    path = tenon.save(MODELS[name].proto())
    text = tenon.call("compile", path, "--emit=graph", *AUTO).stdout
    assert text.count(" in_place ") == len(MODELS[name].kinds)
    assert "concat" not in text


@pytest.mark.parametrize("name", ["merged", "window", "state"])
def test_checked_steps_and_text_ir(tenon, name):
    model = MODELS[name]
    path = tenon.save(model.proto())
    tenon.call("opt", path, "--passes=dce", "-o", "model.tir", *AUTO)
    with Session(tenon.compile(tenon.folder / "model.tir", 1, "--checked")) as ours:
        ours.set_check_interval(1)
        text = Text(ours, peer(path), model, 2)
        for new in [30, 9, 1]:
            text.step(new)
            ours.require_last_check()


def test_check_steps_a_model(tenon):
    report = tenon.call("check", tenon.save(MODELS["merged"].proto(8)), *AUTO, "--json").stdout
    assert json.loads(report)["verdict"] == "agree"
    assert "as the next step" in report


def test_a_first_step_ignores_its_pasts(tenon):
    """Optimum gives it one position of zeros, which another specialization takes."""
    model = MODELS["merged"]
    path = tenon.save(model.proto())
    with Session(tenon.compile(path, 1, *AUTO)) as ours:
        text = Text(ours, peer(path), model, 2)
        dummies = {name: np.zeros((2, 2, 1, 24), np.float32) for name in text.pasts}
        ours.run(model.step(2, 0, 5) | dummies)
        names = [port.name for port in text.theirs.get_outputs()]
        first = text.theirs.run(None, model.step(2, 0, 5) | dummies)
        text.pasts, text.length = carry_over(dummies, dict(zip(names, first, strict=True))), 5
        text.step(1)


def test_a_position_outside_a_buffer_is_refused(tenon):
    path = tenon.model("""main (float[2, 4] q, float[n, 4] k, int64[n, 1] at, float[9, 4] past)
        => (y, present) { present = ScatterND(past, at, k)
        keys = Transpose(present) y = MatMul(q, keys) }""")
    theirs, past = peer(path), np.zeros((9, 4), np.float32)
    with Session(tenon.compile(path, 3, *AUTO)) as ours:
        for at in [[3, 4], [-9, 8], [], [9], [-10, 2], [-1]]:
            inputs = {"q": noise(2, 4), "k": noise(len(at), 4), "at": np.int64(at).reshape(-1, 1)}
            if not all(-9 <= place < 9 for place in at):
                with pytest.raises(TenonError, match="out of range"):
                    ours.run(inputs | {"past": past})
                continue
            expected = theirs.run(None, inputs | {"past": past})
            for actual, wanted in zip(ours.run(inputs | {"past": past}), expected, strict=True):
                assert_close(actual, wanted)
            past = expected[1]


def test_an_lstm_s_states_are_told_apart(tenon):
    graph = """main (float[n, batch, 3] x, float[1, batch, 5] h, float[1, batch, 5] c) => ({})
        {{ y, next_h, next_c = LSTM<hidden_size = 5>(x, w, r, , , h, c) }}"""
    weights = {"w": noise(1, 20, 3), "r": noise(1, 20, 5)}
    in_order = tenon.model(graph.format("y, next_h, next_c"), weights)
    assert pairs_of(tenon, in_order, *AUTO) == {"next_h": (1, "state"), "next_c": (2, "state")}
    assert not pairs_of(tenon, tenon.model(graph.format("y, next_c, next_h"), weights), *AUTO)


@pytest.mark.parametrize(
    "graph",
    [
        "(float[n, 3] x) => (y) { y = Relu(x) }",
        "(float[n, 3] x, float[n, 1] m) => (y) { y = Mul(x, m) }",
        "(float[n, 3] x, float[2, 3] z) => (y, s) { y = Concat<axis = 0>(z, x) s = Neg(x) }",
        "(float[n, t, 3] x, float[n, t, 1] m) => (y, s) { y = Mul(x, m) s = ReduceSum(y) }",
    ],
)
def test_other_models_have_no_pairs(tenon, graph):
    model = tenon.model(f"main {graph}")
    assert tenon.compile(model, 3, *AUTO).read_bytes() == tenon.compile(model).read_bytes()
