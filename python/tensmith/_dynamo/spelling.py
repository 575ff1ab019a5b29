"""Spells out a graph from Dynamo, so that two of one spelling mean the same in any process.

A graph's own code would not do: it has only the names of functions and of other objects, and it
lacks the dtypes, sizes and strides.
"""

import operator
import struct
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.fx.immutable_collections import immutable_dict, immutable_list

from . import callees
from .callees import Unsettled
from .graph import Graph, example

# `repr` says all about a value of exactly one of these types.
_PLAIN = {
    *(type(x) for x in (None, ..., True, 0, "")),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
}
_SEQUENCES = {tuple, list, immutable_list, torch.Size}
_SYMBOLIC = {torch.SymInt, torch.SymFloat, torch.SymBool}


def spell(graph: Graph) -> str:
    """Raises `Unsettled` if there is no such spelling. It leaves out the values of the inputs."""
    speller = _Speller(set(graph.inputs))
    nodes = speller.module(graph.module)
    return f"{nodes}\n{speller.conditions()}"


class _Speller:
    def __init__(self, inputs: set[Node]) -> None:
        self._inputs = inputs
        # Numbers stand for the nodes' names, which come from the user's variables.
        self._numbers: dict[Node, int] = {}
        self._callees: dict[int, str] = {}
        self._formulas: dict[Any, str] = {}
        self._shape_envs: dict[int, Any] = {}

    def module(self, module: GraphModule) -> str:
        lines = []
        for node in module.graph.nodes:
            self._numbers[node] = len(self._numbers)
            call = f"{self._target(module, node)}{self._value(node.args)}{self._value(node.kwargs)}"
            lines.append(f"{node.op} {call} -> {self._example(example(node))}")
        return "\n".join(lines)

    def conditions(self) -> str:
        """What Dynamo's guards promise of the sizes. The compiled model relies on some, unchecked."""
        lines = []
        for env in self._shape_envs.values():
            lines += [self._formula(guard.expr) for guard in env.guards]
            lines += [f"{name} in {x.lower}..{x.upper}" for name, x in env.var_to_range.items()]
        return "\n".join(sorted(set(lines)))

    def _target(self, module: GraphModule, node: Node) -> str:
        target = node.target
        if node in self._inputs or node.op in ("placeholder", "output"):
            return ""
        if node.op == "call_method":
            return repr(target)
        if node.op == "call_function":
            if id(target) not in self._callees:
                self._callees[id(target)] = callees.name(target)
            return self._callees[id(target)]
        body = operator.attrgetter(target)(module)
        if node.op != "get_attr" or not isinstance(body, GraphModule):
            raise Unsettled(f"it holds a {type(body).__name__}")
        return f"{{{self.module(body)}}}"

    def _value(self, value: Any) -> str:
        kind = type(value)
        if kind is Node:
            return f"%{self._numbers[value]}"
        if kind in _PLAIN:
            return repr(value)
        if kind in _SEQUENCES:
            return f"{kind.__name__}({','.join(map(self._value, value))})"
        if kind in _SYMBOLIC:
            self._shape_envs[id(value.node.shape_env)] = value.node.shape_env
            return self._formula(value.node.expr)
        if kind in (float, complex):
            # `repr` drops the sign of a NaN.
            return f"{kind.__name__}({struct.pack('dd', value.real, value.imag).hex()})"
        if kind in (dict, immutable_dict):
            return f"dict({','.join(map(self._value, value.items()))})"
        if kind is slice:
            return f"slice{self._value((value.start, value.stop, value.step))}"
        raise Unsettled(f"it has a value of the type {kind.__name__}")

    def _example(self, fake: Any) -> str:
        if isinstance(fake, torch.Tensor):
            flags = fake.dtype, fake.requires_grad, fake.is_neg(), fake.is_conj()
            return f"{type(fake).__name__}{self._value((*fake.shape, *fake.stride()))}{flags}"
        if isinstance(fake, tuple | list):
            return f"[{','.join(map(self._example, fake))}]"
        return self._value(fake)

    def _formula(self, expr: Any) -> str:
        if expr not in self._formulas:
            # `str` would round floats.
            self._formulas[expr] = sympy.srepr(expr)
        return self._formulas[expr]
