"""Compiling, calling, saving and loading."""

import copy
import pickle
import platform
from types import MappingProxyType

import numpy as np
import pytest
from models import DIGITS, WEIGHT, parse, product, rows, sum_and_difference
from numpy.testing import assert_array_equal

import tensmith

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.ones((2, 3), np.float32)
OTHER_CPU = "aarch64" if platform.machine() == "x86_64" else "x86-64-v3"


@pytest.fixture(scope="module")
def model():
    return tensmith.compile(sum_and_difference())


def test_a_model_comes_from_a_path_bytes_or_a_proto(tmp_path):
    proto = sum_and_difference()
    path = tmp_path / "model.onnx"
    path.write_bytes(proto.SerializeToString())
    for source in (proto, path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        assert_array_equal(tensmith.compile(source)(A, B)[0], A + B)


def test_inputs_are_given_in_order_or_by_name(model):
    for outputs in (model(A, B), model(A, b=B), model(b=B, a=A), model({"b": B, "a": A})):
        assert type(outputs) is tuple
        assert_array_equal(outputs, [A + B, A - B])


def test_run_names_the_outputs(model):
    outputs = model.run(MappingProxyType({"b": B, "a": A}))
    assert list(outputs) == ["sum", "difference"]
    assert_array_equal(outputs["difference"], A - B)


def test_ports_describe_the_signature(model):
    assert model.inputs[1] == tensmith.Port("b", np.dtype("float32"), ("n", 3))
    assert [port.name for port in model.outputs] == ["sum", "difference"]
    assert "a: f32[n, 3]" in repr(model)


def test_shapes_pin_dims():
    model = tensmith.compile(DIGITS, shapes={"pixels": np.array([4, 1, 8, 8])})
    assert model.outputs[0].shape == (4, 10)


def test_an_initializer_can_be_made_an_input():
    model = tensmith.compile(product(), feed=["w"])
    assert [(port.name, port.optional) for port in model.inputs] == [("x", False), ("w", True)]
    assert_array_equal(model(rows(0)), rows(0) @ WEIGHT)
    assert_array_equal(model(rows(0), w=-WEIGHT), rows(0) @ -WEIGHT)
    with pytest.raises(tensmith.Error, match="no initializer"):
        tensmith.compile(product(), feed="weight")


def test_weights_can_be_stored_narrow():
    weight = WEIGHT + np.float32(2**-12)
    graph = parse("(float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }", w=weight)
    identity = np.eye(256, dtype=np.float32)
    assert_array_equal(tensmith.compile(graph, weights="f16")(identity), weight.astype(np.float16))


def test_a_saved_model_loads(model, tmp_path):
    model.save(tmp_path / "model.tsm")
    loaded = tensmith.load(tmp_path / "model.tsm", threads=3)
    assert loaded.threads == 3
    assert_array_equal(loaded(A, B), [A + B, A - B])


def test_an_artifact_that_is_read_or_unpickled_outlives_its_file(tmp_path):
    path = tmp_path / "model.tsm"
    tensmith.compile(product()).save(path)
    artifact = path.read_bytes()
    models = tensmith.load(path, mmap=False), pickle.loads(pickle.dumps(tensmith.load(path)))
    for contents in (artifact[:-1000] + b"\x7f" * 1000, b""):
        path.write_bytes(contents)
        for model in models:
            assert_array_equal(model(rows(0)), rows(0) @ WEIGHT)
        with pytest.raises(tensmith.Error):
            tensmith.load(path, mmap=False)


def test_saving_over_a_mapped_artifact_leaves_its_model_alone(model, tmp_path):
    tensmith.compile(product()).save(tmp_path / "model.tsm")
    mapped = tensmith.load(tmp_path / "model.tsm")
    model.save(tmp_path / "model.tsm")
    assert_array_equal(mapped(rows(0)), rows(0) @ WEIGHT)


def test_a_cached_model_outlives_the_repair_of_its_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSMITH_CACHE_DIR", str(tmp_path))
    models = [tensmith.compile(product()) for _ in range(2)]
    (entry,) = tmp_path.rglob("*.tsm")
    with entry.open("r+b") as file:
        file.write(b"junk")
    models.append(tensmith.compile(product()))
    entry.unlink()
    for model in models:
        assert_array_equal(model(rows(0)), rows(0) @ WEIGHT)


@pytest.mark.parametrize("cache", [True, False])
def test_a_model_outlives_a_change_to_its_file(tmp_path, cache):
    path = tmp_path / "model.onnx"
    graph = parse("(float[256, 256] x) => (float[256, 256] y) { y = Add(x, w) }", w=WEIGHT)
    path.write_bytes(graph.SerializeToString())
    model = tensmith.compile(path, cache=cache)
    path.write_bytes(b"")
    assert_array_equal(model(WEIGHT), 2 * WEIGHT)


def test_a_model_pickles_with_its_thread_count():
    model = tensmith.compile(product(), threads=3)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.threads == 3
        assert_array_equal(twin(rows(0)), rows(0) @ WEIGHT)


def test_the_cache_can_be_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSMITH_CACHE_DIR", str(tmp_path))
    tensmith.compile(sum_and_difference(), cache=False)
    assert not list(tmp_path.iterdir())
    tensmith.compile(sum_and_difference())
    assert list(tmp_path.iterdir())


def test_a_model_for_another_cpu_is_saved_but_not_run(tmp_path):
    model = tensmith.compile(sum_and_difference(), target=OTHER_CPU)
    assert model.inputs[0].shape == ("n", 3)
    model.save(tmp_path / "model.tsm")
    twin = pickle.loads(pickle.dumps(model))
    for use in (lambda: twin(A, B), lambda: tensmith.load(tmp_path / "model.tsm")):
        with pytest.raises(tensmith.UnsupportedError, match="this machine lacks"):
            use()


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((A,), {}, r"input `b`: missing; expected f32\[n, 3\]"),
        ((A, B, A), {}, "got 3 inputs; expected `a`, `b`"),
        ((A, B), {"a": A}, "input `a`: given twice"),
        ((A, B), {"c": A}, "input `c`: the model has no such input"),
        ((A, B[:1]), {}, "`n` is 1 here but 2 in `a`"),
        ((A, B.astype(np.float64)), {}, "got f64.*the dtype must be f32"),
        ((A, B.astype(np.complex64)), {}, "input `b`: expected f32 elements, got complex64"),
        ((A, B.astype(object)), {}, "input `b`: expected f32 elements, got object"),
        ((A, None), {}, "input `b`: expected .*got none"),
        ((A, object()), {}, "input `b`: expected an array, got .*object"),
        ((A, [["1", "2", "3"]]), {}, "input `b`: expected float32 numbers"),
        ((A, [[1, 2, 3], [1]]), {}, "input `b`: .*inhomogeneous"),
    ],
)
def test_a_wrong_input_is_named(model, args, kwargs, message):
    with pytest.raises(tensmith.InputError, match=message):
        model(*args, **kwargs)


