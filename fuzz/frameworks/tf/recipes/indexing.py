"""Slices, updates, and indices from data."""

import numpy as np
from program import ANY, NUMBERS, RUNS, Maker, Shape, Value

RANKED = range(1, 5)
BOUNDS = [0, 1, 2, 3, -1, -2, -3, 9, -9, 100, -100, 2**31 - 1, -(2**31)]


def _bound(m: Maker) -> str:
    if m.chance(0.2):
        return str(m.given([m.choice(BOUNDS) for _ in range(RUNS)]))
    return str(m.choice(["", "", "", "", *BOUNDS[:7], m.choice(BOUNDS)]))


def _subscript(m: Maker, x: Value) -> str:
    def entry() -> str:
        step = m.choice(["", "", "", "2", "3", "-1", "-1", "-2", "100"])
        return m.choice(["0", "-1"]) if m.chance(0.2) else f"{_bound(m)}:{_bound(m)}:{step}"

    entries = [entry() for _ in range(m.randint(1, x.rank))]
    for extra in ("...", "None"):
        if m.chance(0.25):
            entries.insert(m.randint(0, len(entries)), extra)
    return ", ".join(entries)


def _below(m: Maker, size: int, shape: Shape) -> np.ndarray:
    return m.numbers.integers(0, max(size, 1), shape)


def strided_slice(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    m.add(f"{x}[{_subscript(m, x)}]")


def slice_by_sizes(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    starts = m.each(x, lambda shape: [m.randint(0, n // 2) for n in shape])
    sizes = m.each(x, lambda shape: [m.choice([-1, n // 2]) for n in shape])
    m.add(f"tf.slice({x}, {starts}, {sizes})")


def update_slice(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    count = m.randint(1, x.rank)
    begin, end = (m.each(x, lambda _: m.choices(BOUNDS[:9], k=count)) for _ in range(2))
    masks = ", ".join(f"{side}_mask={m.randrange(1 << count)}" for side in ("begin", "end"))
    where = f"begin={begin}, end={end}, strides={m.choices([1, 1, 2, -1, -2], k=count)}, {masks}"
    value = m.choice([f"raw.StridedSlice(input={m.like(x)}, {where})", m.like(x, lambda _: [])])
    m.add(f"raw.TensorStridedSliceUpdate(input={x}, value={value}, {where})")


def gather(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    axis, dims = m.axis(x.rank), m.choice([(), (3,), (2, 2)])
    batch = m.choice([0, m.randint(0, axis % x.rank)])
    dtype = m.choice(["int32", "int64"])
    indices = m.each(x, lambda shape: _below(m, shape[axis], shape[:batch] + dims), dtype)
    m.add(f"tf.gather({x}, {indices}, axis={axis}, batch_dims={batch})")


def _points(m: Maker, x: Value, depth: int, repeats: bool) -> Value:
    def draw(shape: Shape) -> np.ndarray:
        count = m.randint(0, 6) * all(shape[:depth])
        points = np.stack([_below(m, size, (count,)) for size in shape[:depth]], -1)
        return points if repeats else np.unique(points, axis=0)

    return m.each(x, draw)


def gather_nd(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    m.add(f"tf.gather_nd({x}, {_points(m, x, m.randint(1, x.rank), True)})")


def scatter(m: Maker) -> None:
    x, how = m.pick(NUMBERS, RANKED, exact=False), m.choice(["update", "add", "sub", "max", "min"])
    depth = m.randint(1, x.rank)
    points = _points(m, x, depth, how != "update")
    shapes = [(n, *shape[depth:]) for n, shape in zip(points.sizes(0), x.shapes, strict=True)]
    operands = f"{points}, {m.new(x.dtype, shapes)}"
    ways = [f"tensor_scatter_nd_{how}({x}, {operands})", f"scatter_nd({operands}, tf.shape({x}))"]
    m.add("tf." + ways[m.chance(0.2)])


def mask(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    axis = m.randrange(x.rank)
    kept = m.new("bool", [(size,) for size in x.sizes(axis)])
    m.add(f"tf.boolean_mask({x}, {kept}, axis={axis})")


def where(m: Maker) -> None:
    m.add(f"tf.where({m.pick(ANY, RANKED, exact=True)})")


def one_hot(m: Maker) -> None:
    x = m.pick(["int32", "int64", "uint8"], range(3), exact=True)
    depth = m.given([m.randint(0, 6)] * RUNS)
    m.add(f"tf.one_hot({x}, {depth}, 2.5, -1.0, {m.randint(-1, x.rank)})")


def repeat(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    axis = m.axis(x.rank)
    counts = m.choice([2, m.each(x, lambda shape: _below(m, 3, (shape[axis],)))])
    m.add(f"tf.repeat({x}, {counts}, {axis})")


def order(m: Maker) -> None:
    x = m.pick(NUMBERS, RANKED, exact=True)
    k = m.each(x, lambda shape: m.randint(0, shape[-1]))
    axis, direction = m.axis(x.rank), m.choice(["ASCENDING", "DESCENDING"])
    ways = [f"math.top_k({x}, {k})", f"sort({x}, {axis}, {direction!r})"]
    m.add("tf." + m.choice([*ways, f"argsort({x}, {axis}, {direction!r}, stable=True)"]))


def unique(m: Maker) -> None:
    m.add(f"tf.unique_with_counts(tf.reshape({m.pick(NUMBERS, exact=True)}, [-1]))")


def search(m: Maker) -> None:
    x = m.pick(NUMBERS, RANKED, exact=True)
    side = m.choice(["left", "right"])
    ways = [f"tf.searchsorted(tf.sort({m.like(x)}), {x}, {side!r})"]
    m.add(m.choice([*ways, f"raw.Bucketize(input={x}, boundaries=[-1, 0.1, 0.5, 3])"]))


def partition(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    ids = m.each(x, lambda shape: _below(m, 3, shape[:1]))
    parts = f"tf.dynamic_partition({x}, {ids}, 3)"
    places = f"tf.dynamic_partition(tf.range(tf.size({ids}))[::-1], {ids}, 3)"
    m.add(m.choice([parts, f"tf.dynamic_stitch({places}, {parts})"]))


RECIPES = [
    *[strided_slice] * 4,
    *(slice_by_sizes, update_slice, update_slice, gather, gather, gather_nd, scatter, scatter),
    *(mask, where, one_hot, repeat, order, unique, search, partition),
]
