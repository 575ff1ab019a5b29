"""Products, norms, recurrent cells, attention, losses and signals."""

from typing import Any

import numpy as np
from graph import Graph, Unfit
from steps import Value

from .images import groups_of
from .table import recipe


@recipe(6, is_smooth=True)
def matmul(g: Graph) -> Value:
    x, free = g.tensor("MatMul", 1), [g.size()]
    batch = [g.size() if n == 1 else n for n in g.smaller(x.shape[:-2])]
    if g.chance(0.3):
        depth = x.shape[-min(x.rank, 2)]
        return g.op("MatMul", g.operand(x.dtype, g.pick([batch + free, []]) + [depth]), x)
    shape = x.shape[-1:] if g.chance(0.15) else batch + x.shape[-1:] + free
    return g.op("MatMul", x, g.operand(x.dtype, shape))


@recipe(3)
def gemm(g: Graph) -> Value:
    x, flips_x, flips_weight = g.tensor("Gemm", 2, 2), g.flag(), g.flag()
    (rows, depth), columns = x.shape[:: -1 if flips_x else 1], g.size()
    weight = g.operand(x.dtype, [columns, depth] if flips_weight else [depth, columns])
    bias = g.operand(x.dtype, g.smaller([rows, columns])) if g.opset < 11 or g.chance() else None
    factors = {name: g.maybe(g.pick([0.0, 0.5, -2.0])) for name in ["alpha", "beta"]}
    return g.op("Gemm", x, weight, bias, transA=flips_x, transB=flips_weight, **factors)


@recipe(3)
def einsum(g: Graph) -> Value:
    x, letters = g.tensor("Einsum"), g.random.sample("abcdAB", 6)
    skipped = g.between(0, x.rank) if g.chance(0.3) else None
    dots, batch = ("", []) if skipped is None else ("...", x.shape[:skipped])
    own = x.shape[len(batch) :]
    sizes = dict(zip(letters, own + g.sizes(6 - len(own)), strict=True))
    terms, operands = [letters[: len(own)]], [x]
    for _ in range(g.between(0, 2)):
        terms.append(g.random.choices(letters, k=g.between(0, 3)))
        leading = [g.pick([size, size, 1]) for size in batch]
        operands.append(g.operand(x.dtype, leading + [sizes[letter] for letter in terms[-1]]))
    used = sorted({letter for term in terms for letter in term})
    equation = g.pick([",", " , "]).join(dots + "".join(term) for term in terms)
    if g.chance(0.8):
        equation += f"->{dots}{''.join(g.random.sample(used, g.between(0, len(used))))}"
    return g.op("Einsum", *operands, equation=equation)


@recipe(1)
def determinant(g: Graph) -> Value:
    return g.op("Det", g.weight(g.float, g.sizes(g.between(0, 2)) + [g.between(1, 4)] * 2))


@recipe(5)
def channel_norm(g: Graph) -> Value:
    op = g.word("Batch Batch Instance Group MeanVariance LRN")
    op += "" if op == "LRN" else "Normalization"
    x, epsilon = g.tensor(op, 2), g.maybe(0.01)
    if op == "LRN":
        numbers = {"alpha": g.maybe(0.3), "beta": g.maybe(0.5), "bias": g.maybe(2.0)}
        return g.op(op, x, size=g.between(1, 5), **numbers)
    if op == "MeanVarianceNormalization":
        return g.op(op, x, axes=[axis % x.rank for axis in g.axes(x.rank)])
    groups = groups_of(g, x.shape[1])
    shape = [groups if op == "GroupNormalization" and g.opset < 21 else x.shape[1]]
    inputs = [x, g.weight(x.dtype, shape), g.weight(x.dtype, shape)]
    if op == "BatchNormalization":
        inputs += [g.weight(x.dtype, shape), g.given(np.abs(g.elements(x.dtype, shape)))]
    return g.op(op, *inputs, epsilon=epsilon, num_groups=groups)


@recipe(3)
def layer_norm(g: Graph) -> list[Value]:
    op = g.word("LayerNormalization RMSNormalization")
    x, has_mean = g.tensor(op, 1), op == "LayerNormalization"
    axis = g.axis(x.rank)
    scale, bias = (g.weight(x.dtype, g.smaller(x.shape[axis:])) for _ in range(2))
    count, bias_given = (g.pick([1, 1, 3]), g.maybe(bias)) if has_mean else (1, None)
    return g.ops(op, count, x, scale, bias_given, axis=axis, epsilon=g.maybe(0.01))


