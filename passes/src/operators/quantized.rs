//! `recognize-quantized`: multiplies quantised tensors as the integers that they are stored as.
//!
//! A matrix product or convolution of two dequantised 8-bit tensors becomes the exact product of
//! their codes, times the product of their scales. That map, and a quantisation after it, end up in
//! the contraction's epilogue.

use tensmith_ir::{
    Builder, DType, Expr, Function, Node, NodeKind, Result, Rewriter, Tensor, Value, Visit,
};
use tensmith_ops::{Conv, Dequantize, MatMul, Transpose, integer_conv, integer_matmul, map};

use crate::analysis::estimates::Estimates;
use crate::backend::{Backend, Context};
use crate::options::Options;

/// How many transposes and reshapes may lie between a dequantisation and its product.
const MAX_MOVES: usize = 8;

pub(crate) fn run(
    function: &Function,
    options: &Options,
    backend: &impl Backend,
) -> Result<Function> {
    let function = &super::between_codes::run(function)?;
    let producers = function.producers();
    let estimates = &Estimates::new(function, options);
    let cx = Context { target: &options.target, estimates, tuning: &options.tuning };
    function.rewrite(false, |rewriter, b, node| {
        let (NodeKind::Op(op), &[left, right]) = (rewriter.kind(node)?, node.inputs()) else {
            return Ok(Visit::Keep);
        };
        let conv = op.downcast::<Conv>();
        if conv.is_none() && op.downcast::<MatMul>().is_none() {
            return Ok(Visit::Keep);
        }
        let trace = |value| Dequantized::trace(function, &producers, value);
        let (Some(operands), dims) = (trace(left).zip(trace(right)), rewriter.ty(right).sizes())
        else {
            return Ok(Visit::Keep);
        };
        let (channel, depth): (_, Expr) = match (conv, &dims[..]) {
            (Some(_), [_, window @ ..]) => (Some(0), window.iter().product()),
            (None, [.., depth, _]) => (Some(dims.len() - 1), *depth),
            _ => (None, dims.iter().product()),
        };
        let (left, right) = operands;
        let most_terms = i64::from(i32::MAX) / (left.reach(&producers) * right.reach(&producers));
        let scales_factor_out =
            left.axis.is_none() && (right.axis.is_none() || right.axis == channel);
        if !scales_factor_out || !b.holds(depth.less_eq(most_terms)) {
            return Ok(Visit::Keep);
        }
        if let Some((conv, filters)) = conv.zip(right.constant(&producers))
            && !backend.convolves_codes(&cx, conv, &function.ty(node.outputs()[0]).sizes(), filters)
        {
            return Ok(Visit::Keep);
        }
        let (left, right) = (left.codes(rewriter, b)?, right.codes(rewriter, b)?);
        Ok(Visit::Replace(vec![scaled_product(b, conv, left, right)?]))
    })
}

/// A value that is a dequantised 8-bit tensor, perhaps with its elements moved.
struct Dequantized<'f> {
    node: &'f Node,
    dtype: DType,
    /// The transposes and reshapes after it, in order.
    moves: Vec<&'f Node>,
    /// The axis of the value along which the scale or the zero point varies.
    axis: Option<usize>,
}

/// What a [`Dequantized`] is made of, in the new function. A parameter is a scalar or a vector.
struct Codes {
    codes: Value,
    scale: Value,
    zero_point: Option<Value>,
}

