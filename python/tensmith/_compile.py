"""From anything that holds a model to a `Model`."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _devices, _forks, _native, _operators
from ._errors import UnsupportedError
from ._model import Model, thread_count

if TYPE_CHECKING:
    import onnx
    import torch

    Source: TypeAlias = (
        str
        | os.PathLike[str]
        | bytes
        | onnx.ModelProto
        | torch.export.ExportedProgram
        | torch.nn.Module
    )


def compile(
    model: Source,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    fetch: str | Sequence[str] | None = None,
    feed: str | Sequence[str] | None = None,
    signature: str | None = None,
    operators: Mapping[str, str | os.PathLike[str]] | None = None,
    target: str | None = None,
    weights: Literal["f32", "f16", "bf16", "q8", "q4"] | None = None,
    state: Mapping[str, str] | None = None,
    cache_dtype: Literal["f32", "f16", "bf16"] | None = None,
    typical: Mapping[str, int] | None = None,
    records: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    cache: bool = True,
    device: _devices.Choice | None = None,
) -> Model:
    """Compiles a model to native code.

    Args:
        model: The path of a model in any format that the command reads, the bytes of an `.onnx` or
            `.pt2` file, an `onnx.ModelProto`, an `ExportedProgram`, or an `nn.Module`.
        example_inputs: For an `nn.Module`, the arguments to export it with.
        dynamic_shapes: For an `nn.Module`, the dims that vary, as `torch.export.export` takes them.
        shapes: The dims to pin, for each input by name. Other dynamic dims stay dynamic.
        fetch: The outputs of a TensorFlow GraphDef, such as `"logits:0"`, or those of an ONNX
            model that are to be kept.
        feed: Initializers of an ONNX model that become inputs, which a call may leave out.
        signature: The function of a SavedModel. The default is `"serving_default"`.
        operators: For each operator that Tensmith lacks, such as `"com.example.Swish"` or
            `"mylib::swish"`, the path or the text of a `.tsir` function that defines it.
        target: The kind of CPU, such as `"x86-64-v3"` or `"aarch64"`, or `"vulkan"` for a GPU. The
            default is this CPU. A model that this machine cannot run can still be saved.
        weights: The type that the weights of matrix products and convolutions are stored in.
            `"q8"` and `"q4"` quantise them, and embeddings too.
        state: For each input that a session is to keep, the output that is its next value. If that
            is the input joined with new rows, the state is a cache that grows in place.
        cache_dtype: The type that such caches are stored in. The default is their own.
        typical: The size that each dynamic dim usually has, by name. The model takes any size, and
            is made to be fastest near these.
        records: A file of schedules from `tensmith tune`.
        threads: How many threads share a kernel. The default is one per available core.
        cache: Whether to use the compile cache on disk.
        device: For `"vulkan"`, one of `devices()`, its number or a part of its name.
    """
    thread_count(threads)
    options = options_of(
        shapes, fetch, feed, signature, target, weights, records, cache, operators, typical
    )
    options["states"], options["cache_dtype"] = _ties(state), cache_dtype
    if is_instance(model, "torch.nn", "Module") or is_instance(
        model, "torch.export", "ExportedProgram"
    ):
        compiled = _compile_torch(model, example_inputs, dynamic_shapes, options)
    else:
        source = path_or_bytes(model)
        if example_inputs is not None or dynamic_shapes is not None:
            raise TypeError(
                "example_inputs and dynamic_shapes are for a torch.nn.Module; "
                "to pin the dims of this model, give shapes={name: dims}"
            )
        compiled = Model(compile_source(source, options))
    compiled.threads = threads
    if device is not None:
        compiled.device = device
    return compiled


def options_of(
    shapes: Mapping[str, Sequence[int]] | None = None,
    fetch: str | Sequence[str] | None = None,
    feed: str | Sequence[str] | None = None,
    signature: str | None = None,
    target: str | None = None,
    weights: str | None = None,
    records: str | os.PathLike[str] | None = None,
    cache: bool = True,
    operators: _operators.Operators | None = None,
    typical: Mapping[str, int] | None = None,
) -> _native._Options:
    """These arguments of `compile`, as the extension takes them."""
    operator_files, operator_texts = _operators.files_and_texts(operators)
    return {
        "shapes": [(name, _sizes(name, dims)) for name, dims in (shapes or {}).items()],
        "ranks": [],
        "fetch": [fetch] if isinstance(fetch, str) else list(fetch or ()),
        "feed": [feed] if isinstance(feed, str) else list(feed or ()),
        "signature": signature,
        "operator_files": operator_files,
        "operator_texts": operator_texts,
        "target": target,
        "weights": weights,
        "states": [],
        "cache_dtype": None,
        "typical": {dim: _typical_size(dim, size) for dim, size in (typical or {}).items()},
        "records": records,
        "cache": bool(cache),
    }


def _compile_torch(
    model: Any, example_inputs: Any, dynamic_shapes: Any, options: _native._Options
) -> Model:
    from . import _torch_versions

    _torch_versions.check()
    from . import _forward, _key_order, _module, _saving, _structure

    if is_instance(model, "torch.nn", "Module"):
        call = _module.example_call(model, example_inputs)
        program = _module.export(model, call, dynamic_shapes)
        forward = inspect.signature(model.forward)
        is_ordered = _key_order.matters(model, call, program if dynamic_shapes is None else None)
    elif example_inputs is None and dynamic_shapes is None:
        program, forward, is_ordered = model, _forward.signature(model), False
    else:
        raise TypeError(
            "an ExportedProgram takes no `example_inputs` or `dynamic_shapes`: "
            "it keeps those that it was exported with"
        )
    if options["operator_files"] or options["operator_texts"]:
        _operators.check_none_mutates(program)
    native = compile_source(_saving.save(program), options)
    return Model(native, _structure.Structure(program, native, forward, is_ordered=is_ordered))


def is_instance(value: object, module: str, name: str) -> bool:
    """Needs no import: whoever holds such a value has imported its module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _ties(state: Mapping[str, str] | None) -> list[tuple[str, str]]:
    if state is None:
        return []
    if not isinstance(state, Mapping) or not all(
        isinstance(name, str) for tie in state.items() for name in tie
    ):
        raise TypeError(f"state must map names of inputs to names of outputs, not {state!r}")
    return list(state.items())


