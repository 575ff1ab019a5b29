"""Operators that move elements, and the arithmetic on shapes that exporters write."""

import math

import numpy as np
from graph import Graph, Unfit
from steps import Value

from .elementwise import code_of
from .table import recipe

INT64_MAX = 2**63 - 1


def _computed_size(g: Graph, x: Value, size: int) -> Value:
    """A vector that holds `size`, made from the shape of `x` if that can be done."""
    axes = [axis for axis, dim in enumerate(x.shape) if dim == size] or range(x.rank)
    if size < 0 or not axes or g.chance(0.2):
        return g.constant(np.array([size]))
    axis = g.pick(axes)
    dim, shape = x.shape[axis], g.op("Shape", x)
    if g.chance():
        found = g.op("Unsqueeze", g.op("Gather", shape, g.constant(np.array(axis))), axes=[0])
    else:
        # Bounds from data would leave the list's length, and so a rank, unknown.
        start, end = ([n] if g.opset < 10 else g.constant(np.array([n])) for n in [axis, axis + 1])
        found = g.op("Slice", shape, starts=start, ends=end)
    if dim == size:
        return found
    if dim and size % dim == 0:
        return g.op("Mul", found, g.constant(np.array(size // dim)))
    if size and dim // max(dim // size, 1) == size:
        return g.op("Div", found, g.constant(np.array([dim // size])))
    return g.op("Sub", found, g.constant(np.array(dim - size)))


def sizes_for(g: Graph, x: Value, sizes: list[int]) -> Value:
    """A list of sizes: given, or computed from the shape of `x`."""
    if not sizes or g.chance(0.6):
        return g.setting(sizes, np.int64)
    return g.op("Concat", *(_computed_size(g, x, size) for size in sizes), axis=0)


@recipe(9, is_smooth=True)
def reshape(g: Graph) -> Value:
    x = g.tensor("Reshape", most=5)
    sizes = x.shape
    for _ in range(g.between(1, 2)):
        axis = g.between(0, len(sizes))
        pair = math.prod(sizes[axis : axis + 2])
        factor = g.pick([n for n in range(1, 18) if pair % n == 0])
        sizes[axis : axis + 2] = g.pick([[pair], [factor, pair // factor], [pair, 1]])
    allows_zero = 1 if g.opset >= 14 and g.chance(0.3) else None
    if x.data.size and g.chance():
        sizes[g.between(0, len(sizes) - 1)] = -1
    for axis, dim in enumerate(x.shape[: len(sizes)]):
        if sizes[axis] == dim and not allows_zero and g.chance(0.3):
            sizes[axis] = 0
    return g.op("Reshape", x, sizes_for(g, x, sizes), allowzero=allows_zero)


@recipe(7, is_smooth=True)
def change_rank(g: Graph) -> Value:
    op = g.word("Flatten Squeeze Unsqueeze")
    x = g.tensor(op)
    if op == "Flatten":
        return g.op(op, x, axis=g.between(-x.rank if g.opset >= 11 else 0, x.rank))
    if op == "Unsqueeze":
        count = g.between(1, 2)
        return g.op(op, x, axes=g.axes(x.rank + count, least=count)[:count])
    axes = [axis for axis in g.axes(x.rank, least=x.rank) if x.shape[axis] == 1]
    return g.op(op, x, axes=axes[: g.between(1, len(axes))] if g.chance(0.9) else None)


@recipe(6, is_smooth=True)
def transpose(g: Graph) -> Value:
    x = g.tensor("Transpose", 1, 5)
    order = g.random.sample(range(x.rank), x.rank)
    return g.op("Transpose", x, perm=order if g.chance(0.9) else None)


@recipe(8, is_smooth=True)
def slices(g: Graph) -> Value:
    x = g.tensor("Slice", 1, 5)
    is_leading = g.chance(0.2)
    axes = list(range(g.between(1, x.rank))) if is_leading else g.axes(x.rank)
    has_steps = g.opset >= 10 and g.chance(0.7)
    steps = [g.pick([1, 1, 2, 3, -1, -2, 100]) if has_steps else 1 for _ in axes]
    starts, ends = [], []
    for axis, step in zip(axes, steps, strict=True):
        dim = x.shape[axis]
        near = g.pick([0, 0, 1, -dim, -dim - 2, g.between(-dim, dim), -INT64_MAX - 1])
        far = g.pick([INT64_MAX, 2**31 - 1, dim, -1, dim + 2, g.between(-dim, dim)])
        starts.append(near if step > 0 else far)
        ends.append(far if step > 0 else near)
    is_computed = g.opset >= 10 and max(ends) < 100
    return g.op(
        "Slice",
        x,
        starts=starts,
        ends=sizes_for(g, x, ends) if is_computed else ends,
        axes=None if is_leading else axes,
        steps=steps if has_steps else None,
    )


@recipe(5, is_smooth=True)
def concat(g: Graph) -> Value:
    x = g.tensor("Concat", 1)
    axis, shape, pieces = g.axis(x.rank), x.shape, [x]
    for _ in range(g.between(0, 3)):
        shape[axis] = g.size() if g.chance() else shape[axis]
        pieces.insert(g.between(0, len(pieces)), g.operand(x.dtype, shape))
    return g.op("Concat", *pieces, axis=axis)


def parts(g: Graph, total: int, count: int) -> list[int]:
    cuts = sorted(g.between(0, total) for _ in range(count - 1))
    return np.diff([0, *cuts, total]).tolist()


@recipe(4, is_smooth=True)
def split(g: Graph) -> list[Value]:
    x = g.tensor("Split", 1)
    axis, count = g.axis(x.rank), g.between(1, 4)
    if g.chance():
        return g.ops("Split", count, x, axis=axis, split=parts(g, x.shape[axis], count))
    return g.ops("Split", count, x, axis=axis, num_outputs=count)


@recipe(6)
def pad(g: Graph) -> Value:
    x = g.tensor("Pad", 1)
    axes = g.maybe(g.axes(x.rank)) if g.opset >= 18 else None
    pads = [g.pick([0, 0, 0, 1, 1, 2, 5, -1]) for _ in range(2 * len(axes or x.shape))]
    mode = g.maybe(g.word("constant reflect edge" + " wrap" * (g.opset >= 19)))
    fill = g.weight(x.dtype, []) if g.opset >= 11 and g.chance() else None
    return g.op("Pad", x, pads=pads, mode=mode, axes=axes, value=g.maybe(1.5), constant_value=fill)


@recipe(5, is_smooth=True)
def repeat(g: Graph) -> Value:
    x = g.tensor("Tile")
    if g.chance(0.4):
        return g.op("Tile", x, repeats=[min(g.size(), 3) for _ in x.shape])
    sizes = [g.size() if n == 1 else g.pick([n, n, 1]) for n in [1, *x.shape]]
    return g.op("Expand", x, sizes_for(g, x, sizes[g.between(0, len(sizes)) :]))


@recipe(4)
def rearrange(g: Graph) -> Value:
    op, block = g.word("Trilu CenterCropPad DepthToSpace SpaceToDepth"), g.between(1, 3)
    if op == "Trilu":
        return g.op(op, g.tensor(op, 2), upper=g.flag(), k=g.maybe(g.between(-5, 5)))
    if op == "CenterCropPad":
        x = g.tensor(op, 1)
        axes = g.maybe(g.axes(x.rank))
        return g.op(op, x, shape=g.sizes(len(axes or x.shape)), axes=axes)
    repeats = [1, block * block, 1, 1] if op == "DepthToSpace" else [1, 1, block, block]
    x = g.op("Tile", g.tensor(op, 4, 4), repeats=repeats)
    x = g.op("Add", x, g.weight(x.dtype, x.shape))
    return g.op(op, x, blocksize=block, mode=g.maybe(g.word("DCR CRD")))


@recipe(5)
def shape_arithmetic(g: Graph) -> Value:
    """Small integer tensors are folded into symbolic expressions, by a path of their own."""
    x, ends = g.tensor("Shape", 1), {name: g.maybe(g.between(-5, 5)) for name in ["start", "end"]}
    y = g.op("Shape", x, **ends) if g.chance(0.8) else g.op("Size", x)
    for _ in range(g.between(0, 4)):
        op = g.word("Add Sub Mul Div Mod Min Max Neg Abs Sign Cast ReduceProd Where Pow")
        other = np.array(g.pick([-7, -2, -1, 1, 2, 3, 5, 100])).astype(y.dtype)
        if op == "Cast":
            y = g.op(op, y, to=code_of(g.word("int32 int32 int8 uint8 float32 int64")))
        elif op == "Where":
            y = g.op(op, g.op(g.word("Less Equal"), y, g.setting(other)), g.setting(other), y)
        elif op in ("Neg", "Abs", "Sign", "ReduceProd"):
            y = g.op(op, y)
        else:
            y = g.op(op, y, g.setting(other), fmod=g.flag())
    return y


@recipe(5)
def made(g: Graph) -> Value:
    op = g.word("ConstantOfShape ConstantOfShape EyeLike Range Range")
    x = g.tensor("Identity", 2 if op == "EyeLike" else 0, 2 if op == "EyeLike" else 4)
    if op == "EyeLike":
        to = g.maybe(code_of(g.word("float32 int32 int64 float64")))
        return g.op(op, x, k=g.maybe(g.between(-3, 3)), dtype=to)
    if op == "ConstantOfShape":
        return g.op(op, sizes_for(g, x, x.shape), value=g.maybe(g.elements(x.dtype, [1])))
    dtype = np.dtype(g.dtype(g.dtypes(op)))
    scale = g.pick([1, 0.5, 0.3]) if dtype.kind == "f" else 1
    numbers = [g.between(-9, 9), g.between(-9, 20), g.pick([1, 1, 2, 3, -1, -2])]
    start, limit, delta = (g.setting(number * scale, dtype) for number in numbers)
    if dtype == np.int64 and g.chance():
        if x.rank == 0:
            raise Unfit("it has no dim")
        limit = g.op("Gather", g.op("Shape", x), g.constant(np.array(g.axis(x.rank))))
    return g.op(op, start, limit, delta)
