//! `split-experts`: a product with matrices that data chooses from a constant stack becomes one
//! ordinary product for each matrix, of which a run makes only those that were chosen.
//!
//! Each matrix is then a weight like any other, which is packed or quantised while compiling. Left
//! as it was, the product would copy and pack the chosen ones on every run.

mod chosen;
mod dispatch;
mod stack;

use tensmith_ir::{Function, Node, Result, Visit};
use tensmith_ops::{GroupedMatMul, MatMul};

use crate::analysis::dataflow::Dataflow;
use crate::options::Options;
use chosen::Chosen;
use stack::Stack;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    let flow = Dataflow::new(function);
    let grouped =
        |node: &Node| node.op::<GroupedMatMul>().and_then(|_| Stack::find(&flow, node.inputs()[1]));
    let chosen = |node: &Node| node.op::<MatMul>().and_then(|_| Chosen::find(&flow, node));
    if !flow.nodes.iter().any(|node| grouped(node).is_some() || chosen(node).is_some()) {
        return Ok(function.clone());
    }
    function.rewrite(false, |rewriter, b, node| {
        let product = if let Some(stack) = grouped(node) {
            let operands = rewriter.values(node.inputs())?;
            dispatch::by_group(b, operands[0], &stack, operands[2])?
        } else if let Some(chosen) = chosen(node) {
            chosen.multiply(rewriter, b, node)?
        } else {
            return Ok(Visit::Keep);
        };
        Ok(Visit::Replace(vec![product]))
    })
}
