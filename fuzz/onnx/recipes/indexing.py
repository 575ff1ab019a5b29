"""Indices and sizes that come from data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from graph import Graph, Unfit
from steps import Value

from .table import recipe


def indices(g: Graph, shape: Sequence[int], extents: Any) -> np.ndarray:
    """Indices below `extents`. Some count from the end."""
    if math.prod(shape) and not np.all(extents):
        raise Unfit("there is nothing to index")
    found = g.numbers.integers(0, np.maximum(extents, 1), shape)
    is_negative = g.numbers.random(shape) < (0.3 if g.opset >= 11 and g.chance() else 0)
    return np.array(found - is_negative * np.array(extents))


def _narrowed(g: Graph, data: np.ndarray) -> Value:
    return g.given(data.astype(g.word("int64 int64 int32")))


@recipe(5, is_smooth=True)
def gather(g: Graph) -> Value:
    x = g.tensor("Gather", 1)
    axis = g.axis(x.rank)
    chosen = indices(g, g.sizes(g.between(0, 2)), x.shape[axis])
    return g.op("Gather", x, _narrowed(g, chosen), axis=axis)


def _reduction(g: Graph) -> str | None:
    return g.maybe(g.word("none" + " add mul" * (g.opset >= 16) + " max min" * (g.opset >= 18)))


@recipe(5)
def by_element(g: Graph) -> Value:
    op = g.pick(["GatherElements", "ScatterElements"] if g.opset >= 11 else ["Scatter"])
    x = g.tensor(op, 1)
    axis, reduction = g.axis(x.rank), _reduction(g)
    shape = [g.between(min(size, 1), size) if g.chance(0.3) else size for size in x.shape]
    if op == "GatherElements" or reduction not in (None, "none"):
        shape[axis] = g.size()
        chosen = indices(g, shape, x.shape[axis])
    else:
        chosen = g.numbers.random(shape).argsort(axis)
    updates = None if op == "GatherElements" else g.operand(x.dtype, shape)
    return g.op(op, x, _narrowed(g, chosen), updates, axis=axis, reduction=reduction)


@recipe(4)
def by_coordinates(g: Graph) -> Value:
    op = g.word("GatherND ScatterND")
    x, reduction = g.tensor(op, 1), _reduction(g)
    batch = g.between(0, x.rank - 1) if op == "GatherND" and g.opset >= 12 else 0
    extents = x.shape[batch : batch + g.between(1, x.rank - batch)]
    chosen = indices(g, [*x.shape[:batch], *g.sizes(g.between(0, 2)), len(extents)], extents)
    if op == "ScatterND" and reduction in (None, "none"):
        chosen = np.unique(chosen.reshape(-1, len(extents)) % np.maximum(extents, 1), axis=0)
    points = g.constant(chosen) if g.chance() else g.input(chosen, is_static=g.chance(0.8))
    if op == "GatherND":
        return g.op(op, x, points, batch_dims=batch)
    updates = g.operand(x.dtype, [*chosen.shape[:-1], *x.shape[len(extents) :]])
    return g.op(op, x, points, updates, reduction=reduction)


@recipe(7)
def search(g: Graph) -> list[Value]:
    op = g.word("TopK TopK Unique NonZero Compress")
    x = g.tensor(op, 1)
    axis = g.axis(x.rank)
    if op == "TopK":
        k = g.between(0, x.shape[axis])
        return g.ops(op, 2, x, axis=axis, k=k, K=[k], largest=g.flag())
    if op == "NonZero":
        return g.ops(op, 1, x)
    if op == "Unique":
        return g.ops(op, g.between(1, 4), x, axis=g.maybe(axis), sorted=g.flag())
    is_flat = g.chance(0.3)
    length = x.data.size if is_flat else x.shape[axis]
    mask = g.weight(bool, [length if g.chance(0.7) else g.between(0, length)])
    return g.ops(op, 1, x, mask, axis=None if is_flat else axis)


@recipe(2)
def one_hot(g: Graph) -> Value:
    dtype, shape = g.word("int64 int64 float32 int32"), g.sizes(g.between(1, 3))
    chosen = g.numbers.integers(-7 if g.opset >= 11 else 0, 8, shape).astype(dtype)
    depth = g.setting(g.pick([g.between(1, 6), [g.between(1, 6)]]), g.pick([dtype, "int64"]))
    values = g.setting(g.elements(g.word("float32 int64 int32"), [2]))
    return g.op("OneHot", g.given(chosen), depth, values, axis=g.maybe(g.axis(len(shape) + 1)))


@recipe(2)
def by_sample(g: Graph) -> Value:
    op = g.word("ReverseSequence TensorScatter")
    x = g.tensor(op, 2)
    if op == "ReverseSequence":
        time = g.between(0, 1)
        lengths = g.numbers.integers(0, x.shape[time] + 1, x.shape[1 - time])
        return g.op(op, x, g.given(lengths), time_axis=time, batch_axis=1 - time)
    axis, shape, mode = g.between(1, x.rank - 1), x.shape, g.word("linear circular")
    shape[axis] = g.between(0, shape[axis])
    room = x.shape[axis] - shape[axis] if mode == "linear" else 20
    starts = g.given(g.numbers.integers(0, room + 1, shape[0])) if g.chance(0.8) else None
    return g.op(op, x, g.operand(x.dtype, shape), starts, axis=axis, mode=mode)
