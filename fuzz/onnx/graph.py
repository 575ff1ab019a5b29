"""Builds a random model step by step.

onnxruntime runs each step as it is added. A recipe therefore sees real shapes and elements, and a
step that onnxruntime refuses is left out.
"""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import exclusions
import numpy as np
import onnx
from engines import Refusal, run_onnxruntime
from onnx import helper, numpy_helper
from steps import MICROSOFT, Model, Step, Value, names_read

T = TypeVar("T")

OPSETS = [*range(7, 29), 11, 13, 13, 17, 17, 18, 18, 19, 20, 21, 21, 23, 24, 28]
FLOATS = ["float32", "float64", "float16"]
INTS = ["int64", "int32", "int8", "uint8", "int16", "uint16", "uint32", "uint64"]
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 1e-30, 88.5, -104.0]
SIZES = [1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17]
MAX_ELEMENTS = 20_000


class Unfit(Exception):
    """A recipe does not suit this model."""


def schema_of(op: str, opset: int) -> onnx.defs.OpSchema:
    try:
        schema = onnx.defs.get_schema(op, opset)
    except onnx.defs.SchemaError as error:
        raise Unfit(str(error)) from error
    if schema.deprecated:
        raise Unfit("it is deprecated")
    return schema


def _type_name(dtype: str) -> str:
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"


