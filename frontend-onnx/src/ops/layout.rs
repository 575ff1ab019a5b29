//! Operators that move elements about: slices, joins, pads and transposes.

use tensmith_ir::{Builder, Expr, Result, Value};
use tensmith_ops::{self as ops, BlockOrder, PadMode, Span};

use super::{Row, axis_of, missing, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("CenterCropPad", 18, center_crop_pad),
    row("Concat", 1, concat),
    row("DepthToSpace", 1, |b, n| {
        plain(b, n, ops::DepthToSpace { block: n.required("blocksize")?, order: block_order(n)? })
    }),
    row("Expand", 8, |b, n| {
        let (x, shape) = (n.input(0)?, n.read_shape(b, 1)?);
        for &size in &shape {
            b.require(size.greater_eq(0), "cannot expand to a size of {}", &[size])?;
        }
        let dims = ops::broadcast_dims(b, &b.dims(x)?, &shape)?;
        Ok(vec![ops::expand(b, x, &dims)?])
    }),
    row("Pad", 2, pad),
    row("Slice", 1, slice),
    row("SpaceToDepth", 1, |b, n| {
        plain(b, n, ops::SpaceToDepth { block: n.required("blocksize")?, order: block_order(n)? })
    }),
    row("Split", 2, split),
    row("Tile", 6, |b, n| {
        n.expect_length(b, 1..2, Some(b.rank(n.input(0)?)?))?;
        let repeats = b.read_ints(n.input(1)?)?;
        plain(b, n, ops::Tile { repeats })
    }),
    row("Transpose", 1, |b, n| {
        let reversed = (0..b.rank(n.input(0)?)?).rev().collect();
        plain(b, n, ops::Transpose { perm: n.get_or("perm", reversed)? })
    }),
    row("Trilu", 14, |b, n| {
        let diagonal = n.optional_input(1).map_or(Ok(0.into()), |k| b.read_int(k))?;
        plain(b, n, ops::Trilu { upper: n.get_or("upper", true)?, diagonal })
    }),
];

/// As in onnxruntime, the other dims of a tensor that is known to add nothing do not matter.
fn concat(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let axis = if n.opset < 4 { n.get_or("axis", 1)? } else { n.required("axis")? };
    let (first, mut parts) = (n.input(0)?, n.inputs_from(0)?);
    let axis = ops::normalize_axis(b, axis, b.rank(first)?)?;
    let adds_nothing = |part: &Value| {
        let is_empty = b.dims(*part).is_ok_and(|dims| dims.get(axis).is_some_and(|dim| dim.is(0)));
        is_empty && b.ty(*part).same_form(b.ty(first))
    };
    if !parts.iter().all(adds_nothing) {
        parts.retain(|part| !adds_nothing(part));
    }
    Ok(vec![ops::concat(b, &parts, axis)?])
}

fn block_order(n: &Node<'_>) -> Result<BlockOrder> {
    n.choice("mode", &[("DCR", BlockOrder::ChannelLast), ("CRD", BlockOrder::ChannelFirst)])
}

/// Some of a tensor's axes, for which lists have one entry each. They may come from data.
struct ListedAxes {
    axes: Vec<Expr>,
    rank: usize,
}

impl ListedAxes {
    /// `axes`, or with none, the first `count`.
    fn new(b: &mut Builder, axes: Option<Vec<Expr>>, count: usize, rank: usize) -> Result<Self> {
        let axes = axes.unwrap_or_else(|| (0..count).map(Expr::from).collect());
        if axes.len() > rank {
            return Err(b.invalid(format!("it lists {} axes of rank {rank}", axes.len())));
        }
        ops::axis_mask(b, &axes, rank)?;
        Ok(Self { axes, rank })
    }

    /// For every axis of the tensor, its entry in `list`, or its default.
    fn spread(
        &self,
        b: &Builder,
        list: &[Expr],
        default: impl Fn(usize) -> Expr,
    ) -> Result<Vec<Expr>> {
        if list.len() != self.axes.len() {
            let (found, expected) = (list.len(), self.axes.len());
            return Err(b.invalid(format!("a list has {found} entries for {expected} axes")));
        }
        let entry = |axis: usize| {
            let choose = |other: Expr, (&listed, entry): (&Expr, &Expr)| {
                listed.equals(axis).or((listed + self.rank).equals(axis)).select(entry, other)
            };
            b.simplify(self.axes.iter().zip(list).fold(default(axis), choose))
        };
        Ok((0..self.rank).map(entry).collect())
    }
}

