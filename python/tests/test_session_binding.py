"""`IOBinding` and `OrtValue`. `full/test_onnxruntime.py` compares them with the real ones."""

import ml_dtypes
import numpy as np
import pytest
from models import parse, sum_and_difference
from numpy.testing import assert_array_equal

import tensmith as ort

value_of = ort.OrtValue.ortvalue_from_numpy


@pytest.fixture(scope="module")
def session():
    return ort.InferenceSession(sum_and_difference().SerializeToString())


def full(number, rows=1):
    return np.full((rows, 3), number, np.float32)


def bound(session, a, b):
    binding = session.io_binding()
    binding.bind_cpu_input("a", a)
    binding.bind_ortvalue_input("b", value_of(b))
    return binding


def test_inputs_are_read_at_each_run_and_outputs_come_as_they_were_bound(session):
    a = full(5)
    binding = bound(session, a, full(1))
    binding.bind_output("difference")
    binding.bind_output("sum")
    assert [value.has_value() for value in binding.get_outputs()] == [False, False]
    session.run_with_iobinding(binding)
    copies, values = binding.copy_outputs_to_cpu(), binding.get_outputs()
    a += 10
    session.run_with_iobinding(binding)
    assert_array_equal(copies, [full(4), full(6)])
    assert_array_equal([value.numpy() for value in values], [full(14), full(16)])
    binding.bind_cpu_input("a", full(0, rows=2))
    binding.bind_cpu_input("b", full(1, rows=2))
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu(), [full(-1, rows=2), full(1, rows=2)])


@pytest.mark.parametrize("element_type", [np.float32, np.dtype("f4"), 1])
def test_an_output_may_be_bound_to_an_input_s_memory(session, element_type):
    a, difference = full(5), ort.OrtValue.ortvalue_from_shape_and_type([1, 3], element_type)
    binding = bound(session, full(0), full(1))
    binding.bind_input("a", "cpu", 0, element_type, a.shape, a.ctypes.data)
    binding.bind_output("sum", "cpu", 0, element_type, a.shape, a.ctypes.data)
    binding.bind_ortvalue_output("difference", difference)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert_array_equal([a, difference.numpy()], [full(8), full(6)])


def test_an_empty_tensor_needs_no_address(session):
    binding = session.io_binding()
    for name in "ab":
        binding.bind_input(name, "cpu", 0, np.float32, (0, 3), 0)
    binding.bind_output("sum")
    binding.bind_output("difference")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 3]


@pytest.mark.parametrize("memory", [np.zeros((2, 3), "f"), np.zeros(3, "f"), np.zeros((1, 3))])
def test_memory_that_does_not_fit_is_refused_and_nothing_is_written(session, memory):
    binding, first = bound(session, full(5), full(1)), full(0)
    binding.bind_ortvalue_output("sum", value_of(first))
    binding.bind_ortvalue_output("difference", value_of(memory))
    with pytest.raises(ort.InputError, match=r"`difference`: it is float32\[1, 3\]") as caught:
        session.run_with_iobinding(binding)
    assert isinstance(caught.value, RuntimeError)
    assert not first.any() and not memory.any()