class Graph:
    def __init__(self, seed: int, recipes: str = "") -> None:
        # A pattern for the names of the recipes to follow.
        self.recipes = recipes
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.model = Model(self.pick(OPSETS))
        self.opset = self.model.opset
        # The values in scope that later steps may go on from.
        self.pool: list[Value] = []
        self.steps = self.model.steps
        self.depth = 0
        self.excluded: Counter[str] = Counter()
        self.float = self.pick(["float32"] * 8 + FLOATS)
        self._dynamic_share = self.pick([0, 0, 0.3, 0.6, 1])
        self._run_time_share = self.pick([0, 0, 0.3, 0.8])
        self._has_specials = self.chance(0.25)
        self._has_empties = self.chance(0.2)
        self._values: dict[str, Value] = {}
        self._counter = itertools.count()

    def chance(self, share: float = 0.5) -> bool:
        return self.random.random() < share

    def pick(self, options: Sequence[T]) -> T:
        if not options:
            raise Unfit("there is nothing to pick")
        return self.random.choice(options)

    def word(self, words: str) -> str:
        return self.pick(words.split())

    def between(self, least: int, most: int) -> int:
        return self.pick(range(least, most + 1))

    def maybe(self, option: T) -> T | None:
        """`option`, or the default."""
        return option if self.chance(0.6) else None

    def flag(self) -> int | None:
        return self.pick([None, 0, 1, 1])

    def size(self) -> int:
        return 0 if self._has_empties and self.chance(0.15) else self.pick(SIZES)

    def sizes(self, rank: int) -> list[int]:
        return [self.size() for _ in range(rank)]

    def axis(self, rank: int) -> int:
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        """Distinct axes in any order."""
        chosen = self.random.sample(range(rank), self.between(least, rank))
        return [axis - rank * (self.opset >= 11 and self.chance(0.3)) for axis in chosen]

    def name(self) -> str:
        return f"v{next(self._counter)}"

    def elements(self, dtype: Any, shape: Sequence[int]) -> np.ndarray:
        dtype = np.dtype(dtype)
        if np.prod(shape) > MAX_ELEMENTS:
            raise Unfit("it is too large")
        data: np.ndarray
        special: Sequence[float] = SPECIAL_FLOATS
        if dtype.kind == "b":
            return np.asarray(self.numbers.random(shape) < 0.5)
        if dtype.kind != "f":
            limits = np.iinfo(dtype)
            special = [limits.min, limits.max, limits.max // 2 + 1]
            data = self.numbers.integers(max(limits.min, -9), 10, shape)
        elif self.chance(0.3):
            # Equal elements and exact halves find faults in ties.
            data = self.numbers.integers(-6, 7, shape) / 2
        else:
            data = self.numbers.uniform(-2, 2, shape)
        data = np.array(data, dtype)
        if self._has_specials and self.chance():
            chosen = self.numbers.choice(np.array(special, dtype), shape)
            data = np.where(self.numbers.random(shape) < 0.15, chosen, data)
        return data

    def adopt(self, value: Value) -> Value:
        self._values[value.name] = value
        return value

    def input(self, data: Any, is_static: bool = False) -> Value:
        """An input of the model. Equal dims often share a name."""
        first = data[0] if isinstance(data, list) else data
        value = self.adopt(Value(self.name(), data, first.dtype))
        dims: list[int | str | None] = list(first.shape)
        for axis, size in enumerate(first.shape):
            if value.is_sequence:
                dims[axis] = None
            elif not is_static and self.chance(self._dynamic_share):
                dims[axis] = self.pick([f"n{size}", f"n{size}", f"m{size}", None])
        self.model.inputs.append((value, dims))
        return value

    def constant(self, data: np.ndarray) -> Value:
        if self.chance(0.15):
            return self.op("Constant", value=data)
        self.model.constants.append(self.adopt(Value(self.name(), data, data.dtype)))
        return self.model.constants[-1]

    def weight(self, dtype: Any, shape: Sequence[int]) -> Value:
        return self.given(self.elements(dtype, shape))

    def given(self, data: np.ndarray) -> Value:
        """A constant or an input."""
        return self.constant(data) if self.chance(0.6) else self.input(data)

    def setting(self, data: Any, dtype: Any = None) -> Value:
        """Axes, sizes or the like: a constant, or an input with a fixed shape."""
        data = np.array(data, dtype or (np.int64 if np.size(data) == 0 else None))
        if data.dtype == np.float64 and dtype is None:
            data = data.astype(np.float32)
        is_late = self.chance(self._run_time_share)
        return self.input(data, is_static=True) if is_late else self.constant(data)

    def dtypes(self, op: str, position: int = 0) -> list[str]:
        """The dtypes that an operator's input may have."""
        allowed = schema_of(op, self.opset).inputs[position].types
        return [dtype for dtype in [*FLOATS, *INTS, "bool"] if _type_name(dtype) in allowed]

    def dtype(self, allowed: Sequence[str]) -> str:
        usual = [dtype for dtype in allowed if dtype in (self.float, "int64", "int32")]
        if self.float in allowed and self.chance(0.6):
            return self.float
        return self.pick(usual if usual and self.chance() else allowed)

    def earlier(self, suits: Callable[[Value], bool]) -> Value | None:
        """A value from an earlier step, most often the latest."""
        found = [value for value in self.pool if suits(value)]
        return None if not found else found[-1] if self.chance(0.7) else self.pick(found)

    def tensor(self, op: str, least: int = 0, most: int = 4) -> Value:
        """A first input for `op`, with a rank from `least` to `most`."""
        allowed = self.dtypes(op)
        found = self.earlier(
            lambda v: not v.is_sequence and v.dtype.name in allowed and least <= v.rank <= most
        )
        if found is None:
            shape = self.sizes(self.between(least, most))
            found = self.input(self.elements(self.dtype(allowed), shape))
            self.pool.append(found)
        return found

    def floats(self, least: int = 0, most: int = 4) -> Value:
        """A tensor of `float32`, which is all that most of onnxruntime's own operators take."""
        found = self.earlier(
            lambda v: not v.is_sequence and v.dtype == "float32" and least <= v.rank <= most
        )
        return found or self.input(self.elements("float32", self.sizes(self.between(least, most))))

    def operand(self, dtype: Any, shape: Sequence[int]) -> Value:
        """A tensor of exactly this type."""
        found = self.earlier(
            lambda v: not v.is_sequence and v.dtype == dtype and v.shape == list(shape)
        )
        return found if found and self.chance() else self.weight(dtype, shape)

    def smaller(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        kept = shape[self.between(0, len(shape)) if self.chance() else 0 :]
        return [1 if self.chance(0.25) else size for size in kept]

    def partner(self, x: Value, dtype: Any = None) -> Value:
        """A tensor that broadcasts with `x`."""
        shape = [self.size() if n == 1 and self.chance(0.2) else n for n in self.smaller(x.shape)]
        return self.operand(dtype or x.dtype, shape)

    def node(self, op: str, inputs: Sequence[Any], count: int, **named: Any) -> onnx.NodeProto:
        """A node with `count` outputs. Each named value becomes an attribute or an input, as the
        opset has it, or is left out."""
        schema = schema_of(op, self.opset)
        names = [given.name if isinstance(given, Value) else given or "" for given in inputs]
        places = {port.name: position for position, port in enumerate(schema.inputs)}
        attributes = []
        for key, given in named.items():
            if given is not None and key in schema.attributes:
                given = numpy_helper.from_array(given) if isinstance(given, np.ndarray) else given
                kind: Any = schema.attributes[key].type
                attributes.append(helper.make_attribute(key, given, attr_type=kind.value))
            elif given is not None and key in places:
                names += [""] * (places[key] + 1 - len(names))
                names[places[key]] = (
                    given if isinstance(given, Value) else self.setting(given)
                ).name
        while names and not names[-1]:
            names.pop()
        node = helper.make_node(op, names, [self.name() for _ in range(count)])
        node.attribute.extend(attributes)
        return node

    def step(self, *nodes: onnx.NodeProto) -> list[Value]:
        """Runs the nodes, and adds them. Gives the outputs of the last."""
        inner = {value for step in nodes for value in _names_bound(step)}
        read = [name for name in names_read(nodes) if name in self._values and name not in inner]
        inputs = [self._values[name] for name in read]
        try:
            outputs = run_onnxruntime(nodes, inputs, nodes[-1].output, self.opset)
        except Refusal as error:
            raise Unfit(str(error)) from error
        if any(not value.is_sequence and value.data.size > MAX_ELEMENTS for value in outputs):
            raise Unfit("it is too large")
        step = Step(list(nodes), inputs, [self.adopt(value) for value in outputs])
        if reason := exclusions.find(step, self.opset):
            self.excluded[reason] += 1
            raise Unfit(reason)
        self.steps.append(step)
        return outputs

    def ops(self, op: str, count: int, *inputs: Value | None, **named: Any) -> list[Value]:
        return self.step(self.node(op, inputs, count, **named))

    def op(self, op: str, *inputs: Value | None, **named: Any) -> Value:
        return self.ops(op, 1, *inputs, **named)[0]

    def own(
        self, op: str, *inputs: Value | None, count: Any = 1, domain: Any = MICROSOFT, **named: Any
    ) -> list[Value]:
        """An operator that only onnxruntime has. Each named value is an attribute."""
        names = ["" if given is None else given.name for given in inputs]
        # onnxruntime aborts unless these list all their inputs.
        while not names[-1] and not op.startswith("QLinear"):
            names.pop()
        node = helper.make_node(op, names, [self.name() for _ in range(count)], domain=domain)
        given = {key: value for key, value in named.items() if value is not None}
        node.attribute.extend(helper.make_attribute(*pair) for pair in given.items())
        return self.step(node)

    def attempt(self, recipe: Callable[["Graph"], Value | list[Value]]) -> list[Value]:
        """Follows a recipe, and gives its results. If it does not fit, it leaves no trace."""
        lists: list[list[Any]] = [self.steps, self.pool, self.model.inputs, self.model.constants]
        lengths = [len(items) for items in lists]
        try:
            made = recipe(self)
        except Unfit:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return []
        results = made if isinstance(made, list) else [made]
        self.pool.extend(reversed(results))
        return results

    @contextmanager
    def subgraph(self, *parameters: Value) -> Iterator[list[Step]]:
        """Collects the steps of a branch or a body, which sees the values around it."""
        outer, self.steps = self.steps, []
        visible = len(self.pool)
        self.pool.extend(self.adopt(parameter) for parameter in parameters)
        self.depth += 1
        try:
            yield self.steps
        finally:
            self.steps = outer
            self.depth -= 1
            del self.pool[visible:]


def _names_bound(node: onnx.NodeProto) -> list[str]:
    names = list(node.output)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        names += [port.name for port in graph.input]
        names += [name for inner in graph.node for name in _names_bound(inner)]
    return names
