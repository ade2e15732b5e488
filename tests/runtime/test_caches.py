"""--cache: a present that stays in the context, against ONNX Runtime, which is fed its own."""

import json

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise
from tests.support.runtime import Session, TenonError

CACHE = "--cache", "past_*=present_*"
HEADER = '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>'
# Four query heads share two of keys and values. 24 features leave half of a panel unused.
PORTS = """main (float[batch, new, 96] q, float[batch, new, {width}] k,
    float[batch, new, {width}] v,
    float[batch, {heads}, past, 24] past_k, float[batch, {heads}, past, 24] past_v {more})
    => (y, present_k, present_v)"""
GROUPED = PORTS.format(width=48, heads=2, more="")


def repeated(name):
    return f"""{name}1 = Reshape({name}, in_heads)
        {name}2 = Transpose<perm = [0, 2, 1, 3]>({name}1)
        present_{name} = Concat<axis = -2>(past_{name}, {name}2)
        {name}3 = Unsqueeze(present_{name}, two)
        {name}4 = Expand({name}3, twice)
        {name}5 = Reshape({name}4, all_heads)"""


SPELLINGS = {
    # As PyTorch exports it.
    "concat": f"""{GROUPED} <int64[4] in_heads = {{0, 0, -1, 24}}, int64[1] two = {{2}},
        int64[5] twice = {{1, 1, 2, 1, 1}}, int64[4] all_heads = {{0, 4, -1, 24}},
        float root = {{0.45}}> {{
        {repeated("k")} {repeated("v")}
        q1 = Reshape(q, in_heads)
        q2 = Transpose<perm = [0, 2, 1, 3]>(q1)
        k6 = Transpose<perm = [0, 1, 3, 2]>(k5)
        q3 = Mul(q2, root)
        k7 = Mul(k6, root)
        scores = MatMul(q3, k7)
        weights = Softmax(scores)
        y = MatMul(weights, v5) }}""",
    "attention": f"""{GROUPED} {{ y, present_k, present_v =
        Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>
        (q, k, v, , past_k, past_v) }}""",
    "multi_head": f"""{PORTS.format(width=96, heads=4, more="")} {{ y, present_k, present_v =
        com.microsoft.MultiHeadAttention<num_heads = 4, unidirectional = 1>
        (q, k, v, , , , past_k, past_v) }}""",
    "group_query": f"""{PORTS.format(width=48, heads=2, more=", int32[batch] last, int32 total")} {{
        y, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>
        (q, k, v, past_k, past_v, last, total) }}""",
}


class Peer:
    """ONNX Runtime, with each output present_X carried over to the input past_X."""

    def __init__(self, model):
        self._session = onnxruntime.InferenceSession(model)
        self.past = {}

    def begin(self, batch):
        for port in self._session.get_inputs():
            shape = [{"past": 0, "batch": batch}.get(size, size) for size in port.shape]
            if port.name.startswith("past_"):
                self.past[port.name] = np.zeros(shape, port.type[7:-1].replace("float", "f"))

    def run(self, inputs):
        outputs = self._session.run(None, self.past | inputs)
        for port, output in zip(self._session.get_outputs(), outputs, strict=True):
            if port.name.startswith("present_"):
                self.past[port.name.replace("present_", "past_")] = output
        return outputs

    def rewind(self, length):
        self.past = {name: x[:, :, :length] for name, x in self.past.items()}


def step(ours, theirs, inputs):
    for actual, expected in zip(ours.run(inputs), theirs.run(inputs), strict=True):
        assert_close(actual, expected)


def tokens(spelling, batch, new, total, seed=0):
    width = 96 if spelling == "multi_head" else 48
    sizes = {"q": 96, "k": width, "v": width}
    inputs = {
        x: noise(batch, new, sizes[x], seed=seed + 3 * total + k) for k, x in enumerate(sizes)
    }
    if spelling == "group_query":
        inputs |= {"last": np.full(batch, total - 1, np.int32), "total": np.array(total, np.int32)}
    return inputs


