"""A short program: lines of Python on `tf`, each run eagerly on every set of inputs as it is added."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

Shape = tuple[int, ...]

FLOATS = ["float32"] * 6 + ["float64", "float16", "bfloat16"]
INTEGERS = ["int32"] * 4 + ["int64"] * 3 + ["int8", "int16", "uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS + FLOATS + INTEGERS
ANY = [*NUMBERS, "bool", "bool"]

# How many sets of inputs a program runs on.
RUNS = 3
# The builder folds computations of up to 2,048 terms, so a large tensor has more.
LARGE = 2100
MAX_ELEMENTS = 200_000


@dataclass(eq=False)
class Value:
    """A tensor in each run. An exact one has floats that no order of computing would round."""

    name: str
    data: list[np.ndarray]
    is_exact: bool = True

    def __str__(self) -> str:
        return self.name

    @property
    def dtype(self) -> str:
        return self.data[0].dtype.name

    @property
    def shapes(self) -> list[Shape]:
        return [data.shape for data in self.data]

    @property
    def rank(self) -> int:
        return self.data[0].ndim

    def sizes(self, axis: int) -> list[int]:
        return [shape[axis] for shape in self.shapes]


@dataclass(eq=False)
class Line:
    """An expression, and the value or the list of values that it gave."""

    text: str
    operands: list[Value]
    results: list[Value]


def run_line(line: Line, tensors: dict[str, Any]) -> list[Any]:
    """The line's results, eagerly or in a graph. The text is the generator's own."""
    return tf.nest.flatten(eval(line.text, {"tf": tf, "raw": tf.raw_ops, **tensors}))


@dataclass
class Program:
    """`inputs` has each input's declared shape."""

    seed: int
    inputs: dict[Value, list[int | None]] = field(default_factory=dict)
    constants: list[Value] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    def read(self) -> set[Value]:
        return {operand for line in self.lines for operand in line.operands}

    def outputs(self) -> list[Value]:
        """The results that nothing reads, so that the compiler is free to fuse the rest."""
        read = self.read()
        return [value for line in self.lines for value in line.results if value not in read]

    def up_to(self, count: int) -> "Program":
        """Its first lines, with the inputs and constants that they read."""
        read = Program(self.seed, lines=self.lines[:count]).read()
        inputs = {value: shape for value, shape in self.inputs.items() if value in read}
        constants = [value for value in self.constants if value in read]
        return Program(self.seed, inputs, constants, self.lines[:count])

    def __str__(self) -> str:
        rows = [
            f"# {x}: input {x.dtype}{shape}, fed {x.shapes}" for x, shape in self.inputs.items()
        ]
        rows += [f"# {x}: constant {x.dtype}{list(x.shapes[0])}" for x in self.constants]
        rows += [f"{', '.join(map(str, line.results))} = {line.text}" for line in self.lines]
        return "\n".join(rows) + "\n"


