"""Convolutions, pools, resampling and boxes."""

from typing import Any

import numpy as np
from graph import Graph, Unfit
from steps import Value

from .layout import sizes_for
from .table import recipe


def window(g: Graph, image: list[int], may_overhang: bool = False) -> dict[str, Any]:
    """The attributes of a window that fits in the padded image."""
    kernel = [g.pick([1, 2, 3, 3, 3, 4, 5]) for _ in image]
    strides = [g.pick([1, 1, 2, 3]) for _ in image] if g.chance() else None
    dilations = [g.pick([1, 2, 3]) for _ in image] if g.chance(0.25) else None
    named: dict[str, Any] = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    pads = [0] * 2 * len(image)
    if g.chance(0.25):
        named["auto_pad"] = g.word("VALID SAME_UPPER SAME_LOWER")
    elif g.chance(0.8):
        named["pads"] = pads = [g.between(0, taps - 1) for taps in kernel * 2]
    spans = (np.array(kernel) - 1) * (dilations or 1) + 1
    fits = np.all(spans <= np.add(image, np.reshape(pads, (2, -1)).sum(axis=0)))
    if not (fits or may_overhang or named.get("auto_pad", "").startswith("SAME")):
        raise Unfit("the window is larger than the image")
    return named


def groups_of(g: Graph, channels: int) -> int:
    return g.pick([1, 1, *(n for n in range(1, channels + 1) if channels % n == 0)])


@recipe(9)
def convolution(g: Graph) -> Value:
    op = g.word("Conv Conv ConvTranspose")
    x = g.tensor(op, 3, 5)
    channels, image = x.shape[1], x.shape[2:]
    named, groups, each = window(g, image, op != "Conv"), groups_of(g, channels), g.size()
    leading = [each * groups, channels // groups] if op == "Conv" else [channels, each]
    weight = g.weight(x.dtype, leading + named["kernel_shape"])
    bias = g.weight(x.dtype, [each * groups]) if g.chance() else None
    if op == "ConvTranspose":
        strides = named["strides"] or [1] * len(image)
        named["output_padding"] = g.maybe([g.between(0, stride - 1) for stride in strides])
        if "pads" not in named and g.chance(0.3):
            pairs = zip(image, strides, strict=True)
            named["output_shape"] = [size * stride + g.between(-1, 1) for size, stride in pairs]
    named["kernel_shape"] = g.maybe(named["kernel_shape"])
    return g.op(op, x, weight, bias, group=groups, **named)


@recipe(8)
def pool(g: Graph) -> list[Value]:
    op = g.word("MaxPool MaxPool AveragePool AveragePool LpPool")
    x, p = g.tensor(op, 3, 5), g.maybe(g.between(1, 3))
    if g.chance(0.2):
        return g.ops(f"Global{op}", 1, x, p=p)
    count = 2 if op == "MaxPool" and g.opset >= 8 and g.chance(0.4) else 1
    flags = {name: g.flag() for name in ["ceil_mode", "count_include_pad", "storage_order"]}
    return g.ops(op, count, x, p=p, **flags, **window(g, x.shape[2:]))


@recipe(1)
def unpool(g: Graph) -> Value:
    x = g.tensor("MaxUnpool", 4, 4)
    kernel = [g.between(1, max(1, min(size, 3))) for size in x.shape[2:]]
    named = {"kernel_shape": kernel, "strides": kernel}
    pooled, places = g.ops("MaxPool", 2, x, **named)
    return g.op("MaxUnpool", pooled, places, g.op("Shape", x), **named)


@recipe(8)
def resize(g: Graph) -> Value:
    op = "Resize" if g.opset >= 10 else "Upsample"
    x = g.tensor(op, 2, 5)
    mode = g.word("nearest linear" + " cubic" * (g.opset >= 11))
    axes = list(range(x.rank))
    changed = axes[-2:] if g.chance(0.8) else g.axes(x.rank)
    axes = changed if g.opset >= 18 and g.chance(0.4) else axes
    factors = [1.0, 1.5, 2.0, 2.0, 3.0, 1.3] + [0.5, 0.6, 0.75] * (g.opset >= 10)
    scales = [g.pick(factors) if axis in changed else 1.0 for axis in axes]
    if g.opset < 11:
        return g.op(op, x, scales=scales, mode=mode)
    transforms = "half_pixel pytorch_half_pixel align_corners asymmetric tf_crop_and_resize"
    transform = g.maybe(g.word(transforms + " half_pixel_symmetric" * (g.opset >= 19)))
    absent = g.constant(np.zeros(0, np.float32)) if g.opset < 13 else None
    named: dict[str, Any] = {"roi": absent, "scales": scales}
    if transform == "tf_crop_and_resize":
        starts = [g.pick([0.0, 0.13, -0.21]) if axis in changed else 0.0 for axis in axes]
        ends = [g.pick([1.0, 0.71, 1.23]) if axis in changed else 1.0 for axis in axes]
        named |= {"roi": starts + ends, "extrapolation_value": g.maybe(7.0)}
    if g.chance():
        sizes = [g.between(1, 12) if axis in changed else x.shape[axis] for axis in axes]
        policy = g.maybe(g.word("stretch not_larger not_smaller")) if axes is changed else None
        named |= {"scales": absent, "sizes": sizes_for(g, x, sizes)}
        named["keep_aspect_ratio_policy"] = policy
    return g.op(
        op,
        x,
        mode=mode,
        axes=axes if axes is changed else None,
        coordinate_transformation_mode=transform,
        nearest_mode=g.maybe(g.word("round_prefer_floor round_prefer_ceil floor ceil")),
        cubic_coeff_a=g.maybe(-0.5),
        exclude_outside=g.flag() if mode == "cubic" else None,
        antialias=1 if mode != "nearest" and g.chance(0.3) else None,
        **named,
    )


@recipe(3)
def grid_sample(g: Graph) -> Value:
    x = g.tensor("GridSample", 4, 5 if g.opset >= 20 else 4)
    batch, rank, aligns = x.shape[0], x.rank - 2, g.flag()
    if g.chance(0.3):
        size = [batch, 1, *(g.between(2, 5) for _ in range(rank))]
        maps = g.input(g.elements(x.dtype, [batch, rank, rank + 1]), is_static=True)
        grid = g.op("AffineGrid", maps, size=size, align_corners=aligns)
    else:
        grid = g.input(g.elements(x.dtype, [batch, *g.sizes(rank), rank]))
    mode = g.word("nearest linear cubic" if g.opset >= 20 else "nearest bilinear bicubic")
    padding = g.maybe(g.word("zeros border reflection"))
    return g.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligns)


