//! The attributes that convolutions and pools share.

use tensmith_frontend::window::Window;
use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::lists::exprs;

use crate::node::Node;

/// How a node's `auto_pad` chooses the pads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    NotSet,
    Valid,
    SameUpper,
    SameLower,
}

impl AutoPad {
    pub fn read(n: &Node<'_>) -> Result<Self> {
        let modes = [
            ("NOTSET", Self::NotSet),
            ("", Self::NotSet),
            ("VALID", Self::Valid),
            ("SAME_UPPER", Self::SameUpper),
            ("SAME_LOWER", Self::SameLower),
        ];
        n.choice("auto_pad", &modes)
    }

    /// Whether it chooses pads that keep the image's size, but for the strides.
    pub fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }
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

/// The window over `x`, with the kernel of `weight` or else that of `kernel_shape`.
pub(super) fn read_window(
    b: &mut Builder,
    n: &Node<'_>,
    x: Value,
    weight: Option<Value>,
) -> Result<Window> {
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
    let (auto_pad, pads) = (AutoPad::read(n)?, sizes(n, "pads", 2 * rank, 0)?);
    // onnxruntime ignores a pool's `pads` then, and refuses a convolution's.
    if weight.is_some() && auto_pad != AutoPad::NotSet && pads.iter().any(|&pad| pad != 0) {
        return Err(b.invalid("it has both \"auto_pad\" and \"pads\""));
    }
    let mut window = Window::new(&image, &kernel, strides, dilations);
    match auto_pad {
        AutoPad::NotSet => {
            (window.before, window.after) = (exprs(&pads[..rank]), exprs(&pads[rank..]))
        }
        AutoPad::Valid => {}
        AutoPad::SameUpper => window.pad_same(),
        AutoPad::SameLower => {
            window.pad_same();
            std::mem::swap(&mut window.before, &mut window.after);
        }
    }
    Ok(window)
}
