"""Products and convolutions of floats, with what the graph optimiser joins to them."""

import numpy as np
from graph import Graph
from steps import Value

from ..images import groups_of, window
from ..table import recipe


@recipe(2)
def convolution(g: Graph) -> list[Value]:
    x = g.floats(3, 5)
    named, groups = window(g, x.shape[2:]), groups_of(g, x.shape[1])
    filters = groups * g.size()
    weight = g.weight("float32", [filters, x.shape[1] // groups, *named["kernel_shape"]])
    inputs = [x, weight, g.maybe(g.weight("float32", [filters]))]
    if g.chance(0.4):
        inputs.append(g.op("Conv", x, weight, group=groups, **named))
    activation = g.maybe(g.word("Relu Tanh Sigmoid LeakyRelu Clip HardSigmoid HardSwish"))
    numbers = {"LeakyRelu": [0.2], "Clip": [-0.5, 1.5], "HardSigmoid": [0.3, 0.4]}
    named |= {"activation": activation, "activation_params": numbers.get(activation or "")}
    return g.own("FusedConv", *inputs, group=groups, **named)


@recipe(1)
def transposed_convolution(g: Graph) -> list[Value]:
    x = g.floats(3, 4)
    named, groups, each = window(g, x.shape[2:], True), groups_of(g, x.shape[1]), g.size()
    pads = g.setting(named.pop("pads", [0] * 2 * (x.rank - 2)))
    weight = g.weight("float32", [x.shape[1], each, *named["kernel_shape"]])
    bias = g.maybe(g.weight("float32", [each * groups]))
    return g.own("ConvTransposeWithDynamicPads", x, weight, pads, bias, group=groups, **named)


@recipe(2)
def gemm(g: Graph) -> list[Value]:
    x, flips_x, flips = g.floats(2, 2), g.flag(), g.flag()
    (rows, depth), columns = x.shape[:: -1 if flips_x else 1], g.size()
    return g.own(
        "FusedGemm",
        x,
        g.operand("float32", [columns, depth] if flips else [depth, columns]),
        g.maybe(g.operand("float32", g.smaller([rows, columns]))),
        transA=flips_x,
        transB=flips,
        alpha=g.maybe(0.5),
        beta=g.maybe(-2.0),
        activation=g.word(
            """Celu Elu HardSigmoid LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid
            Softplus Softsign Tanh ThresholdedRelu"""
        ),
        activation_alpha=0.3,
        activation_beta=0.6,
        activation_gamma=1.2,
    )


@recipe(2)
def matmul(g: Graph) -> list[Value]:
    op, batch = g.word("FusedMatMul FusedMatMul TransposeMatMul"), g.sizes(g.between(0, 2))
    moves = op == "FusedMatMul" and bool(batch) and g.chance()
    rows, depth, columns = g.sizes(3)
    inputs, named = [], {}
    for side, matrix in [("A", [rows, depth]), ("B", [depth, columns])]:
        named[f"trans{side}"] = flips = g.flag()
        first, second = matrix[:: -1 if flips else 1]
        shape = [*(batch if moves else g.smaller(batch)), first, second]
        if moves and g.chance():
            named[f"transBatch{side}"], shape = 1, [first, *batch, second]
        inputs.append(g.operand("float32", [depth] if not moves and g.chance(0.1) else shape))
    return g.own(op, *inputs, alpha=g.maybe(0.25), **named)


@recipe(1)
def experts(g: Graph) -> list[Value]:
    x, count, inner = g.floats(2, 3), g.between(1, 5), g.pick([3, 8, 130])
    activation, width = g.word("relu gelu silu identity swiglu"), x.shape[-1]
    rows, named = inner, {}
    if activation == "swiglu":
        named = {"activation_alpha": g.maybe(1.7), "activation_beta": g.maybe(1.0)}
        named |= {"swiglu_fusion": 1, "swiglu_limit": g.maybe(1.5)}
        rows *= 2
    # Equal logits would leave the choice open.
    logits = g.numbers.normal(size=[int(np.prod(x.shape[:-1])), count]).astype(np.float32)
    inputs: list[Value | None] = [x, g.input(logits)]
    for shape in [[count, rows, width], [count, width, inner]]:
        inputs.append(g.given(g.elements("float32", shape) / 4))
        inputs.append(g.maybe(g.weight("float32", shape[:2])))
    named |= {"k": g.between(1, count), "normalize_routing_weights": g.flag()}
    return g.own("MoE", *inputs, activation_type=activation, **named)
