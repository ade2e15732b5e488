"""Presents that come back as pasts, through ONNX Runtime's interface and held against it.

Each array of Tenon's has a twin of ONNX Runtime's, and whatever a test does, it does to both.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tenon
from tests.python.support import run_script, serialized
from tests.support.cached_models import MODELS, carry_over, count_mirrors
from tests.support.command import assert_close

FEATURES = 208  # A present of 20 positions is then large enough to be lent.


@cache
def sessions(name):
    source = MODELS[name].proto(FEATURES).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return tenon.InferenceSession(source), onnxruntime.InferenceSession(source, options)


def assert_agree(ours, theirs):
    """As assert_close(), in a fraction of its time."""
    for name, expected in theirs.items():
        assert ours[name].shape == expected.shape, name
        assert np.abs(ours[name] - expected).max(initial=0) < 1e-4, name


class Text:
    """The pasts of one step, as each engine has given them."""

    def __init__(self, name, batch=1, length=0, pasts=None):
        self.name, self.batch, self.length = name, batch, length
        self.pasts = pasts or [MODELS[name].pasts(batch, FEATURES) for _ in range(2)]

    def step(self, new=1, seed=0):
        inputs = MODELS[self.name].step(self.batch, self.length, new, FEATURES, seed)
        names = [port.name for port in sessions(self.name)[1].get_outputs()]
        outputs = [
            dict(zip(names, session.run(None, inputs | pasts), strict=True))
            for session, pasts in zip(sessions(self.name), self.pasts, strict=True)
        ]
        assert_agree(*outputs)
        pasts = list(map(carry_over, self.pasts, outputs))
        return Text(self.name, self.batch, self.length + new, pasts)

    def mapped(self, function, length=None, only="kv"):
        names = [f"past_{x}" for x in only]
        pasts = [own | {x: function(own[x]) for x in names} for own in self.pasts]
        return Text(self.name, self.batch, self.length if length is None else length, pasts)

    def change(self, name, index, value):
        for pasts in self.pasts:
            pasts[name][index] = value

    def assert_intact(self):
        assert_agree(*self.pasts)

    def addresses(self):
        return {name: x.ctypes.data for name, x in self.pasts[0].items()}


def files_behind(text):
    """The inode of the mapping in which each past lies."""
    found = {}
    for line in Path("/proc/self/maps").read_text().splitlines():
        first, end = (int(x, 16) for x in line.split()[0].split("-"))
        found |= {x: line.split()[4] for x, at in text.addresses().items() if first <= at < end}
    return found


@pytest.mark.parametrize("name", ["growing", "group_query", "window", "buffer", "merged"])
def test_a_plain_loop_stays_in_one_place(name):
    before = count_mirrors()
    text = Text(name).step(30)
    assert all(x.flags.c_contiguous and x.flags.writeable for x in text.pasts[0].values())
    text = text.step()
    files = files_behind(text)
    assert "0" not in files.values()
    for _ in range(20):
        text = text.step()
        assert files_behind(text) == files
    del text
    assert count_mirrors() == before


def act(texts, rng):
    """Something that a caller may do with the presents that it has."""
    text = rng.choice(texts[-2:] if rng.random() < 0.7 else texts)
    name = rng.choice(sorted(text.pasts[0]))
    positions = text.pasts[0][name].shape[2]
    grows = MODELS[text.name].kinds["k"] == "growing"
    match rng.choice(["step"] * 8 + ["change", "reorder", "swap", "cut", "copy", "fail"]):
        case "step":
            new = 1 if text.name == "group_query" else rng.choice([1, 1, 1, 2, 19])
            texts.append(text.step(new, rng.randrange(1000)))
        case "change":
            text.change(name, np.s_[-1, 1, rng.randrange(positions), 5], rng.random())
        case "reorder":
            for pasts in text.pasts:
                pasts[name][:] = pasts[name][::-1].copy()
        case "swap":
            texts.append(text.mapped(rng.choice([lambda x: x[::-1], lambda x: x[[1, 0]]])))
        case "cut" if grows:
            length = max(text.length - rng.randrange(1, 4), 20)
            texts.append(text.mapped(lambda x: x[:, :, :length], length))
        case "copy":
            texts.append(text.mapped(np.array, only="k"))
        case "fail":
            inputs = MODELS[text.name].step(2, text.length, 1, FEATURES) | text.pasts[0]
            with pytest.raises(tenon.InputError):
                sessions(text.name)[0].run(None, inputs | {"v": inputs["v"][:, :, :, 1:]})
    while len(texts) > rng.choice([1, 2, 3, 9, 9, 9]):
        texts.pop(rng.randrange(len(texts) - 1))
    if rng.random() < 0.3:  # Reading a view maps its pages, and so is a case of its own.
        for each in texts:
            each.assert_intact()


@pytest.mark.parametrize("name", [name for name in MODELS if name != "copied"])
def test_whatever_the_caller_does(name):
    rng, texts = random.Random(1), [Text(name, batch=2).step(25)]
    for _ in range(100):
        act(texts, rng)


def test_an_older_present_is_a_copy_of_its_own():
    prompt = Text("growing").step(30).step()
    first = prompt.step(seed=1)
    first.change("past_k", np.s_[:, :, 3], 7)
    prompt.assert_intact()
    second = prompt.step(seed=2)  # This overwrites the position that the first has added.
    prompt.change("past_v", np.s_[:, :, 4], 9)
    for text in first, second, prompt:
        text.assert_intact()
        text.step()


def test_threads_share_a_prompt():
    prompt = Text("merged", batch=2).step(25)

    def go_on(seed):
        text = prompt
        for k in range(25):
            text = (prompt if k % 9 == 8 else text).step(seed=seed)
        text.assert_intact()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(go_on, range(8)))
    prompt.assert_intact()


def test_presents_that_are_not_asked_for_or_named_twice():
    text = Text("growing").step(30).step()
    ours, theirs = sessions("growing")
    inputs = MODELS["growing"].step(1, 31, 1, FEATURES)
    for names in ["y"], ["present_v", "present_v"], ["y", "present_k"]:
        actual = ours.run(names, inputs | text.pasts[0])
        for own, expected in zip(actual, theirs.run(names, inputs | text.pasts[1]), strict=True):
            assert_close(own, expected, atol=1e-4)
    text.step().step()


def test_a_past_is_still_required():
    with pytest.raises(tenon.InputError, match="input 'past_k' is missing"):
        sessions("growing")[0].run(None, MODELS["growing"].step(1, 0, 1, FEATURES))


def test_bound_values_are_dense_once_they_are_seen():
    text = Text("growing").step(30)
    session = sessions("growing")[0]
    pasts = {x: tenon.OrtValue.ortvalue_from_numpy(y.copy()) for x, y in text.pasts[0].items()}
    for k in range(5):
        binding = session.io_binding()
        for name, x in MODELS["growing"].step(1, text.length, 1, FEATURES).items():
            binding.bind_cpu_input(name, x)
        for name, value in pasts.items():
            binding.bind_ortvalue_input(name, value)
            binding.bind_output(name.replace("past", "present"))
        if k == 3:
            pasts["past_k"].numpy()[0, 1, 2] = 5
            text.change("past_k", (0, 1, 2), 5)
        session.run_with_iobinding(binding)
        pasts, text = dict(zip(pasts, binding.get_outputs(), strict=True)), text.step()
    for name, value in pasts.items():
        assert value.numpy().flags.c_contiguous and value.data_ptr() == value.numpy().ctypes.data
        assert_close(value.numpy(), text.pasts[1][name])


LOOP = """
import ctypes, os, resource, sys
import numpy as np, tenon
from tests.support.cached_models import MODELS
model = MODELS["growing"]
session = tenon.InferenceSession(model.proto(208).SerializeToString(), level=1, threads=1)

