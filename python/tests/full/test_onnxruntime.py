"""`import tensmith as ort`, compared with onnxruntime itself."""

import numpy as np
import onnxruntime
import pytest
from models import parse, run_python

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
