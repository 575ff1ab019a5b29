//! **Unstable.** Operators from outside, for the nodes that an importer does not know.
//!
//! A *binding* is Rust code that builds such a node ([`Options::with_binding`]). A *definition* is a
//! `.tsir` function that is built in the node's place ([`Options::with_definition`]). Both see the
//! node as a [`Call`], whatever its format, so an importer serves them in one way.
//!
//! ```
//! use tensmith_frontend::Options;
//! use tensmith_ops::map_wide;
//!
//! let options = Options::default().with_binding("com.example.Swish", |b, node| {
//!     let [x] = node.inputs()?;
//!     let beta = node.attributes().float("beta", 1.0)?;
//!     Ok(vec![map_wide(b, &[x], |_, x| x[0] / (1.0 + (x[0] * -beta).exp()))?])
//! });
//! assert!(options.runs_outside_code());
//! ```
//!
//! | Format | Name | Inputs | Attributes |
//! |---|---|---|---|
//! | ONNX | `com.example.Swish`, or `Swish` in the default domain | The node's | The node's |
//! | PyTorch | `mylib::swish`, or `mylib.swish.default` for one overload | The positional arguments that are tensors, lists of them or `None` | The other arguments |
//! | TensorFlow | `Swish` | The node's | The node's |

mod call;
mod definition;
mod given;
mod unsupported;

use std::collections::{BTreeMap, BTreeSet};

use tensmith_ir::{Builder, Error, Result, Value};

pub use crate::attributes::{Attribute, NodeAttributes};
pub use call::Call;
pub use given::OpConstructor;
pub use unsupported::Unsupported;

use crate::Options;
use definition::Definition;
pub(crate) use given::Given;
use given::{Binding, Meaning};

/// The operators from outside, as one import looks them up.
pub struct Operators<'o> {
    /// By [`canonical`] name.
    by_name: BTreeMap<String, Operator<'o>>,
    names_have_overloads: bool,
}

/// One operator from outside.
pub struct Operator<'o> {
    /// Its name as the user spelled it.
    name: &'o str,
    body: Body<'o>,
}

enum Body<'o> {
    Binding(&'o Binding),
    Definition(Box<Definition<'o>>),
}

/// One spelling for the several that the frameworks have: `domain.name`.
fn canonical(name: &str) -> String {
    let name = name.replace("::", ".");
    let in_default_domain = name.strip_prefix("ai.onnx.").filter(|rest| !rest.contains('.'));
    in_default_domain.or(name.strip_prefix("torch.ops.")).unwrap_or(&name).to_owned()
}

impl<'o> Operators<'o> {
    /// Parses the definitions in `options`, and refuses a name that is given twice.
    pub fn new(options: &'o Options) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (name, meaning) in &options.outside.operators {
            let body = match meaning {
                Meaning::Binding(binding) => Body::Binding(&**binding.0),
                Meaning::Definition { origin, text } => {
                    Body::Definition(Definition::parse(origin, text, &options.registry()?)?.into())
                }
            };
            let operator = Operator { name, body };
            let second = operator.origin().to_owned();
            if let Some(first) = by_name.insert(canonical(name), operator) {
                let first = first.origin();
                let cause =
                    format!("the operator {name:?} is given twice: by {first} and {second}");
                return Err(Error::invalid(cause).with_remedy("leave one out"));
            }
        }
        Ok(Self { by_name, names_have_overloads: false })
    }

    /// For a format whose nodes are named `domain.name.overload`: an operator that is given
    /// without an overload then serves all.
    #[must_use]
    pub fn with_overloads(self) -> Self {
        Self { names_have_overloads: true, ..self }
    }

    /// The operator for the nodes that are called `name`, as `domain.name`.
    pub fn find(&self, name: &str) -> Option<&Operator<'o>> {
        let without_overload = || name.rsplit_once('.').filter(|_| self.names_have_overloads);
        self.by_name.get(name).or_else(|| self.by_name.get(without_overload()?.0))
    }

    /// Refuses an operator that cannot stand in for the importer's own, and a definition that
    /// matches no node. A binding need not match, as it may be one of a library.
    ///
    /// `nodes` has the name of every node in the file, and what the importer has for it.
    pub fn check_names(
        &self,
        nodes: impl IntoIterator<Item = (impl AsRef<str>, Support)>,
    ) -> Result<()> {
        if self.by_name.is_empty() {
            return Ok(());
        }
        let (mut used, mut built_in, mut missing) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for (name, support) in nodes {
            match (self.find(name.as_ref()), support) {
                (Some(operator), Support::Irreplaceable) => _ = built_in.insert(operator.name),
                (Some(operator), _) => _ = used.insert(operator.name),
                (None, Support::Missing) => _ = missing.insert(name.as_ref().to_owned()),
                (None, _) => {}
            }
        }
        used.retain(|name| !built_in.contains(name));
        for operator in self.by_name.values().filter(|operator| !used.contains(operator.name)) {
            let (name, origin) = (operator.name, operator.origin());
            if built_in.contains(name) {
                let cause = format!(
                    "{origin} is given for {name:?}, which Tensmith has itself, and which does more \
                     than compute new tensors"
                );
                return Err(Error::invalid(cause).with_remedy("leave it out"));
            }
            if matches!(operator.body, Body::Definition(_)) {
                let cause =
                    format!("{origin} is given for {name:?}, but no node has that operator");
                return Err(Error::invalid(cause).with_remedy(match missing.is_empty() {
                    true => "leave it out".to_owned(),
                    false => format!("those that Tensmith lacks are {:?}", Vec::from_iter(missing)),
                }));
            }
        }
        Ok(())
    }
}

