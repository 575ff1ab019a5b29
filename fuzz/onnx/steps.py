"""Values, the steps that compute them, and the ONNX models made of steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

# A tensor, or a sequence of them.
Data = np.ndarray | list[np.ndarray]
Dims = Sequence[int | str | None]

MICROSOFT = "com.microsoft"


@dataclass(eq=False)
class Value:
    """A name in the graph, with what onnxruntime computed for it."""

    name: str
    data: Any
    dtype: np.dtype

    @property
    def is_sequence(self) -> bool:
        return isinstance(self.data, list)

    @property
    def shape(self) -> list[int]:
        return list(self.data.shape)

    @property
    def rank(self) -> int:
        return self.data.ndim

    def declared(self, dims: Dims | None = None) -> onnx.ValueInfoProto:
        """Its type, with these dims or none."""
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        if self.is_sequence:
            return helper.make_tensor_sequence_value_info(self.name, code, dims)
        return helper.make_tensor_value_info(self.name, code, dims)

    def declared_by_rank(self) -> onnx.ValueInfoProto:
        ranks = {tensor.ndim for tensor in (self.data if self.is_sequence else [self.data])}
        return self.declared([None] * ranks.pop() if len(ranks) == 1 else None)


@dataclass(eq=False)
class Step:
    """The unit that is compared: one node, or a few whose inner values numpy cannot hold."""

    nodes: list[onnx.NodeProto]
    inputs: list[Value]
    outputs: list[Value]


@dataclass
class Model:
    opset: int
    inputs: list[tuple[Value, Dims]] = field(default_factory=list)
    constants: list[Value] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def proto(self, outputs: Iterable[Value]) -> onnx.ModelProto:
        graph = helper.make_graph(
            [node for step in self.steps for node in step.nodes],
            "case",
            [value.declared(dims) for value, dims in self.inputs],
            [value.declared_by_rank() for value in outputs],
            [onnx.numpy_helper.from_array(value.data, value.name) for value in self.constants],
        )
        return model_of(graph, self.opset)

    def results(self) -> list[Value]:
        return [value for step in self.steps for value in step.outputs]

    def up_to(self, last: Step) -> "Model":
        """The part that `last` needs."""
        needed, steps = set(last.outputs), []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                steps.append(step)
        inputs = [pair for pair in self.inputs if pair[0] in needed]
        constants = [value for value in self.constants if value in needed]
        return Model(self.opset, inputs, constants, steps[::-1])


def model_of(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def operator_of(node: onnx.NodeProto) -> str:
    """Its operator's name, after `ms.` if it is of onnxruntime's own domain."""
    return "ms." * (node.domain == MICROSOFT) + node.op_type


def names_read(nodes: Iterable[onnx.NodeProto]) -> list[str]:
    """Every name that the nodes or their subgraphs read, once."""
    names: list[str] = []
    for node in nodes:
        names += node.input
        for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            names += names_read(graph.node) + [output.name for output in graph.output]
    return list(dict.fromkeys(names))
