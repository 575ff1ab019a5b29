//! The inputs of a model, and their ranks.

use tensmith_frontend::ranks::{Attempt, find_ranks_or_scalars};
use tensmith_ir::{Builder, ElementType, Expr, Function, Result, Sym, Tensor, Type};

use crate::item::Item;
use crate::list::Dims;
use crate::proto::{NodeDef, TensorProto};
use crate::{Options, tensor};

/// Up to this version, a placeholder without dims had any shape. Tools that edit a graph often
/// drop its version, so with none, such a placeholder may be either.
const LAST_VERSION_WITHOUT_SCALARS: i32 = 21;

pub(crate) struct Port<'a> {
    pub name: &'a str,
    /// The tensor that it feeds.
    pub tensor: &'a str,
    pub dtype: i32,
    pub dims: Option<Dims>,
    /// Whether its unknown rank may stand for a scalar that was declared.
    pub may_be_scalar: bool,
    pub default: Option<&'a TensorProto>,
}

impl<'a> Port<'a> {
    pub fn of_placeholder(node: &'a NodeDef, version: i32) -> Self {
        let dtype = node.attr.get("dtype").and_then(|attr| attr.dtype).unwrap_or_default();
        let dims = node.attr.get("shape").and_then(|attr| attr.shape.as_ref()?.partial());
        // Tools that cut a graph short leave the new placeholder only what was inferred of it.
        let inferred = || node.attr.get("_output_shapes")?.list.as_ref()?.shape.first()?.partial();
        let is_old = version <= LAST_VERSION_WITHOUT_SCALARS;
        let is_void =
            is_old && node.op == "Placeholder" && dims.as_ref().is_some_and(Vec::is_empty);
        let (dims, may_be_scalar) = (dims.filter(|_| !is_void), is_void && version == 0);
        let dims = dims.or_else(|| Some(vec![None; inferred()?.len()]));
        Self { name: &node.name, tensor: &node.name, dtype, dims, may_be_scalar, default: None }
    }

    /// Its rank, if the options or the file tell it.
    pub fn rank(&self, options: &Options) -> Option<usize> {
        (options.shapes().get(self.name).map(Vec::len))
            .or(options.rank(self.name))
            .or(self.dims.as_ref().map(Vec::len))
            .or(self.default.map(|default| default.shape.dim.len()))
    }

    pub fn declare(&self, b: &mut Builder, options: &Options, rank: usize) -> Result<Item> {
        let pinned = options.shapes().get(self.name).map(Vec::as_slice);
        let element = tensor::element_type(self.dtype)?;
        let default = self.default.map(|proto| tensor::constant(b, proto)?.tensor()).transpose()?;
        let default = default.and_then(|value| b.as_constant(value).cloned());
        let fits = |x: &Tensor| x.shape().len() == rank && pinned.is_none_or(|s| s == x.shape());
        let default = default.filter(|x| ElementType::Number(x.dtype()) == element && fits(x));
        let dims = match (pinned, &self.dims) {
            (Some(pinned), _) => pinned.iter().map(|&dim| Some(dim.into())).collect(),
            (None, Some(dims)) if dims.len() == rank => dims.clone(),
            (None, _) => vec![None; rank],
        };
        let symbol = |axis: usize| Expr::from(Sym::size(&format!("{}_{axis}", self.name)));
        let dims = dims.iter().enumerate().map(|(axis, dim)| dim.unwrap_or_else(|| symbol(axis)));
        b.input_with_default(self.name, Type::array(element, dims), default).map(Item::Tensor)
    }
}

/// What `import` gives for a rank of each port. Those that are not told are found by trying.
///
/// Beside an input with dims, one that may be a scalar is taken for one: graphs of TensorFlow 1
/// seldom declare the shape of a flag or a rate.
pub(crate) fn with_ranks(
    ports: &[Port<'_>],
    options: &Options,
    import: &dyn Fn(&[usize]) -> Attempt,
) -> Result<Function> {
    let open: Vec<&Port<'_>> = ports.iter().filter(|port| port.rank(options).is_none()).collect();
    let all = |found: &[usize]| -> Vec<usize> {
        let mut found = found.iter().copied();
        ports.iter().map(|port| port.rank(options).or_else(|| found.next()).unwrap_or(0)).collect()
    };
    if open.iter().all(|port| port.may_be_scalar) {
        let as_declared = import(&all(&[])).0;
        if as_declared.is_ok() || open.is_empty() {
            return as_declared;
        }
    }
    let names: Vec<&str> = open.iter().map(|port| port.name).collect();
    let is_likely_scalar = |input: usize, found: &[usize]| {
        open[input].may_be_scalar || all(found).iter().any(|&rank| rank > 0)
    };
    let found = find_ranks_or_scalars(&names, &|found| import(&all(found)), &is_likely_scalar)?;
    import(&all(&found)).0
}
