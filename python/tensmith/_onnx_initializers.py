"""Puts the initializers that a session's options give into its model, before that is compiled."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._compile import path_or_bytes
from ._errors import Error, FileError, InputError, MissingFileError, UnsupportedError

if TYPE_CHECKING:
    import onnx


def with_initializers(
    source: str | bytes, arrays: Mapping[str, Any], files: Mapping[str, memoryview], folder: str
) -> str | bytes:
    """The model as one piece, with `arrays` for the initializers of those names.

    Other external data comes from `files`, or else from `folder` or from beside the model.
    """
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError as cause:
        raise UnsupportedError(
            "initializers and external data in the session's options need the package onnx; "
            "run `pip install onnx`"
        ) from cause

    try:
        if isinstance(source, str):
            folder = folder or os.path.dirname(os.path.abspath(source))
            model = onnx.load(source, format="protobuf", load_external_data=False)
        else:
            model = onnx.load_from_string(source)
        tensors = list(_initializers(model.graph))
        for name in arrays.keys() - {tensor.name for tensor in tensors}:
            raise InputError(f"the options give the initializer `{name}`, but the model has none")
        for tensor in tensors:
            if tensor.name in arrays:
                _replace(tensor, onnx.numpy_helper.from_array(arrays[tensor.name], tensor.name))
            elif onnx.external_data_helper.uses_external_data(tensor):
                _read_from_memory(tensor, files)
        if folder:
            onnx.load_external_data_for_model(model, folder)
    except Error:
        raise
    except FileNotFoundError as cause:
        raise MissingFileError(f"cannot read the model: {cause}") from cause
    except OSError as cause:
        raise FileError(f"cannot read the model: {cause}") from cause
    except (DecodeError, ValueError, onnx.checker.ValidationError) as cause:
        raise Error(f"cannot put the options' initializers into the model: {cause}") from cause
    return path_or_bytes(model)


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _initializers(attribute.g)


def _replace(tensor: onnx.TensorProto, given: onnx.TensorProto) -> None:
    import onnx

    own, other = (
        f"{onnx.TensorProto.DataType.Name(x.data_type).lower()}{list(x.dims)}"
        for x in (tensor, given)
    )
    if own != other:
        raise InputError(f"the initializer `{tensor.name}` is {own}, but the options give {other}")
    tensor.CopyFrom(given)


def _read_from_memory(tensor: onnx.TensorProto, files: Mapping[str, memoryview]) -> None:
    place = {entry.key: entry.value for entry in tensor.external_data}
    contents = files.get(os.path.normpath(place.get("location", "")))
    if contents is not None:
        start = int(place.get("offset", 0))
        end = start + int(place["length"]) if "length" in place else len(contents)
        if not 0 <= start <= end <= len(contents):
            raise InputError(f"the initializer `{tensor.name}` lies outside {place['location']!r}")
        tensor.raw_data = bytes(contents[start:end])
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
