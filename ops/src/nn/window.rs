//! The geometry of a window that slides along the spatial axes.

use tensmith_ir::{Builder, Expr, Result};

use crate::check::{entries, positive};

/// **Unstable.** The pads before and after an axis of `size` that give `ceil(size / stride)`
/// windows. Where their sum is odd the second is the larger, as in TensorFlow's `SAME` and ONNX's
/// `SAME_UPPER`.
pub fn same_padding(
    size: Expr,
    kernel: impl Into<Expr>,
    stride: impl Into<Expr>,
    dilation: impl Into<Expr>,
) -> (Expr, Expr) {
    let span = (kernel.into() - 1) * dilation.into() + 1;
    let total = (span - 1 - (size - 1) % stride.into()).maximum(0);
    (total / 2, total - total / 2)
}

/// **Unstable.** A window that slides along one axis. The elements that it reads are its *taps*.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    /// The length of the axis, without pads.
    pub size: Expr,
    /// The number of taps.
    pub kernel: Expr,
    /// The distance between windows.
    pub stride: Expr,
    /// The distance between taps.
    pub dilation: Expr,
    /// The pad before the axis.
    pub before: Expr,
    /// The pad after it.
    pub after: Expr,
}

impl Slide {
    /// One for each spatial axis of an image of `dims`, from the kernel's dims, the strides, the
    /// dilations and the pads before and after.
    pub fn all(b: &mut Builder, dims: &[Expr], lists: [&[Expr]; 5]) -> Result<Vec<Self>> {
        let [_, _, sizes @ ..] = dims else {
            return Err(b.invalid("the input must have a batch axis and a channel axis"));
        };
        let names = ["kernel", "strides", "dilations", "pads_before", "pads_after"];
        names.iter().zip(lists).try_for_each(|(name, list)| entries(b, name, list, sizes.len()))?;
        for (name, list) in ["a kernel's size", "a stride", "a dilation"].iter().zip(lists) {
            positive(b, name, list)?;
        }
        let slide = |(n, &size): (usize, &Expr)| {
            let [kernel, stride, dilation, before, after] = lists.map(|list| list[n]);
            Self { size, kernel, stride, dilation, before, after }
        };
        Ok(sizes.iter().enumerate().map(slide).collect())
    }

    /// The distance that a window covers.
    pub fn span(self) -> Expr {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The distance that `count` windows cover.
    pub fn covered(self, count: Expr) -> Expr {
        (count - 1) * self.stride + self.span()
    }

    /// The length of the axis with its pads.
    pub fn padded(self) -> Expr {
        self.size + self.before + self.after
    }

    /// The number of whole windows, unchecked: it may be negative if not even one fits.
    pub fn whole_windows(self) -> Expr {
        (self.padded() - self.span()) / self.stride + 1
    }

    /// The number of windows. With `ceil_mode` the last may overhang, if it starts before the
    /// input's end.
    pub fn count(self, b: &mut Builder, ceil_mode: bool) -> Result<Expr> {
        let count = if ceil_mode {
            let last = (self.padded() - self.span()).ceil_div(self.stride);
            last + (last * self.stride).less(self.size + self.before)
        } else {
            self.whole_windows()
        };
        let message = "a window of {} does not fit in a padded axis of {}";
        b.require(count.greater_eq(0), message, &[self.span(), self.padded()])?;
        Ok(b.simplify(count))
    }

    /// The most taps of one window that can lie inside the input.
    pub(crate) fn taps_inside(self) -> Expr {
        self.size.ceil_div(self.dilation).minimum(self.kernel)
    }

    /// The position of a tap that is counted from the window's first after the padding, and the
    /// condition that the window has it.
    pub(crate) fn locate_inside(self, window: Expr, tap: Expr) -> (Expr, Expr) {
        let tap = tap + (-self.position(window, 0.into())).ceil_div(self.dilation).maximum(0);
        (self.position(window, tap), tap.less(self.kernel))
    }

    /// The position in the unpadded input of a window's tap.
    pub fn position(self, window: Expr, tap: Expr) -> Expr {
        window * self.stride + tap * self.dilation - self.before
    }
}