def open_pair(tenon, graph, level=3, *flags):
    model = tenon.model(HEADER + graph)
    return Session(tenon.compile(model, level, *CACHE, *flags), threads=2), Peer(model)


@pytest.mark.parametrize(
    ("spelling", "level", "flags"),
    [(spelling, 3, []) for spelling in SPELLINGS]
    + [("concat", 0, []), ("concat", 1, []), ("group_query", 2, ["--target", "x86-64-v2"])],
)
def test_decoding(tenon, spelling, level, flags):
    ours, theirs = open_pair(tenon, SPELLINGS[spelling], level, *flags)
    with ours:
        # The first text outgrows its memory twice. The next has another batch.
        for batch, steps in [(1, [15, 1, 1, 111, 1, 1, 30, 170, 1]), (3, [2, 1, 1]), (1, [1, 1])]:
            ours.rewind(0)
            theirs.begin(batch)
            for new, total in zip(steps, np.cumsum(steps), strict=True):
                step(ours, theirs, tokens(spelling, batch, new, total))

        # What was rewound is still in memory, and must not be read.
        poisoned = {
            x: y * np.nan if x in "kv" else y for x, y in tokens(spelling, 1, 20, 22).items()
        }
        ours.run(poisoned)
        ours.rewind(2)
        step(ours, theirs, tokens(spelling, 1, 1, 3))

        # A past that is bound replaces the cache.
        theirs.past = {x: noise(2, y.shape[1], 37, 24, seed=len(x)) for x, y in theirs.past.items()}
        step(ours, theirs, tokens(spelling, 2, 1, 38) | theirs.past)
        step(ours, theirs, tokens(spelling, 2, 1, 39))


def test_rows_of_different_lengths(tenon):
    ours, theirs = open_pair(tenon, SPELLINGS["group_query"])
    with ours:
        theirs.begin(3)
        lengths = np.int32([20, 3, 17])
        prompt = tokens("group_query", 3, 20, 20) | {"last": lengths - 1}
        ours.run(prompt)  # Its results for the padding mean nothing.
        theirs.run(prompt)
        for k in range(1, 5):
            step(ours, theirs, tokens("group_query", 3, 1, 20 + k) | {"last": lengths + k - 1})


HALF = SPELLINGS["group_query"].replace("float[", "float16[")


def halved(inputs):
    return {name: np.float16(x) if x.dtype == np.float32 else x for name, x in inputs.items()}


def test_a_float16_cache(tenon):
    theirs = Peer(tenon.model(HEADER + SPELLINGS["group_query"]))
    theirs.begin(2)
    with Session(tenon.compile(tenon.model(HEADER + HALF), 3, *CACHE)) as ours:
        for new, total in [(20, 20), (1, 21), (1, 22)]:
            inputs = halved(tokens("group_query", 2, new, total))
            expected = theirs.run(inputs | {name: np.float32(inputs[name]) for name in "qkv"})
            for actual, exact in zip(ours.run(inputs), expected, strict=True):
                assert_close(actual, np.float16(exact))


@pytest.mark.parametrize("spelling", [*SPELLINGS, "float16"])
def test_only_attention_touches_more_as_the_cache_grows(tenon, spelling):
    artifact = tenon.compile(tenon.model(HEADER + SPELLINGS.get(spelling, HALF)), 3, *CACHE)

    def bytes_moved(past):
        inputs = tokens(spelling if spelling in SPELLINGS else "group_query", 1, 1, past + 1)
        inputs = tenon.arguments(inputs if spelling in SPELLINGS else halved(inputs))
        flags = "--dim", f"past={past}", "--runs", 1, "--profile", "--json"
        sites = json.loads(tenon.call("bench", artifact, *inputs, *flags).stdout)["profile"]
        return {(site["kernel"], site["nodes"]): site["bytes"] for site in sites}

    short, long = bytes_moved(100), bytes_moved(1100)
    growth = {site: (long[site] - short[site]) / 1000 for site in long}
    # For each position, the smallest copy of the keys would write 96 bytes.
    assert {kernel.split("_")[0] for (kernel, _), n in growth.items() if n >= 96} in (
        {"attention"},
        {"stages"},
        {"gemm"},
    )


