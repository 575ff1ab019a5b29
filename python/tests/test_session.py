"""`InferenceSession`. `full/test_onnxruntime.py` compares it with the real one."""

import numpy as np
import pytest
from models import DIGITS, sum_and_difference

import tensmith as ort

FEED = {"a": np.full((1, 3), 5, np.float32), "b": [[1, 2, 3]]}


@pytest.fixture(scope="module")
def source():
    model = sum_and_difference()
    model.producer_name, model.model_version = "maker", 3
    model.metadata_props.add(key="labels", value="cat,dog")
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model.SerializeToString()


def test_run_gives_the_outputs_asked_for(source):
    session = ort.InferenceSession(source, providers=ort.get_available_providers())
    total, difference = [[6, 7, 8]], [[4, 3, 2]]
    for names, expected in [
        (None, [total, difference]),
        ([], [total, difference]),
        (["difference"], [difference]),
        (("difference", "sum"), [difference, total]),
    ]:
        outputs = session.run(output_names=names, input_feed=FEED)
        assert type(outputs) is list and [output.tolist() for output in outputs] == expected
    with pytest.raises(ort.InputError, match="no output 'product'; expected `sum`, `difference`"):
        session.run(["product"], FEED)
    with pytest.raises(ValueError, match="input `a`: missing"):
        session.run(None, {})


def test_the_model_is_described_as_its_file_does(source):
    session = ort.InferenceSession(source)
    assert session.get_inputs()[0] == ort.NodeArg("a", "tensor(float)", ["n", 3])
    assert [output.shape for output in session.get_outputs()] == [["rows", 3], ["n", 3]]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version) == ("maker", "g", 3)
    assert meta.custom_metadata_map == {"labels": "cat,dog"}


def test_options_take_effect(source):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_free_dimension_override_by_name("n", 2)
    session = ort.InferenceSession(source, options)
    assert session._model.threads == 3
    assert [output.shape for output in session.get_outputs()] == [[2, 3], [2, 3]]
    with pytest.raises(ort.InputError, match="must be 2"):
        session.run(None, FEED)


def test_what_is_not_honoured_is_said(source):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as caught:
        session = ort.InferenceSession(source, providers=[("CUDAExecutionProvider", {})])
    assert caught[0].filename == __file__
    assert session.get_providers() == ["CPUExecutionProvider"]
    for name, value in [("enable_profiling", True), ("optimized_model_filepath", "out.onnx")]:
        with pytest.warns(UserWarning, match=name):
            ort.InferenceSession(source, ort.SessionOptions(**{name: value}))
    with pytest.warns(UserWarning, match="denormal"):
        ort.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1
    with pytest.raises(ort.UnsupportedError):
        session.io_binding()


def test_a_second_session_comes_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSMITH_CACHE_DIR", str(tmp_path))
    ort.InferenceSession(DIGITS)
    (artifact,) = tmp_path.rglob("*.tsm")
    inode = artifact.stat().st_ino
    session = ort.InferenceSession(str(DIGITS))
    assert artifact.stat().st_ino == inode
    with open("/proc/self/maps") as maps:
        assert str(artifact) in maps.read()
    assert session.run(None, {"pixels": np.ones((1, 1, 8, 8), np.float32)})[0].shape == (1, 10)
