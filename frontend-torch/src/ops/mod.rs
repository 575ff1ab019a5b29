//! The table from ATen's operators to the operator library, in one file for each family.
//!
//! A row serves every overload of its names, and reads their arguments by name. It also serves the
//! variants: `add_` and `add.out` write its result back, and the row of a view such as `select`
//! gives `select_copy` and `select_scatter`. After adding a row, run `tools/schemas.py`.

/// Declares a macro for rows that apply a named operator to their first arguments under a rule.
macro_rules! rule_rows {
    ($($name:ident $rule:ident),*) => {$(
        macro_rules! $name {
            ($names:literal, $op:expr, $arity:literal) => {
                super::one($names, |b, n| {
                    crate::promote::Rule::$rule.op(b, n, $op, &n.first::<_, $arity>()?)
                })
            };
        }
    )*};
}
rule_rows!(exact Exact, plain Plain, float Float);

mod activation;
mod arithmetic;
mod attention;
mod bag;
pub(crate) mod complex;
mod complex_math;
mod convolution;
mod create;
mod fourier;
mod gradient;
mod image;
mod index;
mod join;
mod layout;
mod lift;
mod linalg;
mod logic;
mod loss;
mod math;
mod matrix;
mod norm;
mod order;
mod packed;
mod pool;
mod prims;
mod quantized;
mod random;
mod recurrent;
mod reduce;
mod scalar;
mod scatter;
mod spectrogram;
mod split;
mod statistics;
mod strided;
mod transformer;
mod vector_norm;
mod view;
mod vision;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::lists::replaced;

pub(crate) use linalg::check_failures;
pub(crate) use math::log2;
pub(crate) use strided::window;

use crate::argument::{Arg, TensorArg};
use crate::exporter::Exporter;
use crate::node::Node;
use crate::number::Number;
use crate::step::{self, Step};

const FAMILIES: &[&[Row]] = &[
    activation::ROWS,
    arithmetic::ROWS,
    attention::ROWS,
    bag::ROWS,
    complex::ROWS,
    convolution::ROWS,
    create::ROWS,
    fourier::ROWS,
    gradient::ROWS,
    image::ROWS,
    index::ROWS,
    join::ROWS,
    layout::ROWS,
    linalg::ROWS,
    logic::ROWS,
    loss::ROWS,
    math::ROWS,
    matrix::ROWS,
    norm::ROWS,
    order::ROWS,
    packed::ROWS,
    pool::ROWS,
    prims::ROWS,
    quantized::ROWS,
    random::ROWS,
    recurrent::ROWS,
    reduce::ROWS,
    scalar::ROWS,
    scatter::ROWS,
    spectrogram::ROWS,
    split::ROWS,
    statistics::ROWS,
    strided::ROWS,
    transformer::ROWS,
    vector_norm::ROWS,
    view::ROWS,
    vision::ROWS,
];

/// One result of a node.
pub(crate) enum Output<'p> {
    /// A tensor that shares its elements with no other.
    Fresh(Value),
    /// A copy of a tensor where the condition on sizes holds, and else a view of it.
    CopyIf(Value, TensorArg<'p>, Expr),
    /// A view of a tensor.
    View(TensorArg<'p>, Vec<Step>),
    /// A number, or a tensor that already has a name.
    Existing(Arg<'p>),
}

type Build<T> = fn(&mut Builder, &Node<'_, '_>) -> Result<T>;
type BuildViews = for<'p> fn(&mut Builder, &Node<'_, 'p>) -> Result<Vec<Output<'p>>>;

enum Kind {
    One(Build<Value>),
    Many(Build<Vec<Value>>),
    View(Build<Vec<Step>>),
    Views(BuildViews),
    Number(Build<Number>),
}

/// How to import the operators that `names` lists, with spaces between.
pub(crate) struct Row {
    names: &'static str,
    kind: Kind,
}

/// A row with one new tensor.
const fn one(names: &'static str, build: Build<Value>) -> Row {
    Row { names, kind: Kind::One(build) }
}

/// A row with any number of new tensors. It may give more than the overload has.
const fn many(names: &'static str, build: Build<Vec<Value>>) -> Row {
    Row { names, kind: Kind::Many(build) }
}

/// A row with one view of its first argument.
const fn view(names: &'static str, build: Build<Vec<Step>>) -> Row {
    Row { names, kind: Kind::View(build) }
}

/// A row whose results may be views.
const fn views(names: &'static str, build: BuildViews) -> Row {
    Row { names, kind: Kind::Views(build) }
}

/// A row with one Python number.
const fn number(names: &'static str, build: Build<Number>) -> Row {
    Row { names, kind: Kind::Number(build) }
}

/// What an operator does with the view that its row describes.
#[derive(Clone, Copy)]
pub(crate) enum Variant {
    /// Gives it.
    Plain,
    /// Gives a copy of it.
    Copy,
    /// Gives a copy of the first argument in which the view holds `src`.
    Scatter,
}

static TABLE: LazyLock<BTreeMap<&str, &Row>> = LazyLock::new(|| {
    let rows = FAMILIES.iter().copied().flatten();
    rows.flat_map(|row| row.names.split_whitespace().map(move |name| (name, row))).collect()
});

/// The row for an operator, and the name under which the row knows it.
pub(crate) fn find(operator: &str) -> Option<(&'static str, &'static Row, Variant)> {
    use Variant::{Copy, Plain, Scatter};
    let suffixes = [("", Plain), ("_", Plain), ("_copy", Copy), ("_scatter", Scatter)];
    suffixes.into_iter().find_map(|(suffix, variant)| {
        let (name, row) = TABLE.get_key_value(operator.strip_suffix(suffix)?)?;
        Some((*name, *row, variant))
    })
}

impl Row {
    /// Whether its results are tensors that share their elements with no other.
    pub fn gives_new_tensors(&self) -> bool {
        matches!(self.kind, Kind::One(_) | Kind::Many(_))
    }

    pub fn build<'p>(
        &self,
        b: &mut Builder,
        n: &Node<'_, 'p>,
        variant: Variant,
    ) -> Result<Vec<Output<'p>>> {
        crate::scalars::check(b, n)?;
        let outputs = match self.kind {
            Kind::One(build) => vec![Output::Fresh(build(b, n)?)],
            Kind::Many(build) => build(b, n)?.into_iter().map(Output::Fresh).collect(),
            Kind::View(build) => vec![Output::View(n.at(0)?, build(b, n)?)],
            Kind::Views(build) => build(b, n)?,
            Kind::Number(build) => vec![Output::Existing(Arg::Number(build(b, n)?))],
        };
        let apply = |output| match (variant, output) {
            (Variant::Copy, Output::View(of, steps)) => {
                step::read(b, of.value, &steps).map(Output::Fresh)
            }
            (Variant::Scatter, Output::View(of, _)) if of.id != n.at::<TensorArg<'_>>(0)?.id => {
                Err(Error::unsupported("its input is a view")
                    .with_remedy("in the model's source, clone the input"))
            }
            (Variant::Scatter, Output::View(of, steps)) => {
                let old = step::read(b, of.value, &steps)?;
                let new = like(b, n.exporter, n.get("src")?, old)?;
                step::write(b, of.value, &steps, new).map(Output::Fresh)
            }
            (_, output) => Ok(output),
        };
        outputs.into_iter().map(apply).collect()
    }
}

