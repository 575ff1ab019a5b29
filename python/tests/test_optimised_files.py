"""onnxruntime's fused and quantised operators compile to the kernels of their plain spelling."""

import numpy as np
import onnx
from models import parse

import tensmith

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32) / 8


def compiled(ports, nodes, weights, *inputs):
    """The result, and the name and the types of each kernel that does more than copy or map."""
    source = parse(f"{ports} {{ {nodes} }}", **weights)
    source.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    model = tensmith.compile(source, threads=1)
    rows = model.profile(*inputs, runs=1)["kernels"]
    heavy = [row for row in rows if "contraction" in row["name"] or "attention" in row["name"]]
    return model(*inputs), sorted((row["name"], row["types"]) for row in heavy)


def test_fused_attention_is_one_packed_product_and_the_attention_kernel():
    ports = "(float[b, s, 64] x, int32[b, s] mask) => (float[] y)"
    weights = {"w": normal(64, 192), "bias": normal(192)}
    inputs = normal(2, 20, 64), (np.arange(20) < [[20], [7]]).astype(np.int32)
    plain = """
        heads = Constant<value_ints = [0, 0, 4, 16]>()  flat = Constant<value_ints = [0, 0, 64]>()
        rows = Constant<value_ints = [1, 2]>()  scale = Constant<value_float = 0.25>()
        one = Constant<value_float = 1.0>()  penalty = Constant<value_float = -10000.0>()
        p = MatMul(x, w)  sum = Add(p, bias)  q, k, v = Split<axis = 2, num_outputs = 3>(sum)
        q4 = Reshape(q, heads)  qt = Transpose<perm = [0, 2, 1, 3]>(q4)
        k4 = Reshape(k, heads)  kt = Transpose<perm = [0, 2, 3, 1]>(k4)
        v4 = Reshape(v, heads)  vt = Transpose<perm = [0, 2, 1, 3]>(v4)
        seen = Cast<to = 1>(mask)  hidden = Sub(one, seen)  added = Mul(hidden, penalty)
        added4 = Unsqueeze(added, rows)
        products = MatMul(qt, kt)  scaled = Mul(products, scale)  scores = Add(scaled, added4)
        shares = Softmax(scores)  o = MatMul(shares, vt)
        ot = Transpose<perm = [0, 2, 1, 3]>(o)  y = Reshape(ot, flat)"""
    fused = "y = com.microsoft.Attention<num_heads = 4>(x, w, bias, mask)"
    (got, kernels), (want, plain_kernels) = (
        compiled(ports, nodes, weights, *inputs) for nodes in (fused, plain)
    )
    np.testing.assert_allclose(got, want, atol=1e-6)
    assert [name.partition("+")[0] for name, _ in kernels] == ["attention", "contraction"]
    assert kernels[1] == plain_kernels[1]
    assert "f32[64, 192]" not in kernels[1][1]


def test_four_bit_floats_are_decoded_while_compiling():
    node = "MatMulBnb4<K = 128, N = 256, block_size = 64, quant_type = 1>(x, codes, scales)"
    codes = RANDOM.integers(0, 256, 128 * 256 // 2, np.uint8)
    source = parse(
        f"(float[n, 128] x) => (float[] y) {{ y = com.microsoft.{node} }}",
        codes=codes,
        scales=normal(512),
    )
    rows = tensmith.compile(source, threads=1).profile(normal(3, 128), runs=1)["kernels"]
    assert [row["name"] for row in rows] == ["contraction"]


def test_a_layer_of_codes_is_one_product_of_integers():
    ports = "(uint8[n, 64] x, uint8[n, 48] skip) => (uint8[] y)"
    weights = {"w": RANDOM.integers(-127, 128, (64, 48), np.int8), "wz": np.int8(0)}
    weights |= {"s": np.float32(1 / 64), "t": np.float32(1 / 4), "z": np.uint8(128)}
    inputs = [RANDOM.integers(0, 256, (5, width), np.uint8) for width in (64, 48)]
    plain = """
        xf = DequantizeLinear(x, s, z)  wf = DequantizeLinear(w, s, wz)
        pf = MatMul(xf, wf)  p = QuantizeLinear(pf, t, z)
        a = DequantizeLinear(p, t, z)  b = DequantizeLinear(skip, s, z)
        sum = Add(a, b)  y = QuantizeLinear(sum, t, z)"""
    fused = """
        p = com.microsoft.QGemm(x, s, z, w, s, wz, "", t, z)
        y = com.microsoft.QLinearAdd(p, t, z, skip, s, z, t, z)"""
    (got, kernels), (want, plain_kernels) = (
        compiled(ports, nodes, weights, *inputs) for nodes in (fused, plain)
    )
    np.testing.assert_array_equal(got, want)
    ((name, types),), ((plain_name, plain_types),) = kernels, plain_kernels
    # The two factors come first.
    assert (name, types.split("], ")[:2]) == (plain_name, plain_types.split("], ")[:2])
    assert types.startswith("u8[n, 64], i8[") and types.endswith("u8[n, 48] -> u8[n, 48]")
