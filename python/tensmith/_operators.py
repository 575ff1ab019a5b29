"""The argument `operators`, which defines operators that Tensmith lacks by `.tsir` functions."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from ._errors import UnsupportedError

Operators: TypeAlias = Mapping[str, str | os.PathLike[str]]

# Every function has this, and no path that anyone would choose.
_FUNCTION = re.compile(r"\bfunc\s.*\(.*\{", re.DOTALL)


def files_and_texts(operators: Operators | None) -> tuple[dict[str, str], dict[str, str]]:
    """The operators that are given by a path, and those that are given as text."""
    if not isinstance(operators, Mapping | None):
        raise TypeError('operators must be a mapping, such as {"com.example.Swish": "swish.tsir"}')
    files: dict[str, str] = {}
    texts: dict[str, str] = {}
    for name, definition in (operators or {}).items():
        if not isinstance(name, str) or not isinstance(definition, str | os.PathLike):
            raise TypeError(
                "operators maps a name to the path or the text of a .tsir function, "
                f"not {name!r} to a {type(definition).__name__}"
            )
        if isinstance(definition, str) and _FUNCTION.search(definition):
            texts[name] = definition
        else:
            files[name] = os.fsdecode(definition)
    return files, texts


def called_by(program: Any, operators: Operators) -> Operators:
    """Those of `operators` that an `ExportedProgram` calls."""
    overloads = {str(target) for target in _targets(program)}
    names = overloads | {overload.rpartition(".")[0] for overload in overloads}
    return {
        name: definition
        for name, definition in operators.items()
        if name.replace("::", ".").removeprefix("torch.ops.") in names
    }


def check_none_mutates(program: Any) -> None:
    """Refuses a custom operator that writes into an argument. The saved program would not say so."""
    for target in _targets(program):
        if target._schema.is_mutable and target.namespace not in ("aten", "prims"):
            raise UnsupportedError(
                f"{target} changes an argument in place, which an operator from outside cannot do; "
                "in the model's source, let it return the new value, with `mutates_args=()`"
            )


def _targets(program: Any) -> list[Any]:
    """The operator of each call, in any branch or loop."""
    nodes = (node for module in program.graph_module.modules() for node in module.graph.nodes)
    return [node.target for node in nodes if hasattr(node.target, "_overloadname")]
