"""The ways to name a call's inputs and shape its result, which models and sessions share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._errors import InputError

if TYPE_CHECKING:
    from ._structure import Structure


def inputs_of(
    structure: Structure | None,
    names: tuple[str, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> dict[str, Any]:
    """A call's inputs: as a compiled module takes them, in order, in one mapping, or as keywords."""
    if structure is not None and (inputs := structure.inputs(args, kwargs)) is not None:
        return inputs
    is_mapping = len(args) == 1 and isinstance(args[0], Mapping)
    inputs = dict(args[0]) if is_mapping else by_position(names, args)
    for name, value in kwargs.items():
        if name in inputs:
            raise InputError(f"input `{name}`: given twice")
        inputs[name] = value
    return inputs


def result_of(structure: Structure | None, outputs: list[Any]) -> Any:
    """A call's result: what a compiled module gives, the one output, or a tuple of several."""
    if structure is not None:
        return structure.result(outputs)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def by_position(names: tuple[str, ...], values: tuple[Any, ...]) -> dict[str, Any]:
    if len(values) > len(names):
        expected = ", ".join(f"`{name}`" for name in names) or "none"
        raise InputError(f"got {len(values)} inputs; expected {expected}")
    return dict(zip(names, values))  # noqa: B905 - a keyword makes `zip` slow.


def as_dict(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if type(inputs) is dict:
        return inputs
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs must map names to arrays; got a {type(inputs).__name__}")
    return dict(inputs)


def check_timeout(timeout: float) -> None:
    if not timeout >= 0:
        raise ValueError(f"timeout must be at least 0 seconds, not {timeout}")
