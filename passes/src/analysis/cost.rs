//! Roughly how many vector instructions a formula takes.

use tensmith_ir::scalar::{BinaryOp, Body, Inst, UnaryOp};

/// A function that becomes a polynomial, or a loop over the lanes.
const FUNCTION: usize = 16;

/// A division, or a test that can end the kernel.
const SLOW_INSTRUCTION: usize = 8;

/// The cost of one instruction. Loads are counted apart, by those who care.
pub(crate) fn cost(inst: &Inst) -> usize {
    match inst {
        Inst::Const(_) | Inst::Load { .. } | Inst::Bitcast(_) => 0,
        Inst::Unary(UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not, _) => 1,
        Inst::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::Round, _) => 1,
        Inst::Unary(..) | Inst::Binary(BinaryOp::Pow | BinaryOp::Atan2 | BinaryOp::Rem, ..) => {
            FUNCTION
        }
        Inst::Binary(BinaryOp::Div, ..) | Inst::Bind { .. } | Inst::Checked(..) => SLOW_INSTRUCTION,
        _ => 1,
    }
}

/// The cost of a whole formula.
pub(crate) fn body_cost(body: &Body) -> usize {
    body.insts().iter().map(|(inst, _)| cost(inst)).sum()
}
