"""`import tensmith as ort`, compared with onnxruntime itself."""

import queue

import numpy as np
import onnx
import onnxruntime
import pytest
from models import parse, product, run_python, sum_and_difference

import tensmith

SCRIPT = """
import sys

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

name = "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
tokenizer.enable_padding()
options = ort.SessionOptions()
options.intra_op_num_threads = 2
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
session = ort.InferenceSession(
    hf_hub_download(name, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
)
for port in session.get_inputs() + session.get_outputs():
    print(port.name, port.type, port.shape)

texts = tokenizer.encode_batch(["A cat sleeps.", "Compilers turn models into machine code.", ""])
mask = np.array([text.attention_mask for text in texts])
feed = {
    "input_ids": np.array([text.ids for text in texts]),
    "attention_mask": mask,
    "token_type_ids": np.zeros_like(mask),
}
(states,) = session.run([session.get_outputs()[0].name], feed)
pooled = (states * mask[..., None]).sum(1)
np.save(sys.argv[1], pooled / np.linalg.norm(pooled, axis=1, keepdims=True))
"""


def test_a_minilm_script_needs_only_its_import_changed(tmp_path):
    ours = SCRIPT.replace("import onnxruntime as ort", "import tensmith as ort")
    assert ours != SCRIPT
    assert run_python(ours, tmp_path / "a.npy") == run_python(SCRIPT, tmp_path / "b.npy")
    embeddings = np.load(tmp_path / "a.npy")
    assert embeddings.shape == (3, 384)
    np.testing.assert_allclose(embeddings, np.load(tmp_path / "b.npy"), atol=1e-5)


def test_models_are_described_in_the_same_words():
    model = parse(
        """(
            float[n, ?] x, seq(double[2]) s, optional(float16[2]) o, int64 k, bool["a b"] b,
            bfloat16[1] h, float8e4m3fn[1] e, uint8[n, 4] u
        ) => (
            float[rows, ?] y, seq(double) t, optional(float16[2]) p, uint8[rows, width] v
        ) { y = Relu(x) t = Identity(s) p = Identity(o) v = Add(u, u) }"""
    )
    model.doc_string, model.graph.doc_string, model.domain = "model", "graph", "org.example"
    model.metadata_props.add(key="k", value="v")

    def describe(ort):
        session = ort.InferenceSession(model.SerializeToString())
        meta = session.get_modelmeta()
        return (
            [str(port) for port in session.get_inputs() + session.get_outputs()],
            {name: getattr(meta, name) for name in dir(meta) if not name.startswith("_")},
            (session.get_providers(), session.get_provider_options(), ort.get_device()),
        )

    assert describe(tensmith) == describe(onnxruntime)


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_attributes_and_defaults(name):
    ours, theirs = getattr(tensmith, name)(), getattr(onnxruntime, name)()
    for attribute in dir(theirs):
        default = getattr(theirs, attribute)
        if not attribute.startswith("_") and not callable(default):
            assert getattr(ours, attribute) == getattr(default, "value", default)


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums_have_the_same_members(name):
    theirs = {key: member.value for key, member in getattr(onnxruntime, name).__members__.items()}
    assert dict(getattr(tensmith, name).__members__) == theirs


