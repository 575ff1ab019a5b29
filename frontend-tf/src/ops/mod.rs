//! The table from TensorFlow's ops to the operator library, in one file for each family.

mod basic;
mod binary;
mod blocks;
mod complex;
mod complex_math;
mod control;
mod conv;
mod ctc;
mod detection;
mod generate;
mod image;
mod index;
mod joins;
pub(crate) mod lift;
pub(crate) mod lift_strings;
mod linalg;
mod linear;
mod lists;
mod lookup;
mod matrix;
mod norm;
mod pool;
mod quantize;
mod ragged;
mod recurrent;
mod reduce;
mod segment;
mod shape;
mod signal;
mod slice;
mod sparse;
mod stateless;
mod text;
mod tokens;
mod unary;
mod variables;
mod window;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tensmith_frontend::operators::Support;
use tensmith_ir::{Builder, DType, Error, Expr, Op, Result, Value};
use tensmith_ops::check::{dims_of, require_dims};
use tensmith_ops::lists::replaced;

use crate::item::Item;
use crate::node::Node;

const FAMILIES: &[&[Row]] = &[
    basic::ROWS,
    binary::ROWS,
    blocks::ROWS,
    complex::ROWS,
    control::ROWS,
    conv::ROWS,
    ctc::ROWS,
    detection::ROWS,
    generate::ROWS,
    image::ROWS,
    index::ROWS,
    joins::ROWS,
    linalg::ROWS,
    linear::ROWS,
    lists::ROWS,
    lookup::ROWS,
    matrix::ROWS,
    norm::ROWS,
    pool::ROWS,
    quantize::ROWS,
    ragged::ROWS,
    recurrent::ROWS,
    reduce::ROWS,
    segment::ROWS,
    shape::ROWS,
    signal::ROWS,
    slice::ROWS,
    sparse::ROWS,
    stateless::ROWS,
    text::ROWS,
    tokens::ROWS,
    unary::ROWS,
    variables::ROWS,
];

/// The ops that the graph's own structure stands for.
const STRUCTURAL: &[&str] =
    &["Enter", "Exit", "Identity", "LoopCond", "Merge", "NextIteration", "Switch", "_SwitchN"];

type Builds<T> = fn(&mut Builder, &Node<'_>) -> Result<T>;

enum Build {
    Tensor(Builds<Value>),
    Tensors(Builds<Vec<Value>>),
    Items(Builds<Vec<Item>>),
}

/// How to import an op.
pub(crate) struct Row {
    name: &'static str,
    build: Build,
    outputs: &'static [&'static str],
    ignored: &'static [&'static str],
}

/// A row for an op that gives one tensor.
const fn row(name: &'static str, build: Builds<Value>) -> Row {
    Row { name, build: Build::Tensor(build), outputs: &[], ignored: &[] }
}

/// A row for an op that gives any number of tensors.
const fn several(name: &'static str, build: Builds<Vec<Value>>) -> Row {
    Row { name, build: Build::Tensors(build), outputs: &[], ignored: &[] }
}

/// A row for an op that may give something other than tensors.
const fn items(name: &'static str, build: Builds<Vec<Item>>) -> Row {
    Row { name, build: Build::Items(build), outputs: &[], ignored: &[] }
}

impl Row {
    /// Names the output arguments of an op that has more than one. Functions refer to them so.
    const fn outputs(mut self, names: &'static [&'static str]) -> Self {
        self.outputs = names;
        self
    }

    /// Accepts attributes that have no bearing on the results.
    const fn ignoring(mut self, attributes: &'static [&'static str]) -> Self {
        self.ignored = attributes;
        self
    }

    pub fn apply(&self, b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
        let results = match self.build {
            Build::Tensor(build) => vec![Item::Tensor(build(b, n)?)],
            Build::Tensors(build) => build(b, n)?.into_iter().map(Item::Tensor).collect(),
            Build::Items(build) => build(b, n)?,
        };
        n.check_all_read(self.ignored)?;
        Ok(results)
    }
}

static TABLE: LazyLock<BTreeMap<&str, &Row>> =
    LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|row| (row.name, row)).collect());

pub(crate) fn find(op: &str) -> Option<&'static Row> {
    TABLE.get(op).copied()
}

/// Whether the importer has a meaning for `op`.
pub(crate) fn is_known(op: &str) -> bool {
    let is_structural = STRUCTURAL.contains(&op.strip_prefix("Ref").unwrap_or(op));
    is_structural || find(op).is_some()
}

/// Whether an operator from outside can stand for `op`.
pub(crate) fn support(op: &str) -> Support {
    match find(op).map(|row| &row.build) {
        Some(Build::Tensor(_) | Build::Tensors(_)) => Support::Replaceable,
        // A definition may stand for a table by a tensor.
        _ if crate::lookup::is_mutable(op).is_some() || crate::lookup::fills(op) => {
            Support::Replaceable
        }
        _ if is_known(op) => Support::Irreplaceable,
        _ => Support::Missing,
    }
}

/// The names of an op's output arguments, if it has more than one.
pub(crate) fn output_names(op: &str) -> &'static [&'static str] {
    match op.strip_prefix("Ref").unwrap_or(op) {
        "Switch" => &["output_false", "output_true"],
        "Merge" => &["output", "value_index"],
        _ => find(op).map_or(&[], |row| row.outputs),
    }
}

/// A TensorFlow op that can be imported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SupportedOp {
    /// Its name, such as `Conv2D`.
    pub name: &'static str,
}

/// Every op that can be imported, sorted by name.
pub fn supported_ops() -> Vec<SupportedOp> {
    let mut names: Vec<&str> = TABLE.keys().chain(STRUCTURAL).copied().collect();
    names.sort_unstable();
    names.into_iter().map(|name| SupportedOp { name }).collect()
}

/// Applies `op` to all the node's inputs.
fn plain(b: &mut Builder, n: &Node<'_>, op: impl Op) -> Result<Value> {
    b.op(op, &n.all_inputs()?)
}

/// `x` in the dtype that the attribute `name` gives.
fn cast_to(b: &mut Builder, n: &Node<'_>, x: Value, name: &str, default: DType) -> Result<Value> {
    tensmith_ops::cast(b, x, n.get_or(name, default)?)
}

/// The elements of an input that must have `N` of them.
fn ints_of<const N: usize>(b: &mut Builder, n: &Node<'_>, position: usize) -> Result<[Expr; N]> {
    let mistaken = |_| Error::invalid(format!("input {position} must have {N} elements"));
    n.ints(b, position)?.try_into().map_err(mistaken)
}

/// The first and the second column of an input with two columns and `rows` rows.
fn pairs(b: &mut Builder, n: &Node<'_>, position: usize, rows: usize) -> Result<[Vec<Expr>; 2]> {
    require_dims(b, n.input(position)?, &[rows.into(), 2.into()])?;
    let all = n.ints(b, position)?;
    for &amount in &all {
        b.require(amount.greater_eq(0), "cannot pad or crop by {}", &[amount])?;
    }
    Ok([0, 1].map(|column| all.iter().skip(column).step_by(2).copied().collect()))
}

/// How many outputs the attribute `name` asks for.
fn output_count(n: &Node<'_>, name: &str) -> Result<usize> {
    const MAX_OUTPUTS: usize = 1 << 16;
    match n.required(name)? {
        count @ ..=MAX_OUTPUTS => Ok(count),
        _ => Err(Error::limit(format!("it has more than {MAX_OUTPUTS} outputs"))),
    }
}
