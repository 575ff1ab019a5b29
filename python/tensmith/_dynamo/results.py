"""Gives results the strides and the sharing of memory that they have in eager PyTorch.

A compiled model's results are dense and separate. Later code may rely on more: that `view` works
on a result, or that a write through it reaches an input or another result.
"""

from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from . import pairs
from .fallback import Declined
from .graph import Graph, example, fake_tensors, is_dynamic

# A list of the graph's inputs, and then the model's results.
Values = list[Any]
# The sizes, the strides and the offset of a tensor in its storage.
Window = tuple[tuple[int, ...], tuple[int, ...], int]

# Stands in for a size that depends on the data. It is neither 0 nor 1.
_ANY_SIZE = 4096


class Results:
    """The plan by which the model's results become the graph's."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._examples = list(graph.examples)
        # What the model is to compute: a position among the outputs, and an order of its axes.
        self.computed: list[tuple[int, list[int] | None]] = []
        self.share_memory = False
        # The places among a call's values of the results that the model gives as pairs.
        self._complex: list[int] = []
        self._steps: list[Callable[[Values], list[Any]]] = []
        made: list[int] = []
        first: dict[int, int] = {}
        groups: dict[Node | int, list[int]] = {}
        for position, node in enumerate(graph.outputs):
            if first.setdefault(id(example(node)), position) == position:
                groups.setdefault(self._owner(node), []).append(position)
        for owner, positions in groups.items():
            self._steps.append(self._plan(owner, positions))
            made += positions
        self._order = [made.index(first[id(example(node))]) for node in graph.outputs]

    def arrange(self, values: Values) -> tuple[Any, ...]:
        for slot in self._complex:
            values[slot] = torch.view_as_complex(values[slot]).detach()
        made = [result for step in self._steps for result in step(values)]
        return tuple([made[position] for position in self._order])

    def _owner(self, node: Node) -> Node | int:
        """The input whose memory a result lies in, or else a number for that memory."""
        if not isinstance(example(node), torch.Tensor):
            return id(node)
        storage = example(node).untyped_storage()

        def shares(other: Node) -> bool:
            return any(fake.untyped_storage() is storage for fake in fake_tensors(other))

        # Inputs that shared memory when traced need not later, so follow the views to their own.
        while source := next(filter(shares, node.all_input_nodes), None):
            node = source
        return node if node in self._graph.inputs else storage._cdata

    def _plan(self, owner: Node | int, positions: list[int]) -> Callable[[Values], list[Any]]:
        fakes = [example(self._graph.outputs[position]) for position in positions]
        if isinstance(owner, Node):
            self.share_memory = True
            return self._views_of_input(self._graph.inputs.index(owner), fakes)
        if not isinstance(fakes[0], torch.Tensor):
            slot = self._compute(positions[0], None, None)
            return lambda values: [values[slot].item()]
        if len(fakes) == 1 and (order := _dense_order(fakes[0])) is not None:
            if order == sorted(order):
                slot = self._compute(positions[0], None, fakes[0])
                return lambda values: [values[slot]]
            slot = self._compute(positions[0], order, None)
            inverse = [order.index(axis) for axis in range(len(order))]
            return lambda values: [values[slot].permute(inverse).detach()]
        self.share_memory |= len(fakes) > 1
        slots = [self._compute(at, None, fake) for at, fake in zip(positions, fakes, strict=True)]
        windows = self._windows(fakes, fakes[0], 0)
        return lambda values: _share([values[slot] for slot in slots], windows(values))

    def _compute(self, position: int, order: list[int] | None, fake: torch.Tensor | None) -> int:
        self.computed.append((position, order))
        if pairs.is_complex(example(self._graph.outputs[position])):
            self._complex.append(len(self._examples))
        self._examples.append(fake)
        return len(self._examples) - 1

    def _views_of_input(
        self, slot: int, fakes: list[torch.Tensor]
    ) -> Callable[[Values], list[Any]]:
        base = self._examples[slot]
        windows = self._windows(fakes, base, base.storage_offset())
        are_base = [fake is base for fake in fakes]

        def views(values: Values) -> list[Any]:
            tensor = values[slot]
            start = tensor.storage_offset()
            return [
                tensor if is_base else tensor.detach().as_strided(sizes, strides, start + offset)
                for is_base, (sizes, strides, offset) in zip(are_base, windows(values), strict=True)
            ]

        return views

    def _windows(
        self, fakes: list[torch.Tensor], base: torch.Tensor, start: Any
    ) -> Callable[[Values], list[Window]]:
        """A function that gives each tensor's window for one call's sizes, from `start`."""
        if any(fake.dtype != base.dtype for fake in fakes):
            raise Declined("a result is a view of a tensor of another dtype")
        if any((x.is_neg(), x.is_conj()) != (base.is_neg(), base.is_conj()) for x in fakes):
            raise Declined("a result is a lazily negated or conjugated view")
        places = _places(self._examples)

        def spell(sizes: Sequence[Any]) -> str:
            return "".join(f"{_spell(size, places)}, " for size in sizes)

        windows = [
            f"(({spell(x.shape)}), ({spell(x.stride())}), {spell([x.storage_offset() - start])})"
            for x in fakes
        ]
        # SymPy's own substitution would take far longer than a small model does.
        code = compile(f"[{', '.join(windows)}]", "<windows>", "eval")
        functions = dict(SYMPY_INTERP)
        return lambda values: eval(code, functions, {"values": values})


def _places(examples: list[Any]) -> dict[Any, str]:
    """The code that reads each symbol from the values of a call."""
    places: dict[Any, str] = {}
    for slot, fake in enumerate(examples):
        parts = {"": fake}
        if isinstance(fake, torch.Tensor):
            parts = {f".size({axis})": size for axis, size in enumerate(fake.shape)}
        for code, size in parts.items():
            if is_dynamic(size):
                places.setdefault(size.node.expr, f"values[{slot}]{code}")
    return places


def _spell(size: Any, places: dict[Any, str]) -> str:
    if not is_dynamic(size):
        return str(int(size))
    expr = size.node.expr
    if not expr.free_symbols <= places.keys():
        raise Declined("a result is a view whose place in memory depends on the data")
    names = {symbol: type(symbol)(places[symbol], integer=True) for symbol in expr.free_symbols}
    return str(PythonPrinter().doprint(expr.xreplace(names)))


def _hints(sizes: list[Any]) -> list[int]:
    """Values that the sizes can have together: those that were traced, unless data decides one."""
    traced = [size.node.hint if isinstance(size, torch.SymInt) else size for size in sizes]
    if None not in traced:
        return traced
    exprs = [sympy.sympify(size) for size in sizes]
    return [int(x.subs(dict.fromkeys(x.free_symbols, _ANY_SIZE))) for x in exprs]


def _dense_order(fake: torch.Tensor) -> list[int] | None:
    """The axes from the outermost in memory to the innermost, if they leave no gap or overlap."""
    hints = _hints([*fake.shape, *fake.stride()])
    sizes, strides = hints[: fake.dim()], hints[fake.dim() :]
    axes = list(range(fake.dim()))
    for order in (axes, sorted(axes, key=lambda axis: -strides[axis])):
        span = 1
        for axis in reversed(order):
            if sizes[axis] != 1 and strides[axis] != span:
                break
            span *= max(sizes[axis], 1)
        else:
            return order
    return None


def _share(tensors: list[torch.Tensor], windows: list[Window]) -> list[torch.Tensor]:
    """Copies of the tensors, as windows into one storage."""
    ends = [
        offset + 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        for sizes, strides, offset in windows
        if all(sizes)
    ]
    storage = tensors[0].new_empty(max(ends, default=0))
    views = [storage.as_strided(*window).detach() for window in windows]
    for view, tensor in zip(views, tensors, strict=True):
        # `copy_` refuses to write an element twice, as it would along an expanded axis.
        once = tuple(slice(None if stride else 1) for stride in view.stride())
        view[once].copy_(tensor[once])
    return views