def _is_size(size: Any) -> bool:
    return hasattr(size, "__index__") and bool(0 <= size < 2**63)


def _typical_size(dim: str, size: int) -> int:
    if not _is_size(size):
        raise ValueError(f"the typical size of `{dim}` must be a positive integer, not {size!r}")
    return size


def _sizes(name: str, dims: Sequence[int]) -> list[int]:
    if not all(map(_is_size, dims)):
        raise ValueError(f"the shape of `{name}` must hold integers of at least 0, not {dims!r}")
    return list(dims)


def path_or_bytes(model: Any) -> str | bytes:
    if isinstance(model, (str, os.PathLike)):
        return os.fsdecode(model)
    if isinstance(model, (bytes, bytearray, memoryview)):
        return bytes(model)
    if is_instance(model, "onnx", "ModelProto"):
        from google.protobuf.message import EncodeError

        try:
            return bytes(model.SerializeToString())
        except (EncodeError, ValueError) as cause:
            raise UnsupportedError(
                f"the ModelProto cannot be serialised ({cause}); if it is over 2 GB, give its path"
            ) from cause
    raise TypeError(
        f"cannot compile a {type(model).__name__}; give a path, bytes, an onnx.ModelProto, "
        "a torch.export.ExportedProgram or a torch.nn.Module"
    )


def compile_source(source: str | bytes, options: _native._Options) -> _native.Model:
    with _forks.held_back():
        native = _native.compile(source, options)
        # The first model imports NumPy here. A fork that has waited must not land in that import.
        native.inputs()
        native.outputs()
        return native
