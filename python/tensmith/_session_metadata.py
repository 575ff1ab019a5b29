"""How an `InferenceSession` describes its model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _onnx_types
from ._model import Port
from ._onnx_file import Declared, Dim, OnnxFile

if TYPE_CHECKING:
    from . import _native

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


def metadata(header: _native._Header) -> ModelMetadata:
    return ModelMetadata(
        producer_name=header["producer_name"],
        graph_name=header["graph_name"],
        graph_description=header["graph_description"],
        domain=header["domain"],
        description=header["description"],
        version=_NO_VERSION if header["model_version"] is None else header["model_version"],
        custom_metadata_map=dict(header["metadata"]),
    )


def input_args(
    file: OnnxFile, sizes: Mapping[str, int], denoted: Mapping[str, int]
) -> list[NodeArg]:
    """The inputs, with the `sizes` of free dims by name, and those `denoted` by their meaning."""
    args = {x.name: declared_arg(x, sizes) for x in file.inputs}
    for name, axis, denotation in file.header["denotations"]:
        size = denoted.get(denotation.lower())
        if size is not None and name in args and not isinstance(args[name].shape[axis], int):
            args[name].shape[axis] = size
    return list(args.values())


def pinned_shapes(file: OnnxFile, inputs: list[NodeArg]) -> dict[str, list[int]]:
    """The shapes of the `inputs` that overrides have left with no free dim."""
    declared = {x.name: declared_arg(x, {}).shape for x in file.inputs}
    return {
        arg.name: arg.shape
        for arg in inputs
        if arg.shape != declared[arg.name] and all(isinstance(size, int) for size in arg.shape)
    }


def _declared_size(dim: Dim, overrides: Mapping[str, int]) -> Dim:
    if isinstance(dim, str):
        return overrides.get(dim, dim or None)
    return dim if dim is None or dim >= 0 else None


def declared_arg(declared: Declared, overrides: Mapping[str, int]) -> NodeArg:
    shape = [_declared_size(dim, overrides) for dim in declared.dims or ()]
    return NodeArg(declared.name, declared.type, shape)


def node_arg(port: Port, declared: list[Dim] | None) -> NodeArg:
    tensor = _onnx_types.type_of(port.dtype)
    if port.keys is not None:
        single = f"map({'string' if port.keys.hasobject else 'int64'},{tensor})"
        return NodeArg(port.name, f"seq({single})" if port.shape else single, [])
    kind = f"seq({tensor})" if port.sequence else tensor
    shape = [] if port.sequence else list(port.shape or ())
    if declared and port.shape is None:
        shape = declared
    elif declared and len(declared) == len(shape):
        # The file's names for dims stand, unless the compiler has found the size.
        pairs = zip(shape, declared, strict=True)
        shape = [ours if isinstance(ours, int) else theirs for ours, theirs in pairs]
    return NodeArg(port.name, f"optional({kind})" if port.optional else kind, shape)