ONE_FOR_A_SCALAR = {
    "broadcast": "(float s, float[3] x) => (float[] y) { y = Mul(x, s) }",
    "shape": "(float s, float[3] x) => (int64[] y) { t = Add(s, s) y = Size(t) }",
    "clip": "(float s, float[3] x) => (float[] y) { y = Clip(x, s) }",
    "range": "(int64 s) => (int64[] y) <int64 a = {0}, int64 b = {1}> { y = Range(a, s, b) }",
    "gather": "(int64 s, float[3] x) => (float[] y) { y = Gather(x, s) }",
    "cumsum": "(int64 s, float[3, 3] x) => (float[] y) { y = CumSum(x, s) }",
    "trilu": "(int64 s, float[3, 3] x) => (float[] y) { y = Trilu(x, s) }",
    "pad": "(float s, float[3] x) => (float[] y) <int64[2] p = {1, 1}> { y = Pad(x, p, s) }",
    "quantize": "(float s, float[3] x) => (uint8[] y) { y = QuantizeLinear(x, s) }",
    "if": """(bool s, float[3] x) => (float[] y) { y = If(s) <
        then_branch = a () => (float[3] p) { p = Neg(x) },
        else_branch = b () => (float[3] q) { q = Abs(x) }> }""",
    "loop": """(int64 s, float[3] x) => (float[] y) { y = Loop(s, , x) <
        body = b (int64 i, bool go, float[3] v) => (bool more, float[3] w) {
            more = Identity(go) w = Add(v, v) }> }""",
}


@pytest.mark.parametrize("graph", ONE_FOR_A_SCALAR.values(), ids=ONE_FOR_A_SCALAR)
def test_one_element_is_taken_for_a_scalar(graph):
    source = parse(graph).SerializeToString()
    ours, theirs = tensmith.InferenceSession(source), onnxruntime.InferenceSession(source)
    feed = {}
    for arg in theirs.get_inputs():
        dtype = {"tensor(float)": np.float32, "tensor(int64)": np.int64}.get(arg.type, bool)
        feed[arg.name] = np.full(arg.shape or [1], 3 if arg.shape else 1, dtype)
    np.testing.assert_array_equal(ours.run(None, feed)[0], theirs.run(None, feed)[0], strict=True)


