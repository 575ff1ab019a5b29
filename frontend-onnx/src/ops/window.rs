//! The attributes that convolutions and pools share.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::same_padding;

use crate::node::Node;

/// How a node's `auto_pad` chooses the pads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    NotSet,
    Valid,
    SameUpper,
    SameLower,
}

/// A window that slides over the spatial axes. Each list has one entry for each of them.
pub(super) struct Window {
    pub kernel: Vec<Expr>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub before: Vec<Expr>,
    pub after: Vec<Expr>,
    pub auto_pad: AutoPad,
}

/// The dims of an image or a weight after its first two.
pub(super) fn spatial_dims(b: &Builder, x: Value) -> Result<Vec<Expr>> {
    let spatial = b.dims(x)?.get(2..).map(<[Expr]>::to_vec);
    spatial.ok_or_else(|| b.invalid(format!("{} lacks a batch axis and a channel axis", b.ty(x))))
}

/// A list attribute of `length` entries. One that is absent or empty has `default` throughout.
pub(super) fn sizes(n: &Node<'_>, name: &str, length: usize, default: usize) -> Result<Vec<usize>> {
    match n.get_or::<Vec<usize>>(name, Vec::new())? {
        list if list.is_empty() => Ok(vec![default; length]),
        list if list.len() == length => Ok(list),
        list => Err(Error::invalid(format!(
            "attribute {name:?} is {list:?}, but needs {length} entries"
        ))),
    }
}

pub(super) fn exprs(sizes: &[usize]) -> Vec<Expr> {
    sizes.iter().map(|&size| size.into()).collect()
}

impl Window {
    /// The window over `x`, with the kernel of `weight` or else that of `kernel_shape`.
    pub fn read(b: &mut Builder, n: &Node<'_>, x: Value, weight: Option<Value>) -> Result<Self> {
        use AutoPad::{NotSet, SameLower, SameUpper, Valid};
        let image = spatial_dims(b, x)?;
        let rank = image.len();
        let kernel = match weight {
            Some(weight) => spatial_dims(b, weight)?,
            None => n.required("kernel_shape")?,
        };
        let declared = n.get_or("kernel_shape", kernel.clone())?;
        if kernel.len() != rank || declared.len() != rank {
            return Err(b.invalid(format!("the kernel must have {rank} spatial axes")));
        }
        for (&actual, declared) in kernel.iter().zip(declared) {
            let message = "the weight has a dim of {} where \"kernel_shape\" has {}";
            b.require(actual.equals(declared), message, &[actual, declared])?;
        }
        let (strides, dilations) = (sizes(n, "strides", rank, 1)?, sizes(n, "dilations", rank, 1)?);
        let modes = [
            ("NOTSET", NotSet),
            ("", NotSet),
            ("VALID", Valid),
            ("SAME_UPPER", SameUpper),
            ("SAME_LOWER", SameLower),
        ];
        let (auto_pad, pads) = (n.choice("auto_pad", &modes)?, sizes(n, "pads", 2 * rank, 0)?);
        // onnxruntime ignores a pool's `pads` then, and refuses a convolution's.
        if weight.is_some() && auto_pad != NotSet && pads.iter().any(|&pad| pad != 0) {
            return Err(b.invalid("it has both \"auto_pad\" and \"pads\""));
        }
        let ends = |axis: usize| {
            let same = || same_padding(image[axis], kernel[axis], strides[axis], dilations[axis]);
            match auto_pad {
                NotSet => (pads[axis].into(), pads[rank + axis].into()),
                Valid => (0.into(), 0.into()),
                SameUpper => same(),
                SameLower => (same().1, same().0),
            }
        };
        let (before, after) = (0..rank).map(ends).unzip();
        Ok(Self { kernel, strides, dilations, before, after, auto_pad })
    }

    /// The size along `axis` that windows at `count` positions cover, pads included.
    pub fn covered(&self, axis: usize, count: Expr) -> Expr {
        (count - 1) * self.strides[axis] + (self.kernel[axis] - 1) * self.dilations[axis] + 1
    }
}
