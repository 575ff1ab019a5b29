//! Products of matrices, and the fused LSTM cell.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops as ops;

use super::{Row, dims_of, require_dims, row, several};
use crate::node::Node;

const ADJOINTS: [&str; 2] = ["adj_x", "adj_y"];
const GRADIENT_HINTS: &[&str] = &["grad_a", "grad_b", "grad_x", "grad_y"];

pub(super) const ROWS: &[Row] = &[
    row("MatMul", |b, n| {
        n.inputs::<2>()?.iter().try_for_each(|&x| dims_of::<2>(b, x).map(drop))?;
        matmul(b, n, ["transpose_a", "transpose_b"])
    })
    .ignoring(GRADIENT_HINTS),
    row("BatchMatMul", |b, n| matmul(b, n, ADJOINTS)).ignoring(GRADIENT_HINTS),
    row("BatchMatMulV2", |b, n| matmul(b, n, ADJOINTS)).ignoring(GRADIENT_HINTS),
    row("BatchMatMulV3", |b, n| matmul(b, n, ADJOINTS)).ignoring(GRADIENT_HINTS),
    row("Einsum", |b, n| ops::einsum(b, n.required("equation")?, &n.all_inputs()?)),
    several("LSTMBlockCell", lstm_cell).outputs(&["i", "cs", "f", "o", "ci", "co", "h"]),
];

fn matmul(b: &mut Builder, n: &Node<'_>, transposes: [&str; 2]) -> Result<Value> {
    let (mut operands, dtype) = (n.inputs::<2>()?, n.get::<DType>("Tout")?);
    for (x, transposed) in operands.iter_mut().zip(transposes) {
        let rows = ops::normalize_axis(b, -2, b.rank(*x)?)?;
        *x = ops::cast(b, *x, dtype.unwrap_or(b.dtype(*x)?))?;
        if n.flag(transposed)? {
            *x = ops::swap_axes(b, *x, rows, rows + 1)?;
        }
    }
    b.op(ops::MatMul, &operands)
}

/// The weights hold the gates in the order input, candidate, forget, output.
fn lstm_cell(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, old_cell, old_hidden, weights, peep_input, peep_forget, peep_output, bias] =
        n.inputs()?;
    let (forget_bias, clip) = (n.float("forget_bias", 1.0)?, n.float("cell_clip", 3.0)?);
    let (peeps, dtype, dims @ [batch, width]) =
        (n.flag("use_peephole")?, b.dtype(x)?, dims_of(b, old_cell)?);
    let joined = ops::concat(b, &[x, old_hidden], 1)?;
    let gates = ops::gemm(b, joined, weights, Some(bias), 1.0, 1.0)?;
    require_dims(b, gates, &[batch, width * 4])?;
    for peephole in [peep_input, peep_forget, peep_output].into_iter().filter(|_| peeps) {
        require_dims(b, peephole, &[width])?;
    }
    let gate = |b: &mut Builder, number: i64, shift: f64, cell: Value, peephole: Value| {
        b.compute_unchecked(&dims, |k, i| {
            let sum = k.load(gates, &[i[0], i[1] + width * number]).widen() + shift;
            let peeped = || sum + k.load(cell, i).widen() * k.load(peephole, &i[1..]).widen();
            (1.0 / (1.0 + (-if peeps { peeped() } else { sum }).exp())).cast(dtype)
        })
    };
    let input = gate(b, 0, 0.0, old_cell, peep_input)?;
    let forget = gate(b, 2, forget_bias, old_cell, peep_forget)?;
    let candidate =
        b.compute_unchecked(&dims, |k, i| k.load(gates, &[i[0], i[1] + width]).tanh())?;
    let cell = ops::map_wide(b, &[candidate, input, old_cell, forget], |_, v| {
        let cell = v[0] * v[1] + v[2] * v[3];
        if clip > 0.0 { cell.max(-clip).min(clip) } else { cell }
    })?;
    let (output, squashed) = (gate(b, 3, 0.0, cell, peep_output)?, b.op(ops::Tanh, &[cell])?);
    let hidden = b.op(ops::Mul, &[squashed, output])?;
    Ok(vec![input, cell, forget, output, candidate, squashed, hidden])
}
