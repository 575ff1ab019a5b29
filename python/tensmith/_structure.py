"""How a PyTorch module nests its arguments and results, which an artifact holds flat."""

import warnings
from typing import Any

from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument

from ._errors import InputError


class Structure:
    """Flattens a call as `torch.export` did, and puts the results back together."""

    def __init__(self, program: ExportedProgram, output_names: list[str]) -> None:
        signature = program.graph_signature
        self._arguments = [s.arg for s in signature.input_specs if s.kind == InputKind.USER_INPUT]
        self._results = [s.arg for s in signature.output_specs if s.kind == OutputKind.USER_OUTPUT]
        self._in_spec: Any = program.call_spec.in_spec
        self._out_spec: Any = program.call_spec.out_spec
        positions = {name: index for index, name in enumerate(output_names)}
        self._positions = [positions.pop(f"output_{i}", None) for i in range(len(self._results))]
        if positions:
            warnings.warn(
                "the module changes tensors in place, and a compiled model does not; "
                f"`Model.run` gives their new values as {', '.join(positions)}",
                stacklevel=3,
            )

        # The usual call needs no flattening, which would cost more than the rest of it.
        has_constants = any(isinstance(argument, ConstantArgument) for argument in self._arguments)
        args, kwargs = self._in_spec.unflatten(range(len(self._arguments)))
        is_flat = not kwargs and args == tuple(range(len(self._arguments)))
        self._is_plain_call = is_flat and not has_constants
        self._is_plain_result = (
            self._out_spec.is_leaf() and type(self._results[0]) is TensorArgument
        )

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """The inputs by name, or `None` if the arguments are to be taken as they stand."""
        if self._is_plain_call:
            return None
        try:
            leaves = self._in_spec.flatten_up_to((args, kwargs))
        except ValueError:
            return None
        inputs = {}
        for argument, leaf in zip(self._arguments, leaves, strict=True):
            if not isinstance(argument, ConstantArgument):
                inputs[argument.name] = leaf
            elif not isinstance(leaf, (int, float, str, type(None))) or leaf != argument.value:
                raise InputError(
                    f"input `{argument.name}`: it was fixed as {argument.value!r} by the export, "
                    f"got {leaf!r}; compile the module again for this value"
                )
        return inputs

    def result(self, outputs: list[Any]) -> Any:
        """What the module would return."""
        if self._is_plain_result:
            return outputs[0]
        leaves = []
        for result, position in zip(self._results, self._positions, strict=True):
            if isinstance(result, ConstantArgument):
                leaves.append(result.value)
            elif position is None:
                leaves.append(None)
            elif isinstance(result, TensorArgument):
                leaves.append(outputs[position])
            else:
                leaves.append(outputs[position].item())
        return self._out_spec.unflatten(leaves)