def test_mistakes_in_a_binding(session):
    binding, frozen = bound(session, full(5), full(1)), np.frombuffer(bytes(12), np.float32)
    for mistake, message in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: binding.bind_cpu_input("c", full(0)), "no input 'c'"),
        (lambda: binding.bind_output("product"), "no output 'product'"),
        (lambda: binding.bind_output("sum", "cuda"), "no memory on 'cuda'"),
        (lambda: binding.bind_ortvalue_output("sum", value_of(frozen)), "read-only"),
        (lambda: binding.bind_input("a", "cpu", 0, np.float32, (1, 3), 0), "address 0x0"),
        (lambda: binding.bind_input("a", "cpu", 0, np.float32, (2**62, 3), 8), "address 0x8"),
        (lambda: binding.bind_input("a", "cpu", 0, np.float32, (-1, 3), 8), "at least 0"),
        (lambda: binding.bind_input("a", "cpu", 0, 99, (1, 3), 8), "no element type 99"),
        (lambda: binding.bind_input("a", "cpu", 0, 22, (1, 3), 8), r"lay out tensor\(int4\)"),
    ]:
        with pytest.raises(ort.Error, match=message):
            mistake()
    binding.bind_output("sum")
    binding.bind_output("difference")
    binding.clear_binding_inputs()
    with pytest.raises(ort.InputError, match="input `a`: missing"):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    assert binding.get_outputs() == []
    other = ort.InferenceSession(sum_and_difference().SerializeToString())
    with pytest.raises(ValueError, match="not this session's"):
        other.run_with_iobinding(binding)


def test_a_value_shares_its_memory():
    array = full(1)
    value = value_of(array)
    described = value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    assert described == ([1, 3], "tensor(float)", 1, 12)
    others = [ort.OrtValue.from_dlpack(x) for x in (array, value, array.__dlpack__())]
    assert {x.data_ptr() for x in [value, *others]} == {array.ctypes.data}
    ort.copy_tensors([value_of(full(2))], others[-1:])
    assert_array_equal(array, full(2))
    with pytest.raises(ort.InputError, match=r"float32\[1, 3\] from float64\[3\]"):
        value.update_inplace(np.zeros(3))
    bits = np.array([0x3F80], np.uint16)
    narrow = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    assert_array_equal(narrow.numpy(), np.ones(1, ml_dtypes.bfloat16), strict=True)


def test_values_of_any_kind_go_from_run_to_run():
    graph = """(seq(float[]) s, float[] x) => (seq(float[]) t, float[] y) {
        t = SequenceInsert(s, x)
        y = Neg(x)
    }"""
    session = ort.InferenceSession(parse(graph).SerializeToString())
    x = value_of(np.ones(2, np.float32))
    binding = session.io_binding()
    binding.bind_cpu_input("s", [])
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("t")
    session.run_with_iobinding(binding)
    t, y = session.run_with_ort_values(None, {"s": binding.get_outputs()[0], "x": x})
    assert (t.is_tensor_sequence(), t.is_tensor(), y.is_tensor()) == (True, False, True)
    assert_array_equal(session.run(None, {"s": t, "x": y})[0], [[1, 1], [1, 1], [-1, -1]])


def test_strings_and_maps_are_bound_by_name():
    model = parse(
        """(string[n] words, float[n, 2] x) => (string[n] same, seq(map(string, float)) scores) {
            same = Identity(words)
            scores = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x)
        }"""
    )
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    session = ort.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    binding.bind_ortvalue_input("words", value_of(np.array(["grün"])))
    binding.bind_cpu_input("x", np.array([[1, 2]], np.float32))
    binding.bind_output("scores")
    binding.bind_output("same")
    for _ in range(2):
        session.run_with_iobinding(binding)
        scores, same = binding.get_outputs()
    assert binding.copy_outputs_to_cpu()[0] == [{"no": 1, "yes": 2}]
    assert (scores.data_type(), scores.is_tensor()) == ("seq(map(string,tensor(float)))", False)
    assert (same.data_type(), same.numpy().tolist()) == ("tensor(string)", ["grün"])
    with pytest.raises(ort.UnsupportedError, match=r"lay out tensor\(string\)"):
        same.data_ptr()


@pytest.mark.parametrize(("device", "address"), [("cuda", 64), ("cpu", 0)])
def test_memory_that_cannot_be_bound_is_a_runtime_error(session, device, address):
    binding = session.io_binding()
    for bind, name in ((binding.bind_input, "a"), (binding.bind_output, "sum")):
        with pytest.raises(RuntimeError) as raised:
            bind(name, device, 0, np.float32, (1, 3), address)
        assert isinstance(raised.value, ort.Error)
