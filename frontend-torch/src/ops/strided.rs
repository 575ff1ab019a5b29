//! Operators that depend on the strides: windows into a storage, and what is a view only where the
//! strides allow it.

use tensmith_ir::{Builder, Error, Expr, Result};
use tensmith_ops::Span;

use super::view::at_least;
use super::{Output, Row, views};
use crate::argument::TensorArg;
use crate::heap::Heap;
use crate::layout::{Layout, MemoryFormat};
use crate::node::Node;
use crate::sizes::Symbols;
use crate::step::{self, Step};

pub(super) const ROWS: &[Row] = &[
    views("reshape", |b, n| reshape(b, n, n.get("shape")?)),
    views("reshape_as", |b, n| reshape(b, n, b.dims(n.get("other")?)?)),
    views("ravel", |b, n| {
        let step = Step::Reshape(vec![b.tensor(n.input()?)?.elements()]);
        let is_contiguous = |layout: &Layout| layout.is_in(MemoryFormat::Contiguous);
        view_if(b, n, was_contiguous(n)?, vec![step], is_contiguous)
    }),
    views("flatten", flatten),
    views("as_strided", |b, n| {
        let x: TensorArg<'_> = n.at(0)?;
        let own = x.meta.and_then(|meta| n.symbols.resolve(&meta.storage_offset));
        let offset = n.get::<Option<Expr>>("storage_offset")?.or(own);
        let offset = offset.ok_or_else(|| Error::unsupported("its input's offset is not known"))?;
        let (dims, strides) = (n.get("size")?, n.get::<Vec<Expr>>("stride")?);
        let (base, steps) = window(b, (n.heap, n.symbols), x, dims, &strides, offset)?;
        Ok(vec![Output::View(base, steps)])
    }),
    views("resize", resize),
    views("contiguous", |b, n| {
        let format = n.get_or("memory_format", MemoryFormat::Contiguous)?;
        view_in(b, n, |layout| layout.is_in(format))
    }),
    views("to type_as", convert),
];

/// How the input lay in memory for the example inputs.
fn example_layout(n: &Node<'_, '_>) -> Result<Option<Layout>> {
    Ok(n.at::<TensorArg<'_>>(0)?.meta.map(|meta| n.symbols.example_layout(meta)))
}

fn was_contiguous(n: &Node<'_, '_>) -> Result<bool> {
    Ok(example_layout(n)?.is_none_or(|layout| layout.is_in(MemoryFormat::Contiguous).is_true()))
}

/// What `steps` give of the input, as a view if it was one for the example inputs, and else as a
/// copy. `is_view` tells for other sizes: one of 1 can make a copy needless.
fn view_if<'p>(
    b: &mut Builder,
    n: &Node<'_, 'p>,
    was_view: bool,
    steps: Vec<Step>,
    is_view: impl FnOnce(&Layout) -> Expr,
) -> Result<Vec<Output<'p>>> {
    let x: TensorArg<'p> = n.at(0)?;
    if was_view {
        return Ok(vec![Output::View(x, steps)]);
    }
    let copy = step::read(b, x.value, &steps)?;
    Ok(vec![match x.meta.and_then(|meta| n.symbols.layout(meta)) {
        Some(layout) => Output::CopyIf(copy, x, !is_view(&layout)),
        None => Output::Fresh(copy),
    }])
}

/// The input itself if its layout passes a test, and else a copy.
fn view_in<'p>(
    b: &mut Builder,
    n: &Node<'_, 'p>,
    test: impl Fn(&Layout) -> Expr,
) -> Result<Vec<Output<'p>>> {
    view_if(b, n, example_layout(n)?.is_none_or(|layout| test(&layout).is_true()), Vec::new(), test)
}

/// A copy is contiguous, and a view is so only if the input is.
fn reshape<'p>(b: &mut Builder, n: &Node<'_, 'p>, dims: Vec<Expr>) -> Result<Vec<Output<'p>>> {
    let result = n.recorded.map(|meta| n.symbols.example_layout(meta));
    let is_strided = result.is_none_or(|result| !result.is_in(MemoryFormat::Contiguous).is_true());
    let step = Step::Reshape(dims);
    if was_contiguous(n)? || is_strided {
        return Ok(vec![Output::View(n.at(0)?, vec![step])]);
    }
    let dims = step.read(b, n.input()?).and_then(|result| b.dims(result))?;
    view_if(b, n, false, vec![step], |layout| layout.can_view_as(&dims))
}

