"""What goes into a model and what comes out."""

import gc
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from models import parse, run_python
from numpy.testing import assert_array_equal

import tensmith

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(scope="module")
def negate():
    return tensmith.compile(parse("(float[m, n] x) => (float[m, n] y) { y = Neg(x) }"))


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        X[::2, ::-1],
        X.T,
        np.asfortranarray(X),
        np.broadcast_to(X[0], (5, 4)),
        X.astype(">f4"),
        misaligned(X),
        np.frombuffer(X.tobytes(), np.float32).reshape(3, 4),
        X[:0],
        X[:, :0],
        X.view(np.recarray),
        memoryview(X),
        X.tolist(),
        list(X),
    ],
    ids="strided transposed fortran broadcast swapped misaligned read-only no-rows no-columns "
    "subclass buffer list rows".split(),
)
def test_any_layout_is_read(negate, x):
    assert_array_equal(negate(x), -np.array(x, np.float32), strict=True)


def test_dlpack_goes_in_and_out(negate):
    assert_array_equal(negate(OnlyDLPack(X.T)), -X.T)
    y = negate(OnlyDLPack(X))
    assert np.shares_memory(np.from_dlpack(y), y)


def test_neither_inputs_nor_outputs_are_copied():
    grown = run_python(
        """
        import re, numpy as np, tensmith, models, test_arrays
        model = tensmith.compile(models.parse("(float[n] x) => (float[n] y) { y = Neg(x) }"))
        x = np.ones(50_000_000, np.float32)
        # `getrusage` would start from the peak of the process that ran this one.
        status = lambda: open("/proc/self/status").read()
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", status())[1]) * 1024
        before = peak()
        assert model(x)[-1] == model(test_arrays.OnlyDLPack(x))[-1] == -1
        print((peak() - before) / x.nbytes)
        """
    )
    assert 0.5 < float(grown) < 1.5


def test_numbers_take_the_type_of_the_input():
    graph = "(int8 i, uint64[n] u, bool b, float f) => (int8 j, uint64[n] v, bool c, float g) {"
    model = tensmith.compile(parse(graph + "j = Neg(i) v = Identity(u) c = Not(b) g = Neg(f) }"))
    j, v, c, g = model(np.int64(3), [1, 2**64 - 1], True, 0.1)
    assert_array_equal(j, np.array(-3, np.int8), strict=True)
    assert v.tolist() == [1, 2**64 - 1]
    assert model(0, [1.0, 2**53 + 1], 0, 0)[1].tolist() == [1, 2**53 + 1]
    assert (c.shape, c, g) == ((), False, -np.float32(0.1))
    assert model(np.array(1, np.int8), [], np.True_, np.float32(2))[1].shape == (0,)
    for wrong in ({"i": 128}, {"i": 1.5}, {"i": np.nan}, {"u": [-1]}, {"u": [2**64]}, {"b": 2}):
        with pytest.raises(tensmith.InputError, match=f"input `{next(iter(wrong))}`"):
            model.run({"i": 1, "u": [1], "b": False, "f": 1} | wrong)


# By their numbers in ONNX, whose older releases lack names for some.
DTYPES = (
    "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64 - - bfloat16 "
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn "
    "float8_e8m0fnu uint2 int2"
).split()


@pytest.mark.parametrize("name", [name for name in DTYPES if name != "-"])
def test_every_dtype_goes_in_and_out(name):
    dtype, code = np.dtype(getattr(ml_dtypes, name, name)), DTYPES.index(name)
    graph = parse("(float[n] x) => (float[n] y, float[n] z) { y = Identity(x) z = Cast<to=1>(x) }")
    graph.opset_import[0].version = 25
    for port in (graph.graph.input[0], graph.graph.output[0]):
        port.type.tensor_type.elem_type = code
    model = tensmith.compile(graph)
    unsigned = name.startswith(("u", "bool")) or name.endswith("fnu")
    values = [1, 1] if unsigned else [1, -2]
    x = np.array(values).astype(dtype)
    assert model.inputs[0].dtype == dtype
    for given in (x, np.repeat(x, 2)[::2], values):
        y, z = model(given)
        assert (y.dtype, y.tobytes(), z.tolist()) == (dtype, x.tobytes(), values)
    for other in set(DTYPES) - {"-", name}:
        with pytest.raises(tensmith.InputError):
            model(np.ones(2, getattr(ml_dtypes, other, other)))


def test_an_input_is_never_written():
    graph = "(float[4] x, int64[1] i, float[1] v) => (float[4] y) { y = ScatterElements(x, i, v) }"
    x = np.zeros(4, np.float32)
    assert tensmith.compile(parse(graph))(x, [1], [7]).tolist() == [0, 7, 0, 0]
    assert not x.any()


def test_an_output_shares_memory_with_nothing():
    graph = """(float[n] x) => (
        float[n] same, float[2] weight, float[n] a, float[n] b, seq(float) s
    ) {
        same = Identity(x)
        weight = Identity(w)
        a = Neg(x)
        b = Identity(a)
        s = SequenceConstruct(x, a, a, w)
    }"""
    model = tensmith.compile(parse(graph, w=np.array([5, 6], np.float32)))
    x = np.ones(10_000, np.float32)
    arrays = [x]
    for _ in range(2):
        *tensors, sequence = model(x)
        assert [array[0] for array in tensors + sequence] == [1, 5, -1, -1, 1, -1, -1, 5]
        for array in tensors + sequence:
            array[:] = len(arrays) + 1
            arrays.append(array)
    del model
    gc.collect()
    assert [array[-1] for array in arrays] == list(range(1, len(arrays) + 1))


def test_sequences_and_optionals():
    graph = """(seq(float[?]) s, optional(float[1]) o) => (
        seq(float[?]) t, optional(float[1]) p, int64 n
    ) {
        t = Identity(s)
        p = Identity(o)
        n = SequenceLength(s)
    }"""
    model = tensmith.compile(parse(graph))
    assert [(p.sequence, p.optional) for p in model.inputs] == [(True, False), (False, True)]
    t, p, n = model([X[0], X[:, 1], [9]], [2])
    assert ([a.tolist() for a in t], p, n) == ([[0, 1, 2, 3], [1, 5, 9], [9]], [2], 3)
    assert model(())[:2] == model([], None)[:2] == ([], None)
    with pytest.raises(tensmith.InputError, match="input `s`: expected sequence"):
        model(X)


def test_calls_leak_no_references(negate):
    x = X.copy()
    counts = lambda: (sys.getrefcount(x), sys.getrefcount(x.dtype))
    negate(x.T)
    before = counts()
    tracemalloc.start()
    for _ in range(1000):
        negate(negate(x).T)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert counts() == before
    assert held < 10_000
