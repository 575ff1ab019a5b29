//! A model's inputs and outputs, as C asks about them.

use std::ffi::{CString, c_char};
use std::ptr::null;

use tensmith_runtime::{Dim, ElementType, Signature, ValueType};

use crate::arguments::c_string;
use crate::value::{Kind, dtype_code};

const UNKNOWN: i64 = -1;

/// The ports of a model or a session.
pub(crate) struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// As the runtime spells them, which a C string may be unable to.
    pub input_names: Vec<String>,
}

impl Ports {
    pub(crate) fn new(signature: &Signature) -> Self {
        let [inputs, outputs] = [signature.inputs(), signature.outputs()]
            .map(|ports| ports.iter().map(Port::new).collect());
        let input_names = signature.inputs().iter().map(|port| port.name().to_owned()).collect();
        Self { inputs, outputs, input_names }
    }
}

/// A `tensmith_port`.
pub(crate) struct Port {
    name: CString,
    is_optional: bool,
    kind: Kind,
    dtype: i32,
    key_dtype: i32,
    /// Each axis's size and name, if the rank is known.
    dims: Option<Vec<(i64, Option<CString>)>>,
}

impl Port {
    fn new(port: &tensmith_runtime::Port) -> Self {
        let mut content = port.ty();
        while let ValueType::Optional(inner) = content {
            content = inner;
        }
        let number = |element: &ElementType| match element {
            ElementType::Number(dtype) => Some(*dtype),
            _ => None,
        };
        let keys = if let ValueType::Maps { keys, .. } = content { number(keys) } else { None };
        let (kind, dtype, dims) = match content {
            ValueType::Tensor { dtype, dims } => (Kind::Tensor, Some(*dtype), Some(dims)),
            ValueType::UnrankedTensor { dtype } => (Kind::Tensor, Some(*dtype), None),
            ValueType::Sequence { dtype, dims } => (Kind::Sequence, Some(*dtype), dims.as_ref()),
            ValueType::Strings { dims } => (Kind::Strings, None, Some(dims)),
            ValueType::Maps { values, dims, .. } => (Kind::Maps, number(values), Some(dims)),
            _ => (Kind::None, None, None),
        };
        let dim = |dim: &Dim| match dim {
            Dim::Fixed(size) => (*size as i64, None),
            Dim::Named(name) => (UNKNOWN, Some(c_string(name))),
            _ => (UNKNOWN, None),
        };
        Self {
            name: c_string(port.name()),
            is_optional: !port.is_required(),
            kind,
            dtype: dtype.map_or(0, dtype_code),
            key_dtype: keys.map_or(0, dtype_code),
            dims: dims.map(|dims| dims.iter().map(dim).collect()),
        }
    }

    fn dim(&self, axis: usize) -> Option<&(i64, Option<CString>)> {
        self.dims.as_ref()?.get(axis)
    }
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_name(port: Option<&Port>) -> *const c_char {
    port.map_or(null(), |port| port.name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_is_optional(port: Option<&Port>) -> bool {
    port.is_some_and(|port| port.is_optional)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_kind(port: Option<&Port>) -> Kind {
    port.map_or(Kind::None, |port| port.kind)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_dtype(port: Option<&Port>) -> i32 {
    port.map_or(0, |port| port.dtype)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_key_dtype(port: Option<&Port>) -> i32 {
    port.map_or(0, |port| port.key_dtype)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_rank(port: Option<&Port>) -> i64 {
    port.map_or(0, |port| port.dims.as_ref().map_or(UNKNOWN, |dims| dims.len() as i64))
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_dim(port: Option<&Port>, axis: usize) -> i64 {
    port.map_or(0, |port| port.dim(axis).map_or(UNKNOWN, |(size, _)| *size))
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_port_dim_name(port: Option<&Port>, axis: usize) -> *const c_char {
    port.and_then(|port| port.dim(axis)?.1.as_ref()).map_or(null(), |name| name.as_ptr())
}
