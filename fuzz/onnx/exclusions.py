"""What is not compared with onnxruntime, and why."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from steps import Step, operator_of

FOUR_BIT_RANGES = {onnx.TensorProto.INT4: (-8, 7), onnx.TensorProto.UINT4: (0, 15)}
UNSIGNED_ZERO_FLOATS = (onnx.TensorProto.FLOAT8E4M3FNUZ, onnx.TensorProto.FLOAT8E5M2FNUZ)


@dataclass
class Call:
    """A node, with the inputs that are known."""

    node: onnx.NodeProto
    inputs: list[Any]
    # What onnxruntime gave.
    result: Any
    opset: int

    def __getitem__(self, name: str) -> Any:
        """An attribute or an input, whichever the opset has; `None` if it is absent."""
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = onnx.helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        if self.node.domain or not onnx.defs.has(self.node.op_type, self.opset):
            return None
        ports = onnx.defs.get_schema(self.node.op_type, self.opset).inputs
        return next(
            (x for port, x in zip(ports, self.inputs, strict=False) if port.name == name), None
        )

    @property
    def x(self) -> np.ndarray:
        return self.inputs[0]

    @property
    def tensors(self) -> list[np.ndarray]:
        return [x for x in self.inputs if isinstance(x, np.ndarray)]

    def has(self, test: Callable[[np.ndarray], Any]) -> bool:
        """Whether an element of a float input passes `test`."""
        return any(np.any(test(x)) for x in self.tensors if x.dtype.kind == "f")


Rule = tuple[str, str, Callable[[Call], Any]]


def _is_unbounded(x: np.ndarray) -> np.ndarray:
    return ~np.isfinite(x)


def _has_large_ints(call: Call) -> bool:
    return call.x.dtype.kind != "f" and any(np.any(abs(x / 1) > 100) for x in call.tensors)


def _leaves_range(x: np.ndarray, dtype: np.dtype) -> bool:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return False
    limits, whole = np.iinfo(dtype), np.trunc(x.astype(np.float64))
    return not np.all((limits.min <= whole) & (whole < limits.max + 1.0))


def _leaves_four_bits(call: Call) -> bool:
    least, most = FOUR_BIT_RANGES.get(call["to"], (None, None))
    return least is not None and not np.all((least <= call.x) & (call.x <= most))


def _power_leaves_range(call: Call) -> bool:
    power = call.x.astype(np.float64) ** call.inputs[1].astype(np.float64)
    return _leaves_range(np.asarray(power), call.x.dtype)


def _crops(call: Call) -> bool:
    return call["coordinate_transformation_mode"] == "tf_crop_and_resize"


def _crop_ends_at_edge(call: Call) -> bool:
    if not _crops(call):
        return False
    starts, ends = np.split(call["roi"], 2)
    return bool(np.any((starts != 0) & (ends == 1)))


def _scales_without_resizing(call: Call) -> bool:
    scales = [] if call["scales"] is None else call["scales"]
    pairs = zip(call["axes"] or range(call.x.ndim), scales, strict=False)
    return any(scale != 1 and call.x.shape[n] == call.result.shape[n] for n, scale in pairs)


def _samples_near_tie(call: Call) -> bool:
    is_centred = call["coordinate_transformation_mode"] == "half_pixel_symmetric"
    if not is_centred or call["mode"] not in (None, "nearest") or call["scales"] is None:
        return False
    for axis, scale in zip(call["axes"] or range(call.x.ndim), call["scales"], strict=False):
        count = call.result.shape[axis]
        doubled = call.x.shape[axis] - 1 + (2 * np.arange(count) + 1 - count) / float(scale)
        distance = abs(doubled - doubled.round())
        if np.any((distance > 0) & (distance < 1e-5)):
            return True
    return False


def _has_flat_group(call: Call) -> bool:
    if call.x.size == 0:
        return False
    groups = call.x.astype(np.float64).reshape(len(call.x) * call["num_groups"], -1)
    return bool(np.any(groups.std(1) < abs(groups.mean(1)) / 20))


def _normalized_axes(call: Call) -> tuple[int, ...]:
    return tuple(call["axes"] or ([0, 1, 2, 3] if call["across_channels"] else [0, 2, 3]))


def _pads_negatively(call: Call) -> bool:
    if not (call["auto_pad"] or "").startswith("SAME"):
        return False
    weight = call.inputs[3 if call.node.op_type == "QLinearConv" else 1 :]
    kernel = np.array(call["kernel_shape"] or weight[0].shape[2:])
    is_last = call["channels_last"] or call.node.op_type == "NhwcMaxPool"
    image = slice(1, -1) if is_last else slice(2, None)
    last = (np.array(call.result.shape[image]) - 1) * (call["strides"] or 1)
    span = (kernel - 1) * (call["dilations"] or 1) + 1
    return bool(np.any(last + span - call.x.shape[image] < -1))


def _collects_nothing(call: Call) -> bool:
    trips, starts = call.inputs[:2]
    collects = len(call.node.output) > len(call.node.input) - 2
    return collects and (trips == 0 or (starts is not None and not starts))


# The operators, the reason, and when it applies.
LEFT_OPEN: list[Rule] = [
    (
        """ArgMax ArgMin GlobalMaxPool Hardmax MaxPool MaxRoiPool ReduceMax ReduceMin TopK Unique
        ms.Unique""",
        "the order of NaN",
        lambda c: c.has(np.isnan),
    ),
    (
        """AffineGrid Attention ConvTranspose DeformConv Det DFT DynamicQuantizeLinear Einsum
        GridSample GroupNormalization GRU InstanceNormalization LayerNormalization LSTM Resize RNN
        RoiAlign STFT Upsample MeanVarianceNormalization SimplifiedLayerNormalization
        ms.Attention ms.CDist ms.ConvTransposeWithDynamicPads ms.CropAndResize
        ms.DynamicQuantizeLSTM ms.DynamicQuantizeMatMul ms.EmbedLayerNormalization ms.FusedConv
        ms.GridSample ms.MatMulNBits ms.MaxpoolWithMask ms.MoE ms.MultiHeadAttention ms.QAttention
        ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization""",
        "how far an infinity or a NaN spreads, which depends on the algorithm",
        lambda c: c.has(_is_unbounded),
    ),
    (
        "Cast",
        "a float outside the range of the integer that it is cast to",
        lambda c: _leaves_range(c.x, onnx.helper.tensor_dtype_to_np_dtype(c["to"])),
    ),
    (
        "Cast CastLike",
        "whether an f16 that was computed in f32 is rounded on its way to another float",
        lambda c: c.x.dtype == np.float16 and c.result.dtype.kind not in "iub",
    ),
    ("Cast", "a number outside the range of a 4-bit integer", _leaves_four_bits),
    (
        "CastLike",
        "a float outside the range of the integer that it is cast to",
        lambda c: _leaves_range(c.x, c.inputs[1].dtype),
    ),
    (
        "ReduceLogSum ReduceLogSumExp",
        "the logarithm of integers",
        lambda c: c.x.dtype.kind != "f",
    ),
    (
        "ScatterElements ScatterND",
        "the order of NaN",
        lambda c: c["reduction"] in ("max", "min") and c.has(np.isnan),
    ),
    (
        "Einsum ReduceL1 ReduceL2 ReduceMean ReduceSum ReduceSumSquare Shrink",
        "integer overflow",
        _has_large_ints,
    ),
    (
        "ReduceProd",
        "overflow, which depends on the order",
        lambda c: np.maximum(abs(c.x.astype(np.float64)), 1).prod() >= 2**31,
    ),
    (
        "Resize Upsample",
        "the rounding of interpolated integers",
        lambda c: c.x.dtype.kind != "f" and c["mode"] != "nearest",
    ),
    (
        "Resize",
        "whether a crop's last sample is inside the image, if it lies on the edge",
        _crop_ends_at_edge,
    ),
    ("Resize", "the nearest element to a position within rounding of a tie", _samples_near_tie),
    (
        """AveragePool Conv ConvInteger LpPool MaxPool QLinearConv ms.FusedConv ms.MaxpoolWithMask
        ms.NhwcMaxPool ms.QLinearAveragePool ms.QLinearConv""",
        "whether `auto_pad` crops where its formula is negative, which TensorFlow does not",
        _pads_negatively,
    ),
    (
        "MaxPool",
        "the position of the maximum in a window of nothing but padding, which Tensmith refuses",
        lambda c: len(c.node.output) > 1 and not np.isin(c.result, c.x).all(),
    ),
    ("Pow", "a power that its integer dtype cannot hold", _power_leaves_range),
    ("QuantizeLinear ms.QuantizeLinear", "the code of NaN", lambda c: c.has(np.isnan)),
    (
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        "the mean of nothing",
        lambda c: c.x.size == 0,
    ),
    (
        "SimplifiedLayerNormalization ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization",
        "squares that overflow",
        lambda c: c.has(lambda x: abs(x) > 1e18),
    ),
    ("ms.CropAndResize", "a crop of an image with no pixels", lambda c: c.x.size == 0),
    ("Loop", "the shape of what a loop without trips collects", _collects_nothing),
]

ONNXRUNTIME_BUGS: list[Rule] = [
    (
        "MeanVarianceNormalization",
        "its variance is E[x²] - E[x]², and it adds no epsilon to the deviation",
        lambda c: not np.all(c.x.astype(np.float64).std(_normalized_axes(c)) > 0.2),
    ),
    ("GroupNormalization", "its variance is E[x²] - E[x]², which cancels", _has_flat_group),
    (
        "Sign",
        "it gives 0 for a NaN in f16 alone",
        lambda c: c.x.dtype == np.float16 and c.has(np.isnan),
    ),
    (
        "AveragePool LpPool MaxPool ms.NhwcMaxPool",
        "`auto_pad` ignores the dilations",
        lambda c: (c["auto_pad"] or "").startswith("SAME") and max(c["dilations"] or [1]) > 1,
    ),
    (
        "SplitToSequence",
        "with `keepdims=0`, it drops the axis of empty pieces that are longer than 1",
        lambda c: c["keepdims"] == 0 and c["split"] is not None and c.x.size == 0,
    ),
    (
        "Resize Upsample",
        "it copies an image that keeps its size, whatever the scales and the region",
        lambda c: c.x.shape == c.result.shape,
    ),
    (
        "Resize",
        "a crop ignores the region along an axis that keeps its size, unless it is bilinear",
        lambda c: (
            _crops(c)
            and (c["mode"] != "linear" or c.x.ndim == 3)
            and np.equal(c.x.shape, c.result.shape)[-2:].any()
        ),
    ),
    (
        "Resize",
        "with `antialias`, it ignores the scale of an axis that keeps its size",
        lambda c: c["antialias"] and _scales_without_resizing(c),
    ),
    (
        "BatchNormalization",
        "it multiplies the element and the mean apart, so an infinite scale gives NaN",
        lambda c: np.isinf(c["scale"]).any(),
    ),
    (
        "Attention",
        "it ignores `is_causal` for a single query after past keys",
        lambda c: c["is_causal"] and c["past_key"] is not None and c.x.shape[-2] == 1,
    ),
    (
        "ConvTranspose ms.ConvTransposeWithDynamicPads",
        "`auto_pad` gives less than the size times the stride, if the kernel is shorter than that",
        lambda c: (
            (c["auto_pad"] or "").startswith("SAME")
            and np.less(c.result.shape[2:], np.multiply(c.x.shape[2:], c["strides"] or 1)).any()
        ),
    ),
    (
        "ConcatFromSequence",
        "it joins empty tensors whose dims do not agree",
        lambda c: any(x.size == 0 for x in c.x) and len({x.shape for x in c.x}) > 1,
    ),
    (
        "GlobalMaxPool MaxPool",
        "its least maximum is the least finite number",
        lambda c: c.has(np.isneginf),
    ),
    (
        "InstanceNormalization",
        "it scales before it subtracts the mean, which cancels large elements",
        lambda c: c.has(lambda x: abs(x) > 1000),
    ),
    (
        "ms.FusedMatMul ms.TransposeMatMul",
        "it misreads a matrix that it should transpose and multiply by a vector",
        lambda c: c["transA"] and c.x.ndim > 1 and c.inputs[1].ndim == 1,
    ),
    ("LRN", "a running sum carries NaN past the window", lambda c: c.has(_is_unbounded)),
    (
        "Cast",
        "before opset 24 too, it saturates an infinity to a float8 that has no negative zero",
        lambda c: c.opset < 24 and c["to"] in UNSIGNED_ZERO_FLOATS and c.has(np.isinf),
    ),
    (
        "Cast",
        "it rounds ties away from zero for a 4-bit integer",
        lambda c: c["to"] in FOUR_BIT_RANGES and c.has(lambda x: x % 1 == 0.5),
    ),
    ("ReduceLogSumExp", "an infinity hides a NaN", lambda c: c.has(np.isnan) and c.has(np.isinf)),
    (
        "Resize",
        "`keep_aspect_ratio_policy` skips negative axes",
        lambda c: c["keep_aspect_ratio_policy"] and min(c["axes"]) < 0,
    ),
    (
        """ConvInteger GRU LSTM MatMulInteger QLinearConv QLinearMatMul RNN ms.DynamicQuantizeLSTM
        ms.DynamicQuantizeMatMul ms.MatMulIntegerToFloat ms.QGemm ms.QLinearConv""",
        "with an empty input, it leaves the result unwritten",
        lambda c: c.x.size == 0,
    ),
]

RULES = LEFT_OPEN + ONNXRUNTIME_BUGS

# The remedies with which Tensmith refuses a valid model: one with more ranks that depend on sizes
# than it builds versions for, and a `Reshape` of an empty tensor whose computed 0 would copy a dim.
LIMITS = [
    "pin the inputs' shapes with --shape",
    "if the tensor is meant to be empty, set `allowzero`",
]


def find(step: Step, opset: int) -> str | None:
    """The reason why a step is not compared, if there is one."""
    known = {value.name: value.data for value in step.inputs}
    for node in step.nodes:
        call = Call(node, [known.get(name) for name in node.input], step.outputs[0].data, opset)
        for ops, reason, applies in RULES:
            with warnings.catch_warnings(action="ignore"):
                if operator_of(node) in ops.split() and call.x is not None and applies(call):
                    return reason
    return None


def rounds_either_way(step: Step, found: Any, expected: Any) -> bool:
    """Whether a few codes of a `QLinear` operator are off by one. onnxruntime rounds the same
    number, but comes to it in another order."""
    if not operator_of(step.nodes[0]).startswith(("ms.QLinear", "ms.QGemm")):
        return False
    if expected.dtype.kind == "f" or (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    gaps = abs(found.astype(np.int64) - expected)
    return bool(gaps.max() == 1 and gaps.sum() <= 1 + gaps.size // 200)


def is_known_limit(message: str) -> bool:
    return any(limit in message for limit in LIMITS)