def test_a_failing_node_is_named_and_the_model_goes_on():
    graph = parse("(float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    graph.graph.node[0].name = "pick"
    model = tensmith.compile(graph)
    with pytest.raises(tensmith.Error, match="pick"):
        model([1, 2, 3], [3])
    assert model([1, 2, 3], [2]) == [3]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: tensmith.compile("no.onnx"), FileNotFoundError, "cannot read no.onnx"),
        (lambda: tensmith.load("no.tsm"), FileNotFoundError, "cannot read no.tsm"),
        (lambda: tensmith.load(DIGITS), tensmith.Error, "is not a Tensmith artifact"),
        (lambda: tensmith.compile(DIGITS).save("no/a.tsm"), OSError, "cannot write no/a.tsm"),
        (lambda: tensmith.compile(DIGITS.read_bytes()[:99]), tensmith.Error, "damaged"),
        (lambda: tensmith.compile(DIGITS, target="z80"), tensmith.Error, "z80"),
        (lambda: tensmith.compile(DIGITS, weights="i8"), tensmith.Error, "f16 or bf16"),
        (
            lambda: tensmith.compile(parse("(float[1] x) => (float[1] y) { y = Levitate(x) }")),
            tensmith.UnsupportedError,
            "Levitate",
        ),
    ],
)
def test_errors_are_tensmith_errors_and_pickle(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    twin = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(twin, tensmith.Error)
    assert (type(twin), str(twin)) == (caught.type, str(caught.value))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: tensmith.compile(3), TypeError, "cannot compile"),
        (lambda: tensmith.compile(DIGITS, (A,)), TypeError, "are for a torch.nn.Module"),
        (lambda: tensmith.compile(DIGITS, threads=-1), ValueError, "threads"),
        (lambda: tensmith.compile(DIGITS, shapes={"pixels": [-1]}), ValueError, "pixels"),
        (lambda: tensmith.compile(DIGITS).run([A]), TypeError, "map names"),
        (lambda: tensmith.compile(DIGITS).run({}, timeout=-1), ValueError, "timeout"),
        (lambda: tensmith.Model(DIGITS), TypeError, "tensmith.load"),
    ],
)
def test_misuse_is_explained(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
