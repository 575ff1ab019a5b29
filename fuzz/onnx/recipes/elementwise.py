"""Maps, casts and reductions."""

import numpy as np
from graph import FLOATS, INTS, Graph
from onnx import TensorProto, helper
from steps import Value

from .table import recipe

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu
Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
BINARY = """Add Sub Mul Div Div Mod Mod And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Greater
GreaterOrEqual Less LessOrEqual"""
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def code_of(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@recipe(22)
def unary(g: Graph) -> Value:
    op, number = g.word(UNARY), lambda: g.maybe(g.pick([0.1, 0.5, 1.0, 1.7]))
    numbers = {name: number() for name in ["alpha", "beta", "gamma", "bias", "lambd"]}
    signs = {"detect_negative": g.flag(), "detect_positive": g.flag()}
    return g.op(op, g.tensor(op), approximate=g.maybe(g.word("none tanh")), **numbers, **signs)


@recipe(14)
def binary(g: Graph) -> Value:
    op = g.word(BINARY)
    x = g.tensor(op, most=5)
    y = g.partner(x)
    if op in ("Div", "Mod") and x.dtype.kind != "f":
        y = g.given(np.where(y.data == 0, 3, y.data).astype(x.dtype))
    elif g.chance():
        x, y = y, x
    return g.op(op, x, y, fmod=1 if x.dtype.kind == "f" and g.opset < 28 else g.flag())


@recipe(8, is_smooth=True)
def arithmetic(g: Graph) -> Value:
    op = g.word("Add Add Sub Mul")
    x = g.tensor(op)
    y = g.op(op, x, g.partner(x))
    return g.op(g.word("Tanh Abs Neg"), y) if g.chance(0.3) else y


@recipe(4)
def variadic(g: Graph) -> Value:
    op = g.word("Max Min Sum Mean")
    x = g.tensor(op)
    other = g.partner if g.opset >= 8 else lambda x: g.operand(x.dtype, x.shape)
    return g.op(op, x, *(other(x) for _ in range(g.between(0, 3))))


@recipe(3)
def power(g: Graph) -> Value:
    x = g.tensor("Pow")
    dtype = x.dtype if g.opset < 12 or g.chance() else g.dtype(g.dtypes("Pow", 1))
    if g.chance():
        return g.op("Pow", x, g.partner(x, dtype))
    exponent = np.array(g.pick([2, 3, 0.5, -1, 0, 1, 4, 1.5, -0.5, -2])).astype(dtype)
    return g.op("Pow", x, g.setting(exponent, dtype))


@recipe(2)
def shift(g: Graph) -> Value:
    x = g.tensor("BitShift")
    amounts = g.numbers.integers(0, x.dtype.itemsize * 8 + 2, g.smaller(x.shape))
    return g.op("BitShift", x, g.given(np.array(amounts, x.dtype)), direction=g.word("LEFT RIGHT"))


@recipe(5)
def select(g: Graph) -> Value:
    op = g.word("Where Where Clip Clip PRelu Dropout SwiGLU")
    x = g.tensor("Identity" if op == "Where" else op)
    if op == "Where":
        return g.op(op, g.partner(x, bool), x, g.partner(x))
    if op == "Clip":
        ends = [g.pick([-1.0, 0.0, 0.5, 3.0]), g.pick([0.0, 1.0, 6.0])]
        typed = [g.setting(np.array(end).astype(x.dtype), x.dtype) for end in ends]
        least, most = ends if g.opset < 11 else typed
        return g.op(op, x, min=g.maybe(least), max=g.maybe(most))
    if op == "Dropout":
        return g.op(op, x, ratio=g.maybe(0.3))
    return g.op(op, x, g.operand(x.dtype, g.smaller(x.shape) if op == "PRelu" else x.shape))


@recipe(7)
def cast(g: Graph) -> Value:
    x, to = g.tensor("Cast"), g.pick([*FLOATS, *FLOATS, *INTS, "bool"])
    if g.chance(0.15):
        return g.op("CastLike", x, g.weight(to, g.sizes(1)))
    return g.op("BitCast" if g.chance(0.2) else "Cast", x, to=code_of(to))


@recipe(2)
def narrow_round_trip(g: Graph) -> list[Value]:
    names = "BFLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ INT4 UINT4"
    to, x = TensorProto.DataType.Value(g.word(names)), g.tensor("Cast")
    there = g.node("Cast", [x], 1, to=to, saturate=g.flag())
    return g.step(there, g.node("Cast", there.output, 1, to=TensorProto.FLOAT))


def _reduce(g: Graph, op: str) -> Value:
    x = g.tensor(op, most=5)
    axes = g.axes(x.rank, least=0)
    is_listed = axes or (g.opset >= 18 and g.chance())
    named = {"keepdims": g.flag(), "noop_with_empty_axes": g.flag()}
    return g.op(op, x, axes=axes if is_listed else None, **named)


@recipe(11)
def reduce(g: Graph) -> Value:
    return _reduce(g, f"Reduce{g.word(REDUCTIONS)}")


@recipe(2, is_smooth=True)
def total(g: Graph) -> Value:
    return _reduce(g, "ReduceSum")


@recipe(7)
def along_axis(g: Graph) -> Value:
    op = g.word("ArgMax ArgMin CumSum CumProd Softmax Softmax LogSoftmax Hardmax LpNormalization")
    x = g.tensor(op, 1)
    flags = {name: g.flag() for name in ["keepdims", "select_last_index", "exclusive", "reverse"]}
    axis = None if x.rank > 1 and not op.startswith("Cum") and g.chance(0.2) else g.axis(x.rank)
    return g.op(op, x, axis=axis, p=g.maybe(g.between(1, 2)), **flags)
