"""Branches, loops, sequences and optionals."""

from collections.abc import Sequence

import numpy as np
import onnx
from graph import Graph, Unfit
from onnx import helper
from steps import Step, Value

from .layout import parts
from .table import follow, recipe

MAX_DEPTH = 2


def _parameter(g: Graph, data: np.ndarray) -> Value:
    return g.adopt(Value(g.name(), np.asarray(data), data.dtype))


def _onward(g: Graph, x: Value, keeps_shape: bool) -> Value:
    """A few steps on from `x`, to a tensor of its dtype and rank."""
    if g.depth > MAX_DEPTH:
        raise Unfit("this is deep enough")
    g.pool.append(y := x)
    for _ in range(g.between(0, 2)):
        y = follow(g)[0]
    if y.is_sequence or y.dtype != x.dtype:
        return g.op("Add", x, g.weight(x.dtype, g.smaller(x.shape)))
    if y.shape == x.shape or (y.rank == x.rank and not keeps_shape):
        return g.op("Identity", y)
    summary = "ReduceSum" if x.dtype.kind == "f" else "ReduceMax"
    return g.op("Add", x, g.op(summary, y, keepdims=0))


def _graph(
    g: Graph, steps: list[Step], inputs: Sequence[Value], outputs: Sequence[Value]
) -> onnx.GraphProto:
    """Its ports declare their ranks, or only their dtypes."""
    declare = Value.declared_by_rank if g.chance(0.7) else Value.declared
    nodes = [node for step in steps for node in step.nodes]
    return helper.make_graph(nodes, g.name(), [*map(declare, inputs)], [*map(declare, outputs)])


def _condition(g: Graph, x: Value) -> Value:
    if g.chance() or x.rank == 0:
        return g.input(np.array(g.pick([g.chance(), [g.chance()]])), is_static=True)
    size = g.op("Gather", g.op("Shape", x), g.constant(np.array(g.axis(x.rank))))
    return g.op(g.word("Less Equal Greater"), size, g.constant(np.array(g.between(0, 4))))


@recipe(5, is_smooth=True)
def branch(g: Graph) -> list[Value]:
    x, count, branches = g.tensor("Add"), g.between(1, 2), {}
    condition = _condition(g, x)
    for name in ["then_branch", "else_branch"]:
        with g.subgraph() as steps:
            results = [_onward(g, x, keeps_shape=False) for _ in range(count)]
        branches[name] = _graph(g, steps, [], results)
    return g.ops("If", count, condition, **branches)


@recipe(6, is_smooth=True)
def loop(g: Graph) -> list[Value]:
    x, trips = g.tensor("Add"), g.setting(g.between(0, 3))
    initial, grows = [x], x.rank > 0 and g.chance(0.25)
    trip, going, carried = (_parameter(g, d) for d in [np.array(0), np.array(True), x.data])
    parameters, has_condition = [trip, going, carried], g.chance(0.7)
    if g.opset >= 13 and g.chance(0.3):
        initial.append(g.op("SequenceConstruct", x) if g.chance() else _empty(g, x))
        parameters.append(g.adopt(Value(g.name(), initial[1].data, x.dtype)))
    with g.subgraph(carried) as steps:
        again = g.op("Identity", going)
        if has_condition and g.chance():
            again = g.op("Less", trip, g.setting(g.between(0, 2)))
        y = _onward(g, carried, keeps_shape=True)
        if g.chance(0.3):
            y = g.op("Add", y, g.op("Cast", trip, to=helper.np_dtype_to_tensor_dtype(x.dtype)))
        results = [again, g.op("Concat", y, x, axis=0) if grows else y]
        results += [g.op("SequenceInsert", items, y) for items in parameters[3:]]
        results += [g.op("Neg", y)] if not grows and g.chance() else []
    starts = g.setting(g.chance(0.85)) if has_condition else None
    body = _graph(g, steps, parameters, results)
    return g.ops("Loop", len(results) - 1, trips, starts, *initial, body=body)


@recipe(3, is_smooth=True)
def scan(g: Graph) -> list[Value]:
    x = g.tensor("Add", 1)
    axis = g.axis(x.rank)
    if g.opset < 9 or not 0 < x.shape[axis] < 9:
        raise Unfit("it has no slice to build the body on, or too many")
    item = _parameter(g, x.data.take(0, axis))
    initial = g.weight(x.dtype, item.shape)
    state = _parameter(g, initial.data)
    with g.subgraph(state, item) as steps:
        y = _onward(g, g.op("Add", state, item), keeps_shape=True)
        results = [y, g.op("Sub", y, item)]
    return g.ops(
        "Scan",
        2,
        initial,
        x,
        body=_graph(g, steps, [state, item], results),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=g.maybe([g.axis(x.rank)]),
        scan_input_directions=g.maybe([g.between(0, 1)]),
        scan_output_directions=g.maybe([g.between(0, 1)]),
    )


def _empty(g: Graph, like: Value) -> Value:
    return g.op("SequenceEmpty", dtype=helper.np_dtype_to_tensor_dtype(like.dtype))


def _sequence(g: Graph) -> Value:
    if (found := g.earlier(lambda value: value.is_sequence and value.data)) and g.chance(0.8):
        return found
    x = g.tensor("SplitToSequence", 1)
    axis, others = g.axis(x.rank), range(g.between(0, 3))
    match g.word("input construct split split"):
        case "input":
            return g.input([x.data, *(g.elements(x.dtype, x.shape) for _ in others)])
        case "construct":
            return g.op("SequenceConstruct", x, *(g.operand(x.dtype, x.shape) for _ in others))
    sizes = g.pick([None, g.between(1, 4), parts(g, x.shape[axis], g.between(1, 3))])
    return g.op("SplitToSequence", x, split=sizes, axis=axis, keepdims=g.flag())


@recipe(8, is_smooth=True)
def sequence(g: Graph) -> Value:
    items = _sequence(g)
    first, count = g.pick(items.data), len(items.data)
    position = g.between(-count, count - 1)
    match op := g.word("SequenceAt SequenceErase SequenceInsert SequenceLength Concat Map"):
        case "SequenceAt":
            return g.op(op, items, position=position)
        case "SequenceErase":
            return g.op(op, items, position=g.maybe(position))
        case "SequenceInsert":
            tensor = g.operand(items.dtype, first.shape)
            return g.op(op, items, tensor, position=g.pick([None, position, count]))
        case "SequenceLength":
            return g.op(op, items)
        case "Concat":
            stacks = g.flag()
            axis = g.axis(first.ndim + (stacks or 0))
            return g.op("ConcatFromSequence", items, axis=axis, new_axis=stacks)
    item = _parameter(g, first)
    with g.subgraph(item) as steps:
        result = _onward(g, item, keeps_shape=False)
    return g.op("SequenceMap", items, body=_graph(g, steps, [item], [result]))


@recipe(1)
def optional(g: Graph) -> list[Value]:
    wrapped = g.node("Optional", [g.tensor("Optional")], 1)
    reader = g.word("OptionalGetElement OptionalHasElement")
    return g.step(wrapped, g.node(reader, wrapped.output, 1))
