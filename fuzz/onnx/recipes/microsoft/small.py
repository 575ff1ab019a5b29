"""Small operators, and those that the standard has dropped."""

from typing import Any

import numpy as np
from graph import Graph, Unfit
from steps import Value

from ..images import window
from ..table import recipe


@recipe(3)
def layout(g: Graph) -> list[Value]:
    op, x = g.word("ExpandDims GatherND Pad Trilu UnfoldTensor Unique"), g.floats(1)
    match op:
        case "ExpandDims":
            return g.own(op, x, g.setting(g.between(-x.rank - 1, x.rank), np.int32))
        case "GatherND":
            ends = np.maximum(x.shape[: g.between(1, x.rank)], 1)
            points = g.numbers.integers(0, ends, [*g.sizes(g.between(0, 2)), len(ends)])
            return g.own(op, x, g.given(points.astype(g.word("int32 int64"))))
        case "Pad":
            pads = [g.between(0, min(2, max(size - 1, 0))) for size in x.shape * 2]
            fill, mode = g.maybe(g.setting([1.5])), g.maybe(g.word("constant reflect edge"))
            return g.own(op, x, g.setting(g.pick([pads, [pads]])), fill, mode=mode)
        case "Trilu":
            return g.own(op, x, g.maybe(g.setting(g.between(-3, 3))), upper=g.flag())
        case "UnfoldTensor":
            axis = g.between(-x.rank, x.rank - 1)
            return g.own(op, x, dim=axis, size=g.between(1, x.shape[axis]), step=g.maybe(2))
    return g.own(op, g.weight("float32", [g.size()]), count=3)


@recipe(1)
def counting(g: Graph) -> list[Value]:
    dtype = g.word("float32 float64 int16 int32 int64")
    start, limit = (
        g.setting(g.pick([n, [n]]), dtype) for n in (g.between(-5, 5), g.between(-9, 9))
    )
    return g.own("Range", start, limit, g.maybe(g.setting(g.pick([1, 2, -3]), dtype)))


@recipe(1)
def distances(g: Graph) -> list[Value]:
    """Rows that lie close would lose their distance to onnxruntime's way of computing it."""
    (rows, columns), depth, dtype = g.sizes(2), g.between(1, 17), g.word("float32 float64")
    far = g.given(g.elements(dtype, [columns, depth]) + 5)
    metric = g.maybe(g.word("euclidean sqeuclidean"))
    return g.own("CDist", g.weight(dtype, [rows, depth]), far, metric=metric)


@recipe(1)
def inverse(g: Graph) -> list[Value]:
    """A heavy diagonal keeps rounding small."""
    side, dtype = g.between(1, 5), g.word("float32 float64 float16")
    matrices = g.numbers.uniform(-1, 1, [*g.sizes(g.between(0, 2)), side, side]) + 6 * np.eye(side)
    return g.own("Inverse", g.given(matrices.astype(dtype)))


@recipe(2)
def sampling(g: Graph) -> list[Value]:
    x, mode = g.floats(4, 4), g.maybe(g.word("bilinear nearest"))

    def between(least: float, most: float, *shape: int) -> Value:
        return g.given(g.numbers.uniform(least, most, shape).astype(np.float32))

    if g.chance():
        named = {"padding_mode": g.maybe(g.word("border reflection")), "align_corners": g.flag()}
        grid = between(-1.2, 1.2, x.shape[0], *g.sizes(2), 2)
        return g.own("GridSample", x, grid, mode=mode, **named)
    count, size = g.size(), g.setting([g.between(1, 4), g.between(1, 4)], np.int32)
    images = g.given(g.numbers.integers(0, max(x.shape[0], 1), count, np.int32))
    inputs = [x, between(-0.2, 1.2, count, 4), images, size]
    return g.own("CropAndResize", *inputs, mode=mode, extrapolation_value=g.maybe(3.0))


@recipe(1)
def masked_pool(g: Graph) -> list[Value]:
    x = g.floats(3, 5)
    mask = g.given((g.numbers.random([1, 1, *x.shape[2:]]) < 0.8).astype(np.int32))
    return g.own("MaxpoolWithMask", x, mask, **window(g, x.shape[2:]) | {"dilations": None})


@recipe(8)
def retired(g: Graph) -> list[Value]:
    if g.opset > 9:
        raise Unfit("they ended with opset 9")
    op = g.word(
        """Affine Crop DynamicSlice ImageScaler MeanVarianceNormalization ParametricSoftplus Scale
        ScaledTanh ThresholdedRelu"""
    )
    x = g.floats(4, 4)
    inputs, named = [x], dict[str, Any]()
    match op:
        case "Affine":
            named = {"alpha": g.maybe(0.5), "beta": g.maybe(-2.0)}
        case "Crop":
            named = {"border": [g.between(0, 1) for _ in range(4)], "scale": g.maybe([2, 1])}
        case "DynamicSlice":
            axes = g.axes(x.rank)
            inputs += [g.setting([g.between(-4, 6) for _ in axes]) for _ in range(2)]
            inputs += [g.setting(axes)] * g.chance()
        case "ImageScaler":
            named = {"scale": g.maybe(0.5), "bias": [n / 2 for n in range(max(x.shape[1], 1))]}
        case "MeanVarianceNormalization" if g.opset < 9:
            named = {"across_channels": g.flag(), "normalize_variance": g.flag()}
        case "ParametricSoftplus" | "ScaledTanh":
            named = {"alpha": 1.5, "beta": g.pick([0.5, -2.0])}
        case "Scale":
            named = {"scale": g.maybe(3.0)}
        case "ThresholdedRelu":
            named = {"alpha": g.maybe(0.5)}
    return g.own(op, *inputs, domain="", **named)
