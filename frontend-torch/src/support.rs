//! Which targets can be imported, and by what.

use std::collections::BTreeMap;

use tensmith_ir::{Error, Result};

use crate::ops::{self, Row, Variant};
use crate::program::{Argument, Call, Graph};
use crate::schema::SCHEMAS;
use crate::{control, number};

pub(crate) enum Target<'p> {
    /// An ATen overload, with the name of its row and the text of its schema.
    Aten {
        name: &'p str,
        row: &'static Row,
        variant: Variant,
        schema: &'static str,
    },
    /// A function of Python numbers.
    Python,
    HigherOrder(control::Build),
}

/// What imports an operator such as `aten.add.Tensor`.
pub(crate) fn find(operator: &str) -> Option<Target<'_>> {
    if let Some(overload) = operator.strip_prefix("aten.") {
        let (name, row, variant) = ops::find(overload.split('.').next()?)?;
        return Some(Target::Aten { name, row, variant, schema: SCHEMAS.get(overload)? });
    }
    if let Some((_, build)) = control::ROWS.iter().find(|(name, _)| *name == operator) {
        return Some(Target::HigherOrder(*build));
    }
    number::FUNCTIONS.split(' ').any(|name| name == operator).then_some(Target::Python)
}

/// Refuses a graph with unsupported operators, and lists them all.
pub(crate) fn check(graph: &Graph) -> Result<()> {
    let mut missing: BTreeMap<&str, (&Call, usize)> = BTreeMap::new();
    let mut graphs = vec![graph];
    while let Some(graph) = graphs.pop() {
        for call in &graph.nodes {
            if find(call.operator()).is_none() {
                missing.entry(call.operator()).or_insert((call, 0)).1 += 1;
            }
            graphs.extend(call.inputs.iter().filter_map(|input| match &input.arg {
                Argument::Graph { graph } => Some(&**graph),
                _ => None,
            }));
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let describe = |(call, count): &(&Call, usize)| {
        let code = call.source_line().map(|(_, code)| format!(": `{code}`")).unwrap_or_default();
        let others = if *count > 1 { format!(", and {} more", count - 1) } else { String::new() };
        format!("\n  {}{code}{others}", call.label())
    };
    let list: String = missing.values().map(describe).collect();
    Err(Error::unsupported(format!(
        "the program has operators that are not supported:{list}\nwrite them with those in \
         docs/operators.md, or see whether `run_decompositions()` replaces them"
    ))
    .with_operators(missing.into_keys()))
}

/// An operator of exported programs that can be imported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SupportedOp {
    /// `aten`, `higher_order`, or the module of a function of Python numbers.
    pub namespace: &'static str,
    /// Its name without an overload, such as `conv2d` or `add_`.
    pub name: &'static str,
}

/// Every operator that can be imported, sorted by namespace and name.
pub fn supported_ops() -> Vec<SupportedOp> {
    let aten = SCHEMAS.keys().filter_map(|overload| Some(("aten", overload.split_once('.')?.0)));
    let others = control::ROWS.iter().map(|(name, _)| *name).chain(number::FUNCTIONS.split(' '));
    let all = aten.chain(others.filter_map(|name| name.split_once('.')));
    let mut all: Vec<_> = all.map(|(namespace, name)| SupportedOp { namespace, name }).collect();
    all.sort();
    all.dedup();
    all
}
