"""onnxruntime's `InferenceSession`, on a compiled model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from . import _compile
from ._calls import as_dict
from ._errors import Error, InputError, UnsupportedError
from ._model import Port
from ._onnx_file import Declared, Dim, OnnxFile
from ._onnx_model import OnnxModel
from ._session_options import CPU_PROVIDER, RunOptions, SessionOptions, check_providers

# Where ONNX's name for an element type is not NumPy's without its underscore.
_ELEMENT_NAMES = {
    "float32": "float",
    "float64": "double",
    "float8_e8m0fnu": "float8e8m0",
    "float4_e2m1fn": "float4e2m1",
}
# What onnxruntime reports for a model without a version.
_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    """One input or output, as onnxruntime describes it."""

    name: str
    type: str
    """Such as `tensor(float)` or `seq(tensor(int64))`."""
    shape: list[Any]
    """For each dim its size, its name, or `None`."""


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says of itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Takes the place of `onnxruntime.InferenceSession`. Many threads may run it at once.

    Making one compiles the model, or finds it in the compile cache. `operators` is as in
    `tensmith.compile`, and takes the place of a library of custom operators.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        disabled_optimizers: Any = None,
        enable_fallback: Any = None,
        operators: Mapping[str, str | os.PathLike[str]] | None = None,
        **others: Any,
    ) -> None:
        if not isinstance(path_or_bytes, (str, bytes, os.PathLike)):
            raise TypeError(f"cannot load a {type(path_or_bytes).__name__}; give a path or bytes")
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be a tensmith.SessionOptions, not {type(options)}")
        check_providers(providers)
        options._warn_of_ignored()
        self._options = options

        if others:
            warnings.warn(f"Tensmith: the keywords {list(others)} are ignored", stacklevel=2)

        file = OnnxFile(_compile.path_or_bytes(path_or_bytes))
        self._header = file.header
        self._inputs = [_declared_arg(x, options._sizes) for x in file.inputs]
        self._overridable = [_declared_arg(x, options._sizes) for x in file.overridable]
        self._outputs = [_declared_arg(x, options._sizes) for x in file.outputs]
        pinned = {
            arg.name: arg.shape
            for arg, declared in zip(self._inputs, file.inputs, strict=True)
            if any(dim in options._sizes for dim in declared.dims or ())
            and all(isinstance(size, int) for size in arg.shape)
        }
        compile_options = _compile.options_of(pinned, operators=operators)
        self._model = OnnxModel(file, compile_options, options.intra_op_num_threads)

        if compiled := self._model.declared:
            shapes = {arg.name: arg.shape for arg in self._outputs}
            self._outputs = [_node_arg(port, shapes.get(port.name)) for port in compiled.outputs]
            if not file.outputs:
                # The model is in another format.
                self._inputs = [_node_arg(port, None) for port in compiled.inputs]
        self._positions = {arg.name: index for index, arg in enumerate(self._outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Runs the model, and gives the named outputs as NumPy arrays: all, if none is named."""
        cancel = None if run_options is None else run_options._flag
        if cancel is not None and cancel.raised:
            raise Error("the run was cancelled")
        positions = self._positions_of(output_names) if output_names else None
        outputs = self._model.run(as_dict(input_feed), cancel)
        if positions is None:
            return outputs
        return [outputs[position] for position in positions]

    def _positions_of(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list, such as [{names!r}], or None")
        try:
            return [self._positions[name] for name in names]
        except KeyError as unknown:
            known = ", ".join(f"`{name}`" for name in self._positions)
            raise InputError(f"the model has no output {unknown}; expected {known}") from None

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, in order."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in order."""
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The initializers that `run` may be fed. The first time, that can need a compilation."""
        return list(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        """The producer, the descriptions and the metadata in the model's file."""
        header = self._header
        return ModelMetadata(
            producer_name=header["producer_name"],
            graph_name=header["graph_name"],
            graph_description=header["graph_description"],
            domain=header["domain"],
            description=header["description"],
            version=_NO_VERSION if header["model_version"] is None else header["model_version"],
            custom_metadata_map=dict(header["metadata"]),
        )

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """The CPU, by onnxruntime's name for it."""
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU, which has no options."""
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """Warns of providers other than the CPU."""
        check_providers(providers)

    def disable_fallback(self) -> None:
        """Does nothing: there is only the CPU."""

    def enable_fallback(self) -> None:
        """Does nothing: there is only the CPU."""

    def end_profiling(self) -> str:
        """No file's name, as onnxruntime gives when it has not profiled."""
        return ""

    def io_binding(self) -> NoReturn:
        """Always refuses."""
        raise UnsupportedError("Tensmith has no I/O binding; call `run`, which copies no array")


def _declared_size(dim: Dim, overrides: Mapping[str, int]) -> Dim:
    if isinstance(dim, str):
        return overrides.get(dim, dim or None)
    return dim if dim is None or dim >= 0 else None


def _declared_arg(declared: Declared, overrides: Mapping[str, int]) -> NodeArg:
    shape = [_declared_size(dim, overrides) for dim in declared.dims or ()]
    return NodeArg(declared.name, declared.type, shape)


def _node_arg(port: Port, declared: list[Dim] | None) -> NodeArg:
    element = _ELEMENT_NAMES.get(port.dtype.name, port.dtype.name.replace("_", ""))
    kind = f"seq(tensor({element}))" if port.sequence else f"tensor({element})"
    shape = [] if port.sequence else list(port.shape or ())
    if declared and port.shape is None:
        shape = declared
    elif declared and len(declared) == len(shape):
        # The file's names for dims stand, unless the compiler has found the size.
        pairs = zip(shape, declared, strict=True)
        shape = [ours if isinstance(ours, int) else theirs for ours, theirs in pairs]
    return NodeArg(port.name, f"optional({kind})" if port.optional else kind, shape)
