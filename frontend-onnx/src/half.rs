//! Keeps `f16` values in `f32` between operators, as onnxruntime does on a CPU.
//!
//! Models that were converted to `f16` rely on that: a sum of squares passes 65,504 easily. A value
//! is rounded where it leaves a graph, where the model casts another dtype to `f16`, and for the
//! few operators whose meaning depends on their inputs' dtypes.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops::cast;

use crate::item::Item;
use crate::proto::{AttributeProto, NodeProto};
use crate::tensor;

/// These only move elements, so an `f16` table or cache that they read is not widened for them.
const MOVING: &[&str] = &[
    "CenterCropPad",
    "Compress",
    "Concat",
    "DepthToSpace",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Identity",
    "Pad",
    "Reshape",
    "ReverseSequence",
    "Shape",
    "Size",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Trilu",
    "Unsqueeze",
    "Where",
];

/// These take a dtype from an input, look at its bits, or keep it in a container or a cache. Two
/// values that `Unique` tells apart must not be rounded to one.
const EXACT: &[&str] = &[
    "Attention",
    "Bernoulli",
    "BitCast",
    "CausalConvWithState",
    "DequantizeLinear",
    "DequantizePacked",
    "EyeLike",
    "FlexAttention",
    "GatherBlockQuantized",
    "GroupQueryAttention",
    "If",
    "IsInf",
    "LinearAttention",
    "Loop",
    "MultiHeadAttention",
    "OneHot",
    "Optional",
    "OptionalGetElement",
    "QLinearConv",
    "QLinearMatMul",
    "QuantizeLinear",
    "RandomNormalLike",
    "RandomUniformLike",
    "Range",
    "Scan",
    "SequenceConstruct",
    "SequenceInsert",
    "SequenceMap",
    "SplitToSequence",
    "TensorScatter",
    "Unique",
];

/// How the operands of one node are passed, and what its results then are.
pub(crate) struct Precision {
    /// How many of the node's first inputs are passed in `f32` if they stand for `f16`.
    wide_inputs: usize,
    /// Whether the result at a position stands for `f16` if it is `f32`.
    is_wide: fn(usize) -> bool,
}

impl Precision {
    pub fn of(b: &Builder, node: &NodeProto, inputs: &[Option<Item>]) -> Self {
        let op = node.op_type.as_str();
        let dtype = |item: &Item| item.dtype(b).filter(|dtype| dtype.is_float());
        let is_widened = |item: &Item| matches!(item, Item::Widened(_));
        // The results have the dtype of the first float operand, but for these two's scale.
        let follows_scale = matches!(op, "RMSNormalization" | "SimplifiedLayerNormalization");
        let mut floats = inputs.iter().flatten().skip(usize::from(follows_scale));
        let is_half = floats.find_map(dtype) == Some(DType::F16);
        let any_widened = || inputs.iter().flatten().any(is_widened);
        let is_mixed = || inputs.iter().flatten().filter_map(dtype).any(|own| own != DType::F16);
        let (wide_inputs, is_wide): (usize, fn(usize) -> bool) = match op {
            _ if !is_half || EXACT.contains(&op) => (0, |_| false),
            _ if MOVING.contains(&op) && !any_widened() => (0, |_| false),
            "Cast" | "CastLike" => {
                (inputs[..1].iter().flatten().filter(|x| is_widened(x)).count(), |_| false)
            }
            // Its scales are weights, which stay as they are stored.
            "MatMulNBits" => (1, |_| true),
            "EmbedLayerNormalization" | "SkipGroupNorm" => (usize::MAX, |_| true),
            // Statistics have a dtype of their own.
            _ if op.ends_with("LayerNormalization") => (usize::MAX, |at| !matches!(at, 1 | 2)),
            _ if is_mixed() => (usize::MAX, |at| at == 0),
            _ => (usize::MAX, |_| true),
        };
        Self { wide_inputs, is_wide }
    }

    /// The input of a cast from `f16` to `f16`, which exporters write for `.to(x.dtype)`. That
    /// changes nothing, so it does not round either.
    pub fn cast_in_vain(b: &Builder, node: &NodeProto, inputs: &[Option<Item>]) -> Option<Item> {
        let is_half = |item: Item| item.dtype(b) == Some(DType::F16);
        let names_half =
            |to: &AttributeProto| to.name == "to" && tensor::dtype(to.i) == Ok(DType::F16);
        match (node.op_type.as_str(), inputs) {
            ("Cast", &[Some(x @ Item::Widened(_))]) if node.attribute.iter().any(names_half) => {
                Some(x)
            }
            ("CastLike", &[Some(x @ Item::Widened(_)), Some(like)]) if is_half(like) => Some(x),
            _ => None,
        }
    }

    /// The value to pass as the input at `position`.
    pub fn operand(&self, b: &mut Builder, position: usize, item: Item) -> Result<Value> {
        match item {
            _ if position >= self.wide_inputs => item.exact(b),
            Item::Plain(value) if b.dtype(value).is_ok_and(|dtype| dtype == DType::F16) => {
                cast(b, value, DType::F32)
            }
            _ => Ok(item.value()),
        }
    }

    /// What the result at `position` stands for.
    pub fn result(&self, b: &Builder, position: usize, value: Value) -> Item {
        match (self.is_wide)(position) && b.dtype(value).is_ok_and(|dtype| dtype == DType::F32) {
            true => Item::Widened(value),
            false => Item::Plain(value),
        }
    }
}
