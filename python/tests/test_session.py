"""`InferenceSession`. `full/test_onnxruntime.py` compares it with the real one."""

import json
import queue
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import (
    DIGITS,
    FOREVER,
    WEIGHT,
    counter,
    parse,
    product,
    rows,
    run_python,
    sum_and_difference,
)
from numpy.testing import assert_array_equal

import tensmith as ort
from tensmith import _onnx_file, _onnx_model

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
    assert session._model.declared.threads == 3
    assert [output.shape for output in session.get_outputs()] == [[2, 3], [2, 3]]
    with pytest.raises(ort.InputError, match="must be 2"):
        session.run(None, FEED)


def test_what_is_not_honoured_is_said(source):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as caught:
        session = ort.InferenceSession(source, providers=[("CUDAExecutionProvider", {})])
    assert caught[0].filename == __file__
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="optimized_model_filepath") as caught:
        ort.InferenceSession(source, ort.SessionOptions(optimized_model_filepath="out.onnx"))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="set_seed"):
        ort.set_seed(1)
    with pytest.warns(UserWarning, match="denormal"):
        ort.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.warns(UserWarning, match="provider'] are ignored"):
        ort.InferenceSession(source, provider="CPU")
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1


def test_a_dim_is_fixed_by_its_meaning():
    model = parse("(float[?, 2] x) => (float[?, 2] y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_denotation("data_batch", 4)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [4, 2]


def test_options_give_initializers_and_external_data(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(product(), path, save_as_external_data=True, location="weights")
    value, stored = ort.OrtValue.ortvalue_from_numpy(-WEIGHT), (-WEIGHT).tobytes()
    folder_entry = "session.model_external_initializers_file_folder_path"
    for source, method, arguments, weight in [
        (path, "add_initializer", ("w", value), -WEIGHT),
        (path.read_bytes(), "add_external_initializers", (["w"], [value]), -WEIGHT),
        (
            path.read_bytes(),
            "add_external_initializers_from_files_in_memory",
            (["weights"], [stored], [len(stored)]),
            -WEIGHT,
        ),
        (path.read_bytes(), "add_session_config_entry", (folder_entry, str(tmp_path)), WEIGHT),
    ]:
        options = ort.SessionOptions()
        getattr(options, method)(*arguments)
        (y,) = ort.InferenceSession(source, options).run(None, {"x": rows(0)})
        assert_array_equal(y, rows(0) @ weight)
    for name, array, message in [("v", WEIGHT, "has none"), ("w", WEIGHT[0], r"float\[256\]")]:
        options = ort.SessionOptions()
        options.add_initializer(name, ort.OrtValue.ortvalue_from_numpy(array))
        with pytest.raises(ort.InputError, match=message):
            ort.InferenceSession(path, options)


def test_a_profile_has_each_run_and_its_kernels(source, tmp_path):
    options = ort.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    session = ort.InferenceSession(source, options)
    session.run(None, FEED)
    session.run(["sum"], FEED)
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["name"] for event in events if event["cat"] == "Session"]
    assert steps == ["session_initialization", "model_run", "model_run"]
    nodes = " ".join(event["name"] for event in events if event["cat"] == "Node")
    assert (nodes.count("Add"), nodes.count("Sub")) == (2, 1)
    assert session.get_profiling_start_time_ns() > 0 and session.end_profiling() == ""
    ort.InferenceSession(source, options)
    assert len(list(tmp_path.glob("p_*.json"))) == 2, "one is written at a session's end"


def test_a_run_in_the_background_calls_back(source):
    session, calls = ort.InferenceSession(source), queue.Queue()
    session.run_async(None, FEED, lambda *call: calls.put(call), "tag")
    outputs, tag, error = calls.get(timeout=60)
    assert ([x.tolist() for x in outputs], tag, error) == ([[[6, 7, 8]], [[4, 3, 2]]], "tag", "")
    with pytest.raises(ort.InputError, match="input `a`: missing"):
        session.run_async(None, {}, print, None)

    endless, options = ort.InferenceSession(counter().SerializeToString()), ort.RunOptions()
    endless.run_async(None, {"trips": FOREVER, "x": 0}, lambda *call: calls.put(call), 7, options)
    options.terminate = True
    assert calls.get(timeout=60) == ([], 7, "the run was cancelled")


def test_a_stand_in_takes_the_place_of_a_missing_onnxruntime():
    script = """
        import importlib.metadata, importlib.util, pickle, tensmith
        sys.modules["onnxruntime"] = None
        tensmith.replace_onnxruntime()
        tensmith.replace_onnxruntime()
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
        assert importlib.util.find_spec("onnxruntime")
        assert importlib.metadata.version("onnxruntime").startswith("1.")
        try:
            onnxruntime.InferenceSession("none.onnx")
        except NoSuchFile as error:
            print(isinstance(error, FileNotFoundError))
        try:
            onnxruntime.InferenceSession(sys.argv[1]).run(None, {})
        except InvalidArgument as error:
            print(type(pickle.loads(pickle.dumps(error))) is tensmith.InputError)
    """
    assert run_python(script, DIGITS).split() == ["True", "True"]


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


@pytest.fixture
def compilations(monkeypatch):
    """The options of each compilation that a session starts."""
    started, compile_source = [], _onnx_model.compile_source

    def record(source, options):
        started.append(options)
        return compile_source(source, options)

    monkeypatch.setattr(_onnx_model, "compile_source", record)
    return started


def session_of(graph, **weights):
    return ort.InferenceSession(parse(graph, **weights).SerializeToString())


@pytest.mark.parametrize("declared", ["float", "float[]"])
def test_a_scalar_or_an_input_without_a_rank_takes_any_shape(declared, compilations):
    session = session_of(f"({declared} x) => (float[] y) {{ y = Neg(x) }}")
    assert session.get_inputs() == [ort.NodeArg("x", "tensor(float)", [])]
    assert session.get_outputs() == [ort.NodeArg("y", "tensor(float)", [])]
    for shape in [(), (1,), (1, 1), (2, 3), (4, 5), (1,), ()]:
        x = np.ones(shape, np.float32)
        assert_array_equal(session.run(["y"], {"x": x})[0], np.asarray(-x), strict=True)
    assert len(compilations) == 4
    assert session.run(None, {"x": [2]})[0].tolist() == [-2]
    for feed in ({}, {"x": [[1], []]}, {"x": np.ones(1)}, {"x": 1, "z": 1}):
        with pytest.raises(ort.InputError):
            session.run(None, feed)


def test_a_vector_of_one_is_no_scalar():
    session = session_of("(float[1] x) => (float[1] y) { y = Neg(x) }")
    with pytest.raises(ort.InputError, match="input `x`"):
        session.run(None, {"x": np.ones((), np.float32)})


def listed_weights():
    graph = """(float[n, 256] x, float[256, 256] w, float[256, 256] v) => (float[n, 256] y) {
        h = MatMul(x, w)
        y = MatMul(h, v)
    }"""
    return parse(graph, w=WEIGHT, v=np.eye(256, dtype=np.float32))


def test_an_initializer_is_fed_after_one_more_compilation(compilations):
    session, x = ort.InferenceSession(listed_weights().SerializeToString()), rows(0)
    assert [arg.name for arg in session.get_inputs()] == ["x"]
    assert session.get_overridable_initializers() == [
        ort.NodeArg(name, "tensor(float)", [256, 256]) for name in "wv"
    ]
    for fed, weight in [
        ({"w": None, "unknown": None}, WEIGHT),
        ({"w": -WEIGHT}, -WEIGHT),
        ({"v": WEIGHT}, WEIGHT @ WEIGHT),
        ({"w": 2 * WEIGHT}, 2 * WEIGHT),
        ({}, WEIGHT),
    ]:
        assert_array_equal(session.run(None, {"x": x} | fed)[0], x @ weight)
    assert [options["feed"] for options in compilations] == [[], ["w"], ["v", "w"]]


def test_old_files_list_initializers_that_cannot_be_fed():
    model = listed_weights()
    model.ir_version = 3
    session = ort.InferenceSession(model.SerializeToString())
    assert session.get_overridable_initializers() == []
    with pytest.raises(ort.InputError, match="no such input"):
        session.run(None, {"x": rows(0), "w": WEIGHT})


def test_compiling_again_never_reads_another_model(tmp_path, monkeypatch):
    feed, other = {"x": rows(0), "w": -WEIGHT}, listed_weights()
    other.graph.node[1].op_type = "Sub"
    monkeypatch.chdir(tmp_path)
    onnx.save(listed_weights(), "small.onnx")
    onnx.save(listed_weights(), "split.onnx", save_as_external_data=True, location="weights")
    small, split = ort.InferenceSession("small.onnx"), ort.InferenceSession("split.onnx")
    monkeypatch.setattr(_onnx_file, "_KEPT_BYTES", 0)
    large = ort.InferenceSession("small.onnx")
    monkeypatch.chdir("/")
    onnx.save(other, tmp_path / "small.onnx")
    for session in (small, split):
        assert_array_equal(session.run(None, feed)[0], rows(0) @ -WEIGHT)
    (tmp_path / "weights").write_bytes(bytes(2 * WEIGHT.nbytes + 1))
    for session in (large, split):
        with pytest.raises(ort.FileError, match="has changed"):
            session.run(None, feed | {"v": WEIGHT})


def test_an_unread_input_of_strings_is_taken():
    session = session_of("(string[n] words, float[1] x) => (float[1] y) { y = Neg(x) }")
    assert session.get_inputs()[0] == ort.NodeArg("words", "tensor(string)", ["n"])
    assert session.run(None, {"words": np.array(["a"], object), "x": [1]})[0] == -1


def test_an_output_whose_rank_varies():
    session = session_of("(float[n, 3] x) => (float[rows, 3] y) { y = Squeeze(x) }")
    assert session.get_outputs() == [ort.NodeArg("y", "tensor(float)", ["rows", 3])]
    for given, shape in [((1, 3), (3,)), ((2, 3), (2, 3))]:
        assert session.run(None, {"x": np.ones(given, np.float32)})[0].shape == shape


def test_text_in_another_encoding_is_escaped():
    model = parse("(float[ZZ] ZZ) => (float[ZZ] y) { y = Neg(ZZ) }")
    model.doc_string = "ZZ"
    model.metadata_props.add(key="ZZ", value="v")
    session = ort.InferenceSession(model.SerializeToString().replace(b"ZZ", b"\xbeZ"))
    assert session.get_inputs() == [ort.NodeArg(r"\xbeZ", "tensor(float)", [r"\xbeZ"])]
    assert session.get_modelmeta().custom_metadata_map == {r"\xbeZ": "v"}
    assert session.run(None, {r"\xbeZ": [1]})[0] == -1
