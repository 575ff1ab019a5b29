//! Expands what a processor has no instruction for into plain arithmetic, which vectorises.
//!
//! The functions have no branch and no table, and hold with or without fused multiply-add.
//! `docs/numerics.md` gives the error of each expansion.

mod angles;
mod casts;
mod codes;
mod coefficients;
mod doubles;
mod functions;
mod gpu;
mod hyperbolic;
mod power;
mod special;
#[cfg(test)]
mod tests;

use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId, UnaryOp};
use tensmith_ir::{DType, Expr, Result, Scalar, Scope, Sym, Target};

pub(crate) use functions::exp_of_distance;

/// The stages with each of their formulas legalised.
pub(crate) fn legalize_stages(stages: &[Stage], target: &Target) -> Result<Vec<Stage>> {
    let mut stages = stages.to_vec();
    for stage in &mut stages {
        stage.element = legalize(&stage.element, target)?;
        if let Some(reduce) = &mut stage.reduce {
            reduce.term = legalize(&reduce.term, target)?;
        }
    }
    Ok(stages)
}

/// **Unstable.** `body` with functions such as `exp`, and narrow floats, as plain arithmetic that
/// `target` has, and with multiplications fused into the additions that alone use them.
pub fn legalize(body: &Body, target: &Target) -> Result<Body> {
    let mut uses = vec![0_usize; body.insts().len()];
    for (inst, _) in body.insts() {
        inst.operands().into_iter().for_each(|operand| uses[operand] += 1);
    }
    let rounded = rounded_to_integers(body);
    let scope = Scope::default();
    let mut results: Vec<Scalar<'_>> = Vec::with_capacity(uses.len());
    let mut bound: Vec<(Sym, Expr)> = Vec::new();
    for (id, (inst, dtype)) in body.insts().iter().enumerate() {
        let fused = match (inst, dtype) {
            _ if rounded[id] => None,
            (&Inst::Binary(BinaryOp::Add, a, b), DType::F32 | DType::F64) if target.has_fma() => {
                let fuse = |product: InstId, addend: InstId| match body.insts()[product].0 {
                    Inst::Binary(BinaryOp::Mul, x, y) if uses[product] == 1 => {
                        Some(Inst::MulAdd(x, y, addend))
                    }
                    _ => None,
                };
                fuse(a, b).or_else(|| fuse(b, a))
            }
            _ => None,
        };
        let renamed = |symbol: Sym| bound.iter().find(|(old, _)| *old == symbol).map(|pair| pair.1);
        let inst = fused.as_ref().unwrap_or(inst);
        results.push(match inst.map(&mut |id| results[id].id(), &mut |e| e.substitute(&renamed)) {
            Inst::Bind { value, symbol, extent } => {
                let value = match extent.filter(|_| target.is_gpu) {
                    Some(extent) => gpu::index_below(&scope, value, extent),
                    None => value,
                };
                bound.push((symbol, scope.bind(value, extent)));
                scope.scalar(value)
            }
            inst => {
                expand(&scope, &inst, *dtype, target).unwrap_or_else(|| scope.add(inst, *dtype))
            }
        });
    }
    scope.finish(results[body.result()])
}

/// Marks the arithmetic whose result is rounded to an integer. Models compute sizes and indices so,
/// as in `floor(x * scale + 0.5)`, and there the last bit of a product decides a whole step.
fn rounded_to_integers(body: &Body) -> Vec<bool> {
    use BinaryOp::{Add, Div, Max, Min, Mul, Sub};
    use UnaryOp::{Abs, Ceil, Floor, Neg, Round, Trunc};
    let mut marks = vec![false; body.insts().len()];
    for (id, (inst, dtype)) in body.insts().iter().enumerate().rev() {
        let marks_operands = match inst {
            Inst::Unary(Floor | Ceil | Round | Trunc, _) => true,
            Inst::Cast(_) => dtype.is_int() || marks[id],
            Inst::Unary(Neg | Abs, _)
            | Inst::Binary(Add | Sub | Mul | Div | Min | Max, ..)
            | Inst::Select(..) => marks[id],
            _ => false,
        };
        inst.operands().into_iter().for_each(|operand| marks[operand] |= marks_operands);
    }
    marks
}

/// What stands for `inst`, unless the back end takes it as it is.
fn expand<'s>(
    scope: &'s Scope<'s>,
    inst: &Inst,
    dtype: DType,
    target: &Target,
) -> Option<Scalar<'s>> {
    if let Inst::Cast(a) = *inst {
        let a = scope.scalar(a);
        let short_cut = if dtype == DType::F32 { codes::widen(a) } else { codes::narrow(a, dtype) };
        return Some(short_cut.unwrap_or_else(|| casts::cast(a, dtype, target)));
    }
    // The scope folds constants, and rounds them correctly.
    if inst.operands().into_iter().all(|id| scope.scalar(id).const_bits().is_some()) {
        return None;
    }
    if let Some(own) = target.is_gpu.then(|| gpu::expand(scope, inst, dtype)).flatten() {
        return Some(own);
    }
    match *inst {
        Inst::Binary(BinaryOp::Pow, a, b) => power::power(scope.scalar(a), scope.scalar(b)),
        Inst::Binary(BinaryOp::Atan2, y, x) if dtype == DType::F32 => {
            Some(angles::atan2(scope.scalar(y), scope.scalar(x)))
        }
        Inst::Binary(BinaryOp::Rem, x, y) if dtype == DType::F32 => {
            Some(special::remainder(scope.scalar(x), scope.scalar(y)))
        }
        Inst::Unary(op, a) if dtype == DType::F64 => {
            let function = match op {
                UnaryOp::Exp => doubles::exp,
                UnaryOp::Expm1 => doubles::expm1,
                UnaryOp::Log => doubles::log,
                UnaryOp::Log1p => doubles::log1p,
                UnaryOp::Tanh => doubles::tanh,
                _ => return None,
            };
            Some(function(scope.scalar(a)))
        }
        Inst::Unary(op, a) if dtype == DType::F32 => {
            let function = match op {
                UnaryOp::Exp => functions::exp,
                UnaryOp::Expm1 => functions::expm1,
                UnaryOp::Log => functions::log,
                UnaryOp::Log1p => functions::log1p,
                UnaryOp::Tanh => functions::tanh,
                UnaryOp::Erf => functions::erf,
                UnaryOp::Sin => angles::sin,
                UnaryOp::Cos => angles::cos,
                UnaryOp::Tan => angles::tan,
                UnaryOp::Asin => angles::asin,
                UnaryOp::Acos => angles::acos,
                UnaryOp::Atan => angles::atan,
                UnaryOp::Sinh => hyperbolic::sinh,
                UnaryOp::Cosh => hyperbolic::cosh,
                UnaryOp::Asinh => hyperbolic::asinh,
                UnaryOp::Acosh => hyperbolic::acosh,
                UnaryOp::Atanh => hyperbolic::atanh,
                UnaryOp::Erfc => special::erfc,
                UnaryOp::Lgamma => special::lgamma,
                _ => return None,
            };
            Some(function(scope.scalar(a)))
        }
        _ => None,
    }
}
