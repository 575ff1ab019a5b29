"""Exports a graph from Dynamo, with the sizes that Dynamo found dynamic and some inputs frozen."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch._C._dynamo.guards import GlobalStateGuard
from torch.autograd import grad_mode
from torch.export import Dim, ExportedProgram
from torch.fx import Interpreter, Node
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.fx.traceback import preserve_node_meta

from .. import _export
from . import memory, pairs
from .decompositions import DECOMPOSITIONS
from .fallback import Declined
from .graph import Graph, example, is_dynamic
from .results import Results

# The input of a program that needs none: a model gives tensors only if it is given one.
NOTHING = torch.empty(0, dtype=torch.float32, device="cpu")
_GRAD_SWITCHES = (
    torch._C._set_grad_enabled,
    grad_mode._enter_inference_mode,
    grad_mode._exit_inference_mode,
)


def export(
    graph: Graph, results: Results, inputs: Sequence[Any], frozen: Collection[int]
) -> tuple[ExportedProgram, dict[str, int]]:
    """The program, and the position among `inputs` of each of its own inputs and buffers."""
    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        module = _Traced(graph, results, inputs, frozen)
        # Stand-ins are not aliases of each other, and have none of the marks that Dynamo leaves.
        args = tuple(_stand_in(inputs[position]) for position in module.given)
        shapes = tuple(_dynamic_shape(graph.examples[position]) for position in module.given)
        if not args:
            args, shapes = (NOTHING,), (None,)
        # The exporter would write the graph as Python code after each of its passes.
        with _use_lazy_graph_module(True):
            program = _export.export(module, args, {}, (shapes,))
    for node, arguments in calls(program):
        _check_operator(node, arguments)
        # Where Dynamo saw no line of the user's, a message is not to blame this file.
        if __file__ in node.meta.get("stack_trace", ""):
            del node.meta["stack_trace"]
    positions = {f"inputs_{index}": position for index, position in enumerate(module.given)}
    return program, positions | {_buffer_name(position): position for position in frozen}


def calls(program: ExportedProgram) -> list[tuple[Node, dict[str, Any]]]:
    """Each call of an ATen operator, in any branch or loop, with all its arguments by name."""
    found = []
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            if isinstance(node.target, torch._ops.OpOverload):
                schema = node.target._schema.arguments
                defaults = {argument.name: argument.default_value for argument in schema}
                found.append(
                    (node, defaults | dict(zip(defaults, node.args, strict=False)) | node.kwargs)
                )
    return found


def _check_operator(node: Node, arguments: dict[str, Any]) -> None:
    if torch.Tag.nondeterministic_seeded in node.target.tags and _draws(arguments):
        raise Declined(
            f"{node.target} draws random numbers, which must follow PyTorch's seed; "
            "if the model is for inference, call `model.eval()`"
        )


def _draws(arguments: dict[str, Any]) -> bool:
    """Whether an operator that can draw random numbers does so with these arguments."""
    if any(arguments.get(switch) is False for switch in ("train", "training")):
        return False
    rates = ("dropout", "dropout_p", "p") if "train" in arguments else ("dropout_p",)
    return not any(arguments.get(rate) == 0 for rate in rates)


def _buffer_name(position: int) -> str:
    return f"weight_{position}"


def _buffer(weight: torch.Tensor) -> torch.Tensor:
    """The weight with its own strides, in a storage that holds no more than it spans."""
    weight = weight.resolve_neg().resolve_conj()
    # A window would be saved with the whole of its storage.
    if weight.untyped_storage().nbytes() > memory.extent(weight) * weight.element_size():
        return memory.copy(weight)
    # The exporter's garbage must not hold the weight's storage, which would look like a NumPy view.
    return memory.borrow(weight).as_strided(weight.shape, weight.stride())


def _header(value: Any) -> tuple[Any, ...]:
    """All that an operator can change of a tensor, but for its elements."""
    if not isinstance(value, torch.Tensor):
        return ()
    place = value.untyped_storage()._cdata, value.storage_offset()
    return value.shape, value.stride(), place, value.dtype, value.requires_grad


def _stand_in(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = pairs.split(value)
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="cpu")
    return value


def _dynamic_shape(fake: Any) -> Any:
    if isinstance(fake, torch.Tensor):
        return {axis: Dim.AUTO for axis, size in enumerate(fake.shape) if is_dynamic(size)}
    return Dim.AUTO if is_dynamic(fake) else None


class _Traced(torch.nn.Module):  # type: ignore[misc]
    """The graph as a module that holds the frozen inputs, and takes those in `given`."""

    def __init__(
        self, graph: Graph, results: Results, inputs: Sequence[Any], frozen: Collection[int]
    ) -> None:
        super().__init__()
        self._graph, self._results, self._frozen = graph, results, frozen
        for position in frozen:
            self.register_buffer(_buffer_name(position), _buffer(inputs[position]))
        tensors = [at for at, value in enumerate(inputs) if isinstance(value, torch.Tensor)]
        sizes = {n.node.expr for at in tensors for n in graph.examples[at].shape if is_dynamic(n)}
        # Dynamo also passes each dynamic size as a number, but the program reads it off the tensor.
        numbers = [
            position
            for position, fake in enumerate(graph.examples)
            if is_dynamic(fake) and graph.inputs[position].users and fake.node.expr not in sizes
        ]
        self.given = [position for position in tensors if position not in frozen] + numbers

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        graph = self._graph
        # The exporter records autocast only where the module itself turns it on.
        with torch.autocast("cpu", graph.autocast) if graph.autocast else nullcontext():
            state = GlobalStateGuard()
            bound = self._bind(inputs)
            headers = {node: _header(value) for node, value in bound.items()}
            interpreter = _Interpreter(graph, bound)
            with preserve_node_meta():
                outputs = interpreter.run()
            if not state.check() or interpreter.is_grad_enabled != graph.is_grad_enabled:
                raise Declined("it leaves a global setting, such as the grad mode, changed")
        for node, value in bound.items():
            # `==` would add guards. Both are spelt only now, since tracing merges symbols.
            if repr(_header(value)) != repr(headers[node]):
                raise Declined(f'it changes the shape, storage or `requires_grad` of "{node.name}"')
        computed = [
            outputs[position] if order is None else outputs[position].permute(order)
            for position, order in self._results.computed
        ]
        # A program must have a result, even if the graph only takes views of its inputs.
        return tuple(map(pairs.split, computed)) or (0,)

    def _bind(self, inputs: Sequence[Any]) -> dict[Node, Any]:
        graph = self._graph
        given = zip(self.given, inputs, strict=False)
        values = {at: pairs.join(value, graph.examples[at]) for at, value in given}
        sizes: dict[Any, Any] = {}
        for position, value in values.items():
            if isinstance(value, torch.Tensor):
                for known, size in zip(graph.examples[position].shape, value.shape, strict=True):
                    if is_dynamic(known):
                        torch._check(sizes.setdefault(known.node.expr, size) == size)
        values |= {position: getattr(self, _buffer_name(position)) for position in self._frozen}
        for position, fake in enumerate(graph.examples):
            if position not in values:
                values[position] = sizes.get(fake.node.expr) if is_dynamic(fake) else int(fake)
        return {graph.inputs[position]: value for position, value in values.items()}


class _Interpreter(Interpreter):  # type: ignore[misc]
    def __init__(self, graph: Graph, inputs: dict[Node, Any]) -> None:
        super().__init__(graph.module)
        self.extra_traceback = False
        self._inputs = inputs
        self.is_grad_enabled = graph.is_grad_enabled

    def run_node(self, n: Node) -> Any:
        if n in self._inputs:
            return self._inputs[n]
        if n.target in _GRAD_SWITCHES:
            if n.target is torch._C._set_grad_enabled:
                self.is_grad_enabled = bool(n.args[0])
            return None
        # Dynamo passes a float such as `eps` in a tensor even when it has guarded on its value.
        if isinstance(number := example(n), torch.SymFloat) and number.node.expr.is_number:
            return float(number.node.expr)
        return super().run_node(n)

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return DECOMPOSITIONS.get(target, target)(*args, **kwargs)