def bind_in_every_way(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(sum_and_difference().SerializeToString(), options)
    a, b, total = (np.full((2, 3), x, np.float32) for x in (5, 1, 0))
    value, binding, seen = ort.OrtValue.ortvalue_from_numpy(b), ort.IOBinding(session), []
    binding.bind_input("a", "cpu", 0, np.float32, a.shape, a.ctypes.data)
    binding.bind_ortvalue_input("b", value)
    binding.bind_output("difference")
    binding.bind_output("sum", "cpu", 0, 1, total.shape, total.ctypes.data)
    session.run_with_iobinding(binding)
    held = binding.get_outputs()
    value.update_inplace(3 * b)
    session.run_with_iobinding(binding)
    seen += [x.tolist() for x in (total, b, held[0].numpy(), *binding.copy_outputs_to_cpu())]
    for x in session.run_with_ort_values(["sum"], {"a": held[0], "b": value}):
        seen += [x.numpy().tolist(), x.shape(), x.data_type(), x.element_type(), x.device_name()]
        seen += [x.tensor_size_in_bytes(), x.has_value(), x.is_tensor(), x.is_tensor_sequence()]
    calls = queue.Queue()
    session.run_async(["sum"], {"a": a, "b": b}, lambda *call: calls.put(call), "tag")
    outputs, *rest = calls.get(timeout=60)
    device = ort.OrtDevice.make("cpu", 0)
    return [*seen, outputs[0].tolist(), rest, device.device_id(), device.device_type()]


def test_bindings_and_values_behave_alike():
    assert bind_in_every_way(tensmith) == bind_in_every_way(onnxruntime)


@pytest.mark.parametrize("number", [*range(1, 8), *range(9, 14), *range(16, 21)])
def test_element_types_have_the_same_numbers_and_names(number):
    ours, theirs = (
        ort.OrtValue.ortvalue_from_shape_and_type([3], number) for ort in (tensmith, onnxruntime)
    )
    for method in ("data_type", "element_type", "tensor_size_in_bytes"):
        assert getattr(ours, method)() == getattr(theirs, method)()


def session_of(ort, graph):
    return ort.InferenceSession(parse(graph).SerializeToString())


PICK = "(float[n] x, int64[k] i) => (float[k] y) { y = Gather(x, i) }"
ADD = "(float[n] x, float[m] i) => (float[n] y) { y = Add(x, i) }"
X = np.ones(3, np.float32)
FAULTS = {
    "no file": lambda ort: ort.InferenceSession("none.onnx"),
    "no model": lambda ort: ort.InferenceSession(b"junk"),
    "no operator": lambda ort: session_of(ort, "(float[1] x) => (float[1] y) { y = Odd(x) }"),
    "no input": lambda ort: session_of(ort, PICK).run(None, {"x": X}),
    "no output": lambda ort: session_of(ort, PICK).run(["z"], {"x": X, "i": np.array([0])}),
    "dtype": lambda ort: session_of(ort, PICK).run(None, {"x": X, "i": X}),
    "index": lambda ort: session_of(ort, PICK).run(None, {"x": X, "i": np.array([7])}),
    "sizes": lambda ort: session_of(ort, ADD).run(None, {"x": X, "i": X[:2]}),
    "binding": lambda ort: session_of(ort, PICK).io_binding().bind_cpu_input("z", X),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_what_catches_onnxruntime_s_error_catches_ours(fault):
    with pytest.raises(Exception) as theirs:
        fault(onnxruntime)
    with pytest.raises(theirs.type) as ours:
        fault(tensmith)
    assert isinstance(ours.value, tensmith.Error)


def test_the_replacement_reaches_what_was_imported_and_spares_what_exists(tmp_path):
    script = """
        import warnings
        import onnxruntime as ort
        from models import rows
        from onnxruntime import InferenceSession as Early
        from onnxruntime.capi import onnxruntime_inference_collection as inner
        import tensmith

        class Unused(Early): pass
        class Used(Early): pass

        path, feed = sys.argv[1], {"x": rows(0)}
        old, old_options = Used(path), ort.SessionOptions()
        old_options.intra_op_num_threads = 3
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            tensmith.replace_onnxruntime()
            tensmith.replace_onnxruntime()
            assert Early(path, old_options).get_session_options().intra_op_num_threads == 3
        first, second = (str(warning.message) for warning in caught)
        assert "Used stays on onnxruntime" in first and "own SessionOptions" in second

        from onnxruntime import *
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        for kind in (Early, Unused, InferenceSession, ort.InferenceSession, inner.InferenceSession):
            session = kind(path, options)
            assert isinstance(session, tensmith.InferenceSession)
            assert (session.run(None, feed)[0] == old.run(None, feed)[0]).all()
    """
    onnx.save(product(), tmp_path / "model.onnx")
    run_python(script, tmp_path / "model.onnx")


def test_onnxruntime_s_tools_write_the_same_files_after_the_replacement(tmp_path):
    script = """
        import hashlib, os
        import tensmith
        from models import rows
        os.chdir(sys.argv[1])
        if sys.argv[2] == "first":
            tensmith.replace_onnxruntime()
        from onnxruntime import quantization
        from onnxruntime.transformers.optimizer import optimize_model
        if sys.argv[2] == "last":
            tensmith.replace_onnxruntime()

        class Reader(quantization.CalibrationDataReader):
            feeds = iter([{"x": rows(0)}])
            def get_next(self):
                return next(self.feeds, None)

        quantization.quant_pre_process("model.onnx", "prepared.onnx", skip_symbolic_shape=True)
        quantization.quantize_static("prepared.onnx", "static.onnx", Reader())
        quantization.quantize_dynamic("model.onnx", "dynamic.onnx")
        optimize_model("model.onnx", opt_level=2).save_model_to_file("optimised.onnx")
        for name in ("static.onnx", "dynamic.onnx", "optimised.onnx"):
            print(hashlib.sha256(open(name, "rb").read()).hexdigest())
            os.remove(name)
    """
    onnx.save(product(), tmp_path / "model.onnx")
    never, first, last = (run_python(script, tmp_path, x) for x in ("never", "first", "last"))
    assert never == first == last
