"""Shapes, and moving elements about."""

from program import ANY, NUMBERS, RUNS, Maker

RANKED = range(1, 5)


def reshape(m: Maker) -> None:
    x = m.pick(ANY, exact=False)
    sizes = [
        "[-1]",
        "[1, -1]",
        "[-1, 2]",
        f"[tf.shape({x})[0], -1]",
        f"tf.reverse(tf.shape({x}), [0])",
    ]
    sizes.append(f"tf.concat([tf.shape({x})[:-2], [tf.reduce_prod(tf.shape({x})[-2:])]], 0)")
    m.add(f"tf.reshape({x}, {m.choice(sizes)})")


def expand_dims(m: Maker) -> None:
    x = m.pick(ANY, range(4), exact=False)
    m.add(f"tf.expand_dims({x}, {m.axis(x.rank + 1)})")


def squeeze(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    squeezed = f"tf.squeeze({x})"
    uses = [squeezed, f"tf.reshape(tf.reverse({squeezed}, []), [-1])", f"tf.rank({squeezed})"]
    m.add(m.choice([*uses, f"tf.squeeze({x}, {m.axis(x.rank)})"]))


def transpose(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    m.add(f"tf.transpose({x}, {m.choice([None, m.sample(range(x.rank), x.rank)])})")


def join(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    axis = m.axis(x.rank)
    at = axis % x.rank
    other = m.like(x, lambda shape: [*shape[:at], m.randint(0, 3), *shape[at + 1 :]])
    m.add(f"tf.concat([{x}, {other}, {x}], {axis})")


def stack(m: Maker) -> None:
    x = m.pick(ANY, range(4), exact=False)
    m.add(f"tf.stack([{x}, {m.like(x)}], {m.axis(x.rank + 1)})")


def split(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    axis = m.axis(x.rank)
    sizes = m.each(x, lambda shape: [m.randint(0, shape[axis]), -1])
    count = min(x.shapes[0][axis], 5)
    ways = [f"split({x}, 2, {axis})", f"split({x}, {sizes}, {axis}, 2)"]
    m.add("tf." + m.choice([*ways, f"unstack({x}, {count}, {axis})"]))


def tile(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    m.add(f"tf.tile({x}, {m.each(x, lambda shape: [m.choice([0, 1, 1, 1, 2, 3]) for _ in shape])})")


def broadcast(m: Maker) -> None:
    x = m.pick(ANY, range(4), exact=False)
    m.add(f"tf.broadcast_to({m.beside(x)}, tf.concat([[2], tf.shape({x})], 0))")


def pad(m: Maker) -> None:
    x, mode = m.pick(ANY, RANKED, exact=False), m.choice(["CONSTANT", "REFLECT", "SYMMETRIC"])
    pads = m.each(x, lambda shape: [[m.randint(0, min(n, 2)) for _ in range(2)] for n in shape])
    value = m.like(x, lambda _: []) if mode == "CONSTANT" else 0
    m.add(f"tf.pad({x}, {pads}, {mode!r}, {value})")


def reverse(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    axes = [axis - x.rank * m.flag() for axis in range(x.rank) if m.flag()]
    m.add(f"tf.reverse({x}, {axes})")


def reverse_sequence(m: Maker) -> None:
    x = m.pick(ANY, range(2, 5), exact=False)
    time, batch = m.sample(range(x.rank), 2)
    lengths = m.each(x, lambda shape: m.numbers.integers(0, shape[time] + 1, shape[batch]))
    m.add(f"tf.reverse_sequence({x}, {lengths}, {time}, {batch})")


def roll(m: Maker) -> None:
    x = m.pick(ANY, RANKED, exact=False)
    shifts = m.each(x, lambda _: [m.choice([1, -1, 5, -70, 10**6]) for _ in range(2)])
    m.add(f"tf.roll({x}, {shifts}, {[m.axis(x.rank), m.axis(x.rank)]})")


def from_shape(m: Maker) -> None:
    x = m.pick(NUMBERS, RANKED, exact=False)
    size = f"tf.shape({x})[{m.axis(x.rank)}]"
    ways = [
        f"tf.range({size}, {m.randint(-9, 0)}, {-m.randint(1, 3)})",
        f"tf.range(0.0, tf.cast({size}, tf.float32) * 0.1, {m.choice([0.1, 0.3, 0.7])})",
        f"tf.cast(tf.cast({size}, tf.float32) * {m.choice([0.1, 0.7, 1.1])} + 0.5, tf.int32)",
        f"tf.cast(tf.linspace(0.0, 29.0, {size} + 2), tf.int32)",
        f"tf.fill([{size} % 5, 2], tf.cast({size}, {x}.dtype))",
        f"tf.eye({size} % 7, 3, dtype={x}.dtype)",
        f"tf.sequence_mask(tf.shape({x}) % 9)",
        f"tf.cast({size} * 37, tf.int8) // 3",
        f"({size} - 5) // 2 + ({size} - 5) % -3",
        f"tf.ones_like({x}) * tf.cast(tf.size({x}) % 11, {x}.dtype)",
    ]
    m.add(m.choice(ways))


def band(m: Maker) -> None:
    x = m.pick(ANY, range(2, 5), exact=False)
    low, high = (m.given([m.randint(-1, 2)] * RUNS) for _ in range(2))
    m.add(f"tf.linalg.band_part({x}, {low}, {high})")


def diagonals(m: Maker) -> None:
    x = m.pick(NUMBERS, range(2, 4), exact=False)
    lowest = m.randint(-2, 1)
    k = m.choice([lowest, (lowest, lowest + m.randint(0, 2))])
    options = f"k={k}, align={m.choice(['RIGHT_LEFT', 'LEFT_RIGHT', 'RIGHT_RIGHT'])!r}"
    part = f"tf.linalg.diag_part({x}, padding_value=3, {options})"
    spread = f"tf.linalg.diag({part}, padding_value=1, {options})"
    m.add(m.choice([part, spread, f"tf.linalg.set_diag({m.like(x)}, {part}, {options})"]))


RECIPES = [
    *(reshape, reshape, expand_dims, squeeze, transpose, transpose, join, stack, split, tile),
    *(broadcast, pad, reverse, reverse_sequence, roll, from_shape, from_shape, band, diagonals),
]
