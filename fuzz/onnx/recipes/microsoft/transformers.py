"""Embeddings, attention, norms and activations."""

from typing import Any

import numpy as np
from graph import Graph
from steps import Value

from ..quantized import codes_of
from ..table import recipe
from .codes import scale_of, weights_for


def _ints(g: Graph, end: int, *shape: int) -> Value:
    return g.given(g.numbers.integers(0, end, shape, np.int32))


def _masking(g: Graph, batch: int, queries: int, keys: int) -> tuple[Value | None, dict[str, Any]]:
    """A mask, and the attributes that every attention has. With the usual penalty of -10,000, a
    query that sees no key would have its scores rounded to three digits."""
    shape = g.pick([[batch], [2 * batch], [3 * batch + 2], [batch, keys], [batch, queries, keys]])
    mask = _ints(g, keys + 2 if len(shape) == 1 else 3, *shape) if g.chance(0.8) else None
    penalty = g.pick([-3.0, -50.0, float(np.finfo(np.float32).min)])
    return mask, {"mask_filter_value": penalty, "unidirectional": g.flag(), "scale": g.maybe(0.3)}


@recipe(4)
def attention(g: Graph) -> list[Value]:
    batch, tokens, heads = (g.between(1, most) for most in [3, 20, 3])
    depth, size, before = g.between(1, 9), g.pick([2, 4, 8, 16]), g.pick([None, None, 0, 3])
    keys, widths = tokens + (before or 0), [heads * size] * 3
    mask, named = _masking(g, batch, tokens, keys)
    past = None if before is None else g.operand("float32", [2, batch, heads, before, size])
    named |= {"num_heads": heads, "count": 2 if past or g.chance(0.3) else 1}
    if g.chance(0.3):
        x, each = codes_of(g, "uint8", [batch, tokens, depth]), g.pick([[], [sum(widths)]])
        weight, scale, zero = weights_for(g, x.dtype, [depth, sum(widths)], each)
        inputs = [x, weight, g.weight("float32", [sum(widths)]), scale_of(g, [], 0.1), scale, mask]
        inputs += [g.maybe(codes_of(g, "uint8", [])), g.maybe(zero), past]
        return g.own("QAttention", *inputs, **named)
    if named["count"] == 1 and g.chance():
        named["qkv_hidden_sizes"] = widths = [*widths[:2], heads * g.between(1, 9)]
    x = g.operand("float32", [batch, tokens, depth])
    weight = g.given(g.elements("float32", [depth, sum(widths)]) / 4)
    shape = [g.pick([1, batch]), g.pick([1, heads]), tokens, keys]
    bias = g.weight("float32", shape) if not past and g.chance(0.4) else None
    inputs = [x, weight, g.weight("float32", [sum(widths)]), mask, past, bias]
    return g.own("Attention", *inputs, **named)


@recipe(2)
def multi_head_attention(g: Graph) -> list[Value]:
    batch, queries, heads = (g.between(1, most) for most in [3, 20, 3])
    size, before = g.pick([2, 4, 8]), g.pick([None, None, 0, 3])
    new = queries if g.chance(0.7) else g.between(1, 9)
    mask, named = _masking(g, batch, queries, new + (before or 0))
    named["unidirectional"] = named["unidirectional"] if new == queries else None
    inputs: list[Value | None] = [
        g.operand("float32", [batch, count, heads * size]) for count in (queries, new, new)
    ]
    shape = [g.pick([1, batch]), g.pick([1, heads]), queries, new + (before or 0)]
    inputs += [g.maybe(g.weight("float32", [3 * heads * size])), mask]
    inputs.append(g.weight("float32", shape) if g.chance(0.3) else None)
    if before is not None:
        inputs += [g.weight("float32", [batch, heads, before, size]) for _ in range(2)]
    count = 1 if before is None else 3
    return g.own("MultiHeadAttention", *inputs, count=count, num_heads=heads, **named)


@recipe(2)
def embedding(g: Graph) -> list[Value]:
    (batch, tokens), width, has_segments = g.sizes(2), g.between(3, 17), g.chance()
    shapes = [[11, width], [20, width], [2, width] if has_segments else None, [width], [width]]
    ids = [_ints(g, 11, batch, tokens), _ints(g, 2, batch, tokens) if has_segments else None]
    mask, epsilon = g.maybe(_ints(g, 3, batch, tokens)), g.pick([0.01, 0.1])
    if g.chance(0.3):
        dtype = g.word("uint8 int8")
        tables = [codes_of(g, dtype, shape) if shape else None for shape in shapes]
        scales = [table and scale_of(g) for table in tables]
        zeros = [table and codes_of(g, dtype, []) for table in tables]
        inputs = [*ids, *tables, mask, *scales, *zeros]
        return g.own("QEmbedLayerNormalization", *inputs, count=2, epsilon=epsilon)
    tables = [g.weight("float32", shape) if shape else None for shape in shapes]
    positions = _ints(g, 20, g.pick([1, batch]), tokens) if g.chance(0.4) else None
    named: dict[str, Any] = {"count": g.between(2, 3), "epsilon": epsilon}
    return g.own("EmbedLayerNormalization", *ids, *tables, mask, positions, **named)


@recipe(2)
def norm(g: Graph) -> list[Value]:
    op, x = g.word("SkipLayer SkipSimplifiedLayer SimplifiedLayer"), g.floats(2, 3)
    scale, shift, bias = (g.weight("float32", x.shape[-1:]) for _ in range(3))
    if op == "SimplifiedLayer":
        return g.own(f"{op}Normalization", x, scale, domain="", epsilon=0.01)
    skip = g.operand("float32", g.pick([x.shape, x.shape, x.shape[-2:]]))
    vectors = [scale, *[g.maybe(shift)] * (op == "SkipLayer"), g.maybe(bias)]
    return g.own(f"{op}Normalization", x, skip, *vectors, epsilon=0.1)


@recipe(2)
def gelu(g: Graph) -> list[Value]:
    op, x = g.word("Gelu BiasGelu FastGelu QuickGelu"), g.floats(1)
    has_bias = op == "BiasGelu" or (op == "FastGelu" and g.chance())
    bias = g.weight("float32", x.shape[-1:]) if has_bias else None
    return g.own(op, x, bias, alpha=g.maybe(1.0) if op == "QuickGelu" else None)
