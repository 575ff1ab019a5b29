"""Quantisation, and products of codes."""

from collections.abc import Sequence

import numpy as np
from graph import Graph
from onnx import TensorProto
from steps import Value

from .images import groups_of, window
from .table import recipe


def codes_of(g: Graph, dtype: str, shape: Sequence[int], is_narrow: bool = False) -> Value:
    """Narrow codes keep onnxruntime's sums of two products on AVX2 from saturating."""
    limits = np.iinfo(dtype)
    least, most = (max(limits.min, -63), 63) if is_narrow else (limits.min, limits.max)
    return g.given(np.array(g.numbers.integers(least, most + 1, shape), dtype))


def _scale(g: Graph, shape: Sequence[int], size: float = 1) -> Value:
    """Powers of two make exact ties."""
    return g.given(np.array(size * 2.0 ** g.numbers.integers(-7, -1, shape), np.float32))


@recipe(4)
def round_trip(g: Graph) -> list[Value]:
    x = g.tensor("QuantizeLinear", 1)
    axis, shape, block = g.axis(x.rank), x.shape, None
    if g.opset >= 21 and g.chance(0.3):
        block = g.between(2, 4)
        shape[axis] = -(-shape[axis] // block)
    else:
        shape = [shape[axis]] if g.opset >= 13 and g.chance() else []
    scale, named = _scale(g, shape), {"axis": axis, "block_size": block}
    if g.opset >= 21 and g.chance(0.3):
        to = TensorProto.DataType.Value(g.word("INT4 UINT4 FLOAT8E4M3FN FLOAT8E5M2 INT16"))
        there = g.node("QuantizeLinear", [x, scale], 1, output_dtype=to, **named)
        return g.step(there, g.node("DequantizeLinear", [*there.output, scale], 1, **named))
    dtype = g.word("uint8 int8" + " uint16 int16" * (g.opset >= 21))
    zero = codes_of(g, dtype, shape) if g.chance(0.8) else None
    codes = g.op("QuantizeLinear", x, scale, zero, **named)
    return g.ops("DequantizeLinear", 1, codes, scale, zero, **named)


@recipe(1)
def dynamic(g: Graph) -> list[Value]:
    return g.ops("DynamicQuantizeLinear", 3, g.tensor("DynamicQuantizeLinear", 1))


@recipe(5)
def product(g: Graph) -> Value:
    left, right = g.pick([("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")])
    op, depth, columns, named = g.word("Conv MatMul"), g.size(), g.size(), {}
    if op == "Conv":
        image = g.sizes(g.between(1, 2))
        named = window(g, image)
        named["group"] = groups = groups_of(g, depth)
        columns *= groups
        shapes = (
            [g.between(1, 2), depth, *image],
            [columns, depth // groups, *named["kernel_shape"]],
        )
    else:
        shapes = [*g.sizes(g.between(1, 2)), depth], [depth, columns]
    x, weight = codes_of(g, left, shapes[0]), codes_of(g, right, shapes[1], is_narrow=True)
    each = [columns] if g.chance(0.4) else []
    scales = _scale(g, []), _scale(g, each)
    zeros = codes_of(g, left, []), codes_of(g, right, each, is_narrow=True)
    match g.word("integer linear dequantized"):
        case "integer":
            return g.op(f"{op}Integer", x, weight, *map(g.maybe, zeros), **named)
        case "linear":
            inputs = [x, scales[0], zeros[0], weight, scales[1], zeros[1], _scale(g, [], 32)]
            bias = g.weight("int32", [columns]) if op == "Conv" and g.chance() else None
            return g.op(f"QLinear{op}", *inputs, codes_of(g, left, []), bias, **named)
    x = g.op("DequantizeLinear", x, scales[0], zeros[0])
    weight = g.op("DequantizeLinear", weight, scales[1], zeros[1], axis=int(op == "MatMul"))
    return g.op(op, x, weight, **named)
