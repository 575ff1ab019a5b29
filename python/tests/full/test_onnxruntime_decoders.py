"""The operators that onnxruntime's tools write into decoders, compared with its own kernels."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tensmith

HEADS, SHARED, WIDTH = 4, 2, 16
FLOATS = [np.float32, np.float16]


class Constant:
    """An operand that the model holds."""

    def __init__(self, value):
        self.value = value


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape, next(SEEDS)]).normal(size=shape).astype(dtype)


def codes(*shape, below=256):
    return np.random.default_rng(next(SEEDS)).integers(below, size=shape).astype(np.uint8)


@pytest.fixture(autouse=True)
def _restart_seeds():
    global SEEDS
    SEEDS = iter(range(10_000))


def one_node(op, operands, outputs="y", domain="com.microsoft", **attributes):
    """A model of one node, and its feed. The first operand's leading dim is dynamic."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(operands)]
    given = {name: x for name, x in zip(names, operands, strict=True) if name}
    feed = {name: np.asarray(x) for name, x in given.items() if not isinstance(x, Constant)}
    held = [numpy_helper.from_array(x.value, k) for k, x in given.items() if k not in feed]
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            ["batch", *x.shape[1:]] if name == "x0" else x.shape,
        )
        for name, x in feed.items()
    ]
    results = [name.strip("_") for name in outputs.split()]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    # The scores' dtype is the one that onnxruntime cannot infer.
    declared = [
        helper.make_tensor_value_info(name, inputs[0].type.tensor_type.elem_type, None)
        if name == "qk"
        else onnx.ValueInfoProto(name=name)
        for name in results
        if name
    ]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "g", inputs, declared, held)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feed


def ours(*node, **attributes):
    model, feed = one_node(*node, **attributes)
    return tensmith.InferenceSession(model).run(None, feed)


def both(*node, **attributes):
    model, feed = one_node(*node, **attributes)
    return ours(*node, **attributes), onnxruntime.InferenceSession(model).run(None, feed)


def assert_close(got, want, tolerance=None):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    tolerance = tolerance or (4e-3 if got.dtype == np.float16 else 1e-5)
    np.testing.assert_allclose(got, want, atol=tolerance * np.abs(want).max(initial=1), rtol=0)


