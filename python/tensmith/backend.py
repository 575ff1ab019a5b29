"""ONNX's backend interface, which `onnx.backend.test.BackendTest` drives.

The module itself is the backend, as `onnxruntime.backend` is:

>>> outputs = tensmith.backend.prepare(onnx.load("model.onnx")).run([x])
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._calls import by_position
from ._compile import options_of, path_or_bytes
from ._errors import UnsupportedError
from ._model import Model
from ._onnx_file import OnnxFile
from ._onnx_model import OnnxModel

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

# The runner passes its own settings, such as tolerances, in the same keywords.
_COMPILE_OPTIONS = ("shapes", "feed", "operators", "weights", "typical", "records", "cache")


class BackendRep(base.BackendRep):
    """A compiled model, ready to run many times."""

    def __init__(self, model: Model | OnnxModel) -> None:
        self._model = model
        self._outputs = base.namedtupledict("Outputs", list(model._output_names))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list of inputs, a mapping or one array. The result is indexed by place or name."""
        if not isinstance(inputs, Mapping):
            in_order = tuple(inputs) if isinstance(inputs, (list, tuple)) else (inputs,)
            inputs = by_position(self._model._input_names, in_order)
        if isinstance(self._model, OnnxModel):
            return self._outputs(*self._model.run(dict(inputs), None))
        return self._outputs(*self._model._native.run(dict(inputs), False, None, None))


class Backend(base.Backend):
    """Compiles ONNX models for the CPU."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether `device` is the CPU."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device is supported. `prepare` says what a model uses that is not."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compiles the model. Keywords of `tensmith.compile`, such as `threads`, are passed on."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"Tensmith cannot run on {device!r}; choose 'CPU'")
        options = {name: kwargs[name] for name in _COMPILE_OPTIONS if name in kwargs}
        file = OnnxFile(path_or_bytes(model))
        return BackendRep(OnnxModel(file, options_of(**options), kwargs.get("threads")))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one operator, of the newest opset unless `opset_version` is given."""
        names = [name for name in node.input if name]
        feed = dict(inputs if isinstance(inputs, Mapping) else zip(names, inputs, strict=True))
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_value_info(name, value) for name, value in feed.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        opsets = {node.domain: 1} | {"": version}
        imports = [onnx.helper.make_opsetid(*opset) for opset in opsets.items()]
        model = onnx.helper.make_model(graph, opset_imports=imports)
        return cls.prepare(model, device, **kwargs).run(feed)


def _value_info(name: str, value: Any) -> onnx.ValueInfoProto:
    is_sequence = isinstance(value, list) and bool(value) and isinstance(value[0], np.ndarray)
    array = np.asarray(value[0] if is_sequence else value)
    element = onnx.helper.np_dtype_to_tensor_dtype(
        np.dtype(object) if array.dtype.kind in "STU" else array.dtype
    )
    if is_sequence:
        return onnx.helper.make_tensor_sequence_value_info(name, element, None)
    return onnx.helper.make_tensor_value_info(name, element, array.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
