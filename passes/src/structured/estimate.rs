//! Typical sizes, strides and costs. They steer choices, and never decide a result.

use rustc_hash::FxHashSet;
use tensmith_ir::scalar::{BinaryOp, Inst, UnaryOp};
use tensmith_ir::{Expr, Function, Sym};

/// What a length that is only known at run time is taken to be.
const TYPICAL_LENGTH: i64 = 128;

/// Over how many steps a stride is averaged, since an index may divide its axis.
const SAMPLED_STEPS: i64 = 8;

/// What stands for a size too large to work out.
const HUGE: i64 = 1 << 50;

/// Takes the inputs' leading dims for a batch of one, and other symbols for lengths.
pub(crate) struct Estimates {
    batches: FxHashSet<Sym>,
}

impl Estimates {
    pub fn new(function: &Function) -> Self {
        let leading = function.inputs().iter().filter_map(|input| {
            match function.ty(input.value()).as_tensor()?.dims() {
                [first, _, ..] => first.as_sym(),
                _ => None,
            }
        });
        Self { batches: leading.collect() }
    }

    /// The typical value of a size.
    pub fn of(&self, size: Expr) -> i64 {
        let typical =
            |symbol| Some(if self.batches.contains(&symbol) { 1 } else { TYPICAL_LENGTH });
        size.eval(&typical).unwrap_or(HUGE).clamp(0, HUGE)
    }

    /// The typical product of sizes.
    pub fn product<'a>(&self, sizes: impl IntoIterator<Item = &'a Expr>) -> i64 {
        sizes.into_iter().fold(1, |product, &size| product.saturating_mul(self.of(size)).min(HUGE))
    }
}

/// About how far `offset` moves for one step along `axis`; 0 if it does not use it.
pub(crate) fn stride(offset: Expr, axis: Sym, axes: &[(Sym, Expr)]) -> f64 {
    let size = |e: Expr| e.eval(&|_| Some(TYPICAL_LENGTH));
    let at = |position: i64| {
        offset.eval(&|symbol| match symbol {
            _ if symbol == axis => Some(position),
            _ if axes.iter().any(|(other, _)| *other == symbol) => Some(0),
            _ => Some(TYPICAL_LENGTH),
        })
    };
    let extent =
        axes.iter().find(|(other, _)| *other == axis).and_then(|&(_, extent)| size(extent));
    let steps = (extent.unwrap_or(2) - 1).clamp(1, SAMPLED_STEPS);
    let moved = (0..steps).map(|n| Some((at(n + 1)? as f64 - at(n)? as f64).abs()));
    moved.sum::<Option<f64>>().map_or(HUGE as f64, |moved| moved / steps as f64)
}

/// Roughly how many vector instructions it takes.
pub(crate) fn cost(inst: &Inst) -> usize {
    match inst {
        Inst::Const(_) | Inst::Load { .. } | Inst::Bitcast(_) => 0,
        Inst::Unary(UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not, _) => 1,
        Inst::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::Round, _) => 1,
        Inst::Unary(..) | Inst::Binary(BinaryOp::Pow | BinaryOp::Atan2 | BinaryOp::Rem, ..) => 16,
        Inst::Binary(BinaryOp::Div, ..) | Inst::Bind { .. } | Inst::Checked(..) => 8,
        _ => 1,
    }
}
