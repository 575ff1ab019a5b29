"""A session computes only the outputs that are asked for."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import FOREVER, counter, parse

import tensmith as ort
from tensmith import _onnx_file, _onnx_model, _onnx_parts

GRAPH = """(float[n] x, int64[k] i) => (float[n] a, float[n] b, float[n] c, float[k] picked) {
    a = Neg(x)
    b = Add(a, a)
    c = Mul(x, x)
    picked = Gather(x, i)
}"""
GOOD, BAD = {"x": [3], "i": [0]}, {"x": [3], "i": [7]}


@pytest.fixture
def fetches(monkeypatch):
    """The outputs of each compilation that a session starts."""
    started, compile_source = [], _onnx_model.compile_source

    def record(source, options):
        started.append(options["fetch"])
        return compile_source(source, options)

    monkeypatch.setattr(_onnx_model, "compile_source", record)
    return started


def numbers(session, names, feed):
    return [output.item() for output in session.run(names, feed)]


def test_calls_that_need_the_same_nodes_share_a_part(fetches):
    session = ort.InferenceSession(parse(GRAPH).SerializeToString())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: numbers(session, ["b"], BAD), range(4))) == [[-6]] * 4
    assert numbers(session, ["b", "a", "b"], BAD) == [-6, -3, -6]
    assert numbers(session, ["picked", "c", "b"], GOOD) == [3, 9, -6]
    for names in (None, ["picked", "c", "b"]):
        with pytest.raises(ort.Error, match="Gather"):
            session.run(names, BAD)
    with pytest.raises(ort.InputError, match="input `i`: missing"):
        session.run(["b"], {"x": [3]})
    assert numbers(copy.deepcopy(session), ["b"], BAD) == [-6]
    assert fetches == [[], ["a", "b"]]


def test_a_loop_that_is_not_asked_for_is_not_run():
    model = counter()
    model.graph.node.append(onnx.helper.make_node("Neg", ["x"], ["z"]))
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("z"))
    session = ort.InferenceSession(model.SerializeToString())
    assert numbers(session, ["z"], {"trips": FOREVER, "x": 2}) == [-2]


def test_without_room_a_larger_part_serves_until_it_fails(fetches, monkeypatch):
    monkeypatch.setattr(_onnx_parts, "_MOST_PARTS", 1)
    session = ort.InferenceSession(parse(GRAPH).SerializeToString())
    assert numbers(session, ["b"], BAD) == [-6]
    assert numbers(session, ["a"], BAD) == [-3]
    assert numbers(session, ["c"], GOOD) == [9]
    assert fetches == [[], ["a", "b"]]
    assert numbers(session, ["c"], BAD) == numbers(session, ["c"], BAD) == [9]
    assert fetches == [[], ["a", "b"], ["c"]]
    assert len(session._parts._parts) == 1


def test_the_whole_model_serves_once_its_file_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(_onnx_file, "_KEPT_BYTES", 0)
    onnx.save(parse(GRAPH), tmp_path / "model.onnx")
    session = ort.InferenceSession(tmp_path / "model.onnx")
    assert numbers(session, ["b"], BAD) == [-6]
    (tmp_path / "model.onnx").unlink()
    assert numbers(session, ["c"], GOOD) == [9]


def test_a_part_takes_the_feeds_that_the_whole_does():
    graph = """(float[] x, float[] z, float[1] w) => (float[] y, float[] other) {
        y = Mul(x, w)
        other = Neg(z)
    }"""
    session = ort.InferenceSession(parse(graph, w=np.full(1, 2, np.float32)).SerializeToString())
    assert numbers(session, ["y"], {"x": [[3]], "z": [[[1]]]}) == [6]
    assert numbers(session, ["y"], {"x": [3], "z": 1, "w": [5]}) == [15]
    assert numbers(session, ["other"], {"x": [3], "z": 1, "w": [5]}) == [-1]


def test_compile_keeps_the_fetched_outputs():
    model = ort.compile(parse(GRAPH), fetch=["b", "a"])
    assert {name: x.item() for name, x in model.run(BAD).items()} == {"b": -6, "a": -3}
    with pytest.raises(ort.Error, match='"x" is to be fetched, but is no output'):
        ort.compile(parse(GRAPH), fetch="x")
