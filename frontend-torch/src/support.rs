//! Which targets can be imported, and by what.

use std::collections::BTreeMap;

use tensmith_frontend::operators::{Operators, Support, Unsupported};
use tensmith_ir::Result;

use crate::ops::{self, Row, Variant};
use crate::program::{Call, Graph};
use crate::schema::{self, SCHEMAS};
use crate::{control, number, outside};

/// The operators without a row that `run_decompositions()` turns into ones that have one.
const DECOMPOSABLE: &str = include_str!("decomposable.txt");

pub(crate) enum Target {
    /// An ATen overload, with the name of its row and the text of its schema.
    Aten {
        name: &'static str,
        row: &'static Row,
        variant: Variant,
        schema: &'static str,
    },
    /// A function of Python numbers.
    Python,
    HigherOrder(control::Build),
}

/// What imports an operator such as `aten.add.Tensor`.
pub(crate) fn find(operator: &str) -> Option<Target> {
    // Rows and schemas put `namespace::` before a name, except before ATen's.
    let overload = match operator.split_once('.') {
        Some(("aten", overload)) => Some(overload.to_owned()),
        other => other.map(|(namespace, overload)| format!("{namespace}::{overload}")),
    };
    if let Some((overload, schema)) = overload.and_then(|name| SCHEMAS.get_key_value(&*name)) {
        let (name, row, variant) = ops::find(overload.split('.').next()?)?;
        return Some(Target::Aten { name, row, variant, schema });
    }
    if let Some((_, build)) = control::ROWS.iter().find(|(name, _)| *name == operator) {
        return Some(Target::HigherOrder(*build));
    }
    number::FUNCTIONS.split(' ').any(|name| name == operator).then_some(Target::Python)
}

fn support(operator: &str) -> Support {
    let writes = |schema| schema::parameters(schema).any(|parameter| parameter.is_destination);
    match find(operator) {
        None => Support::Missing,
        Some(Target::Aten { row, schema, .. }) if row.gives_new_tensors() && !writes(schema) => {
            Support::Replaceable
        }
        Some(_) => Support::Irreplaceable,
    }
}

/// Makes sure that each operator from outside has an effect. Gives the unsupported operators.
pub(crate) fn check(graph: &Graph, operators: &Operators<'_>) -> Result<Unsupported> {
    let calls = || graph.with_inner().flat_map(|graph| &graph.nodes);
    for call in calls() {
        if let Some(wrapped) = call.functionalized().filter(|name| operators.find(name).is_some()) {
            return Err(outside::changes_in_place(wrapped).at(&call.label()));
        }
    }
    operators.check_names(calls().map(|call| (call.operator(), support(call.operator()))))?;

    let mut missing: BTreeMap<&str, (&Call, usize)> = BTreeMap::new();
    for call in calls() {
        if find(call.operator()).is_none() && operators.find(call.operator()).is_none() {
            missing.entry(call.operator()).or_insert((call, 0)).1 += 1;
        }
    }
    let mut unsupported = Unsupported::default();
    for (name, (first, count)) in missing {
        let code = first.source_line().map(|(_, code)| format!(" (`{code}`)")).unwrap_or_default();
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        unsupported.add(name, || format!("{}{code}{others}", first.label()));
    }
    Ok(unsupported)
}

/// How to do without the `unsupported` operators.
pub(crate) fn detour(unsupported: &Unsupported) -> &'static str {
    match unsupported.names().all(|name| DECOMPOSABLE.lines().any(|line| line == name)) {
        true => {
            "replace them in PyTorch: `torch.export.load` reads a file, and the program's \
             `run_decompositions()` gives one without them"
        }
        false => "in the model's source, write them with those in docs/operators.md",
    }
}

/// An operator of exported programs that can be imported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SupportedOp {
    /// `aten`, `prims`, `higher_order`, a library's such as `torchvision`, or the module of a function of Python numbers.
    pub namespace: &'static str,
    /// Its name without an overload, such as `conv2d` or `add_`.
    pub name: &'static str,
}

/// Every operator that can be imported, sorted by namespace and name.
pub fn supported_ops() -> Vec<SupportedOp> {
    let names = SCHEMAS.keys().filter_map(|overload| overload.split('.').next());
    let aten = names.map(|name| name.split_once("::").unwrap_or(("aten", name)));
    let others = control::ROWS.iter().map(|(name, _)| *name).chain(number::FUNCTIONS.split(' '));
    let all = aten.chain(others.filter_map(|name| name.split_once('.')));
    let mut all: Vec<_> = all.map(|(namespace, name)| SupportedOp { namespace, name }).collect();
    all.sort();
    all.dedup();
    all
}
