//! `tie-weights`: lets a product read an embedding's table, if its own weights are a copy of that.
//!
//! A language model's output layer often is its embedding. Exporters may store it twice, one of them
//! transposed. With one constant, later passes make one packed copy for both.

use rustc_hash::FxHashMap;
use tensmith_ir::{Function, Result, Value, Visit};
use tensmith_ops::MatMul;

use super::matrices::{Copier, Matrix};
use crate::analysis::dataflow::Dataflow;
use crate::options::Options;

/// The side of the squares in which two matrices are compared, so that both stay in cache.
const SQUARE: usize = 64;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    let flow = Dataflow::new(function);
    let mut tables = FxHashMap::default();
    for table in (0..flow.nodes.len()).filter_map(|at| Matrix::of_lookup(&flow, at)) {
        tables.entry((table.shape(), table.stored.dtype())).or_insert(table);
    }
    let original = |at: usize| {
        let weights = Matrix::of_product(&flow, at)?;
        let table = *tables.get(&(weights.shape(), weights.stored.dtype()))?;
        let is_copy = table.identity() != weights.identity() && are_equal(table, weights);
        is_copy.then(|| (flow.nodes[at].outputs()[0], table))
    };
    let tied: FxHashMap<Value, Matrix<'_>> = (0..flow.nodes.len()).filter_map(original).collect();
    if tied.is_empty() {
        return Ok(function.clone());
    }
    function.rewrite(false, |rewriter, b, node| {
        let Some(table) = node.outputs().first().and_then(|output| tied.get(output)) else {
            return Ok(Visit::Keep);
        };
        let x = rewriter.value(node.inputs()[0])?;
        let weights =
            table.transposed().build(&Copier { flow: &flow, rewriter }, b, b.dtype(x)?)?;
        Ok(Visit::Replace(vec![b.op(MatMul, &[x, weights])?]))
    })
}

fn are_equal(first: Matrix<'_>, second: Matrix<'_>) -> bool {
    let (a, b) = (first.stored, second.stored);
    if first.is_rearranged || second.is_rearranged {
        return false;
    }
    if first.is_transposed == second.is_transposed {
        return a.bytes() == b.bytes();
    }
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    let sides = |count: usize| (0..count).step_by(SQUARE).map(move |n| n..count.min(n + SQUARE));
    sides(rows).all(|down| {
        sides(columns).all(|across| {
            let agree = |row, column| a.bits(row * columns + column) == b.bits(column * rows + row);
            down.clone().all(|row| across.clone().all(|column| agree(row, column)))
        })
    })
}
