"""IOBinding and OrtValue."""

import ml_dtypes
import numpy as np
import pytest

import tenon
from tests.python.support import serialized
from tests.support.command import assert_close

STEP = serialized("""main (float[n, 2] x) => (float[n, 2] y, int64[2] size) {
    y = Add(x, x)
    size = Shape(x)
}""")


def rows(count):
    return np.arange(2 * count, dtype=np.float32).reshape(count, 2)


def place(array):
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data


@pytest.mark.parametrize("count", [3, 50_000])
def test_runs_read_and_write_the_callers_memory(ort, count):
    session = ort.InferenceSession(STEP)
    binding, x, y = session.io_binding(), rows(count), np.zeros((count, 2), np.float32)
    binding.bind_input("x", *place(x))
    binding.bind_output("size")
    binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
    assert [value.has_value() for value in binding.get_outputs()] == [False, True]
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding, ort.RunOptions())
        binding.synchronize_outputs()
        assert_close(y, 2 * x, 0, 0)
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
    size, copy = binding.copy_outputs_to_cpu()
    assert size.tolist() == [count, 2]
    assert_close(copy, y, 0, 0)

    assert_close(session.run(["y"], {"x": -x})[0], -2 * x, 0, 0)
    assert_close(y, 2 * x, 0, 0)  # Other runs leave the buffer alone.


def test_an_output_feeds_the_next_run(ort):
    session = ort.InferenceSession(STEP)
    binding, values = ort.IOBinding(session), [ort.OrtValue.ortvalue_from_numpy(rows(9000))]
    for _ in range(3):
        binding.clear_binding_inputs()
        binding.clear_binding_outputs()
        binding.bind_ortvalue_input("x", values[-1])
        binding.bind_output("y", "cpu")
        session.run_with_iobinding(binding)
        values += binding.get_outputs()
    values += session.run_with_ort_values(["y"], {"x": values[-1]})
    for k, value in enumerate(values):
        assert_close(value.numpy(), 2**k * rows(9000), 0, 0)
    assert_close(session.run(["y"], {"x": values[0]})[0], values[1].numpy(), 0, 0)


def test_an_output_may_overwrite_an_input():
    graph = "main (float[n, n] x) => (float[n, n] y) { y = Transpose(x) }"
    session, x = tenon.InferenceSession(serialized(graph)), rows(800).reshape(40, 40)
    binding, value = session.io_binding(), tenon.OrtValue.ortvalue_from_numpy(x.copy())
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert_close(value.numpy(), x.T, 0, 0)


@pytest.mark.parametrize(
    ("graph", "x", "expected"),
    [
        ("(int64[1, m] y) { y = NonZero(x) }", [0, 1, 0, 2, 0], np.int64([[1, 3]])),
        ("(float[m] y) { y = Unique(x) }", [2, 1, 2, 2, 1], np.float32([1, 2])),
        ("(float[n] y) { y = Identity(x) }", [1, 2], np.float32([1, 2])),
        ("(float y) { y = ReduceSum<keepdims = 0>(x) }", [1, 2], np.array(3, np.float32)),
        ("(bool[n] y) { y = IsNaN(x) }", [1, np.nan], np.array([False, True])),
    ],
)
def test_a_buffer_of_just_the_size(ort, graph, x, expected):
    session = ort.InferenceSession(serialized(f"main (float[n] x) => {graph}"))
    binding, y = session.io_binding(), np.zeros_like(expected)
    binding.bind_cpu_input("x", np.float32(x))
    binding.bind_output("y", *place(y))
    session.run_with_iobinding(binding)
    assert_close(y, expected, 0, 0)


def test_a_present_and_another_specialization_fill_their_buffers():
    graph = """main (float[m, 2] past, float[n, 2] x) => (float[k, 2] y) {
        y = Concat<axis = 0>(past, x) }"""
    cached = tenon.InferenceSession(serialized(graph), caches={"past": "y"})
    rankless = tenon.InferenceSession(serialized("main (float[] x) => (float[] y) { y = Neg(x) }"))
    cube = rows(16).reshape(2, 2, 2, 2, 2, 1, 1)
    for session, feed, expected in [
        (cached, {"past": rows(3)[:2], "x": rows(3)[2:]}, rows(3)),
        (rankless, {"x": cube}, -cube),
    ]:
        binding, y = session.io_binding(), np.zeros_like(expected)
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("y", *place(y))
        session.run_with_iobinding(binding)
        assert_close(y, expected, 0, 0)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 2), "f"), ((4, 2), "f"), ((6,), "f"), ((2, 3), "f"), ((3, 2), "i")]
)
def test_a_buffer_that_does_not_fit(ort, shape, dtype):
    session = ort.InferenceSession(STEP)
    binding, memory = session.io_binding(), np.full(16, 7, dtype)
    y = memory[: np.prod(shape)].reshape(shape)
    binding.bind_cpu_input("x", rows(3))
    with pytest.raises(RuntimeError):
        binding.bind_output("y", *place(y))
        session.run_with_iobinding(binding)
    assert (memory[y.size :] == 7).all()
    assert_close(session.run(["y"], {"x": rows(3)})[0], 2 * rows(3))


def test_wrong_bindings(ort):
    session = ort.InferenceSession(STEP)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(3))
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="unknown"):
        binding.bind_cpu_input("unknown", rows(3))
    with pytest.raises(RuntimeError):
        binding.bind_output("y", "cpu", 0, np.float32, [3, 2], 0)
    with pytest.raises(ValueError, match="shape"):
        binding.bind_output("y", buffer_ptr=64)
    with pytest.raises(ValueError, match="session"):
        ort.InferenceSession(STEP).run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="unknown"):
        binding.bind_output("unknown")
        session.run_with_iobinding(binding)


def test_values(ort):
    x = rows(3)
    value = ort.OrtValue.ortvalue_from_numpy(x, "cpu", 0)
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 2], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 24)
    assert value.has_value() and value.is_tensor()
    assert not value.is_tensor_sequence() and not value.is_sparse_tensor()
    assert value.data_ptr() == ort.OrtValue.from_dlpack(x).data_ptr() == x.ctypes.data
    value.update_inplace(-rows(3))
    for view in x, value.numpy(), np.asarray(value), np.from_dlpack(value):
        assert_close(view, -rows(3), 0, 0)
    assert_close(ort.OrtValue.ortvalue_from_numpy(x.T).numpy(), x.T, 0, 0)
    blank = ort.OrtValue.ortvalue_from_shape_and_type([2, 0], np.int64)
    assert (blank.shape(), blank.data_type()) == ([2, 0], "tensor(int64)")
    with pytest.raises(RuntimeError):
        value.update_inplace(rows(2))
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(x, "cuda")


def test_a_type_by_its_number(ort):
    session = ort.InferenceSession(
        serialized("main (bfloat16[n] x) => (float[n] y) { y = Cast<to = 1>(x) }")
    )
    bits = np.array([1.5, -2], ml_dtypes.bfloat16).view(np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    assert value.data_type() == "tensor(bfloat16)"
    assert session.run(None, {"x": value})[0].tolist() == [1.5, -2]


def test_a_sequence(ort):
    graph = "main (float[n, 2] x) => (seq(float[n, 2]) y) { y = SequenceConstruct(x, x) }"
    feed = {"x": ort.OrtValue.ortvalue_from_numpy(rows(1))}
    (y,) = ort.InferenceSession(serialized(graph)).run_with_ort_values(None, feed)
    assert y.is_tensor_sequence() and not y.is_tensor()
    assert y.data_type() == "seq(tensor(float))"
