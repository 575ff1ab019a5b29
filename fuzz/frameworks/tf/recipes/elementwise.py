"""Functions of single elements, in mixed dtypes and with scalars out of range."""

from program import ANY, FLOATS, INTEGERS, NUMBERS, Maker

SMOOTH = ["tanh", "sigmoid", "softplus", "softsign", "atan", "erf", "erfc", "asinh"]
# They magnify their operand's rounding.
STEEP = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "sin",
    "cos",
    "sinh",
    "cosh",
    "asin",
    "acos",
    "atanh",
    "acosh",
]
STEPPED = [
    "floor",
    "ceil",
    "round",
    "rint",
    "sign",
    "abs",
    "negative",
    "square",
    "is_nan",
    "is_finite",
]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
DIVISIONS = [
    "FloorDiv",
    "FloorMod",
    "TruncateDiv",
    "TruncateMod",
    "Div",
    "DivNoNan",
    "Xdivy",
    "Xlogy",
    "Xlog1py",
]


def function(m: Maker) -> None:
    name = m.choice(SMOOTH + STEEP)
    m.add(f"tf.math.{name}({m.pick(FLOATS, exact=name in STEEP)})", rounds=True)


def activation(m: Maker) -> None:
    name = m.choice(["relu", "relu6", "elu", "selu", "leaky_relu", "gelu", "silu"])
    m.add(f"tf.nn.{name}({m.pick(FLOATS, exact=False)})", rounds=not name.startswith("relu"))


def stepped(m: Maker) -> None:
    m.add(f"tf.math.{m.choice(STEPPED)}({m.pick(NUMBERS, exact=True)})")


def arithmetic(m: Maker) -> None:
    x = m.pick(NUMBERS, exact=False)
    name = m.choice(["add", "subtract", "multiply", "maximum", "minimum", "squared_difference"])
    m.add("tf.math.{}({}, {})".format(name, *m.sample([x, m.beside(x)], 2)))


def with_a_scalar(m: Maker) -> None:
    x = m.pick(NUMBERS, exact=True)
    scalars = [0.1, -2.5, 1e-8, 7e4, 1e39] if x.dtype in FLOATS else [3, -1, 255, 300, 2**31]
    name = m.choice(["add", "subtract", "multiply", *COMPARISONS])
    m.add(f"tf.{name}({x}, {m.choice([0, 1, 2, *scalars])})")


def division(m: Maker) -> None:
    x, name = m.pick(NUMBERS, exact=True), m.choice(DIVISIONS)
    divisor = m.beside(x, bounds=m.choice([(1, 9), (-9, -2), (-2, 2)]))
    m.add(f"raw.{name}(x={x}, y={divisor})", rounds=True)


def power(m: Maker) -> None:
    x = m.pick(NUMBERS, exact=True)
    exponent = m.choice([0, 2, 3, 0.5, -1, m.beside(x, bounds=(0, 8))])
    m.add(f"tf.pow({x}, {exponent})", rounds=True)


def comparison(m: Maker) -> None:
    x = m.pick(ANY, exact=True)
    m.add(f"tf.{m.choice(COMPARISONS)}({x}, {m.beside(x)})")


def equality_of_any_shapes(m: Maker) -> None:
    x = m.pick(ANY, range(1, 3), exact=True)
    y = m.like(x, lambda shape: [shape[-1] + m.choice([0, 0, 2])])
    m.add(f"raw.{m.choice(['', 'Not'])}Equal(x={x}, y={y}, incompatible_shape_error=False)")


def logic(m: Maker) -> None:
    x = m.pick(["bool", *INTEGERS], exact=True)
    m.add(f"~{x} {m.choice('&|^')} {m.beside(x)}")


def shift(m: Maker) -> None:
    x = m.pick(INTEGERS, exact=True)
    m.add(f"tf.bitwise.{m.choice(['left', 'right'])}_shift({x}, {m.beside(x, bounds=(-3, 70))})")


def cast(m: Maker) -> None:
    x, dtype = m.pick(ANY, exact=True), m.choice(ANY)
    # C++ does not say what becomes of a float that the integer cannot hold.
    saturates = dtype in INTEGERS and x.dtype != "bool" and (x.dtype in FLOATS or m.chance(0.2))
    m.add(f"tf.{'saturate_cast' if saturates else 'cast'}({x}, {dtype!r})")


def bitcast(m: Maker) -> None:
    m.add(f"tf.bitcast({m.pick(INTEGERS, exact=True)}, {m.choice(INTEGERS)!r})")


def select(m: Maker) -> None:
    x = m.pick(ANY, exact=False)
    if m.chance(0.7):
        m.add(f"tf.where({m.beside(x, 'bool')}, {x}, {m.beside(x)})")
    else:
        rank = m.choice([0, 1, x.rank])
        mask = m.new("bool", [shape[:rank] for shape in x.shapes])
        m.add(f"raw.Select(condition={mask}, x={x}, y={m.like(x)})")


def clip(m: Maker) -> None:
    x = m.pick(NUMBERS, exact=False)
    low, high = (m.like(x, lambda _: []) for _ in range(2))
    m.add(f"tf.clip_by_value({x}, {low}, {high})")


def fake_quantize(m: Maker) -> None:
    x, bounds = m.pick(["float32"], exact=True), m.choice([(-1, 2), (-6, 6), (0.5, 3), (-0.3, 0.9)])
    options = f"{bounds[0]}, {bounds[1]}, {m.randint(2, 8)}, {m.flag()}"
    m.add(f"tf.quantization.fake_quant_with_min_max_args({x}, {options})", rounds=True)


def stateless_noise(m: Maker) -> None:
    x, seed = m.pick(FLOATS, exact=False), m.given([[m.randint(-9, 9), 7]] * 3)
    name = m.choice(["uniform", "normal"])
    m.add(f"{x} + tf.random.stateless_{name}(tf.shape({x}), {seed}, dtype={x}.dtype)", rounds=True)


RECIPES = [
    *(function, activation, stepped, arithmetic, arithmetic, with_a_scalar, with_a_scalar),
    *(division, division, power, comparison, equality_of_any_shapes, logic, shift, cast, cast),
    *(bitcast, select, clip, fake_quantize, stateless_noise),
]
