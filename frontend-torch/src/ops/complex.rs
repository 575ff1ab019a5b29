//! Nodes with complex arguments or results.
//!
//! A complex tensor's value is pairs, as in [`ops::complex`], and only what the file records of it
//! says so. A row that knows nothing of this must never see one, so [`build`] picks a row that does,
//! or has [`lift`] run the real one on the parts, or refuses the node.

use tensmith_frontend::is_among;
use tensmith_ir::{Builder, Error, Expr, Result};
use tensmith_ops as ops;
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::complex::{self, Complex, Numbers};

use super::{Output, Row, Variant, complex_math, fourier, lift, linalg, one, spectrogram};
use super::{view, views};
use crate::argument::TensorArg;
use crate::node::Node;
use crate::step::Step;

pub(super) const ROWS: &[Row] = &[
    view("view_as_real view_as_complex", |_, _| Ok(Vec::new())),
    view("imag", |b, n| part(b, n, 1)),
    view("_neg_view", |_, _| Ok(vec![Step::Negate])),
    one("_conj_physical", |b, n| Ok(n.at::<Numbers>(0)?.conjugate(b)?.value())),
    one("complex", |b, n| {
        complex::map(b, n.first()?.map(Numbers::Real), |[x, y]| Complex::new(x.re, y.re))
    }),
    one("polar", |b, n| {
        complex::map(b, n.first()?.map(Numbers::Real), |[x, y]| Complex::polar(x.re, y.re))
    }),
];

/// What stands in for rows that take real numbers to be their own conjugates.
const TWINS: &[Row] = &[
    view("real", |b, n| part(b, n, 0)),
    view("conj _conj", |_, _| Ok(vec![Step::Conjugate])),
    one("conj_physical", |b, n| n.at::<Numbers>(0)?.conjugate(b)?.pairs(b)),
    views("resolve_conj", |_, n| {
        let x: TensorArg<'_> = n.at(0)?;
        let is_lazy = n.heap.flips_signs(x.id)?;
        Ok(vec![if is_lazy { Output::Fresh(x.value) } else { Output::View(x, Vec::new()) }])
    }),
];

/// The rows that take and give pairs.
const FAMILIES: &[&[Row]] =
    &[ROWS, TWINS, complex_math::TWINS, fourier::ROWS, linalg::TWINS, spectrogram::ROWS];

/// As [`Row::build`], where `row` is the operator's row in the table.
pub(crate) fn build<'p>(
    b: &mut Builder,
    n: &Node<'_, 'p>,
    row: &Row,
    variant: Variant,
) -> Result<Vec<Output<'p>>> {
    let mut rows = FAMILIES.iter().copied().flatten();
    match (n.name, rows.find(|row| is_among(n.name, row.names))) {
        (_, Some(own)) => own.build(b, n, variant),
        ("as_strided", _) => row.build(b, n, variant),
        ("view", _) if n.has("dtype") => view("view", reinterpret).build(b, n, variant),
        _ => lift::build(b, n, row, variant),
    }
}

/// The error for an operator that has no complex form here.
pub(crate) fn refusal() -> Error {
    Error::unsupported("it is not supported for complex numbers")
        .with_remedy("in the model's source, compute it on the `.real` and `.imag` parts")
}

/// The error for a complex input or output of the model.
pub(crate) fn at_the_edge() -> Error {
    Error::unsupported("a model cannot take or give complex numbers, only compute with them")
        .with_remedy(
            "in the model's source, pass real pairs: `torch.view_as_real` makes them, and \
             `torch.view_as_complex` reads them",
        )
}

fn part(b: &mut Builder, n: &Node<'_, '_>, part: usize) -> Result<Vec<Step>> {
    let z @ Numbers::Complex(_) = n.at(0)? else {
        return Err(Error::invalid("expected a complex tensor"));
    };
    view::select(b, z.value(), z.dims(b)?.len(), part.into())
}

/// `view(dtype)` between complex numbers and their parts, which merges or splits the last axis.
fn reinterpret(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Step>> {
    let x: Numbers = n.at(0)?;
    if b.dtype(x.value())? != n.get("dtype")? {
        return Err(refusal());
    }
    let mut dims = dims_of_ranks(b, x.value(), 1..)?;
    match (x.are_complex(), n.gives_complex()) {
        (true, false) => {
            let last: Expr = dims.drain(dims.len().saturating_sub(2)..).product();
            dims.push(last);
        }
        (false, true) => {
            let last = ops::check::divided(b, "the last dim", dims[dims.len() - 1], 2.into())?;
            dims.splice(dims.len() - 1.., [last, 2.into()]);
        }
        _ => {}
    }
    Ok(vec![Step::Reshape(dims)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_in_the_table() {
        let names = FAMILIES.iter().copied().flatten().map(|row| row.names).chain(lift::LISTS);
        let names = names.flat_map(str::split_whitespace);
        let unknown: Vec<_> =
            names.filter(|name| !super::super::TABLE.contains_key(name)).collect();
        assert!(unknown.is_empty(), "{unknown:?} have no row");
    }
}