/// `x` with the dtype and the dims of `model`, as `copy_` converts it.
pub(crate) fn like(b: &mut Builder, exporter: Exporter, x: Value, model: Value) -> Result<Value> {
    let x = exporter.cast(b, x, b.dtype(model)?)?;
    stretched(b, x, &b.dims(model)?)
}

/// `x` broadcast to `dims`, without any leading dims of 1 that it has too many.
fn stretched(b: &mut Builder, x: Value, dims: &[Expr]) -> Result<Value> {
    let own = b.dims(x)?;
    if own == dims {
        return Ok(x);
    }
    let x = b.reshape(x, &own[own.len().saturating_sub(dims.len())..])?;
    ops::expand(b, x, dims)
}

/// `x` as a vector.
fn flat(b: &mut Builder, x: Value) -> Result<Value> {
    ops::flatten(b, x, 0..b.rank(x)?)
}

/// `x` with leading dims of 1, so that it has at least `rank`.
fn with_rank(b: &mut Builder, x: Value, rank: usize) -> Result<Value> {
    let mut dims = b.dims(x)?;
    dims.splice(..0, vec![1.into(); rank.saturating_sub(dims.len())]);
    b.reshape(x, &dims)
}

/// Applies `build` to the input and its axis `dim`. A tensor of rank 0 counts as a vector.
fn along(
    b: &mut Builder,
    n: &Node<'_, '_>,
    build: impl FnOnce(&mut Builder, Value, usize) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let x = n.input()?;
    let (axis, vector) = (n.axis(b, "dim", x)?, with_rank(b, x, 1)?);
    let results = build(b, vector, axis)?;
    if b.rank(x)? > 0 {
        return Ok(results);
    }
    results.into_iter().map(|y| b.reshape(y, &[])).collect()
}

/// Applies `build` to images with `spatial` axes, giving them a batch axis if they have none.
fn batched(
    b: &mut Builder,
    x: Value,
    spatial: usize,
    build: impl FnOnce(&mut Builder, Value) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    if ops::check::dims_of_ranks(b, x, spatial + 1..=spatial + 2)?.len() > spatial + 1 {
        return build(b, x);
    }
    let batch = ops::unsqueeze(b, x, &[0])?;
    build(b, batch)?.into_iter().map(|y| ops::squeeze(b, y, &[0])).collect()
}

/// A count for which the graph repeats some nodes, if that is affordable.
fn unrolled(name: &str, count: usize) -> Result<usize> {
    const MOST: usize = 256;
    if count > MOST {
        return Err(Error::limit(format!(
            "argument `{name}` is {count}, but may be at most {MOST}"
        )));
    }
    Ok(count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::SCHEMAS;

    #[test]
    fn rows_and_schemas_cover_each_other() {
        let operators: Vec<&str> = SCHEMAS.keys().filter_map(|key| key.split('.').next()).collect();
        for operator in &operators {
            assert!(find(operator).is_some(), "`{operator}` has no row; run tools/schemas.py");
        }
        let served: Vec<&str> = operators.iter().filter_map(|name| Some(find(name)?.0)).collect();
        let unserved: Vec<_> = TABLE.keys().filter(|name| !served.contains(name)).collect();
        assert!(unserved.is_empty(), "{unserved:?} have no schema; run tools/schemas.py");
    }

    #[test]
    fn no_name_has_two_rows() {
        let rows = FAMILIES.iter().copied().flatten();
        assert_eq!(rows.flat_map(|row| row.names.split_whitespace()).count(), TABLE.len());
    }
}
