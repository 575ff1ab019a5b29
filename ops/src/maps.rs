//! **Unstable.** Maps, which a model only makes at its end or takes apart at its start.

use tensmith_ir::{Builder, Expr, Result, Type, Value};

use crate::check::{call, dims_of, dims_of_ranks, same_size};

/// A map for each row of `values`, whose last axis has an entry for each of `keys`.
pub fn from_parts(b: &mut Builder, keys: Value, values: Value) -> Result<Value> {
    let ([count], mut dims) = (dims_of(b, keys)?, dims_of_ranks(b, values, 1..)?);
    let columns = dims.pop().unwrap_or(count);
    same_size(b, "the numbers of keys and of values", count, columns)?;
    let key_type = b.element_type(keys)?;
    if !key_type.can_be_key() {
        return Err(b.invalid(format!("the keys of a map are i64 or strings, not {key_type}")));
    }
    let ty = Type::Maps { keys: key_type, values: b.element_type(values)?, dims };
    call(b, "maps.from_parts", &[keys, values], &[], ty)
}

/// The keys and the values of `maps`, in the caller's order. Their number is a new symbol.
pub fn parts(b: &mut Builder, maps: Value) -> Result<(Value, Value)> {
    let Type::Maps { keys, values, dims } = b.ty(maps).clone() else {
        return Err(b.invalid(format!("expected a map, found {}", b.ty(maps))));
    };
    let count = Expr::from(b.fresh_size());
    let types =
        vec![Type::array(keys, [count]), Type::array(values, dims.into_iter().chain([count]))];
    let parts = b.builtin("maps.parts", &[maps], &[], types)?;
    Ok((parts[0], parts[1]))
}