@recipe(4)
def recurrent(g: Graph) -> list[Value]:
    op = g.word("RNN GRU LSTM")
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[op]
    x, hidden = g.tensor(op, 3, 3), g.between(1, 9)
    direction = g.maybe(g.word("forward reverse bidirectional"))
    (length, batch, depth), ways = x.shape, 2 if direction == "bidirectional" else 1
    if length > 6:
        raise Unfit("it would magnify rounding")

    def small(*shape: int) -> Value:
        return g.given(g.elements(x.dtype, [ways, *shape]) / 4)

    optional = {"B": [2 * gates * hidden], "initial_h": [batch, hidden]}
    optional |= {"initial_c": [batch, hidden], "P": [3 * hidden]} if op == "LSTM" else {}
    named: dict[str, Any] = {name: small(*s) for name, s in optional.items() if g.chance()}
    if g.chance(0.4):
        named["sequence_lens"] = g.given(g.numbers.integers(0, length + 1, batch, np.int32))
    if g.chance(0.3):
        kinds = "Tanh Sigmoid Relu Softsign Softplus HardSigmoid"
        named["activations"] = names = [g.word(kinds) for _ in range(functions * ways)]
        if count := names.count("HardSigmoid"):
            named |= {"activation_alpha": [0.3] * count, "activation_beta": [0.4] * count}
    return g.ops(
        op,
        g.between(1, 3 if op == "LSTM" else 2),
        x,
        small(gates * hidden, depth),
        small(gates * hidden, hidden),
        hidden_size=hidden,
        direction=direction,
        clip=0.7 if g.chance(0.2) else None,
        linear_before_reset=g.flag(),
        input_forget=1 if g.chance(0.2) else None,
        **named,
    )


@recipe(5)
def attention(g: Graph) -> list[Value]:
    dtype, (batch, queries, keys) = g.float, (g.between(1, most) for most in [2, 9, 9])
    shared, size, past = g.between(1, 2), g.pick([2, 4, 8]), g.pick([None, None, 0, 3])
    heads, is_flat, value_size = shared * g.between(1, 3), g.chance(), g.pick([size, 3])

    def heads_of(count: int, length: int, size: int) -> Value:
        shape = [batch, length, count * size] if is_flat else [batch, count, length, size]
        return g.input(g.elements(dtype, shape))

    inputs = [heads_of(heads, queries, size), heads_of(shared, keys, size)]
    inputs.append(heads_of(shared, keys, value_size))
    named: dict[str, Any] = {"q_num_heads": heads, "kv_num_heads": shared} if is_flat else {}
    if g.chance():
        shape = g.smaller([batch, heads]) + [queries, keys + (past or 0)]
        named["attn_mask"] = g.weight(g.pick([dtype, "bool"]), shape)
    if past is not None:
        named["past_key"] = g.input(g.elements(dtype, [batch, shared, past, size]))
        named["past_value"] = g.input(g.elements(dtype, [batch, shared, past, value_size]))
    elif g.chance(0.3):
        named["nonpad_kv_seqlen"] = g.input(g.numbers.integers(1, keys + 1, batch))
    for side in ["left_window_size", "right_window_size"]:
        named[side] = g.between(0, 3) if g.chance(0.2) else None
    return g.ops(
        "Attention",
        1 if past is None else g.between(3, 4),
        *inputs,
        is_causal=g.flag(),
        scale=g.maybe(0.3),
        softcap=2.0 if g.chance(0.3) else None,
        qk_matmul_output_mode=g.maybe(g.between(0, 3)),
        **named,
    )


@recipe(2)
def rotary(g: Graph) -> Value:
    (batch, heads, length), size, is_flat = g.sizes(3), g.pick([2, 4, 8]), g.chance()
    shape = [batch, length, heads * size] if is_flat else [batch, heads, length, size]
    rotated, has_positions = g.maybe(2 * g.between(1, size // 2)), g.chance()
    table = ([20] if has_positions else [batch, length]) + [(rotated or size) // 2]
    return g.op(
        "RotaryEmbedding",
        g.operand(g.float, shape),
        g.weight(g.float, table),
        g.weight(g.float, table),
        g.given(g.numbers.integers(0, 20, [batch, length])) if has_positions else None,
        num_heads=heads if is_flat else None,
        rotary_embedding_dim=rotated,
        interleaved=g.flag(),
    )


@recipe(2)
def loss(g: Graph) -> Value:
    op = g.word("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
    x = g.tensor(op, 2)
    batch, classes, *rest = x.shape
    targets = g.given(g.numbers.integers(0, max(classes, 1), [batch, *rest]))
    weights = g.given(g.numbers.uniform(0.5, 2, classes).astype(x.dtype)) if g.chance() else None
    reduction = g.maybe(g.word("none sum mean"))
    return g.op(op, x, targets, weights, reduction=reduction, ignore_index=g.maybe(1))


@recipe(3)
def signal(g: Graph) -> Value:
    op, length = g.word("DFT DFT STFT Window MelWeightMatrix"), g.between(2, 17)
    if op == "Window":
        return g.op(g.word("Hann Hamming Blackman") + op, size=length, periodic=g.flag())
    if op == "MelWeightMatrix":
        numbers = [g.between(1, 6), 2 * length, 8000, 20.0, 3000.0]
        return g.op(op, *(g.setting(number) for number in numbers))
    parts = g.between(1, 2)
    is_half = int(parts == 1 and g.chance())
    if op == "STFT":
        x = g.input(g.elements("float32", [g.between(1, 2), length + g.between(0, 20), parts]))
        taper = g.weight("float32", [length]) if g.chance() else None
        step = g.setting(g.between(1, 5))
        return g.op(op, x, step, taper, frame_length=length, onesided=is_half)
    shape = [g.between(1, 9) for _ in range(g.between(2, 3))]
    x, axis = g.input(g.elements(g.float, [*shape, parts])), g.between(1, len(shape) - 1)
    inverse = None if is_half else g.flag()
    return g.op(op, x, dft_length=g.maybe(length), axis=axis, onesided=is_half, inverse=inverse)
