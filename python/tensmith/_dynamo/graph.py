"""A graph from Dynamo, and what its fake tensors say of every call that its guards let in."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from .fallback import Declined

NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


def example(node: Node) -> Any:
    """The fake tensor or symbolic number that the node gave when it was traced."""
    return node.meta.get("example_value")


def fake_tensors(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(example(node)) if isinstance(leaf, torch.Tensor)]


def is_dynamic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


class Graph:
    """Its inputs are Dynamo's arguments, and then any tensors that the module itself holds."""

    def __init__(self, module: GraphModule) -> None:
        self.module = module
        attributes = module.graph.find_nodes(op="get_attr")
        held = {node: operator.attrgetter(node.target)(module) for node in attributes}
        held = {node: value for node, value in held.items() if isinstance(value, torch.Tensor)}
        self.held = tuple(held.values())
        self.inputs: list[Node] = [*module.graph.find_nodes(op="placeholder"), *held]
        self.examples = [example(node) for node in self.inputs]
        self.outputs: list[Node] = list(module.graph.output_node().args[0])
        # Dynamo guards on these, so they hold for every call.
        self.is_grad_enabled = torch.is_grad_enabled()
        self.autocast = (
            torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        )

    def weights(self) -> list[int]:
        """The positions of the inputs that belong to a module and have one shape."""
        return [
            position
            for position, (node, fake) in enumerate(zip(self.inputs, self.examples, strict=True))
            if isinstance(fake, torch.Tensor)
            and not any(map(is_dynamic, (*fake.shape, *fake.stride())))
            and (
                node.op == "get_attr"
                or node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
            )
        ]

    def check(self, inputs: Sequence[Any]) -> None:
        """Declines anything but numbers and plain, dense tensors on the CPU."""
        for value in inputs:
            is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
            if not is_plain and not isinstance(value, int):
                raise Declined(f"an input is a {type(value).__name__}, not a plain tensor")
            if is_plain and (value.is_nested or value.is_quantized):
                raise Declined("an input is a nested or quantised tensor")
        for node in self.module.graph.nodes:
            for tensor in fake_tensors(node):
                if tensor.device.type != "cpu":
                    raise Declined(f'"{node.name}" is on {tensor.device}, not on the CPU')
                if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
                    raise Declined(f'"{node.name}" is inside a `torch.func` transform')
                if tensor.layout != torch.strided:
                    raise Declined(f'"{node.name}" has the layout {tensor.layout}')
            if node.op == "call_module":
                raise Declined(f'"{node.name}" calls a module that Dynamo did not trace')
        for node in self.outputs:
            if not isinstance(example(node), (torch.Tensor, *NUMBERS)):
                raise Declined(f'the result "{node.name}" is neither a tensor nor a number')
