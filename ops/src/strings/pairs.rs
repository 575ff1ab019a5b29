//! Operations on two arrays of strings, which are broadcast together.

use tensmith_ir::{Builder, DType, ElementType, Result, Type, Value};

use super::{dims, moved};
use crate::check::call;
use crate::{broadcast_dims, expand};

/// Whether the bytes of each pair are equal.
pub fn equal(b: &mut Builder, left: Value, right: Value) -> Result<Value> {
    paired(b, "strings.equal", [left, right], ElementType::Number(DType::Bool))
}

/// Each of `left` with its partner in `right` after it.
pub fn append(b: &mut Builder, left: Value, right: Value) -> Result<Value> {
    paired(b, "strings.append", [left, right], ElementType::String)
}

fn paired(b: &mut Builder, name: &str, mut sides: [Value; 2], gives: ElementType) -> Result<Value> {
    let own = [dims(b, sides[0])?, dims(b, sides[1])?];
    let common = broadcast_dims(b, &own[0], &own[1])?;
    for (side, own) in sides.iter_mut().zip(own) {
        // The builtin repeats a single string by itself.
        if own != common && !own.iter().all(|dim| dim.is(1)) {
            *side = moved(b, [*side], |b, [x]| expand(b, x, &common))?;
        }
    }
    call(b, name, &sides, &common, Type::array(gives, common.clone()))
}
