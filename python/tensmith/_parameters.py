"""Binds a call's arguments as a module's `forward` does, and names the model's inputs among them."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from inspect import Parameter, Signature
from types import NoneType
from typing import Any

from torch.export.graph_signature import ConstantArgument, SymIntArgument
from torch.utils._pytree import tree_structure

from ._errors import InputError
from ._torch_versions import children

# Stands for a default that is not known, or that cannot be compared and pickled.
UNKNOWN = ...


def is_same(value: Any, fixed: Any) -> bool:
    """Whether both are plain values that no code tells apart, as it can 1 and 1.0, or 0.0 and -0.0."""
    if type(fixed) in (tuple, list):
        is_alike = type(value) is type(fixed) and len(value) == len(fixed)
        return is_alike and all(map(is_same, value, fixed))
    if isinstance(value, float) and isinstance(fixed, float):
        return value.hex() == fixed.hex()
    for kind in (NoneType, bool, int, str):
        if isinstance(value, kind) or isinstance(fixed, kind):
            return isinstance(value, kind) and isinstance(fixed, kind) and value == fixed
    return False


def _is_same_number(value: Any, fixed: Any) -> bool:
    """Whether one is an int and the other the same as a float, as 2 and 2.0 are."""
    return {type(value), type(fixed)} == {int, float} and (
        value == fixed and is_same(float(value), float(fixed))
    )


@dataclass(frozen=True)
class _Argument:
    """One argument of the example: how it nests, and the exporter's description of each leaf."""

    spec: Any
    leaves: list[Any]

    def nests_inputs(self) -> bool:
        return not self.spec.is_leaf() and any(type(x) is not ConstantArgument for x in self.leaves)

    def fits(self, value: Any) -> bool:
        try:
            self.spec.flatten_up_to(value)
        except ValueError:
            return False
        return True

    def inputs(
        self, name: str, value: Any, *, is_ordered: bool, all_floats: bool
    ) -> dict[str, Any]:
        try:
            values = self.spec.flatten_up_to(value)
        except ValueError as cause:
            raise InputError(
                f"input `{name}`: it must nest as in the example that was compiled. {cause}"
            ) from None
        if is_ordered:
            leaves = set(map(id, values))
            if tree_structure(value, is_leaf=lambda x: id(x) in leaves) != self.spec:
                raise _out_of_order(f"input `{name}`: its keys")
        inputs = {}
        for leaf, given in zip(self.leaves, values, strict=True):
            if isinstance(leaf, SymIntArgument) and isinstance(given, bool | float):
                raise InputError(f"input `{name}`: expected an int, got {given!r}")
            if not isinstance(leaf, ConstantArgument):
                inputs[leaf.name] = given
            elif not (
                is_same(given, leaf.value) or (all_floats and _is_same_number(given, leaf.value))
            ):
                raise InputError(
                    f"input `{name}`: it was fixed as {leaf.value!r} by the export, and in this "
                    f"call it is {given!r}; pass that value, or compile the module for this one"
                )
        return inputs


