"""Whether a module's result depends on the order of a dict's keys, or of `**kwargs`.

`torch.cat(list(features.values()))` does, and `features["a"] - features["b"]` does not. A program
does not show which, so the module is traced with the keys in another order and the graphs compared.
"""

import inspect
import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils._pytree import tree_leaves, tree_map, tree_structure

from . import _export
from ._module import Call


def matters(module: torch.nn.Module, call: Call, static: ExportedProgram | None) -> bool:
    """`static` is the program for `call`, if it was exported with no dynamic shapes."""
    others = [_permuted(module, call, permute) for permute in (_reversed, _middle_first)]
    others = [other for other in others if tree_structure(other) != tree_structure(call)]
    numbers: dict[str, int] = {}
    with warnings.catch_warnings(action="ignore"):
        for other in others:
            try:
                static = static or _export.export(module, *call, None)
                program = _export.export(module, *other, None)
                nodes, results = _expressions(program, other, numbers)
                out_spec = static.call_spec.out_spec
                if program.call_spec.out_spec != out_spec:
                    results = out_spec.flatten_up_to(program.call_spec.out_spec.unflatten(results))
            except Exception:  # noqa: BLE001 - the module's own code may raise anything.
                return True
            if (nodes, results) != _expressions(static, call, numbers):
                return True
    return False


def _reversed(keys: list[Any]) -> list[Any]:
    return keys[::-1]


def _middle_first(keys: list[Any]) -> list[Any]:
    """Moves the one key that reversing leaves in its place."""
    middle = len(keys) // 2
    return keys[middle:] + keys[:middle] if len(keys) % 2 else keys


def _permuted(
    module: torch.nn.Module, call: Call, permute: Callable[[list[Any]], list[Any]]
) -> Call:
    def is_dict(value: Any) -> bool:
        return type(value) in (dict, OrderedDict)

    def visit(value: Any) -> Any:
        if not is_dict(value):
            return value
        return type(value)((key, within(value[key])) for key in permute(list(value)))

    def within(tree: Any) -> Any:
        return tree_map(visit, tree, is_leaf=is_dict)

    args, kwargs = call
    named = inspect.signature(module.forward).parameters
    names = [x for x in kwargs if x in named] + permute([x for x in kwargs if x not in named])
    return within(args), {name: within(kwargs[name]) for name in names}


def _expressions(
    program: ExportedProgram, call: Call, numbers: dict[str, int]
) -> tuple[set[int], list[Any]]:
    """A number for what each node computes, and the results. Equal expressions share a number."""
    specs = program.graph_signature.input_specs
    given = (spec.arg.name for spec in specs if spec.kind == InputKind.USER_INPUT)
    leaves = dict(zip(given, map(id, tree_leaves(call)), strict=True))
    labels: dict[torch.fx.Node, str] = {}
    found, writes = set(), 0
    for node in program.graph.nodes:
        if node.op == "output":
            break
        what: Any = leaves.get(node.name, node.target)
        if node.op == "get_attr":
            what = [inner.code for inner in getattr(program.graph_module, node.target).modules()]
        # An expression means something else once memory has been written.
        writes += isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        operands = torch.fx.map_arg((node.args, node.kwargs), labels.__getitem__)
        number = numbers.setdefault(repr((what, operands, writes)), len(numbers))
        labels[node] = f"%{number}"
        found.add(number)
    results = program.graph.output_node().args[0]
    return found, list(torch.fx.map_arg(results, labels.__getitem__))
