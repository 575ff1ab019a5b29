//! One node as an op's row sees it. Every attribute that has a meaning has to be read.

use std::ops::Deref;

use tensmith_frontend::attributes::NodeAttributes;
use tensmith_frontend::from_attribute;
use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};

use crate::item::Item;
use crate::list::List;
use crate::model::Model;
use crate::proto::{AttrValue, FunctionName, NodeDef, Shape, TensorProto};
use crate::scope::Fate;
use crate::tensor;

/// Attributes that only repeat the number and the dtypes of the inputs.
const REDUNDANT: &[&str] = &[
    "Index",
    "N",
    "SrcT",
    "T",
    "TI",
    "T_threshold",
    "Ta",
    "Taxis",
    "Tb",
    "Tblock_shape",
    "Tcond",
    "Tcrops",
    "Tdim",
    "Tidx",
    "Tin",
    "Tindices",
    "Tk",
    "Tlen",
    "Tmultiples",
    "Tnumsegments",
    "Tpaddings",
    "Tparams",
    "Tperm",
    "Tsegmentids",
    "Tshape",
    "Tshift",
    "shape_type",
];

/// Whether an attribute is a note for TensorFlow's own runtime.
pub(crate) fn is_note(attribute: &str) -> bool {
    attribute.starts_with('_')
}

/// Rows read its attributes by the methods of [`NodeAttributes`].
pub(crate) struct Node<'a> {
    pub model: &'a Model<'a>,
    pub def: &'a NodeDef,
    pub items: Vec<Item>,
    /// What becomes of its outputs.
    pub fate: Fate,
    attributes: NodeAttributes<'a, &'a AttrValue>,
}

impl<'a> Deref for Node<'a> {
    type Target = NodeAttributes<'a, &'a AttrValue>;

    fn deref(&self) -> &Self::Target {
        &self.attributes
    }
}

impl<'a> Node<'a> {
    pub fn new(model: &'a Model<'a>, def: &'a NodeDef, items: Vec<Item>, fate: Fate) -> Self {
        let attributes = def.attr.iter().map(|(name, attr)| (name.as_str(), attr)).collect();
        Self { model, def, items, fate, attributes }
    }

    /// Refuses an attribute that was neither read nor `ignored`.
    pub fn check_all_read(&self, ignored: &[&str]) -> Result<()> {
        let has_meaning =
            |name: &&str| !is_note(name) && !REDUNDANT.contains(name) && !ignored.contains(name);
        match self.unread().map(|(name, _)| name).find(has_meaning) {
            Some(name) => Err(Error::unsupported(format!("attribute {name:?} is not supported"))),
            None => Ok(()),
        }
    }

    pub fn item(&self, position: usize) -> Result<&Item> {
        let missing = || Error::invalid(format!("input {position} is missing"));
        self.items.get(position).ok_or_else(missing)
    }

    pub fn input(&self, position: usize) -> Result<Value> {
        self.item(position)?.tensor()
    }

    /// All the inputs, which must be tensors.
    pub fn all_inputs(&self) -> Result<Vec<Value>> {
        self.items.iter().map(Item::tensor).collect()
    }

    /// All the inputs, which must be `N` tensors.
    pub fn inputs<const N: usize>(&self) -> Result<[Value; N]> {
        tensmith_ir::arity(&self.all_inputs()?)
    }

    pub fn list(&self, position: usize) -> Result<List> {
        match self.item(position)? {
            Item::List(list) => Ok(list.clone()),
            other => Err(other.is_not("a list of tensors")),
        }
    }

    /// The elements of an input, read at run time if they are not known now.
    pub fn ints(&self, b: &mut Builder, position: usize) -> Result<Vec<Expr>> {
        b.read_ints(self.input(position)?)
    }

    /// As [`Node::ints`], for an input with one element.
    pub fn int(&self, b: &mut Builder, position: usize) -> Result<Expr> {
        b.read_int(self.input(position)?)
    }

    /// The elements of an input that must be known now.
    pub fn constants(&self, b: &Builder, position: usize) -> Result<Vec<i64>> {
        let refusal = || Error::unsupported(format!("input {position} must be constant integers"));
        let known = b.known_ints(self.input(position)?).ok_or_else(refusal)?;
        known.iter().map(|e| e.as_const()).collect::<Option<_>>().ok_or_else(|| {
            refusal().with_remedy("if it follows from the inputs' shapes, pin them with --shape")
        })
    }

    /// As [`Node::constants`], for an input with one element.
    pub fn constant(&self, b: &Builder, position: usize) -> Result<i64> {
        match self.constants(b, position)?[..] {
            [only] => Ok(only),
            _ => Err(Error::invalid(format!("input {position} must have one element"))),
        }
    }

    /// An input that must be one string, known now.
    pub fn text(&self, b: &Builder, position: usize) -> Result<Vec<u8>> {
        let known = b.as_constant_strings(self.input(position)?).filter(|all| all.len() == 1);
        let refusal = || Error::unsupported(format!("input {position} must be a constant string"));
        known.map(|only| only.get(0).to_vec()).ok_or_else(refusal)
    }

    /// The axis of `x` that a constant input names.
    pub fn axis(&self, b: &Builder, position: usize, x: Value) -> Result<usize> {
        tensmith_ops::normalize_axis(b, self.constant(b, position)?, b.rank(x)?)
    }
}

/// A dtype as TensorFlow numbers it, which may be one that the IR lacks.
pub(crate) struct TypeCode(pub i32);

from_attribute! {
    for &'a AttrValue;
    i64, "an integer", |a| a.i;
    usize, "an integer that is not negative", |a| a.i.and_then(|i| i.try_into().ok());
    bool, "a boolean", |a| a.b;
    f64, "a float", |a| a.f.map(f64::from);
    DType, "a dtype", |a| a.dtype.map(tensor::dtype).transpose()?;
    TypeCode, "a dtype", |a| a.dtype.map(TypeCode);
    &'a str, "a string", |a| a.s.as_deref().and_then(|s| str::from_utf8(s).ok());
    &'a [u8], "a string", |a| a.s.as_deref();
    Vec<&'a str>, "a list of strings",
        |a| a.list.as_ref().and_then(|list| list.s.iter().map(|s| str::from_utf8(s).ok()).collect());
    &'a [i64], "a list of integers", |a| a.list.as_ref().map(|list| &list.i[..]);
    &'a [f32], "a list of floats", |a| a.list.as_ref().map(|list| &list.f[..]);
    &'a Shape, "a shape", |a| a.shape.as_ref();
    &'a TensorProto, "a tensor", |a| a.tensor.as_deref();
    &'a FunctionName, "a function", |a| a.func.as_ref();
    &'a [FunctionName], "a list of functions", |a| a.list.as_ref().map(|list| &list.func[..]);
}
