"""onnxruntime's `IOBinding`: the inputs and outputs of the runs to come."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._errors import Error, InputError
from ._session_errors import BINDING, as_onnxruntime
from ._session_values import OrtValue, array_at, check_device, content, dense, described

if TYPE_CHECKING:
    from ._session import InferenceSession
    from ._session_options import RunOptions


@dataclass(slots=True)
class _Output:
    value: Any = None
    is_given: bool = False
    """Whether the value is the caller's memory, which a result must fit."""
    is_seen: bool = False
    """Whether the caller may hold the value, and look for the next result in it."""

    def fits(self, result: Any) -> bool:
        arrays = hasattr(self.value, "shape") and hasattr(result, "shape")
        return arrays and (self.value.dtype, self.value.shape) == (result.dtype, result.shape)


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes. One thread uses it at a time.

    Inputs are read in place, at each run. Only the bound outputs are computed. Those that are bound
    to memory are copied there once the run has succeeded, so they may share memory with inputs.
    """

    def __init__(self, session: InferenceSession) -> None:
        if not hasattr(session, "_parts"):
            raise TypeError(
                f"a {type(session).__module__}.{type(session).__name__} is no session of "
                "Tensmith's; use its own io_binding(), or make it after replace_onnxruntime()"
            )
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, _Output] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Binds an input to an array. One that is not dense is copied now."""
        import numpy as np

        is_array = isinstance(arr_on_cpu, np.ndarray)
        self._bind_input(name, dense(arr_on_cpu) if is_array else arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds an input to dense memory, which must be there for as long as it is bound.

        `element_type` is a NumPy type or one of ONNX's numbers.
        """
        with _binding_errors():
            check_device(device_type)
            array = array_at(buffer_ptr, element_type, shape)
        self._bind_input(name, array)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Binds an input to a value."""
        self._bind_input(name, content(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output. With `buffer_ptr`, it is written to that memory, as in `bind_input`."""
        with _binding_errors():
            check_device(device_type)
            if buffer_ptr is None:
                array = None
            elif element_type is None or shape is None:
                raise ValueError(
                    "an output with a `buffer_ptr` needs `element_type` and `shape` too"
                )
            else:
                array = array_at(buffer_ptr, element_type, shape)
        self._bind_output(name, array)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Asks for an output, which is written into the value."""
        self._bind_output(name, content(ortvalue))

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were bound.

        As in onnxruntime, a later run writes into them unless they are bound again.
        """
        for output in self._outputs.values():
            output.is_seen = True
        types = self._session._output_types
        return [OrtValue(output.value, types[name]) for name, output in self._outputs.items()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies of the outputs, as `run` would give them."""
        return [copy.deepcopy(output.value) for output in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        """Forgets all inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets all outputs."""
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing: no copy is ever under way."""

    def synchronize_outputs(self) -> None:
        """Does nothing: a run returns once its outputs are written."""

    def _bind_input(self, name: str, value: Any) -> None:
        names = self._session._model._input_names
        if name not in names:
            known = ", ".join(f"`{name}`" for name in names)
            raise _refusal(f"the model has no input {name!r}; expected {known}")
        self._inputs[name] = value

    def _bind_output(self, name: str, value: Any) -> None:
        with _binding_errors():
            self._session._parts.check((name,))
        is_given = hasattr(value, "shape")
        if is_given and not value.flags.writeable:
            raise _refusal(f"output `{name}`: it cannot be bound to a read-only array")
        self._outputs[name] = _Output(value, is_given)

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._outputs:
            raise InputError("no output is bound; call `bind_output` for each that is wanted")
        results = self._session._run_feed(tuple(self._outputs), self._inputs, run_options)
        pairs = list(zip(self._outputs.items(), results, strict=True))
        for (name, output), result in pairs:
            if output.is_given and not output.fits(result):
                found = described(result) if hasattr(result, "shape") else "no tensor"
                raise InputError(
                    f"output `{name}`: it is {found}, but is bound to {described(output.value)}; "
                    "bind memory of that type and shape, or none"
                )
        for (_, output), result in pairs:
            if output.is_given or (output.is_seen and output.fits(result)):
                output.value[...] = result
            else:
                output.value, output.is_seen = result, False


@contextmanager
def _binding_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        as_onnxruntime(error, BINDING)
        raise


def _refusal(message: str) -> InputError:
    error = InputError(message)
    as_onnxruntime(error, BINDING)
    return error
