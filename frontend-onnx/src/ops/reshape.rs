//! Operators that read a shape, or change it and leave the elements in order.

use tensmith_ir::arith::View;
use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops as ops;

use super::{Row, distinct_axes, missing, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("Flatten", 1, flatten),
    row("Reshape", 1, reshape),
    row("Shape", 1, shape),
    row("Size", 1, |b, n| {
        let count = b.dims(n.input(0)?)?.iter().product();
        Ok(vec![b.ints(DType::I64, &[], &[count])?])
    }),
    row("Squeeze", 1, |b, n| match n.moved_ints(b, "axes", 13, 1)? {
        // onnxruntime takes an empty list for none.
        Some(axes) if !axes.is_empty() => {
            let x = n.input(0)?;
            Ok(vec![ops::squeeze(b, x, &distinct_axes(axes, b.rank(x)?))?])
        }
        _ => Ok(vec![ops::squeeze_all(b, n.input(0)?)?]),
    }),
    row("Unsqueeze", 1, |b, n| {
        let axes = n.moved_ints(b, "axes", 13, 1)?.ok_or_else(|| missing("axes"))?;
        Ok(vec![ops::unsqueeze(b, n.input(0)?, &axes)?])
    }),
];

fn shape(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let dims = b.dims(n.input(0)?)?;
    let rank = dims.len() as i64;
    let [start, end] = [n.get_or("start", 0)?, n.get_or("end", rank)?]
        .map(|bound| if bound < 0 { bound + rank } else { bound }.clamp(0, rank) as usize);
    let dims = dims.get(start..end).unwrap_or_default();
    Ok(vec![b.ints(DType::I64, &[dims.len()], dims)?])
}

fn flatten(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let dims = b.dims(x)?;
    let (outer, inner) = dims.split_at(match n.get_or("axis", 1)? {
        end if end == dims.len() as i64 => dims.len(),
        axis => ops::normalize_axis(b, axis, dims.len())?,
    });
    Ok(vec![b.reshape(x, &[outer.iter().product(), inner.iter().product()])?])
}

/// In the target, -1 takes whatever is left and 0 may copy the input's dim.
fn reshape(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let target = if n.opset < 5 { n.required("shape")? } else { n.read_shape(b, 1)? };
    let zero_copies = !n.get_or("allowzero", false)?;
    let from = b.dims(x)?;
    let mut dims = Vec::new();
    for (axis, &entry) in target.iter().enumerate() {
        let is_plain = is_plain_size(b, entry, &from);
        if is_plain {
            b.require(entry.greater_eq(0), "a size that is computed from shapes is {}", &[entry])?;
        }
        dims.push(match from.get(axis) {
            _ if !zero_copies => entry,
            Some(&copied) if copied == entry => entry,
            Some(&copied) if is_plain && !is_worth_copying(b, n, &target, axis, &from) => {
                let message = "a size that is computed from shapes is 0, which would copy a dim \
                               of {}; if the tensor is meant to be empty, set `allowzero`";
                b.require(entry.differs(0).or(copied.equals(0)), message, &[copied])?;
                entry
            }
            Some(&copied) => b.simplify(entry.equals(0).select(copied, entry)),
            None if is_plain => entry,
            None => {
                let message = format!("the input has no dim {axis} for a 0 to copy");
                b.require(entry.differs(0), &message, &[])?;
                entry
            }
        });
    }
    Ok(vec![ops::reshape(b, x, &dims)?])
}

/// Whether to allow for the target's entry at `axis` being 0 and copying a dim that is not.
///
/// That choice spreads to every later shape, and slows products. So it is made only if the elements
/// could then fit while no other size is 0, and ahead of a product only if there would be any.
fn is_worth_copying(
    b: &Builder,
    n: &Node<'_>,
    target: &[Expr],
    axis: usize,
    from: &[Expr],
) -> bool {
    let (entry, mut facts) = (target[axis], b.facts().clone());
    if b.holds(entry.differs(0).or(from[axis].equals(0))) || b.are_named_alike(entry, from[axis]) {
        return false;
    }
    let sizes = target.iter().chain(from).flat_map(|size| size.symbols());
    for &other in sizes.filter(|&&symbol| symbol.is_size() && !entry.uses(symbol)) {
        facts.assume(Expr::from(other).greater(0));
    }
    facts.assume(entry.equals(0));
    let total: Expr = from.iter().product();
    if facts.holds(from[axis].equals(0)) || (n.is_multiplied() && facts.holds(total.equals(0))) {
        return false;
    }
    facts.assume(from[axis].greater(0));
    let dim = |(axis, &entry): (usize, &Expr)| {
        from.get(axis).map_or(entry, |copied| entry.equals(0).select(copied, entry))
    };
    let given: Expr = target.iter().enumerate().map(dim).product();
    !facts.holds(given.greater(total))
}

/// Whether `entry` is arithmetic on tensors' dims, by which exporters never mean 0 or -1. A number
/// from data may mean either, unless it already sizes the input.
fn is_plain_size(b: &Builder, entry: Expr, from: &[Expr]) -> bool {
    let is_size = || b.holds(entry.greater_eq(0));
    let sizes_input = |symbol| from.iter().any(|dim| dim.uses(symbol)) && is_size();
    !entry.symbols().is_empty()
        && entry.symbols().iter().all(|&symbol| symbol.is_size() || sizes_input(symbol))
        && (!matches!(entry.view(), View::Select(..)) || is_size())
}
