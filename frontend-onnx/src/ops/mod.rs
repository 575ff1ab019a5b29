//! The table from ONNX operators to the operator library, in one file for each family.

mod activation;
mod algebra;
mod attention;
mod cast;
mod constants;
mod control;
mod cumulative;
mod elementwise;
mod gather;
mod image;
mod layout;
mod linear;
mod loss;
mod microsoft;
mod ml;
mod ngrams;
mod norm;
mod packing;
mod pool;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod reshape;
mod resize;
mod retired;
mod scatter;
mod search;
mod sequence;
mod signal;
mod text;
mod window;

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use tensmith_ir::{Builder, Error, Expr, Op, Result, Value};

use crate::node::Node;
pub(crate) use microsoft::{DOMAIN as MICROSOFT, refuse_blocked_layouts};

/// The newest version of the default domain whose meaning is known.
pub(crate) const NEWEST_OPSET: i64 = 29;

const FAMILIES: &[&[Row]] = &[
    activation::ROWS,
    algebra::ROWS,
    attention::ROWS,
    cast::ROWS,
    constants::ROWS,
    control::ROWS,
    cumulative::ROWS,
    elementwise::ROWS,
    gather::ROWS,
    image::ROWS,
    layout::ROWS,
    linear::ROWS,
    loss::ROWS,
    microsoft::ROWS,
    ml::ROWS,
    ngrams::ROWS,
    norm::ROWS,
    packing::ROWS,
    pool::ROWS,
    quantize::ROWS,
    random::ROWS,
    recurrent::ROWS,
    reduce::ROWS,
    reshape::ROWS,
    resize::ROWS,
    retired::ROWS,
    scatter::ROWS,
    search::ROWS,
    sequence::ROWS,
    signal::ROWS,
    text::ROWS,
];

/// Builds a node's outputs. It may give more than the node names.
type Build = fn(&mut Builder, &Node<'_>) -> Result<Vec<Value>>;

/// How to import an operator in a range of opsets.
pub(crate) struct Row {
    domain: &'static str,
    name: &'static str,
    since: i64,
    until: i64,
    pub build: Build,
}

/// A row for an operator of the default domain, from the opset `since` to the newest.
const fn row(name: &'static str, since: i64, build: Build) -> Row {
    Row { domain: "", name, since, until: NEWEST_OPSET, build }
}

impl Row {
    /// Ends the row at the opset `last`.
    const fn until(mut self, last: i64) -> Self {
        self.until = last;
        self
    }

    /// Moves the row to another domain.
    const fn domain(mut self, domain: &'static str) -> Self {
        self.domain = domain;
        self
    }
}

/// Applies `op` to the node's first input.
fn plain(b: &mut Builder, n: &Node<'_>, op: impl Op) -> Result<Vec<Value>> {
    Ok(vec![b.op(op, &[n.input(0)?])?])
}

/// The first result of the standard operator `name` on `inputs`, with the node's attributes. It is
/// how other operators are defined as what they stand for.
fn standard(b: &mut Builder, n: &Node<'_>, name: &str, inputs: &[Option<Value>]) -> Result<Value> {
    // The others took their meanings from this opset or an older one.
    const OPSET: i64 = 19;
    let row = find("", name, OPSET).ok_or_else(|| Error::internal(format!("no row for {name}")))?;
    Ok((row.build)(b, &n.recast(OPSET, inputs))?[0])
}

/// A node that means what the standard operator `name` does, and has up to `count` inputs.
fn same_as(b: &mut Builder, n: &Node<'_>, name: &str, count: usize) -> Result<Vec<Value>> {
    let inputs: Vec<_> = (0..count).map(|position| n.optional_input(position)).collect();
    Ok(vec![standard(b, n, name, &inputs)?])
}

/// The axis of `x` that the node's attribute `axis` names.
fn axis_of(b: &Builder, n: &Node<'_>, x: Value, default: i64) -> Result<usize> {
    tensmith_ops::normalize_axis(b, n.get_or("axis", default)?, b.rank(x)?)
}

/// `axes` without those that are known to repeat an earlier one. onnxruntime allows them.
fn distinct_axes(mut axes: Vec<Expr>, rank: usize) -> Vec<Expr> {
    let mut seen = HashSet::new();
    let from_start = |axis: i64| if axis < 0 { axis + rank as i64 } else { axis };
    axes.retain(|axis| axis.as_const().is_none_or(|axis| seen.insert(from_start(axis))));
    axes
}

fn missing(what: &str) -> Error {
    Error::invalid(format!("{what:?} is missing"))
}

/// The rows by operator name, oldest first.
static TABLE: LazyLock<BTreeMap<&str, Vec<&Row>>> = LazyLock::new(|| {
    let mut table = BTreeMap::<_, Vec<&Row>>::new();
    for row in FAMILIES.iter().copied().flatten() {
        table.entry(row.name).or_default().push(row);
    }
    table.values_mut().for_each(|rows| rows.sort_by_key(|row| (row.domain, row.since)));
    table
});

/// The row for an operator at a version of its domain.
pub(crate) fn find(domain: &str, name: &str, opset: i64) -> Option<&'static Row> {
    let covers = |row: &&Row| row.domain == domain && (row.since..=row.until).contains(&opset);
    TABLE.get(name)?.iter().copied().find(covers)
}

/// An ONNX operator that can be imported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SupportedOp {
    /// Its domain; empty for the default one.
    pub domain: &'static str,
    /// Its name, such as `Conv`.
    pub name: &'static str,
    /// The versions of the domain in which it can be imported.
    pub opsets: RangeInclusive<i64>,
}

/// Every operator that can be imported, sorted by name.
pub fn supported_ops() -> Vec<SupportedOp> {
    let adjoin = |a: &&Row, b: &&Row| a.domain == b.domain && a.until + 1 == b.since;
    let runs = TABLE.values().flat_map(|rows| rows.chunk_by(adjoin));
    runs.map(|run| SupportedOp {
        domain: run[0].domain,
        name: run[0].name,
        opsets: run[0].since..=run[run.len() - 1].until,
    })
    .collect()
}