fn slice(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let dims = b.dims(x)?;
    let length = |position| b.tensor(n.optional_input(position)?).ok()?.elements().as_const();
    n.expect_length(b, 1..5, (1..5).find_map(length).map(|length| length as usize))?;
    let starts = n.moved_ints(b, "starts", 10, 1)?.ok_or_else(|| missing("starts"))?;
    let ends = n.moved_ints(b, "ends", 10, 2)?.ok_or_else(|| missing("ends"))?;
    let axes = n.moved_ints(b, "axes", 10, 3)?;
    let steps = n.read_ints(b, 4)?.unwrap_or_else(|| vec![1.into(); starts.len()]);
    let axes = ListedAxes::new(b, axes, starts.len(), dims.len())?;
    let starts = axes.spread(b, &starts, |_| 0.into())?;
    let ends = axes.spread(b, &ends, |axis| dims[axis])?;
    let steps = axes.spread(b, &steps, |_| 1.into())?;
    let span = |axis: usize| {
        let (dim, mut start, step) = (dims[axis], starts[axis], steps[axis]);
        // Unlike Python's, a backward slice from before the first element starts at that element.
        if !b.holds(step.greater(0)) && !b.holds(start.greater_eq(-1)) {
            start = start.maximum(-dim);
        }
        // onnxruntime takes the largest integer for "to the end", whichever way that is.
        let mut end = ends[axis];
        if !b.holds(step.greater(0)) {
            let is_open = end.equals(i64::MAX).or(end.equals(i64::from(i32::MAX)));
            end = b.simplify(is_open.and(step.less(0)).select(-dim - 1, end));
        }
        Span::clamped(b, dim, start, end, step)
    };
    let spans = (0..dims.len()).map(span).collect::<Result<Vec<_>>>()?;
    Ok(vec![ops::slice_spans(b, x, &spans)?])
}

fn split(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (axis, count) = (axis_of(b, n, x, 0)?, n.output_count());
    let dim = b.dims(x)?[axis];
    n.expect_length(b, 1..2, Some(count))?;
    let sizes = match n.moved_ints(b, "split", 13, 1)? {
        Some(sizes) if !sizes.is_empty() => sizes,
        _ if n.opset < 18 => {
            let message = "a dim of {} does not split into {} equal parts";
            b.require((dim % count).equals(0), message, &[dim, count.into()])?;
            vec![dim / count; count]
        }
        _ if n.get_or("num_outputs", count)? != count => Vec::new(),
        _ => {
            let size = dim.ceil_div(count);
            (0..count).map(|part| b.simplify((dim - size * part).clamped(0, size))).collect()
        }
    };
    if sizes.len() != count {
        return Err(b.invalid(format!("it has {count} outputs, but not as many parts")));
    }
    ops::split(b, x, axis, &sizes)
}

fn pad(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    use PadMode::{Constant, Edge, Reflect, Wrap};
    let x = n.input(0)?;
    let modes = [("constant", Constant), ("reflect", Reflect), ("edge", Edge), ("wrap", Wrap)];
    let (mode, rank) = (n.choice("mode", &modes)?, b.rank(x)?);
    n.expect_length(b, 1..2, n.optional_input(3).is_none().then_some(2 * rank))?;
    let pads = n.moved_ints(b, "pads", 11, 1)?.ok_or_else(|| missing("pads"))?;
    let fill = match n.opset {
        ..11 => Some(b.number(b.dtype(x)?, n.float("value", 0.0)?)?),
        _ => n.optional_input(2),
    };
    let axes = n.read_ints(b, 3)?;
    let axes = ListedAxes::new(b, axes, rank, rank)?;
    let (before, after) = pads.split_at(pads.len() / 2);
    let before = axes.spread(b, before, |_| 0.into())?;
    let after = axes.spread(b, after, |_| 0.into())?;
    let inputs: Vec<Value> = [x].into_iter().chain(fill.filter(|_| mode == Constant)).collect();
    Ok(vec![b.op(ops::Pad { mode, before, after }, &inputs)?])
}

fn center_crop_pad(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let dims = b.dims(n.input(0)?)?;
    let shape = b.read_ints(n.input(1)?)?;
    let axes = ListedAxes::new(b, n.get("axes")?, dims.len(), dims.len())?;
    let ends = |(size, dim): (Expr, &Expr)| {
        let before = (size - dim).maximum(0) / 2 - (*dim - size).maximum(0) / 2;
        (before, size - dim - before)
    };
    let sizes = axes.spread(b, &shape, |axis| dims[axis])?;
    let (before, after) = sizes.into_iter().zip(&dims).map(ends).unzip();
    plain(b, n, ops::Pad { mode: PadMode::Constant, before, after })
}
