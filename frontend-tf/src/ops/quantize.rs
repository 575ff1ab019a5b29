//! Rounding floats to the levels that quantising them would leave.

use tensmith_ir::{Builder, DType, Error, Result, Value};
use tensmith_ops as ops;

use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("FakeQuantWithMinMaxArgs", |b, n| {
        let low = b.number(DType::F32, n.float("min", -6.0)?)?;
        let high = b.number(DType::F32, n.float("max", 6.0)?)?;
        fake_quantize(b, n, [n.input(0)?, low, high])
    }),
    row("FakeQuantWithMinMaxVars", |b, n| fake_quantize(b, n, n.inputs()?)),
    row("FakeQuantWithMinMaxVarsPerChannel", |b, n| fake_quantize(b, n, n.inputs()?)),
];

/// The range is first nudged so that zero is one of its levels.
fn fake_quantize(b: &mut Builder, n: &Node<'_>, [x, low, high]: [Value; 3]) -> Result<Value> {
    let bits @ 2..=16 = n.get_or("num_bits", 8_i64)? else {
        return Err(Error::invalid("\"num_bits\" must be between 2 and 16"));
    };
    let (first, last) = (f64::from(u8::from(n.flag("narrow_range")?)), f64::from((1 << bits) - 1));
    let step = ops::map(b, &[low, high], |_, v| (v[1] - v[0]) / (last - first))?;
    let levels_per_unit = ops::map(b, &[low, high], |_, v| (last - first) / (v[1] - v[0]))?;
    let zero = ops::map(b, &[low, step], |_, v| {
        ((first - v[0] / v[1]).max(first).min(last) + 0.5).floor()
    })?;
    ops::map(b, &[x, zero, step, levels_per_unit], |_, v| {
        let (low, high) = ((first - v[1]) * v[2], (last - v[1]) * v[2]);
        let level = ((v[0].min(high).max(low) - low) * v[3] + 0.5).floor();
        v[2].ne(0).select(level * v[2] + low, 0)
    })
}
