"""How a PyTorch module nests its arguments and results, which an artifact holds flat."""

import warnings
from inspect import Signature
from typing import Any

from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument

from . import _forward, _native
from ._arrays import overlap
from ._errors import InputError
from ._parameters import Parameters


class Structure:
    """Flattens a call as `torch.export` did, and puts the results back together."""

    def __init__(
        self,
        program: ExportedProgram,
        native: _native.Model,
        forward: Signature,
        *,
        is_ordered: bool,
    ) -> None:
        signature, in_spec = program.graph_signature, program.call_spec.in_spec
        leaves = [s.arg for s in signature.input_specs if s.kind == InputKind.USER_INPUT]
        self._results = [s.arg for s in signature.output_specs if s.kind == OutputKind.USER_OUTPUT]
        self._out_spec: Any = program.call_spec.out_spec
        positions = {fields[0]: index for index, fields in enumerate(native.outputs())}
        self._positions = [positions.pop(f"output_{i}", None) for i in range(len(self._results))]
        changed = [fields[0] for fields in native.inputs() if f"{fields[0]}_updated" in positions]
        self._changed_arguments = [leaf.name for leaf in leaves if leaf.name in changed]
        self._buffers = [name for name in changed if name not in self._changed_arguments]
        states = dict(native.states())
        carried = states.values() if self.carries(states) else ()
        if dropped := [name for name in positions if name not in carried]:
            warnings.warn(
                "the module changes tensors in place, and a compiled model does not; "
                f"`Model.run` gives their new values as {', '.join(dropped)}",
                stacklevel=4,
            )
        all_floats = all("float" in port[1].name for port in (*native.inputs(), *native.outputs()))
        self._parameters = Parameters(
            forward,
            in_spec,
            leaves,
            buffers=self._buffers,
            is_ordered=is_ordered,
            all_floats=all_floats,
        )
        self._is_plain_result = (
            self._out_spec.is_leaf() and type(self._results[0]) is TensorArgument
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_parameters" not in state:
            # The first release pickled the example's arguments, and nothing of `forward`.
            forward = _forward.of_example(state["_in_spec"], [])
            self._parameters = Parameters(forward, state["_in_spec"], state["_arguments"])
            self._changed_arguments, self._buffers = [], []

    def carries(self, states: dict[str, str]) -> bool:
        """Whether there are states, and a call has none of them among its arguments or results."""
        return bool(states) and all(name in self._buffers for name in states)

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """The inputs by name, or `None` if the arguments are to be taken as they stand."""
        if not self._changed_arguments and not self._buffers:
            return self._parameters.inputs(args, kwargs)
        given = (name for name in self._buffers if name in kwargs)
        buffers = {name: kwargs[name] for name in given if not self._parameters.takes(name)}
        others = {name: value for name, value in kwargs.items() if name not in buffers}
        inputs = self._parameters.inputs(args, others)
        if inputs is None:
            return None
        for changed in self._changed_arguments:
            for name, value in inputs.items():
                if name != changed and overlap(inputs[changed], value):
                    raise InputError(
                        f"input `{changed}`: the module changes it in place, and it shares memory "
                        f"with `{name}`, which a compiled model would not change; pass a copy"
                    )
        return inputs | buffers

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