impl Operator<'_> {
    /// What errors call it: a definition's file.
    fn origin(&self) -> &str {
        match &self.body {
            Body::Binding(_) => "a binding",
            Body::Definition(definition) => definition.origin,
        }
    }

    /// The names of a definition's results. A binding's have none.
    pub fn result_names(&self) -> Vec<&str> {
        match &self.body {
            Body::Binding(_) => Vec::new(),
            Body::Definition(definition) => definition.result_names(),
        }
    }

    /// Builds the node that the builder's source names, and gives its results. The source then
    /// names a definition's file as well.
    pub fn build(&self, b: &mut Builder, node: &Call<'_>) -> Result<Vec<Value>> {
        if let Body::Definition(definition) = &self.body {
            b.set_source(&format!("{} ({})", b.source(), definition.origin));
        }
        let source = b.source().to_owned();
        self.build_checked(b, node).map_err(|error| error.at(&source))
    }

    fn build_checked(&self, b: &mut Builder, node: &Call<'_>) -> Result<Vec<Value>> {
        let results = match &self.body {
            Body::Binding(binding) => binding(b, node)?,
            Body::Definition(definition) => definition.build(b, node)?,
        };
        if let Some((name, attribute)) = node.overlooked_attribute(b, &results) {
            return Err(match &self.body {
                Body::Binding(_) => {
                    Error::invalid(format!("its binding does not read the attribute {name:?}"))
                        .with_remedy("read it there, or accept it with `ignore`")
                }
                Body::Definition(_) => definition::not_taken(b, name, attribute),
            });
        }
        if results.len() < node.output_count() {
            let (wanted, given) = (node.output_count(), results.len());
            return Err(Error::invalid(format!("it has {wanted} outputs, but is given {given}"))
                .with_remedy("return a result for each, in their order"));
        }
        results.into_iter().map(|result| b.name_long_dims(result)).collect()
    }
}

/// What an importer has for a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// Nothing.
    Missing,
    /// A function of tensors. One from outside goes before it, so that a definition keeps its
    /// meaning when a later release gains the operator.
    Replaceable,
    /// Something that no function could stand for, such as a view, a write or control flow.
    Irreplaceable,
}
