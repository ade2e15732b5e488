"""--emit obj: objects and headers in static programs, for glibc, musl and the other CPU."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from tests.support.command import ROOT, assert_close
from tests.targets.toolchains import GLIBC, MUSL, TARGETS, TOOLCHAINS

KARATE = ROOT / "examples/karate"
RELU = "main (float[n] x) => (float[n] y) { y = Relu(x) }"
each_toolchain = pytest.mark.parametrize("toolchain", TOOLCHAINS, ids=lambda t: t.name)


def emit(tenon, model, name, *flags, toolchain=GLIBC):
    flags = ("--target", TARGETS[toolchain.architecture], *flags)
    tenon.call("compile", model, "--emit", "obj", "--name", name, "-o", f"{name}.o", *flags)
    return f"{name}.o"


def output_of(tenon, objects, body, toolchain=GLIBC, flags="-std=c11"):
    """Of a program that has `context` for the model called "model"."""
    source = tenon.folder / "main.c"
    source.write_text(f"""
        #include <errno.h>
        #include <stdio.h>
        #include "model.h"
        #include "model.h"
        int main(void) {{
          tenon_model *model;
          tenon_context *context;
          tenon_error error;
          if (model_open(NULL, &model, &error)) return 1;
          if (tenon_context_create(model, NULL, &context, &error)) return 1;
          {body}
        }}""")
    done, calls = toolchain.run(toolchain.link(tenon.folder, source, objects, flags=flags))
    assert done.returncode == 0, done.stderr
    assert "PROT_EXEC" not in calls
    return done.stdout.splitlines()


@each_toolchain
def test_the_graph_network_as_a_static_executable(tenon, toolchain):
    bounds = ("--dim", "num_nodes=1..64", "--dim", "num_edges=0..256")
    model = emit(tenon, KARATE / "model.onnx", "karate", *bounds, toolchain=toolchain)
    program = toolchain.link(tenon.folder, KARATE / "static.c", model)
    segments = subprocess.check_output(["readelf", "-lW", program], text=True)
    assert "INTERP" not in segments
    assert "RWE" not in segments

    friendships = np.int64(json.loads((KARATE / "club.json").read_text())["friendships"])
    done, calls = toolchain.run(program, " ".join(map(str, friendships.flat)))
    assert done.returncode == 0, done.stderr
    assert "exit_group(0)" in calls
    assert not re.search(r"PROT_EXEC|\b(mmap|open|clone)", calls)

    leaders = np.zeros((friendships.max() + 1, 2), np.float32)
    leaders[0, 0] = leaders[-1, 1] = 1
    peer = onnxruntime.InferenceSession(KARATE / "model.onnx")
    sides, confidence = peer.run(None, {"leaders": leaders, "friendships": friendships})
    printed = np.float32(re.findall(r"side (\d) \((.*)\)", done.stdout))
    np.testing.assert_array_equal(printed[:, 0], sides)
    np.testing.assert_allclose(printed[:, 1], confidence, atol=6e-4)  # Three decimals.

    assert "'num_nodes' must be at most 64" in toolchain.run(program, "0 64")[0].stderr
    assert "'num_edges' must be at most 256" in toolchain.run(program, "0 1 " * 300)[0].stderr


@each_toolchain
def test_two_models_share_a_pool_and_a_workspace(tenon, toolchain):
    w = np.random.default_rng(0).normal(0, 0.1, (128, 128)).astype(np.float32)
    signature = "main (float[n, 128] x) => (float[n, 128] y)"
    dense = tenon.model(signature + "{ a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w) }", {"w": w})
    gram = tenon.model(
        signature + "{ t = Transpose(x) a = MatMul(x, t) b = Softmax(a) y = MatMul(b, x) }"
    )
    objects = [
        emit(tenon, dense, "dense", "--dim", "n=1..200", toolchain=toolchain),
        emit(tenon, gram, "gram", "--dim", "n=0..256", toolchain=toolchain),
    ]
    source = Path(__file__).with_name("two_models.c.in")
    done, calls = toolchain.run(
        toolchain.link(tenon.folder, source, *objects, flags="-std=c11 -x c")
    )
    assert done.returncode == 0, done.stderr
    assert "PROT_EXEC" not in calls
    assert calls.count("CLONE_THREAD") == 2  # The pool's workers, and none for a context.

    x = ((np.arange(200 * 128) % 19 - 9) / 16).reshape(200, 128)
    expected = []
    for rows in 200, 20, 2:
        y = np.tanh(x[:rows] @ w) @ w
        scores = np.exp(y @ y.T)
        expected.append(scores / scores.sum(1, keepdims=True) @ y)
    assert_close(np.float64(done.stdout.split()), np.concatenate(expected).ravel())


@pytest.mark.parametrize("flags", [[], ["--checked"]], ids=["plain", "checked"])
def test_outputs_whose_size_is_not_a_parameter(tenon, flags):
    model = tenon.model("""
        main (float[n] x, bool twice, float add) => (int64[1, m] places, float[k] both, bool flag)
        <float add = {10}> {
            places = NonZero(x)
            sum = Add(x, add)
            both = Concat<axis = 0>(x, sum)
            flag = Not(twice)
        }""")
    body = """
        const float x[] = {0, 5, 0, 7};
        int64_t places[4], places_shape[2], both_shape[1];
        float both[8];
        bool twice = true, flag = true;
        if (model_run(context, 4, x, &twice, places, 4, places_shape, both, 8, both_shape, &flag,
                      &error) || tenon_last_check(context, &error)) return 2;
        printf("%d %d %d %d\\n", (int)places_shape[0], (int)places_shape[1], (int)places[0],
               (int)places[1]);
        printf("%d %g %g %d\\n", (int)both_shape[0], both[3], both[7], flag);
        if (model_run(context, 3, x, &twice, NULL, 0, NULL, NULL, 0, NULL, NULL, &error)) return 3;
        printf("%g\\n", ((const float *)tenon_value_data(tenon_output(context, 1)))[4]);
        if (!model_run(context, 4, x, &twice, places, 4, NULL, both, 7, NULL, &flag, &error))
          return 4;
        puts(error.message);"""
    *printed, refusal = output_of(tenon, emit(tenon, model, "model", *flags), body)
    assert printed == ["1 2 1 3", "8 7 17 0", "15"]
    assert "'both'" in refusal


def test_ports_that_are_not_tensors_of_numbers(tenon):
    model = tenon.model("""
        main (seq(float[n]) list, string[2] words, float16[2] half)
            => (seq(float[n]) same, string[2] echo, float[2] wide) {
            same = Identity(list)
            echo = Identity(words)
            wide = Cast<to = 1>(half)
        }""")
    body = """
        const tenon_string words[] = {{"a", 1}, {"bc", 2}};
        const uint16_t half[] = {0x3c00, 0xc000};
        float wide[2];
        if (tenon_bind_sequence(context, 0, TENON_FLOAT32, 0, NULL, NULL, NULL, &error) ||
            model_run(context, words, half, wide, &error)) return 2;
        const tenon_string *echo = tenon_value_data(tenon_output(context, 1));
        printf("%s %g %g\\n", echo[1].bytes, wide[0], wide[1]);"""
    assert output_of(tenon, emit(tenon, model, "model"), body) == ["bc 1 -2"]


def test_with_musl_cases_change_and_patterns_match(tenon):
    model = tenon.model("""
        main (string[1] x, bool match) => (string[n] y, bool[1] b) {
            y = StringNormalizer<case_change_action = "UPPER">(x)
            b = If(match) <
                then_branch = t () => (bool[1] c) { c = RegexFullMatch<pattern = "a.">(x) },
                else_branch = e () => (bool[1] d) { d = Equal(x, y) }
            >
        }""")
    body = r"""
        const tenon_string x = {"a\303\251", 3};
        const bool no = false, yes = true;
        if (model_run(context, &x, &no, NULL, &error)) return 2;
        puts(((const tenon_string *)tenon_value_data(tenon_output(context, 0)))->bytes);
        if (model_run(context, &x, &yes, NULL, &error)) return 3;
        printf("%d\n", *(const bool *)tenon_value_data(tenon_output(context, 1)));"""
    assert output_of(tenon, emit(tenon, model, "model"), body, MUSL) == ["AÉ", "1"]


@pytest.mark.parametrize(
    ("compiler", "flags"), [("cc", "-std=c99"), ("c++", "-std=c++11 -x c++")], ids=["c", "c++"]
)
def test_any_names_give_a_sound_header(tenon, compiler, flags):
    names = [
        *("int", "class", "errno", "NULL", "context", "error", "status", "0", "__x__", "x" * 500),
        *("a.b", "a/b", "A_B", "a_b_2", "*/ oops /*", "line\n#error injected", "\r#error too"),
        *("ends\\", "ends??/", '"', "%s%n", "\u202e逆", "\u202d"),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [name]) for name in names]
    nodes = [helper.make_node("Neg", [name], [f"-{name}"]) for name in names]
    nodes.append(helper.make_node("Concat", names, ["all\\"], axis=0))
    outputs = [helper.make_tensor_value_info(n.output[0], TensorProto.FLOAT, None) for n in nodes]
    graph = helper.make_graph(nodes, "names", inputs, outputs)
    model = tenon.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]))
    bounds = [word for name in names for word in ("--dim", f"{name}=0..4")]
    emitted = emit(tenon, model, "model", *bounds)
    assert re.fullmatch(rb"[ -~\n]*", (tenon.folder / "model.h").read_bytes())

    count = len(names)
    arguments = [*["1"] * count, *(f"{array} + {k}" for array in "xy" for k in range(count))]
    body = f"""
        float x[{count}], y[{count}], all[{count}];
        for (int k = 0; k < {count}; k++) x[k] = (float)k + 1;
        if (model_run(context, {", ".join(arguments)}, all, {count}, NULL, &error)) return 2;
        for (int k = 0; k < {count}; k++) printf("%g %g\\n", y[k], all[k]);"""
    printed = output_of(tenon, emitted, body, GLIBC._replace(compiler=compiler), flags)
    assert printed == [f"{-k} {k}" for k in range(1, count + 1)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--emit obj", "needs -o OUT.o"),
        ("--emit obj -o out.h", "ends in .o"),
        ("--emit obj -o out.o --name 3d", "--name takes a letter"),
        ("--emit obj -o out.o --name a-b", "--name takes a letter"),
        ("--emit obj -o out.o --name=", "--name takes a letter"),
        ("--emit obj -o out.o --name tenon", "clash"),
        ("--emit obj -o out.o --target x86-64-v3,aarch64", "one architecture"),
        ("--emit obj -o absent/out.o", "cannot write absent/out.h"),
        ("-o out.tenon --name a", "--name goes with --emit obj"),
    ],
)
def test_refusals(tenon, flags, message):
    assert message in tenon.refusal("compile", tenon.model(RELU), *flags.split())
    assert not list(tenon.folder.glob("out*"))


def test_only_a_generated_header_is_replaced(tenon):
    model, header = tenon.model(RELU), tenon.folder / "out.h"
    for name in "first", "second":
        tenon.call("compile", model, "--emit", "obj", "--name", name, "-o", "out.o")
        assert f"{name}_run(" in header.read_text()
    header.write_text("// Mine.\n")
    assert "did not write" in tenon.refusal("compile", model, "--emit", "obj", "-o", "out.o")
    assert header.read_text() == "// Mine.\n"