def step(pasts, new, seed):
    inputs = model.step(1, 0, new, 208, seed)
    _, k, v = session.run(None, inputs | pasts)
    assert np.array_equal(k, np.concatenate([pasts["past_k"], inputs["k"]], axis=2))
    return {"past_k": k, "past_v": v}
"""


def test_forks_limits_and_locked_memory():
    run_script(
        LOOP
        + """
prompt = step(step(model.pasts(1, 208), 30, 0), 1, 1)
first = step(prompt, 1, 2)
saved = first["past_k"].copy()
reader, writer = os.pipe()
if not os.fork():
    os.read(reader, 1)
    is_intact = np.array_equal(first["past_k"], saved)
    step(step(first, 1, 5), 1, 6)
    os._exit(not is_intact)
second = step(step(prompt, 1, 3), 1, 4)
later = second["past_k"].copy()
os.write(writer, b".")
assert os.wait()[1] == 0 and np.array_equal(second["past_k"], later)

resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
assert step(step(step(model.pasts(1, 208), 30, 0), 1, 1), 1, 2)["past_k"].flags.c_contiguous
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

for seed in range(4):  # Where the system allows it, a locked view cannot be reset.
    keys = second["past_k"]
    ctypes.CDLL(None).mlock(ctypes.c_void_p(keys.ctypes.data), ctypes.c_size_t(keys.nbytes))
    second = step(second, 1, seed)
saved = second["past_k"].copy()
del session
assert np.array_equal(second["past_k"], saved)
"""
    )


# ---- What a stream fills in

ECHO = """main (int64[batch, new] input_ids, int64[batch, total] attention_mask,
    int64[batch, new] position_ids, int64[new] cache_position, bool[1] use_cache_branch,
    int64[batch, past] past) => (mask, positions, places, branch, present) {
    mask = Identity(attention_mask) positions = Identity(position_ids)
    places = Identity(cache_position) branch = Identity(use_cache_branch)
    present = Concat<axis = 1>(past, input_ids) }"""


def test_a_stream_fills_in_masks_and_positions():
    stream = tenon.compile(serialized(ECHO), caches="auto").stream()

    def run(**inputs):
        return [x.tolist() for x in stream.run(inputs).values()]

    assert run(input_ids=[[5, 6]]) == [[[1, 1]], [[0, 1]], [0, 1], [False]]
    assert run(input_ids=[[7]]) == [[[1, 1, 1]], [[2]], [2], [True]]
    with pytest.raises(tenon.InputError):
        run(input_ids=[[0.5]])
    stream.rewind(1)
    assert run(input_ids=[[7]], position_ids=[[9]]) == [[[1, 1]], [[9]], [1], [True]]
    assert run(input_ids=[[7]], past=[[1, 2, 3]]) == [[[1] * 4], [[3]], [3], [True]]

    stream.rewind()
    padded = [[0, 1], [1, 1]]
    assert run(input_ids=padded, attention_mask=padded)[1] == [[0, 0], [0, 1]]
    assert run(input_ids=[[1], [1]])[:2] == [[[0, 1, 1], [1, 1, 1]], [[1], [2]]]
    with pytest.raises(tenon.InputError, match="'attention_mask' is missing"):
        run(input_ids=[[1], [1]], past=[[1, 1, 1], [0, 1, 1]])  # Its rows may have been swapped.
