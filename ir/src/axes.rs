//! **Unstable.** Index arithmetic on lists of axes.

use tensmith_arith::{Expr, Facts, Sym, View};

/// A loop variable and its extent.
pub type Axis = (Sym, Expr);

/// How many points the axes span.
pub fn volume(axes: &[Axis]) -> Expr {
    axes.iter().map(|(_, extent)| extent).product()
}

/// The row-major position of `indices` in `dims`.
pub fn linearize(indices: &[Expr], dims: &[Expr]) -> Expr {
    indices.iter().zip(dims).fold(0.into(), |offset, (&index, &dim)| offset * dim + index)
}

/// The row-major position of the axes' own symbols.
pub fn position(axes: &[Axis]) -> Expr {
    axes.iter().fold(0.into(), |offset: Expr, &(axis, extent)| offset * extent + axis)
}

/// The indices into `dims` of a row-major position that is in range.
pub fn delinearize(offset: Expr, dims: &[Expr]) -> Vec<Expr> {
    let outermost = dims.iter().position(|dim| !dim.is(1));
    let index = |n: usize| match offset / dims[n + 1..].iter().product::<Expr>() {
        quotient if Some(n) == outermost => quotient,
        quotient => quotient % dims[n],
    };
    (0..dims.len()).map(index).collect()
}

/// The value of each axis at a row-major position.
pub fn coordinates(offset: Expr, axes: &[Axis]) -> Vec<(Sym, Expr)> {
    let extents: Vec<Expr> = axes.iter().map(|&(_, extent)| extent).collect();
    axes.iter().map(|&(axis, _)| axis).zip(delinearize(offset, &extents)).collect()
}

/// A substitution from a list of pairs.
pub fn lookup(pairs: &[(Sym, Expr)]) -> impl Fn(Sym) -> Option<Expr> + '_ {
    |symbol| pairs.iter().find(|(known, _)| *known == symbol).map(|&(_, value)| value)
}

/// The ranges of the axes.
pub fn facts_of(axes: &[Axis]) -> Facts {
    let mut facts = Facts::default();
    axes.iter().for_each(|&(axis, extent)| facts.bind(axis, extent));
    facts
}

/// Whether `expr` uses one of the axes.
pub fn uses_any(expr: Expr, axes: &[Axis]) -> bool {
    axes.iter().any(|&(axis, _)| expr.uses(axis))
}

/// The expressions directly inside `expr`.
fn children(expr: Expr) -> Vec<Expr> {
    match expr.view() {
        View::Sum(all) | View::Product(all) | View::And(all) | View::Or(all) => all,
        View::Div(a, b) | View::Mod(a, b) | View::Min(a, b) | View::Max(a, b) => vec![a, b],
        View::NonNegative(a) | View::IsZero(a) | View::NonZero(a) => vec![a],
        View::Select(condition, a, b) => vec![condition, a, b],
        _ => Vec::new(),
    }
}

/// What `axis` alone is divided by in `exprs`. Splitting it there removes the division.
pub fn divisors(exprs: impl IntoIterator<Item = Expr>, axis: Sym) -> Vec<Expr> {
    let mut pending: Vec<Expr> = exprs.into_iter().collect();
    let mut seen = rustc_hash::FxHashSet::default();
    let mut found = Vec::new();
    while let Some(expr) = pending.pop() {
        if !expr.uses(axis) || !seen.insert(expr) {
            continue;
        }
        match expr.view() {
            View::Div(a, divisor) | View::Mod(a, divisor) if a.as_sym() == Some(axis) => {
                if crate::symbols::is_uniform(divisor)
                    && divisor.bounds().min().is_some_and(|m| m >= 0)
                {
                    found.push(divisor);
                }
            }
            _ => pending.extend(children(expr)),
        }
    }
    found.sort();
    found.dedup();
    found
}
