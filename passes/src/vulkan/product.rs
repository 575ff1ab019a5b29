//! A stage as a product of matrices, whatever its axes are called and however its factors lie.

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::{Group, Stage, panel, panel_column};
use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId};
use tensmith_ir::{DType, Expr, Reduction, Scope};

use crate::structured::operands::copy_part;

/// `group` with its columns counted as any other axis is. Panels are then just where weights lie.
pub(super) fn unpacked(group: &Group) -> Group {
    let mut group = group.clone();
    for stage in &mut group.stages {
        let packing = stage.reduce.as_mut().and_then(|reduce| reduce.packing.take());
        if let Some((packing, &(column, _))) = packing.zip(stage.axes.last()) {
            let column = Expr::from(column);
            stage.replace_axes(&[
                (panel(), column / packing.width),
                (panel_column(), column % packing.width),
            ]);
        }
    }
    group
}

/// A sum of `left * right`. The left factor does not change along the columns, which hold the stage's
/// last axis, and the right one not along the rows.
pub(super) struct Product {
    pub left: Body,
    pub right: Body,
    pub batch: Vec<Axis>,
    pub rows: Vec<Axis>,
    pub columns: Vec<Axis>,
    pub depth: Vec<Axis>,
}

impl Product {
    pub fn of(stage: &Stage) -> Option<Self> {
        let (reduce, &(last, _)) = (stage.reduce.as_ref()?, stage.axes.last()?);
        let term = &reduce.term;
        let Inst::Binary(BinaryOp::Mul, a, b) = term.insts()[term.result()].0 else { return None };
        let is_plain = reduce.kind == Reduction::Sum
            && matches!(term.dtype(), DType::F32 | DType::F64 | DType::I32)
            && !term.has_data_indices()
            && stage.unrolled.is_empty()
            && [a, b].iter().all(|&factor| term.loads_of(factor).next().is_some());
        let (left, right) = if term.symbols_of(a).contains(&last) { (b, a) } else { (a, b) };
        let (in_left, in_right) = (term.symbols_of(left), term.symbols_of(right));
        if !is_plain || in_left.contains(&last) || !in_right.contains(&last) {
            return None;
        }
        let formula = |factor: InstId| {
            let scope = Scope::default();
            scope.finish(copy_part(&scope, term, factor, &|e| e, &mut |_, _| None)).ok()
        };
        let (rows, others): (Vec<Axis>, Vec<Axis>) =
            stage.axes.iter().partition(|axis| !in_right.contains(&axis.0));
        let (batch, columns) = others.into_iter().partition(|axis| in_left.contains(&axis.0));
        Some(Self {
            left: formula(left)?,
            right: formula(right)?,
            batch,
            rows,
            columns,
            depth: reduce.axes.clone(),
        })
    }
}
