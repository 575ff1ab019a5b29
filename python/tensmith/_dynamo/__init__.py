"""The backend of `torch.compile(model, backend="tensmith")`, which an entry point registers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _operators, _torch_versions
from . import fallback


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Takes one graph from Dynamo. Inductor's `mode` and `name` are accepted and ignored."""
    _torch_versions.check()
    from .runner import Runner

    others = dict(options or {})
    freeze = others.pop("freeze", True)
    caches = others.pop("cache", True)
    operators = others.pop("operators", None)
    # This refuses a wrong type now. Later, it would only make a graph fall back.
    _operators.files_and_texts(operators)
    if others:
        known = "'cache', 'freeze' and 'operators'"
        raise ValueError(f"Tensmith has no options {list(others)}, only {known}")
    return Runner(module, freeze=freeze, caches=caches, operators=dict(operators or {})).call


# `torch.compiler.reset()` calls this.
backend.reset = fallback.forget_warnings  # type: ignore[attr-defined]
