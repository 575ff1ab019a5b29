//! The values that come out of a branch between two [versions](crate::versions) of a graph.

use tensmith_ir::{Builder, Expr, Result, Type, Value};
use tensmith_ops::optional;

/// Builds one side of a branch, and gives its results.
pub type Side<'a> = &'a dyn Fn(&mut Builder) -> Result<Vec<Value>>;

/// What one side gave for a result.
#[derive(Clone)]
struct Given {
    ty: Type,
    elements: Option<Vec<Expr>>,
}

/// Builds `side` where `condition` holds and again where it does not, and gives the results.
///
/// Small integer tensors stay symbolic. A result that is a model's output and no more, as
/// `is_output` marks, may differ in rank: it then comes out as an optional that is never empty.
pub fn meet(
    b: &mut Builder,
    condition: Expr,
    is_output: &[bool],
    side: Side<'_>,
) -> Result<Vec<Value>> {
    let mut sides = Vec::new();
    let met = b.branch(condition, &mut |b, _| {
        let values = side(b)?;
        let given =
            |&value: &Value| Given { ty: b.ty(value).clone(), elements: b.known_ints(value) };
        sides.push(values.iter().map(given).collect::<Vec<_>>());
        Ok(values)
    });
    let [then, otherwise] = &sides[..] else { return met };
    let pairs = || then.iter().zip(otherwise);
    let error = match met {
        Ok(values) => {
            let symbolic = |(value, pair)| kept_symbolic(b, condition, value, pair);
            return values.into_iter().zip(pairs()).map(symbolic).collect();
        }
        Err(error) => error,
    };
    let differs = |(x, y): (&Given, &Given)| !x.ty.same_form(&y.ty) || b.hides_rank(&x.ty, &y.ty);
    if pairs().zip(is_output).any(|(pair, &is_output)| differs(pair) && !is_output) {
        return Err(error);
    }
    let asks = b.take_questions(false);
    let met = b.branch(condition, &mut |b, _| {
        let wrap = |b: &mut Builder, value, (x, y): (&Given, &Given)| match b.ty(value) {
            Type::Tensor(_) if !x.ty.same_form(&y.ty) => optional::some(b, value),
            _ => Ok(value),
        };
        side(b)?.into_iter().zip(pairs()).map(|(value, pair)| wrap(b, value, pair)).collect()
    });
    b.take_questions(asks);
    met
}

/// `value`, spelled by its elements if both sides knew them.
fn kept_symbolic(
    b: &mut Builder,
    condition: Expr,
    value: Value,
    (then, otherwise): (&Given, &Given),
) -> Result<Value> {
    let form = b.ty(value).as_tensor().and_then(|ty| Some((ty.dtype(), ty.static_shape()?)));
    let (Some((dtype, shape)), Some(then), Some(otherwise)) =
        (form, &then.elements, &otherwise.elements)
    else {
        return Ok(value);
    };
    let elements: Vec<Expr> =
        then.iter().zip(otherwise).map(|(x, y)| condition.select(x, y)).collect();
    match elements.iter().all(|&element| b.is_closed(element)) {
        true => b.ints(dtype, &shape, &elements),
        false => Ok(value),
    }
}
