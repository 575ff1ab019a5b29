"""onnxruntime's list of kernels, and its operators that have none for a CPU."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from models import TESTS, parse
from onnx import helper
from onnxruntime.capi import _pybind_state

import tensmith

# onnxruntime runs no model of an older one.
OLDEST_OPSET = 7


def is_known(domain, op, opset):
    """A node with no inputs is mostly refused anyway, but for another reason."""
    node = helper.make_node(op, [], ["y"], domain=domain)
    graph = helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, opset)])
    try:
        tensmith.compile(model)
    except tensmith.Error as refusal:
        return "unsupported operators" not in str(refusal)
    return True


def test_the_manual_lists_the_kernels_that_are_left_out():
    missing = set()
    for kernel in _pybind_state.get_all_opkernel_def():
        first, last = kernel.version_range
        first = first if kernel.domain else max(first, OLDEST_OPSET)
        is_wanted = kernel.provider == "CPUExecutionProvider" and first <= last
        if is_wanted and not is_known(kernel.domain, kernel.op_name, first):
            missing.add((kernel.domain, kernel.op_name))
    manual = (TESTS.parents[1] / "docs/onnx.md").read_text()
    section = manual.partition("### Left out")[2].partition("\n#")[0]
    cells = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    assert missing == {("com.microsoft", op) for op in re.findall(r"`(\w+)`", "".join(cells))}


RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


FIRST, LAST = "Transpose<perm = [0, 3, 1, 2]>", "Transpose<perm = [0, 2, 3, 1]>"
NORM = "GroupNormalization<num_groups = 2, epsilon = 0.01>"
OWN_NORM = "GroupNorm<groups = 2, epsilon = 0.01"
IMAGE = {"x": normal(2, 5, 7, 6), "a": normal(6), "b": normal(6)}
CODES = {"s": np.float32(0.013), "z": np.uint8(99), "t": np.float32(0.011), "w": np.uint8(80)}
HEADS = "MultiHeadAttention<num_heads = 2>"
UNPACK = """flat = Constant<value_ints = [0, 0, -1]>() {} = Split<axis = 3, num_outputs = {}>(p)
    k = Reshape(k5, flat) v = Reshape(v5, flat)"""

# Each node, the same in operators that onnxruntime can run, and the inputs.
CASES = {
    "group norm": (
        f"{OWN_NORM}, activation = 1>(x, a, b)",
        f"f = {FIRST}(x) n = {NORM}(f, a, b) l = {LAST}(n) g = Sigmoid(l) y = Mul(l, g)",
        IMAGE,
    ),
    "group norm with channels first": (
        f"{OWN_NORM}, activation = 0, channels_last = 0>(x, a, b)",
        f"y = {NORM}(x, a, b)",
        IMAGE | {"x": normal(2, 6, 5, 7)},
    ),
    **{
        f"group norm of a sum with {shape}": (
            f"Skip{OWN_NORM}, activation = 0>(x, a, b, skip, c)",
            f"""dims = Constant<value_ints = {list(shape) if shape[2:] else [2, 1, 1, 6]}>()
            r = Reshape(skip, dims) s = Sum(x, r, c)
            f = {FIRST}(s) n = {NORM}(f, a, b) y = {LAST}(n)""",
            IMAGE | {"skip": normal(*shape), "c": normal(6)},
        )
        for shape in [(2, 5, 7, 6), (2, 1, 1, 6), (2, 6)]
    },
    "convolution": (
        "NhwcConv<group = 2, pads = [1, 0, 1, 1], strides = [2, 1]>(x, w, b)",
        f"""f = {FIRST}(x) v = {FIRST}(w)
        c = Conv<group = 2, pads = [1, 0, 1, 1], strides = [2, 1]>(f, v, b) y = {LAST}(c)""",
        {"x": IMAGE["x"], "w": normal(4, 3, 2, 3), "b": normal(4)},
    ),
    "bias and skip": (
        "BiasAdd(x, b, skip)",
        "y = Sum(x, b, skip)",
        {"x": normal(2, 3, 6), "b": normal(6), "skip": normal(2, 3, 6)},
    ),
    "split gelu": (
        "BiasSplitGelu(x, b)",
        "s = Add(x, b) l, r = Split<axis = 2, num_outputs = 2>(s) g = Gelu(r) y = Mul(l, g)",
        {"x": normal(2, 3, 6), "b": normal(6)},
    ),
    "product and gelu": (
        "GemmFastGelu(x, w, b)",
        "p = MatMul(x, w) y = com.microsoft.FastGelu(p, b)",
        {"x": normal(2, 3, 6), "w": normal(6, 4), "b": normal(4)},
    ),
    "mean of codes": (
        "QLinearReduceMean<axes = [1, -1], keepdims = 0>(x, s, z, t, w)",
        """axes = Constant<value_ints = [1, -1]>() d = DequantizeLinear(x, s, z)
        m = ReduceMean<keepdims = 0>(d, axes) y = QuantizeLinear(m, t, w)""",
        {"x": RANDOM.integers(0, 256, (4, 3, 5, 2), np.uint8), **CODES},
    ),
    "packed keys and values": (
        f"{HEADS}(x, p)",
        f"{UNPACK.format('k5, v5', 2)} y = com.microsoft.{HEADS}(x, k, v)",
        {"x": normal(2, 3, 8), "p": normal(2, 5, 2, 2, 4)},
    ),
    "packed queries, keys and values": (
        f"{HEADS}(p)",
        f"{UNPACK.format('q5, k5, v5', 3)} q = Reshape(q5, flat) y = com.microsoft.{HEADS}(q, k, v)",
        {"p": normal(2, 5, 2, 3, 4)},
    ),
}


def run(engine, nodes, feed):
    model = parse(f"() => (y) {{ {nodes} }}")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for name, x in feed.items():
        code = helper.np_dtype_to_tensor_dtype(x.dtype)
        dims = ["batch", *x.shape[1:]] if name == "x" else x.shape
        model.graph.input.append(helper.make_tensor_value_info(name, code, dims))
    feed = {name: np.asarray(x) for name, x in feed.items()}
    return engine.InferenceSession(model.SerializeToString()).run(None, feed)[0]


@pytest.mark.parametrize("case", CASES)
def test_an_operator_with_no_kernel_means_its_plain_spelling(case):
    own, plain, feed = CASES[case]
    got, want = run(tensmith, f"y = com.microsoft.{own}", feed), run(onnxruntime, plain, feed)
    np.testing.assert_allclose(got, want, atol=1e-5, strict=True)