# The keys are read in panels, by every other kind of reader too, and grow along their last axis.
READERS = """main (float[batch, 2, 5] q, float[batch, 5, new] k, int8[new] n,
    float[batch, 5, past] past_k, int8[past] past_n) => (present_k, present_n, y, again, flat,
    largest, left, before, chosen) <int64[1] all = {-1}, int64[1] one = {1}> {
    present_k = Concat<axis = 2>(past_k, k, k)
    present_n = Concat<axis = 0>(past_n, n, n)
    y = MatMul(q, present_k)
    again = Identity(present_k)
    flat = Reshape(present_k, all)
    largest, where = TopK(present_k, one)
    turned = Transpose<perm = [0, 2, 1]>(present_k)
    left = MatMul(turned, present_k)
    sums = ReduceSum(y)
    before = Add(past_k, sums)
    is_big = Greater(sums, sums)
    chosen = If(is_big) <then_branch = a () => (r) { r = Neg(present_k) },
                         else_branch = b () => (s) { s = Abs(past_k) }> }"""


@pytest.mark.parametrize("level", [0, 3])
def test_any_operator_may_read_a_cache(tenon, level):
    ours, theirs = open_pair(tenon, READERS, level)
    with ours:
        theirs.begin(2)
        for new in [3, 0, 9, 60]:
            inputs = {"q": noise(2, 2, 5), "k": noise(2, 5, new, seed=new) / 8}
            step(ours, theirs, inputs | {"n": np.arange(new, dtype=np.int8)})


# Keeps a beginning of the past, and then fails if `at` is out of range.
TRIMS = """main (float[new] x, int64[1] end, int64[1] at, float[past] past_x) => (present_x, y)
    <int64[1] zero = {0}> { kept = Slice(past_x, zero, end)
    present_x = Concat<axis = 0>(kept, x)
    y = Gather(present_x, at) }"""


def test_a_failed_run_leaves_the_cache_or_says_that_it_did_not(tenon):
    def run(x, end, at=0):
        return session.run({"x": np.float32(x), "end": np.int64([end]), "at": np.int64([at])})[0]

    with Session(tenon.compile(tenon.model(TRIMS), 3, *CACHE)) as session:
        run([1, 2, 3], 0)
        with pytest.raises(TenonError, match="out of range"):
            run([4], 3, at=9)
        assert run([5], 3).tolist() == [1, 2, 3, 5]
        with pytest.raises(TenonError, match="out of range"):
            run([6], 2, at=9)
        with pytest.raises(TenonError, match="overwritten the cache 'past_x' from position 2"):
            run([7], 4)
        with pytest.raises(TenonError, match="'past_x' has only 2"):
            session.rewind(3)
        session.rewind(2)
        assert run([8], 4).tolist() == [1, 2, 8]

        # An empty past replaces the cache too.
        empty = {"x": np.float32([9]), "end": np.int64([0]), "past_x": np.float32([])}
        with pytest.raises(TenonError, match="out of range"):
            session.run(empty | {"at": np.int64([9])})
        with pytest.raises(TenonError, match="overwritten the cache 'past_x' from position 0"):
            run([10], 3)
        session.rewind(0)
        assert run([11], 3).tolist() == [11]


def test_checked_runs_and_check(tenon):
    graph = SPELLINGS["concat"]
    ours, theirs = open_pair(tenon, graph, 1, "--checked")
    with ours:
        theirs.begin(2)
        ours.set_check_interval(1)
        for total in [1, 2, 3]:
            step(ours, theirs, tokens("concat", 2, 1, total))
            ours.require_last_check()
    report = tenon.call("check", tenon.model(HEADER + graph), *CACHE, "--json").stdout
    assert json.loads(report)["verdict"] == "agree"