class Parameters:
    """The parameters of `forward`, and what the example gave for them.

    A call that `forward` could not take, or that passes the leaves of a nested argument one by one,
    is a flat call. Its arguments are the model's inputs as they stand.
    """

    def __init__(
        self,
        forward: Signature,
        in_spec: Any,
        leaves: list[Any],
        *,
        buffers: Iterable[str] = (),
        is_ordered: bool = False,
        all_floats: bool = False,
    ) -> None:
        """`leaves` are the program's arguments, and `buffers` the model's other inputs.

        With `is_ordered`, the module's result depends on the order of a dict or of `**kwargs`.
        With `all_floats`, it takes and gives only floats, so 2 promotes nothing that 2.0 would not.
        """
        self._forward = Signature(list(map(_picklable, forward.parameters.values())))
        self._is_ordered, self._all_floats = is_ordered, all_floats
        remaining = iter(leaves)

        def take(spec: Any) -> _Argument:
            return _Argument(spec, list(itertools.islice(remaining, spec.num_leaves)))

        args_spec, kwargs_spec = children(in_spec)
        args = list(map(take, children(args_spec)))
        kwargs = dict(zip(kwargs_spec.context, map(take, children(kwargs_spec)), strict=True))
        self._example: dict[str, _Argument] = self._bind(args, kwargs)
        self._defaults = {
            name: parameter.default
            for name, parameter in self._forward.parameters.items()
            if parameter.default is not Parameter.empty and parameter.default is not UNKNOWN
        }
        named = (name for name, x in forward.parameters.items() if x.kind is not x.VAR_POSITIONAL)
        self._keywords = {*named, *kwargs}
        self._input_names = {x.name for x in leaves if not isinstance(x, ConstantArgument)}
        self._input_names.update(buffers)

        # How many positions make a call that needs no binding, which costs more than the rest of it.
        is_plain = all(x.spec.is_leaf() for x in self._example.values()) and not any(
            isinstance(x, ConstantArgument | SymIntArgument) for x in leaves
        )
        in_order = self._try_to_bind(list(self._example.values()), {})
        is_plain &= in_order is not None and list(in_order) == list(self._example)
        names = [x.name for argument in self._example.values() for x in argument.leaves]
        self._plain_names = names if is_plain else None

    def takes(self, keyword: str) -> bool:
        """Whether `forward` or the example has an argument of this name."""
        return keyword in self._keywords

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """The model's inputs by name, or `None` for a flat call."""
        if len(args) == 1 and not kwargs and self._holds_keywords(args[0]):
            return self.inputs((), dict(args[0]))
        if not kwargs and self._plain_names is not None and len(args) == len(self._plain_names):
            return dict(zip(self._plain_names, args))  # noqa: B905 - a keyword makes `zip` slow.
        if not self._input_names.isdisjoint(kwargs.keys() - self._keywords):
            return None
        given = self._try_to_bind(args, kwargs)
        if given is None or any(
            hasattr(given.get(name), "__dlpack__") and argument.nests_inputs()
            for name, argument in self._example.items()
        ):
            return None

        self._check_names(given)
        values = self._defaults | given
        inputs: dict[str, Any] = {}
        for name, argument in self._example.items():
            inputs |= argument.inputs(
                name, values[name], is_ordered=self._is_ordered, all_floats=self._all_floats
            )
        return inputs

    def _check_names(self, given: dict[str, Any]) -> None:
        """Refuses a call with more or fewer arguments than the example, but for defaults."""
        expected = ", ".join(f"`{name}`" for name in self._example) or "none"
        for name, value in given.items():
            if name not in self._example and not is_same(value, self._defaults.get(name, UNKNOWN)):
                raise InputError(
                    f"input `{name}`: the example that was compiled has only {expected}; "
                    "pass those as it does, or compile the module with this argument too"
                )
        for name in self._example:
            if name not in given and name not in self._defaults:
                raise InputError(f"input `{name}`: missing; expected {expected}")
        if self._is_ordered:
            shared = given.keys() & self._example.keys()
            if [x for x in given if x in shared] != [x for x in self._example if x in shared]:
                raise _out_of_order("the keywords")

    def _holds_keywords(self, value: Any) -> bool:
        """Whether a call's only argument maps names to arguments, and is not the module's own."""
        if not isinstance(value, Mapping):
            return False
        first = next(iter(self._example.values()), None)
        if first is None or first.spec.is_leaf():
            return True
        return value.keys() <= self._keywords | self._input_names and not first.fits(value)

    def _bind(self, args: Iterable[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments in the order of `forward`, with each of `*args` and `**kwargs` apart."""
        named: dict[str, Any] = {}
        for name, value in self._forward.bind(*args, **kwargs).arguments.items():
            kind = self._forward.parameters[name].kind
            if kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                items = value.items() if kind is Parameter.VAR_KEYWORD else enumerate(value)
                named |= {f"{name}[{key!r}]": item for key, item in items}
            else:
                named[name] = value
        return named

    def _try_to_bind(self, args: Iterable[Any], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
        try:
            return self._bind(args, kwargs)
        except TypeError:
            return None


def _picklable(parameter: Parameter) -> Parameter:
    default = parameter.default
    is_kept = default is Parameter.empty or is_same(default, default)
    return Parameter(parameter.name, parameter.kind, default=default if is_kept else UNKNOWN)


def _out_of_order(subject: str) -> InputError:
    return InputError(
        f"{subject} are not in the example's order, and the module's result depends on it; "
        "pass them in that order, or compile the module for this one"
    )