def agree(*node, tolerance=None, **attributes):
    for got, want in zip(*both(*node, **attributes), strict=True):
        assert_close(got, want, tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
def test_activations(dtype):
    x, bias = normal(2, 3, 8, dtype=dtype) * 3, normal(8, dtype=dtype)
    for op in ["Gelu", "FastGelu", "QuickGelu"]:
        agree(op, [x])
    agree("QuickGelu", [x], alpha=0.7)
    agree("FastGelu", [x, bias])
    agree("BiasGelu", [x, bias])


@pytest.mark.parametrize("dtype", FLOATS)
def test_norms(dtype):
    x, skip = (normal(2, 3, 8, dtype=dtype) for _ in range(2))
    scale, shift, bias = (normal(8, dtype=dtype) for _ in range(3))
    agree("SimplifiedLayerNormalization", [x * dtype(0.01), scale], "y factor", "")
    agree("SimplifiedLayerNormalization", [x, skip[0]], "y", "", axis=1, epsilon=0.1)
    agree("SkipSimplifiedLayerNormalization", [x[0], skip[0], scale])
    agree("SkipSimplifiedLayerNormalization", [x, skip, scale, bias], "y _ _ sum", epsilon=0.1)
    agree("SkipSimplifiedLayerNormalization", [x, skip[:1], scale], "y mean factor sum")
    agree("SkipLayerNormalization", [x, skip[0], scale, shift, bias], "y mean factor sum")
    agree("SkipLayerNormalization", [x, skip, scale, None, bias], epsilon=0.1)


def tables(pairs, dtype=np.float32, positions=40):
    angles = normal(positions, pairs)
    return [Constant(turn(angles).astype(dtype)) for turn in (np.cos, np.sin)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(dtype, interleaved):
    flat, split = normal(2, 3, 32, dtype=dtype), normal(2, 2, 3, 16, dtype=dtype)
    positions, start = np.array([[5, 1, 9], [0, 39, 2]]), np.array([7])
    whole, part = tables(8, dtype), tables(2, dtype)
    partly = {"rotary_embedding_dim": 4, "num_heads": 2, "interleaved": interleaved}
    agree("RotaryEmbedding", [flat, positions, *whole], interleaved=interleaved, scale=3.0)
    agree("RotaryEmbedding", [split, start, *whole], interleaved=interleaved, num_heads=0)
    agree("RotaryEmbedding", [flat, start, *part], **partly)
    agree("RotaryEmbedding", [split, positions, *part], **partly)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed", "floats"])
@pytest.mark.parametrize(("depth", "block", "dtype"), [(48, 16, np.float32), (150, 64, np.float16)])
def test_matmul_nbits(bits, zeros, depth, block, dtype):
    rows, blocks = 19, -(-depth // block)
    points = {
        "none": None,
        "packed": Constant(codes(rows * -(-blocks * bits // 8))),
        "floats": Constant(normal(rows, blocks, dtype=dtype) + 2 ** (bits - 1)),
    }
    weights = [codes(rows, blocks, block * bits // 8), normal(rows * blocks, dtype=dtype) / 8]
    operands = [normal(2, 3, depth, dtype=dtype), *map(Constant, weights), points[zeros], None]
    operands.append(Constant(normal(rows, dtype=dtype)))
    sizes = {"K": depth, "N": rows, "bits": bits, "block_size": block}
    if (bits, zeros) == (8, "floats"):
        # onnxruntime has no such kernel, so whole zero points stand in for both kinds.
        whole = codes(rows, blocks)
        operands[3] = Constant(whole.astype(dtype))
        (got,) = ours("MatMulNBits", operands, **sizes)
        operands[3] = Constant(whole)
        assert_close(got, both("MatMulNBits", operands, **sizes)[1][0])
    else:
        agree("MatMulNBits", operands, **sizes)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("block", [16, 32, 128])
def test_accuracy_level_4_rounds_activations_as_onnxruntime_does(bits, block):
    blocks = 256 // block
    weights = [codes(24, blocks, block * bits // 8), normal(24, blocks)]
    operands = [normal(5, 256), *map(Constant, weights), Constant(codes(24, blocks * bits // 8))]
    sizes = {"K": 256, "N": 24, "bits": bits, "block_size": block}
    # A longer block is rounded in pieces of 32 here, which is finer.
    tolerance = 1e-3 if block <= 32 else 2e-2
    agree("MatMulNBits", operands, tolerance=tolerance, accuracy_level=4, **sizes)


INDICES = np.array([[0, 6, -1], [-7, 7, -8]])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("shape", "dtype"), [((7, 96), np.float16), ((7, 2, 40), np.float32)])
def test_gather_of_bytes(bits, has_zeros, shape, dtype):
    *outer, columns = shape
    blocks = -(-columns // 32)
    zeros = Constant(codes(*outer, -(-blocks * bits // 8))) if has_zeros else None
    data, scales = codes(*outer, columns * bits // 8), normal(*outer, blocks, dtype=dtype)
    operands = [Constant(data), INDICES, Constant(scales), zeros]
    agree("GatherBlockQuantized", operands, bits=bits, block_size=32, quantize_axis=-1)


@pytest.mark.parametrize("kind", [onnx.TensorProto.INT4, onnx.TensorProto.UINT4])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("axis", "blocked"), [(0, 1), (1, 1), (1, 0)])
def test_gather_of_nibbles(kind, has_zeros, axis, blocked):
    def nibbles(*shape):
        least = -8 if kind == onnx.TensorProto.INT4 else 0
        values = codes(*shape, below=16).astype(np.int8) + least
        return Constant(values.astype(helper.tensor_dtype_to_np_dtype(kind)))

    blocks = (20, 2) if blocked else (2, 32)
    operands = [nibbles(20, 32), INDICES.astype(np.int32) * 3, Constant(normal(*blocks))]
    operands.append(nibbles(*blocks) if has_zeros else None)
    agree("GatherBlockQuantized", operands, block_size=16, gather_axis=axis, quantize_axis=blocked)


def grouped(tokens, past, lengths, dtype=np.float32, packed=False):
    """The first operands of a `GroupQueryAttention` after which sequences have these `lengths`."""
    batch = len(lengths)
    new = [normal(batch, tokens, heads * WIDTH, dtype=dtype) for heads in (HEADS, SHARED, SHARED)]
    if packed:
        new = [np.concatenate(new, -1), None, None]
    held = [None if past is None else normal(batch, SHARED, past, WIDTH, dtype=dtype) for _ in "kv"]
    return [*new, *held, np.array(lengths, np.int32) - 1, np.array(max(lengths), np.int32)]


GROUPS = {"num_heads": HEADS, "kv_num_heads": SHARED}
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "no past": (5, None, [5]),
    "token": (1, 6, [7, 3]),
    "chunk": (3, 6, [9]),
    "prompt into a buffer": (5, 12, [5]),
    "token into a buffer": (1, 12, [4, 9]),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_grouped_attention_with_rotation(step, dtype):
    packed = dtype == np.float32
    operands = grouped(*STEPS[step], dtype, packed) + tables(8, dtype)
    agree("GroupQueryAttention", operands, "y key value", do_rotary=1, **GROUPS)


@pytest.mark.parametrize("step", ["prompt", "token into a buffer", "chunk"])
@pytest.mark.parametrize(
    "variant", ["window", "capped", "smooth", "sinks", "positions", "neighbours", "both ways"]
)
def test_grouped_attention_variants(step, variant):
    tokens, _, lengths = STEPS[step]
    batch = len(lengths)
    positions = np.arange(batch * tokens).reshape(batch, tokens)[::-1] * 2 + 3
    bias = normal(batch, 1, tokens, max(lengths))
    more, attributes = {
        "window": ([], {"local_window_size": 3, "scale": 0.0}),
        "capped": ([None, None, None, bias], {"softcap": 1.5, "scale": 0.6}),
        "smooth": ([], {"smooth_softmax": 1}),
        "sinks": ([None] * 4 + [normal(HEADS)], {"local_window_size": 2}),
        "positions": ([*tables(8), positions], {"do_rotary": 1}),
        "neighbours": (tables(8), {"do_rotary": 1, "rotary_interleaved": 1}),
        "both ways": ([], {"causal": 0}),
    }[variant]
    operands = grouped(*STEPS[step]) + more
    agree("GroupQueryAttention", operands, "y key value", **GROUPS, **attributes)


def test_a_prompt_that_is_padded_on_the_right():
    operands = grouped(5, 0, [5, 2]) + tables(8)
    got, want = both("GroupQueryAttention", operands, "y key value", do_rotary=1, **GROUPS)
    assert_close(got[0][0], want[0][0])
    assert_close(got[0][1, :2], want[0][1, :2])
    assert_close(got[1][1, :, :2], want[1][1, :, :2])


@pytest.mark.parametrize(
    ("tokens", "lengths", "kept"),
    [(3, [3], [3]), (11, [11], [5]), (1, [6, 7, 10], [6, 4, 4]), (4, [12], [6])],
)
def test_a_cache_that_slides(tokens, lengths, kept):
    operands = grouped(tokens, 6, lengths) + tables(8)
    sliding = {"local_window_size": 4, "sliding_window_cache": 1, "do_rotary": 1}
    got, want = both("GroupQueryAttention", operands, "y key value", **sliding, **GROUPS)
    assert_close(got[0], want[0])
    for cache, expected in zip(got[1:], want[1:], strict=True):
        assert cache.shape == expected.shape
        for entry, rows in enumerate(kept):
            assert_close(cache[entry, :, :rows], expected[entry, :, :rows])


def test_norms_of_heads_come_before_the_rotation():
    operands, scales = grouped(3, 6, [9]) + tables(8), [normal(WIDTH), normal(WIDTH)]
    attributes = {"do_rotary": 1, **GROUPS}
    fused = [*operands, *[None] * 5, *scales]
    got = ours("GroupQueryAttention", fused, "y key value", qk_norm_epsilon=0.5, **attributes)
    # onnxruntime has this only for GPUs.
    for position, scale in enumerate(scales):
        heads = operands[position].reshape(1, 3, -1, WIDTH)
        unit = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 0.5)
        operands[position] = (unit * scale).reshape(1, 3, -1)
    _, want = both("GroupQueryAttention", operands, "y key value", **attributes)
    for pair in zip(got, want, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("queries", [1, 3])
@pytest.mark.parametrize(
    "variant", ["plain", "lengths", "mask", "masks", "causal", "past", "heads", "causal heads"]
)
def test_multi_head_attention(dtype, queries, variant):
    def floats(*shape):
        return normal(*shape, dtype=dtype)

    keys = queries if variant in ("causal", "past") else 5
    values = 32 if variant == "past" else 24
    query, bias = floats(2, queries, 32), floats(32 + 32 + values)
    flat = [query, floats(2, keys, 32), floats(2, keys, values)]
    split = [query, floats(2, 4, 5, 8), floats(2, 4, 5, 8)]
    mask = np.array([[1, 0, 1, 1, 0], [0, 1, 1, 1, 1]], np.int32)
    masks = codes(2, queries, 5, below=2).astype(np.int32) | np.eye(queries, 5, dtype=np.int32)
    past = [floats(2, 4, 5 - queries, 8), floats(2, 4, 5 - queries, 8)]
    operands, outputs, attributes = {
        "plain": ([*flat, bias], "y", {"scale": 0.3}),
        "lengths": ([*flat, None, np.array([2, 5], np.int32)], "y", {}),
        "mask": ([*flat, None, mask, floats(1, 4, queries, 5)], "y", {"mask_filter_value": -2.0}),
        "masks": ([*flat, None, masks], "y", {}),
        "causal": (flat, "y", {"unidirectional": 1}),
        "past": ([*flat, bias, mask | 1, None, *past], "y key value qk", {"unidirectional": 1}),
        "heads": ([*split, floats(96)], "y", {}),
        "causal heads": (split, "y", {"unidirectional": 1}),
    }[variant]
    if (variant, queries) == ("causal heads", 3):
        with pytest.raises(tensmith.Error, match="a new key for each query"):
            ours("MultiHeadAttention", operands, num_heads=4, **attributes)
        return
    got, want = both("MultiHeadAttention", operands, outputs, num_heads=4, **attributes)
    if variant == "past":
        # Either may spell the scores of later keys as it likes.
        got[3], want[3] = (np.maximum(scores, -1000) for scores in (got[3], want[3]))
    for pair in zip(got, want, strict=True):
        assert_close(*pair)
