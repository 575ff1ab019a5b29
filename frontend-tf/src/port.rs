//! One input of a model.

use tensmith_ir::{Builder, Error, Expr, Result, Sym, Type};

use crate::item::Item;
use crate::list::Dims;
use crate::proto::{NodeDef, TensorProto};
use crate::tensor;

/// Up to this version, a placeholder without dims had any shape.
const LAST_VERSION_WITHOUT_SCALARS: i32 = 21;

pub(crate) struct Port<'a> {
    pub name: &'a str,
    /// The tensor that it feeds.
    pub tensor: &'a str,
    pub dtype: i32,
    pub dims: Option<Dims>,
    pub default: Option<&'a TensorProto>,
}

impl<'a> Port<'a> {
    pub fn of_placeholder(node: &'a NodeDef, version: i32) -> Self {
        let dtype = node.attr.get("dtype").and_then(|attr| attr.dtype).unwrap_or_default();
        let dims = node.attr.get("shape").and_then(|attr| attr.shape.as_ref()?.partial());
        let is_old = (1..=LAST_VERSION_WITHOUT_SCALARS).contains(&version);
        let dims = dims.filter(|dims| !(is_old && node.op == "Placeholder" && dims.is_empty()));
        Self { name: &node.name, tensor: &node.name, dtype, dims, default: None }
    }

    pub fn declare(&self, b: &mut Builder, pinned: Option<&[usize]>) -> Result<Item> {
        let dtype = tensor::dtype(self.dtype)?;
        let default = self.default.map(|proto| tensor::constant(b, proto)?.tensor()).transpose()?;
        let default = default.and_then(|value| b.as_constant(value).cloned());
        let default =
            default.filter(|x| x.dtype() == dtype && pinned.is_none_or(|s| s == x.shape()));
        let dims = match (pinned, &self.dims, &default) {
            (Some(pinned), ..) => pinned.iter().map(|&dim| Some(dim.into())).collect(),
            (None, Some(dims), _) => dims.clone(),
            (None, None, Some(default)) => vec![None; default.shape().len()],
            (None, None, None) => {
                return Err(Error::unsupported("its rank is not known").with_remedy(format!(
                    "give its shape, as in --shape {}=1x224x224x3",
                    self.name
                )));
            }
        };
        let symbol = |axis: usize| Expr::from(Sym::size(&format!("{}_{axis}", self.name)));
        let dims = dims.iter().enumerate().map(|(axis, dim)| dim.unwrap_or_else(|| symbol(axis)));
        b.input_with_default(self.name, Type::tensor(dtype, dims), default).map(Item::Tensor)
    }
}
