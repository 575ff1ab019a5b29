"""Operators on quantised tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from graph import Graph
from steps import Value

from ..images import groups_of, window
from ..quantized import codes_of
from ..table import recipe

BYTES = ["uint8", "int8"]


def scale_of(g: Graph, shape: Sequence[int] = (), size: float = 1) -> Value:
    """Scales with no common measure make few ties, which onnxruntime rounds in several ways."""
    return g.given(np.array(size * g.numbers.uniform(0.005, 0.05, shape), np.float32))


def _meaning(g: Graph, dtype: Any, size: float = 1) -> list[Value]:
    return [scale_of(g, g.pick([[], [], [1]]), size), codes_of(g, dtype, [])]


def _bytes(g: Graph, least: int = 0, most: int = 4) -> Value:
    found = g.earlier(lambda v: not v.is_sequence and v.dtype in BYTES and least <= v.rank <= most)
    return found or codes_of(g, g.pick(BYTES), g.sizes(g.between(least, most)))


@recipe(3)
def elementwise(g: Graph) -> list[Value]:
    op, x = g.word("Add Add Mul LeakyRelu Sigmoid Where"), _bytes(g)

    def meaning() -> list[Value | None]:
        may_lack_zero = op in ("LeakyRelu", "Sigmoid") and g.chance(0.2)
        return [scale_of(g), None if may_lack_zero else codes_of(g, x.dtype.name, [])]

    inputs = [x, *meaning()]
    if op in ("Add", "Mul", "Where"):
        inputs += [codes_of(g, x.dtype.name, g.smaller(x.shape)), *meaning()]
    if op == "Where":
        inputs.insert(0, g.partner(x, "bool"))
    alpha = g.maybe(0.3) if op == "LeakyRelu" else None
    return g.own(f"QLinear{op}", *inputs, *meaning(), alpha=alpha)


@recipe(1)
def softmax(g: Graph) -> list[Value]:
    x = _bytes(g, 1)
    steps = g.given(np.array(1 / g.pick([256, 255, 100.5]), np.float32))
    zero = g.given(np.array(np.iinfo(x.dtype).min, x.dtype))
    named = {"opset": g.pick([11, 13, 17]), "axis": g.maybe(g.between(-x.rank, x.rank - 1))}
    return g.own("QLinearSoftmax", x, *_meaning(g, x.dtype), steps, zero, **named)


@recipe(1)
def concat(g: Graph) -> list[Value]:
    x = _bytes(g, 1)
    axis, result = g.between(-x.rank, x.rank - 1), _meaning(g, x.dtype)
    parts = [x, *g.pick([result, _meaning(g, x.dtype)])]
    for _ in range(g.between(0, 2)):
        shape = x.shape
        shape[axis] = g.size()
        parts += [codes_of(g, x.dtype.name, shape), *_meaning(g, x.dtype)]
    return g.own("QLinearConcat", *result, *parts, axis=axis)


@recipe(3)
def pool(g: Graph) -> list[Value]:
    op, x, is_last = g.word("Max Average Average GlobalAverage"), _bytes(g, 3, 5), g.flag()
    if op == "Max":
        return g.own("NhwcMaxPool", x, ceil_mode=g.flag(), **window(g, x.shape[1:-1]))
    named = {"channels_last": is_last}
    if op == "Average":
        named |= window(g, x.shape[1:-1] if is_last else x.shape[2:])
        named |= {"dilations": None, "ceil_mode": g.flag(), "count_include_pad": g.flag()}
    return g.own(f"QLinear{op}Pool", x, *_meaning(g, x.dtype), *_meaning(g, x.dtype), **named)


def weights_for(g: Graph, x_dtype: Any, shape: Sequence[int], each: list[int]) -> list[Value]:
    """Codes, their scales and their zero points."""
    dtype = "int8" if x_dtype == "int8" else g.pick(BYTES)
    codes, zeros = (codes_of(g, dtype, dims, is_narrow=True) for dims in (shape, each))
    return [codes, scale_of(g, each), zeros]


@recipe(1)
def convolution(g: Graph) -> list[Value]:
    x, is_last = _bytes(g, 3, 4), g.flag()
    channels, *image = [x.shape[-1], *x.shape[1:-1]] if is_last else x.shape[1:]
    named, groups = window(g, image), groups_of(g, channels)
    filters = groups * g.between(1, 5)
    shape = [filters, channels // groups, *named["kernel_shape"]]
    weight, _, zero = weights_for(g, x.dtype, shape, [])
    inputs = [x, *_meaning(g, x.dtype), weight, scale_of(g, g.pick([[], [filters]])), zero]
    inputs += _meaning(g, x.dtype, 16)
    bias = g.maybe(g.weight("int32", [filters]))
    return g.own("QLinearConv", *inputs, bias, group=groups, channels_last=is_last, **named)


@recipe(2)
def gemm(g: Graph) -> list[Value]:
    x, flips_x, flips = _bytes(g, 2, 2), g.flag(), g.flag()
    (rows, depth), columns = x.shape[:: -1 if flips_x else 1], g.size()
    shape = [columns, depth] if flips else [depth, columns]
    weights = weights_for(g, x.dtype, shape, g.pick([[], [columns]]))
    addend = g.given(g.numbers.integers(-999, 999, g.smaller([rows, columns]), np.int32))
    inputs = [x, *_meaning(g, x.dtype), *weights, g.maybe(addend)]
    inputs += _meaning(g, x.dtype, 16) if g.chance() else []
    return g.own("QGemm", *inputs, transA=flips_x, transB=flips, alpha=g.maybe(0.7))


@recipe(3)
def matmul_to_floats(g: Graph) -> list[Value]:
    is_dynamic, columns = g.chance(), g.size()
    x = g.floats(1) if is_dynamic else _bytes(g, 1)
    batch = g.smaller(x.shape[:-2]) if g.chance(0.3) else []
    each = g.pick([[], [1], [*batch, 1, columns] if batch else [columns]])
    weight, scale, zero = weights_for(g, x.dtype, [*batch, x.shape[-1], columns], each)
    last = [g.maybe(zero), g.maybe(g.weight("float32", [columns]))]
    if is_dynamic:
        return g.own("DynamicQuantizeMatMul", x, weight, scale, *last)
    x_scale, x_zero = _meaning(g, x.dtype)
    return g.own("MatMulIntegerToFloat", x, weight, x_scale, scale, g.maybe(x_zero), *last)


@recipe(1)
def sixteen_bits(g: Graph) -> list[Value]:
    rows, depth, columns = g.sizes(3)
    left = codes_of(g, "int16", [*g.sizes(g.between(0, 2)), rows, depth])
    return g.own("MatMulInteger16", left, codes_of(g, "int16", [depth, columns]))


@recipe(1)
def round_trip(g: Graph) -> list[Value]:
    x, dtype = g.floats(1), g.word("uint8 int8 uint16 int16")
    axis = g.between(-x.rank, x.rank - 1)
    each = g.pick([[], [x.shape[axis]]])
    meaning = [scale_of(g, each), codes_of(g, dtype, each)]
    codes = g.own("QuantizeLinear", x, *meaning, axis=axis)
    return g.own("DequantizeLinear", *codes, *meaning, axis=axis)


@recipe(2)
def few_bits(g: Graph) -> list[Value]:
    depth, columns, block = g.between(1, 70), g.between(1, 9), g.pick([16, 32, 64])
    x = g.operand("float32", [*g.sizes(g.between(1, 2)), depth])
    named = {"K": depth, "N": columns, "block_size": block}
    if g.chance():
        codes = codes_of(g, "uint8", [-(-depth * columns // 2)])
        scales = scale_of(g, [-(-depth * columns // block)], 20)
        return g.own("MatMulBnb4", x, codes, scales, quant_type=g.between(0, 1), **named)
    bits, blocks = g.pick([4, 4, 8]), -(-depth // block)
    codes = codes_of(g, "uint8", [columns, blocks, block * bits // 8])
    zeros = g.maybe(codes_of(g, "uint8", [columns, -(-blocks * bits // 8)]))
    inputs = [codes, scale_of(g, [columns, blocks]), zeros, None]
    return g.own(
        "MatMulNBits", x, *inputs, g.maybe(g.weight("float32", [columns])), bits=bits, **named
    )


@recipe(2)
def lstm(g: Graph) -> list[Value]:
    """With no lengths, since onnxruntime then takes its ranges over other elements."""
    length, batch, depth, hidden = (g.between(1, most) for most in [4, 3, 9, 5])
    direction = g.maybe(g.word("forward reverse bidirectional"))
    ways, dtype = 2 if direction == "bidirectional" else 1, g.pick(BYTES)
    each = g.pick([[ways], [ways, 4 * hidden]])
    weights = [codes_of(g, dtype, [ways, n, 4 * hidden], is_narrow=True) for n in (depth, hidden)]
    shapes = [[8 * hidden], None, [batch, hidden], [batch, hidden], [3 * hidden]]
    optional = [g.maybe(g.weight("float32", [ways, *s])) if s else None for s in shapes]
    zero = g.given(np.full(each, 30 * (dtype == "uint8"), dtype))
    return g.own(
        "DynamicQuantizeLSTM",
        g.operand("float32", [length, batch, depth]),
        *weights,
        *optional,
        *[scale_of(g, each, 0.3), zero, scale_of(g, each, 0.3), zero],
        count=g.between(1, 3),
        hidden_size=hidden,
        direction=direction,
        clip=0.7 if g.chance(0.2) else None,
        input_forget=1 if g.chance(0.2) else None,
    )