/// The first elements of a contiguous tensor. If it has too few, the rest are zeros.
fn resize<'p>(b: &mut Builder, n: &Node<'_, 'p>) -> Result<Vec<Output<'p>>> {
    let dims: Vec<Expr> = n.get("size")?;
    let (x, count) = (super::flat(b, n.input()?)?, dims.iter().product::<Expr>());
    let own = b.dims(x)?;
    if n.get::<Option<MemoryFormat>>("memory_format")? != Some(MemoryFormat::ChannelsLast) {
        if b.holds(count.less_eq(own[0])) && was_contiguous(n)? {
            let part = Step::Slice { axis: 0, span: Span::whole(count) };
            let steps = vec![Step::Reshape(own), part, Step::Reshape(dims)];
            return Ok(vec![Output::View(n.at(0)?, steps)]);
        }
        if n.heap.is_alone(n.at::<TensorArg<'p>>(0)?.id) && was_contiguous(n)? {
            let grown = b.compute_unchecked(&[count], |k, i| k.load_or_zero(x, i))?;
            return Ok(vec![Output::Fresh(b.reshape(grown, &dims)?)]);
        }
    }
    Err(Error::unsupported(
        "only a contiguous tensor can be resized, and grown only if it has no views",
    )
    .with_remedy("in the model's source, make a new tensor"))
}

fn flatten<'p>(b: &mut Builder, n: &Node<'_, 'p>) -> Result<Vec<Output<'p>>> {
    let x = n.input()?;
    let (first, last) = (n.axis(b, "start_dim", x)?, n.axis(b, "end_dim", x)?);
    let mut dims = at_least(b, x, 1)?;
    let merged = dims.get(first..=last).map(|merged| merged.iter().product());
    let merged = merged.ok_or_else(|| Error::invalid("`start_dim` comes after `end_dim`"))?;
    dims.splice(first..=last, [merged]);
    reshape(b, n, dims)
}

/// The input itself if its dtype, its device and its memory format stay, and else a copy.
fn convert<'p>(b: &mut Builder, n: &Node<'_, 'p>) -> Result<Vec<Output<'p>>> {
    n.ignore(&["other"]);
    let (x, dtype) = (n.at::<TensorArg<'p>>(0)?, n.result_dtype()?);
    let moves = x.meta.zip(n.recorded).is_some_and(|(from, to)| from.device != to.device);
    if n.get_or("copy", false)? || moves || b.dtype(x.value)? != dtype {
        return Ok(vec![Output::Fresh(n.exporter.cast(b, x.value, dtype)?)]);
    }
    let format = n.get_or("memory_format", MemoryFormat::Preserve)?;
    view_in(b, n, |layout| layout.suggests(format))
}

/// A window into the storage of `x`, whose layout the file recorded: its base, and the steps there.
pub(crate) fn window<'p>(
    b: &mut Builder,
    (heap, symbols): (&Heap<'p>, &Symbols),
    x: TensorArg<'p>,
    mut dims: Vec<Expr>,
    strides: &[Expr],
    offset: Expr,
) -> Result<(TensorArg<'p>, Vec<Step>)> {
    let base = heap.base(x.id);
    let storage = base.meta.and_then(|meta| {
        Some((
            symbols.example_layout(meta).storage_order()?,
            symbols.resolve(&meta.storage_offset)?,
        ))
    });
    let is_plain = strides.len() == dims.len() && !heap.flips_signs(x.id)?;
    let (mut order, first) = storage.filter(|_| is_plain).ok_or_else(|| {
        Error::unsupported("its input's storage is not known")
            .with_remedy("in the model's source, clone the input")
    })?;
    // Complex tensors count in pairs, and the window counts in their parts.
    let [own_parts, base_parts] = [x, base].map(|x| 1 + usize::from(x.is_complex()));
    let mut strides: Vec<Expr> = strides.iter().map(|&stride| stride * own_parts).collect();
    order.extend(base.is_complex().then_some(order.len()));
    dims.extend(x.is_complex().then_some(Expr::from(2)));
    strides.extend(x.is_complex().then_some(Expr::from(1)));
    let (offset, count) =
        (offset * own_parts - first * base_parts, b.tensor(base.value)?.elements());
    let last =
        offset + dims.iter().zip(&strides).map(|(&dim, stride)| (dim - 1) * stride).sum::<Expr>();
    let forward = Expr::all(strides.iter().chain([&offset]).map(|n| n.greater_eq(0)));
    let is_empty = Expr::any(dims.iter().map(|dim| dim.equals(0)));
    let message = "the strides reach elements {} to {} of a tensor that has {}";
    b.require(is_empty.or(forward.and(last.less(count))), message, &[offset, last, count])?;
    let window = Step::strided(dims, &strides, offset);
    Ok((base, vec![Step::Permute(order), Step::Reshape(vec![count]), window]))
}