class Maker(random.Random):
    """Gives recipes their operands, and adds their lines to a program."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.program, self.numbers = Program(seed), np.random.default_rng(seed)
        self.is_large = self.chance(0.5)
        self.excluded: Counter[str] = Counter()
        self.values: list[Value] = []
        self.operands: list[Value] = []
        self.named = 0

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def flag(self) -> bool:
        return self.chance(0.5)

    def axis(self, rank: int) -> int:
        return self.randrange(-rank, rank)

    def name(self) -> str:
        self.named += 1
        return f"v{self.program.seed}_{self.named}"

    def pick(self, dtypes: Sequence[str], ranks: Sequence[int] = range(5), *, exact: bool) -> Value:
        """A value so far, most often the last, or a new one."""
        fitting = [
            value
            for value in self.values
            if value.dtype in dtypes
            and all(data.ndim in ranks for data in value.data)
            and (value.is_exact or not exact)
        ]
        if fitting and self.chance(0.9):
            self.operands.append(fitting[-1] if self.chance(0.7) else self.choice(fitting))
        else:
            self.values.append(self.new(self.choice(dtypes), self.shapes(self.choice(ranks))))
        return self.operands[-1]

    def shapes(self, rank: int) -> list[Shape]:
        """A shape for each run. Some dims vary, down to 1 or 0."""
        dims = [self.choice([1, 2, 2, 3, 4, 5, 7, 8]) for _ in range(rank)]
        while self.is_large and dims and np.prod(dims) < LARGE:
            axis = self.randrange(rank)
            dims[axis] = dims[axis] * 3 // 2 + 1
        varying = [self.chance(0.3) for _ in dims]

        def other(dim: int) -> int:
            return self.choice([0, 1, 1, 2, 3, dim, dim + 1, dim + 1, dim + 3, max(dim - 1, 1)])

        others = [
            tuple(other(dim) if varies else dim for dim, varies in zip(dims, varying, strict=True))
            for _ in range(RUNS - 1)
        ]
        return [tuple(dims), *others]

    def new(self, dtype: str, shapes: Sequence[Shape], bounds: Sequence[int] = ()) -> Value:
        """Random data: quarters, or integers that are sometimes extreme, unless `bounds` are given."""
        kind = tf.as_dtype(dtype)
        if not bounds and kind.is_integer and self.chance(0.15):
            info = np.iinfo(kind.as_numpy_dtype)
            choices = np.array([info.min, info.max, info.max - 1, 1, 2, 100], info.dtype)
            return self.given([self.numbers.choice(choices, shape) for shape in shapes], dtype)
        low, high = bounds or ((0, 1) if kind.is_bool else (0 if kind.is_unsigned else -9, 9))
        data = [self.numbers.integers(low, high + 1, shape) for shape in shapes]
        return self.given([x / 4 if kind.is_floating else x for x in data], dtype, alike=True)

    def given(self, data: Sequence[Any], dtype: str = "int32", alike: bool = False) -> Value:
        """An input with this data, or a constant. If `alike`, one run's data may serve for all."""
        arrays = [np.asarray(x).astype(tf.as_dtype(dtype).as_numpy_dtype) for x in data]
        first = arrays[0]
        is_fixed = all(x.shape == first.shape and (alike or (x == first).all()) for x in arrays)
        if is_fixed and self.chance(0.35 if alike else 0.7):
            value = Value(self.name(), [first] * RUNS)
            self.program.constants.append(value)
        else:
            value = Value(self.name(), arrays)
            self.program.inputs[value] = [
                None if len(set(sizes)) > 1 or (alike and self.chance(0.15)) else sizes[0]
                for sizes in zip(*value.shapes, strict=True)
            ]
        self.operands.append(value)
        return value

    def each(self, x: Value, make: Callable[[Shape], Any], dtype: str = "int32") -> Value:
        """An operand that is made anew from each shape of `x`."""
        made = {shape: make(shape) for shape in x.shapes}
        return self.given([made[shape] for shape in x.shapes], dtype)

    def like(self, x: Value, make: Callable[[Shape], Sequence[int]] = tuple) -> Value:
        """Random data of the dtype of `x`, in shapes that follow from its own."""
        return self.new(x.dtype, [tuple(make(shape)) for shape in x.shapes])

    def beside(self, x: Value, dtype: str | None = None, bounds: Sequence[int] = ()) -> Value:
        """An operand that broadcasts with `x`, in some runs perhaps by a dynamic dim of 1."""
        start = self.choice([0, 0, self.randint(0, x.rank)])
        shares = [self.choice([0, 0, 0, 0.5, 1]) for _ in range(x.rank)]
        shapes = [
            tuple(1 if self.chance(share) else n for n, share in zip(shape, shares, strict=True))
            for shape in x.shapes
        ]
        return self.new(dtype or x.dtype, [shape[start:] for shape in shapes], bounds)

    def add(self, text: str, rounds: bool = False) -> list[Value]:
        """Adds a line on the operands so far, unless TensorFlow refuses it in some run.

        `rounds` says that its floats may be inexact even where they look whole.
        """
        line = Line(text, [x for x in self.operands if f"{x} " in _spaced(text)], [])
        try:
            runs = [
                run_line(line, {x.name: tf.constant(x.data[run]) for x in line.operands})
                for run in range(RUNS)
            ]
        # Its errors share no base class.
        except Exception:  # noqa: BLE001
            self.excluded["a line that TensorFlow refuses"] += 1
            return []
        results = [[np.asarray(x.numpy()) for x in tensors] for tensors in zip(*runs, strict=True)]
        if any(x.size > MAX_ELEMENTS for data in results for x in data):
            return []
        is_exact = not rounds and all(operand.is_exact for operand in line.operands)
        for data in results:
            is_whole = data[0].dtype.name not in FLOATS or is_exact and all(map(_is_coarse, data))
            line.results.append(Value(self.name(), data, is_whole))
        self.program.lines.append(line)
        self.values += [value for value in line.results if _may_be_read(value)]
        return line.results


def _spaced(text: str) -> str:
    return "".join(c if c.isalnum() or c == "_" else " " for c in text) + " "


def _is_coarse(data: np.ndarray) -> bool:
    """Whether the floats have so few digits that sums and products of them are exact."""
    scaled = data.astype(np.float64) * 16
    return bool(np.all((scaled == scaled.round()) & (np.abs(scaled) < 2048)))


def _may_be_read(value: Value) -> bool:
    """What TensorFlow makes of NaN often depends on the width of its vectors."""
    is_tame = value.dtype not in FLOATS or all(
        np.all(np.abs(data.astype(np.float64)) < 1000) for data in value.data
    )
    return is_tame and all(data.ndim == value.rank for data in value.data)
