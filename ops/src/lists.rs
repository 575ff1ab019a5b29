//! **Unstable.** Lists of dims or of indices. An axis outside its list is a panic.

use tensmith_ir::Expr;

/// `list` with `value` in place of its entry at `axis`.
pub fn replaced(list: &[Expr], axis: usize, value: impl Into<Expr>) -> Vec<Expr> {
    [&list[..axis], &[value.into()], &list[axis + 1..]].concat()
}

/// `list` without its entry at `axis`.
pub fn removed(list: &[Expr], axis: usize) -> Vec<Expr> {
    [&list[..axis], &list[axis + 1..]].concat()
}

/// `list` with a new entry at `axis`.
pub fn inserted(list: &[Expr], axis: usize, value: impl Into<Expr>) -> Vec<Expr> {
    [&list[..axis], &[value.into()], &list[axis..]].concat()
}

/// The position of `index` among the elements of a row-major tensor of `dims`.
pub fn flat_offset(index: &[Expr], dims: &[Expr]) -> Expr {
    index.iter().zip(dims).fold(0.into(), |offset: Expr, (&at, &dim)| offset * dim + at)
}

/// Each of `list` as an expression.
pub fn exprs(list: &[usize]) -> Vec<Expr> {
    list.iter().map(|&entry| entry.into()).collect()
}