impl<'f> Dequantized<'f> {
    fn trace(function: &Function, producers: &[Option<&'f Node>], value: Value) -> Option<Self> {
        let (mut node, mut moves) = (producers[value.index()]?, Vec::new());
        let is_move = |node: &Node| {
            matches!(node.kind(), NodeKind::Reshape) || node.op::<Transpose>().is_some()
        };
        while is_move(node) && moves.len() < MAX_MOVES {
            moves.insert(0, node);
            node = producers[node.inputs()[0].index()]?;
        }
        // A narrower result rounds each element, which the product of the codes would not.
        let op = node.op::<Dequantize>().filter(|op| op.to == DType::F32)?;
        let tensor = |value: &Value| function.ty(*value).as_tensor();
        let (codes, parameters) = node.inputs().split_first()?;
        let dtype = tensor(codes)?.dtype();
        let varies = !parameters.iter().all(|p| tensor(p).is_some_and(|ty| ty.elements().is(1)));
        if !matches!(dtype, DType::U8 | DType::I8) || (varies && op.block.is_some()) {
            return None;
        }
        let moved = |axis: usize, node: &&Node| match node.op::<Transpose>() {
            Some(transpose) => transpose.perm.iter().position(|&from| from == axis),
            None => {
                let (from, to) = (tensor(&node.inputs()[0])?, tensor(&node.outputs()[0])?);
                axis_after_reshape(from.dims(), axis, to.dims())
            }
        };
        let axis = if varies { Some(moves.iter().try_fold(op.axis, moved)?) } else { None };
        Some(Self { node, dtype, moves, axis })
    }

    /// Its codes, if they are a constant's and lie as it does.
    fn constant(&self, producers: &[Option<&'f Node>]) -> Option<&'f Tensor> {
        match producers[self.node.inputs()[0].index()]?.kind() {
            NodeKind::Constant(codes) if self.moves.is_empty() => Some(codes),
            _ => None,
        }
    }

    /// The furthest that a code can lie from its zero point.
    fn reach(&self, producers: &[Option<&Node>]) -> i64 {
        let (least, greatest) = if self.dtype == DType::U8 { (0, 255) } else { (-128, 127) };
        let from = |zero: i64| (zero - least).max(greatest - zero);
        let Some(zero_point) = self.node.inputs().get(2) else { return from(0) };
        let known = match producers[zero_point.index()].map(Node::kind) {
            Some(NodeKind::Constant(zeros)) => {
                zeros.to_f64s().into_iter().map(|zero| from(zero as i64)).max()
            }
            _ => None,
        };
        known.unwrap_or(greatest - least)
    }

    fn codes(&self, rewriter: &Rewriter<'_>, b: &mut Builder) -> Result<Codes> {
        let inputs = rewriter.values(self.node.inputs())?;
        let mut codes = inputs[0];
        for node in &self.moves {
            codes = match node.op::<Transpose>() {
                Some(transpose) => b.op(transpose.clone(), &[codes])?,
                None => b.reinterpret(codes, &rewriter.ty(node.outputs()[0]).sizes())?,
            };
        }
        let mut parameter = |value: Value| match b.tensor(value)?.elements().is(1) {
            true if b.rank(value)? > 0 => b.reshape(value, &[]),
            _ => Ok(value),
        };
        let scale = parameter(inputs[1])?;
        Ok(Codes { codes, scale, zero_point: inputs.get(2).copied().map(parameter).transpose()? })
    }
}

/// The axis of `to` that steps through the elements just as `axis` of `from` does.
fn axis_after_reshape(from: &[Expr], axis: usize, to: &[Expr]) -> Option<usize> {
    let stride = |dims: &[Expr], axis: usize| dims[axis + 1..].iter().product::<Expr>();
    (0..to.len()).find(|&new| to[new] == from[axis] && stride(to, new) == stride(from, axis))
}

/// The convolution, or else the matrix product, of what the codes stand for.
fn scaled_product(
    b: &mut Builder,
    conv: Option<&Conv>,
    left: Codes,
    right: Codes,
) -> Result<Value> {
    let (codes, zero_points) = ([left.codes, right.codes], [left.zero_point, right.zero_point]);
    let total = match conv {
        Some(conv) => integer_conv(b, conv, codes, zero_points)?,
        None => integer_matmul(b, codes, zero_points)?,
    };
    let mut scale =
        map(b, &[left.scale, right.scale], |_, v| v[0].cast(DType::F32) * v[1].cast(DType::F32))?;
    if let (Some(conv), &[channels]) = (conv, &b.dims(scale)?[..]) {
        scale = b.reshape(scale, &[vec![channels], vec![1.into(); conv.strides.len()]].concat())?;
    }
    map(b, &[total, scale], |_, v| v[0].cast(DType::F32) * v[1])
}
