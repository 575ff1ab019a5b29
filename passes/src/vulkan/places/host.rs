//! The work that a GPU leaves to the CPU, besides builtins.

use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::{BinaryOp, Body, Inst, UnaryOp};
use tensmith_ir::{DType, Target};

use crate::legalize::legalize;

/// The CPU has done this many points before a launch on a GPU has begun.
const MAX_SMALL_POINTS: i64 = 16;

/// Whether `stage` is a few integers or booleans, as a loop's counter and a condition are.
pub(in crate::vulkan) fn is_small_integer_work(stage: &Stage) -> bool {
    stage.points().less_eq(MAX_SMALL_POINTS).is_true()
        && stage.bodies().flat_map(Body::insts).all(|(_, dtype)| !dtype.is_float())
}

/// Whether `stage` has one of the functions of `f64`s that only the maths library computes.
pub(in crate::vulkan) fn lacks_a_function(stage: &Stage, target: &Target) -> bool {
    use UnaryOp::{Abs, Ceil, Floor, Neg, Round, Sqrt, Trunc};
    let is_function = |(inst, dtype): &(Inst, DType)| match inst {
        _ if *dtype != DType::F64 => false,
        Inst::Unary(op, _) => !matches!(op, Neg | Abs | Sqrt | Floor | Ceil | Trunc | Round),
        Inst::Binary(op, ..) => matches!(op, BinaryOp::Pow | BinaryOp::Atan2 | BinaryOp::Rem),
        _ => false,
    };
    let has_one = |body: &Body| body.insts().iter().any(is_function);
    stage
        .bodies()
        .any(|body| has_one(body) && legalize(body, target).is_ok_and(|plain| has_one(&plain)))
}