def test_run_starts_empty_or_from_a_given_past(tenon):
    model = tenon.model("""main (float[new, 2] x, float[past, 2] past_x) => (present_x)
        { present_x = Concat<axis = 0>(past_x, x) }""")
    artifact, x = tenon.compile(model, 3, *CACHE), noise(3, 2)
    assert_close(*tenon.run(artifact, x=x), x)
    assert_close(*tenon.run(artifact, x=x, past_x=-x), np.concatenate([-x, x]))
    assert "compiled already" in tenon.refusal("run", artifact, *CACHE)
    untied = tenon.compile(model, 3, *CACHE, "--shape", "x=new,2", "--shape", "past_x=past,wide")
    assert "no other input tells its dimension 'wide'" in tenon.refusal("run", untied, "x=[[1,2]]")


def test_a_merged_decoder_may_have_its_branch_chosen(tenon):
    model = tenon.model("""main (float[new] x, float[past] past_x, bool use) => (present_x) {
        present_x = If(use) <then_branch = a () => (r) { r = Concat<axis = 0>(past_x, x) },
                             else_branch = b () => (s) { s = Identity(x) }> }""")
    x = noise(3)
    (present,) = tenon.run(model, *CACHE, "--const", "use=true", x=x, past_x=-x)
    assert_close(present, np.concatenate([-x, x]))


APPENDS = "present = Concat<axis = 0>(past, x) y = Neg(x)"
DROPS = "kept = Slice(past, zero, end) present = Concat<axis = 0>(kept, x)"


@pytest.mark.parametrize(
    ("body", "pairs", "words"),
    [
        (APPENDS, ["past"], "--cache takes auto|float16|none|PAST=PRESENT"),
        (APPENDS, ["old*=present*"], "no input is called 'old*'; the model has 'x', 'past'"),
        (APPENDS, ["past=new"], "no output is called 'new'"),
        (APPENDS, ["p*=present"], "one * each"),
        (APPENDS, ["past=present", "pa*=present*"], "no output is called 'presentst'"),
        (APPENDS, ["past=present", "past=y"], "in another pair"),
        ("present = Cast<to = 7>(past) y = Neg(x)", ["past=present"], "element types or their"),
    ],
)
def test_refusals(tenon, body, pairs, words):
    model = tenon.model(f"""main (float[new] x, float[old] past) => (present, y)
        <int64[1] zero = {{0}}, int64[1] end = {{-1}}> {{ {body} }}""")
    flags = [word for pair in pairs for word in ("--cache", pair)]
    assert words in tenon.refusal("compile", model, "-o", "unwritten.tenon", *flags)


@pytest.mark.parametrize(
    "body",
    [
        "present = Neg(x) y = Abs(past)",
        "present = Concat<axis = 0>(x, past) y = Neg(x)",
        f"{DROPS} y = Neg(past)",
        f"early = Neg(past) {DROPS} y = Abs(early)",
        "y = NonZero(past) z = Cast<to = 1>(y) w = Squeeze(z, zero) "
        "present = Concat<axis = 0>(past, w)",
        "kept = Slice(past, zero, end) y = Concat<axis = 0>(kept, x) present = Identity(past)",
    ],
)
def test_what_cannot_be_appended_in_place_is_carried(tenon, body):
    model = tenon.model(f"""main (float[new] x, float[old] past) => (present, y)
        <int64[1] zero = {{0}}, int64[1] end = {{-1}}> {{ {body} }}""")
    theirs, past = onnxruntime.InferenceSession(model), noise(4)
    with Session(tenon.compile(model, 3, "--cache", "past=present")) as ours:
        for k in range(4):
            inputs = {"x": noise(2 + k, seed=k)}
            expected = theirs.run(None, inputs | {"past": past})
            actual = ours.run(inputs if k else inputs | {"past": past})
            for own, wanted in zip(actual, expected, strict=True):
                assert_close(own, wanted)
            past = expected[0]
