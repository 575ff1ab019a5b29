"""Finds the signature of the `forward` that a program was exported from. The program lacks it."""

import functools
import inspect
import sys
from inspect import Parameter, Signature
from typing import Any

from torch.export import ExportedProgram

from ._parameters import UNKNOWN
from ._torch_versions import children


def signature(program: ExportedProgram) -> Signature:
    """That of the module's class, if this process has it, and else what the example shows of it."""
    in_spec = program.call_spec.in_spec
    args_spec, kwargs_spec = children(in_spec)
    count = args_spec.num_children
    names = (program.module_call_graph[0].signature.forward_arg_names or [])[:count]
    try:
        found = inspect.signature(functools.partial(_root_class(program).forward, None))
        bound = found.bind(*range(count), **dict.fromkeys(kwargs_spec.context))
    except (AttributeError, TypeError, ValueError):
        return of_example(in_spec, names)
    # The class may have changed since the program was saved.
    return found if list(bound.arguments)[:count] == names else of_example(in_spec, names)


def of_example(in_spec: Any, names: list[str]) -> Signature:
    """A signature that assumes nothing of defaults, or of the positions of the example's keywords.

    `names` are those of its positional arguments, or empty.
    """
    args_spec, kwargs_spec = children(in_spec)
    kind = Parameter.POSITIONAL_OR_KEYWORD if names else Parameter.POSITIONAL_ONLY
    names = names or [f"_{position}" for position in range(args_spec.num_children)]
    parameters = [Parameter(name, kind, default=UNKNOWN) for name in names]
    if kwargs_spec.context:
        # Further positions must bind, to be refused. Else they would be taken for a flat call.
        parameters.append(Parameter("further_positions", Parameter.VAR_POSITIONAL))
        parameters.append(Parameter("keywords", Parameter.VAR_KEYWORD))
    return Signature(parameters)


def _root_class(program: ExportedProgram) -> Any:
    """The class that the nodes name as their outermost module. Nothing is imported for it."""
    for node in program.graph.nodes:
        for path, name in node.meta.get("nn_module_stack", {}).values():
            if not path:
                module, _, own_name = name.rpartition(".")
                return getattr(sys.modules.get(module), own_name, None)
    return None
