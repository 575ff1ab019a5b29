//! What becomes of a row's sums: they are divided by its total, once its parts are put together.
//!
//! A part gives its largest score, and its sums and total of `exp(score - largest)`. Each is scaled to
//! the largest of all parts, and they are added in order, so the threads do not change the result.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, TensorType, Value};

use super::find::Attention;
use super::softmax::Zeros;

/// The types of what the kernel gives: the result, or else the parts' sums, largest scores and totals.
pub(crate) fn result_types(attention: &Attention, parts: Option<Expr>) -> Vec<TensorType> {
    let rows = attention.axes.iter().map(|&(_, extent)| extent);
    let columns = Expr::from(attention.columns);
    let inner = match parts {
        None => vec![vec![columns]],
        Some(parts) => vec![vec![parts, columns], vec![parts], vec![parts]],
    };
    inner.into_iter().map(|inner| TensorType::new(DType::F32, rows.clone().chain(inner))).collect()
}

/// What is subtracted from scores, so that a row of minus infinities has weights of 0 and not NaN.
pub(crate) fn origin(largest: Scalar<'_>) -> Scalar<'_> {
    largest.eq(f64::NEG_INFINITY).select(largest.like(0.0), largest)
}

impl Attention {
    /// Whether a row with this total is its sums over that. Otherwise it is zeros.
    pub fn is_kept<'s>(&self, total: Scalar<'s>) -> Scalar<'s> {
        match self.zeros {
            Zeros::Never => total.scope().condition(self.keys.greater(0)),
            Zeros::IfAllHidden => total.ne(0),
            Zeros::Always => total.gt(0),
        }
    }
}

pub(crate) fn merge(
    b: &mut Builder,
    attention: &Attention,
    [sums, largest, totals]: [Value; 3],
) -> Result<Value> {
    let dims = b.dims(largest)?;
    let (rows, parts) = dims.split_at(dims.len() - 1);
    let of_all = b.reduce_unchecked(Reduction::Max, rows, parts, |k, i, r| {
        k.load(largest, &[i, r].concat())
    })?;
    let scales = b.compute_unchecked(&dims, |k, i| {
        (k.load(largest, i) - origin(k.load(of_all, &i[..rows.len()]))).exp()
    })?;
    let total = b.reduce_unchecked(Reduction::Sum, rows, parts, |k, i, r| {
        k.load(scales, &[i, r].concat()) * k.load(totals, &[i, r].concat())
    })?;
    let dims = [rows, &[attention.columns.into()]].concat();
    let sum = b.reduce_unchecked(Reduction::Sum, &dims, parts, |k, i, r| {
        let (row, column) = i.split_at(rows.len());
        k.load(scales, &[row, r].concat()) * k.load(sums, &[row, r, column].concat())
    })?;
    b.compute_unchecked(&dims, |k, i| {
        let total = k.load(total, &i[..rows.len()]);
        attention.is_kept(total).select(k.load(sum, i) * (1.0 / total), 0)
    })
}
