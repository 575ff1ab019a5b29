"""Reductions, running totals and products of matrices."""

import numpy as np
from program import FLOATS, INTEGERS, NUMBERS, RUNS, Maker

RANKED = range(1, 5)
# TensorFlow sums narrower floats in their own dtype, in an order of its own.
WIDE_FLOATS = [dtype for dtype in FLOATS if not dtype.endswith("16")]
SUMMED = WIDE_FLOATS * 2 + INTEGERS


def _axes(m: Maker, rank: int) -> str:
    axes = [axis - rank * m.flag() for axis in m.sample(range(rank), m.randint(0, rank))]
    return f"{m.choice([None, axes, axes, m.given([axes] * RUNS)])}, keepdims={m.flag()}"


def total(m: Maker) -> None:
    x, name = m.pick(SUMMED, exact=False), m.choice(["sum", "sum", "mean"])
    m.add(f"tf.reduce_{name}({x}, {_axes(m, x.rank)})", rounds=name == "mean")


def product(m: Maker) -> None:
    x = m.pick(INTEGERS, exact=True)
    m.add(f"tf.reduce_prod({x}, {_axes(m, x.rank)})")


def extreme(m: Maker) -> None:
    x = m.pick([*NUMBERS, "bool"], exact=False)
    name = m.choice(["any", "all"] if x.dtype == "bool" else ["max", "min"])
    m.add(f"tf.reduce_{name}({x}, {_axes(m, x.rank)})")


def statistic(m: Maker) -> None:
    x = m.pick(WIDE_FLOATS, exact=True)
    name = m.choice(["logsumexp", "variance", "euclidean_norm"])
    m.add(f"tf.math.reduce_{name}({x}, {_axes(m, x.rank)})", rounds=True)


def extreme_position(m: Maker) -> None:
    x = m.pick([*NUMBERS, "bool"], RANKED, exact=True)
    dtype = m.choice(["int32", "int64"])
    m.add(f"tf.arg{m.choice(['max', 'min'])}({x}, {m.axis(x.rank)}, {dtype!r})")


def running_total(m: Maker) -> None:
    x = m.pick(SUMMED, RANKED, exact=True)
    name = "cumprod" if x.dtype in INTEGERS and m.flag() else "cumsum"
    m.add(f"tf.math.{name}({x}, {m.axis(x.rank)}, {m.flag()}, {m.flag()})")


def softmax(m: Maker) -> None:
    x = m.pick(WIDE_FLOATS, RANKED, exact=True)
    m.add(f"tf.nn.{m.choice(['', 'log_'])}softmax({x}, {m.axis(x.rank)})", rounds=True)


def segments(m: Maker) -> None:
    x, name = m.pick(SUMMED, RANKED, exact=True), m.choice(["sum", "max", "min", "mean"])
    if m.flag():
        ids = m.each(x, lambda shape: np.sort(m.numbers.integers(0, 5, shape[0])))
        m.add(f"tf.math.segment_{name}({x}, {ids})", rounds=name == "mean")
    else:
        rank = m.randint(1, x.rank)
        ids = m.each(x, lambda shape: m.numbers.integers(-1, 4, shape[:rank]))
        m.add(f"tf.math.unsorted_segment_{name}({x}, {ids}, 5)", rounds=name == "mean")


def bincount(m: Maker) -> None:
    x = m.pick(["int32"], range(1, 3), exact=True)
    weights = m.choice([None, m.new("float32", x.shapes)])
    options = f"{m.choice([None, 4])}, {m.choice([None, 6])}, axis={m.choice([None, -1])}"
    m.add(f"tf.math.bincount({x} % 9, {weights}, {options})")


def matmul(m: Maker) -> None:
    x = m.pick([*WIDE_FLOATS, "int32", "int64"], range(2, 5), exact=True)
    flips, columns, start = (m.flag(), m.flag()), m.choice([1, 3, 17, 70]), m.randint(0, 2)
    step = -1 if flips[1] else 1
    y = m.like(x, lambda dims: [*dims[:-2][start:], *[dims[-1 - flips[0]], columns][::step]])
    m.add(f"tf.matmul({x}, {y}, {flips[0]}, {flips[1]})")


def contraction(m: Maker) -> None:
    x = m.pick(WIDE_FLOATS, range(2, 5), exact=True)
    y = m.like(x, lambda shape: [shape[-1], 3])
    equation = m.choice(["...i,ij->...j", "...ki,ij->j...", "...ki,ij->...ijk"])
    ways = [f"einsum({equation!r}, {x}, {y})", f"tensordot({x}, {y}, [[-1], [0]])"]
    m.add("tf." + m.choice(ways))


RECIPES = [
    *(total, total, product, extreme, statistic, extreme_position, running_total, softmax),
    *(segments, segments, bincount, matmul, matmul, contraction),
]