def _boxes(g: Graph, shape: list[int]) -> np.ndarray:
    corners = g.numbers.uniform(0, 5, [*shape, 2])
    return np.concatenate([corners, corners + g.numbers.uniform(0, 5, [*shape, 2])], -1)


@recipe(2)
def regions(g: Graph) -> Value:
    op = g.word("RoiAlign RoiAlign MaxRoiPool")
    x, count, bins = g.tensor(op, 4, 4), g.size(), [g.between(1, 3), g.between(1, 3)]
    if x.data.size == 0:
        raise Unfit("there is no image")
    boxes, images = _boxes(g, [count]).astype(x.dtype), g.numbers.integers(0, x.shape[0], count)
    scale = g.maybe(g.pick([0.5, 1.3]))
    if op == "MaxRoiPool":
        rows = np.column_stack([images, boxes]).astype(x.dtype)
        return g.op(op, x, g.given(rows), pooled_shape=bins, spatial_scale=scale)
    return g.op(
        op,
        x,
        g.given(boxes),
        g.given(images),
        output_height=bins[0],
        output_width=bins[1],
        spatial_scale=scale,
        sampling_ratio=g.maybe(g.between(0, 3)),
        mode=g.maybe(g.word("avg max")),
        coordinate_transformation_mode=g.maybe(g.word("half_pixel output_half_pixel")),
    )


@recipe(1)
def suppression(g: Graph) -> Value:
    batch, classes, count = g.between(1, 2), g.between(1, 3), g.size()
    return g.op(
        "NonMaxSuppression",
        g.input(_boxes(g, [batch, count]).astype(np.float32)),
        g.input(g.numbers.random([batch, classes, count], np.float32)),
        max_output_boxes_per_class=g.maybe([g.between(0, 9)]),
        iou_threshold=g.maybe([0.2]),
        score_threshold=g.maybe([0.3]),
        center_point_box=g.flag(),
    )


@recipe(2)
def patches(g: Graph) -> Value:
    op = g.word("Col2Im DeformConv")
    x = g.tensor("Conv", 4, 4)
    (batch, channels, *image), named = x.shape, window(g, x.shape[2:])
    if named.pop("auto_pad", None):
        raise Unfit("neither has `auto_pad`")
    kernel, groups, each = named["kernel_shape"], groups_of(g, channels), g.between(1, 3)
    weight = g.weight(x.dtype, [each * groups, channels // groups, *kernel])
    places, taps = g.op("Conv", x, weight, group=groups, **named).shape[2:], kernel[0] * kernel[1]
    if op == "Col2Im":
        columns = g.weight(x.dtype, [batch, channels * taps, places[0] * places[1]])
        return g.op(op, columns, image_shape=image, block_shape=kernel, **named)
    shifts = groups_of(g, channels)
    offsets = g.weight(x.dtype, [batch, 2 * shifts * taps, *places])
    bias = g.weight(x.dtype, [each * groups]) if g.chance() else None
    mask = g.weight(x.dtype, [batch, shifts * taps, *places]) if g.chance() else None
    return g.op(op, x, weight, offsets, bias, mask, group=groups, offset_group=shifts, **named)
