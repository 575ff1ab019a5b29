//! What convolutions and pools share: the order of an image's axes, strides and padding.

use tensmith_frontend::window::Window;
use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops as ops;

use crate::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    ChannelsLast,
    ChannelsFirst,
}

impl Layout {
    pub fn read(n: &Node<'_>) -> Result<Self> {
        use Layout::{ChannelsFirst as First, ChannelsLast as Last};
        n.choice(
            "data_format",
            &[("NHWC", Last), ("NDHWC", Last), ("NCHW", First), ("NCDHW", First)],
        )
    }

    pub fn channel_axis(self, b: &Builder, x: Value) -> Result<usize> {
        ops::normalize_axis(b, if self == Self::ChannelsLast { -1 } else { 1 }, b.rank(x)?)
    }

    /// `x` with its channels second, as the operator library takes it. The back end turns this into
    /// index arithmetic, and stores channels last anyway.
    pub fn enter(self, b: &mut Builder, x: Value) -> Result<Value> {
        ops::move_axis(b, x, self.channel_axis(b, x)?, 1)
    }

    /// Undoes [`Layout::enter`].
    pub fn leave(self, b: &mut Builder, x: Value) -> Result<Value> {
        ops::move_axis(b, x, 1, self.channel_axis(b, x)?)
    }

    /// What `build` gives between entering and leaving.
    pub fn around(
        self,
        b: &mut Builder,
        x: Value,
        build: impl FnOnce(&mut Builder, Value) -> Result<Value>,
    ) -> Result<Value> {
        let x = self.enter(b, x)?;
        let y = build(b, x)?;
        self.leave(b, y)
    }

    /// The entries for the spatial axes, from a list with one for each of `rank` axes. Those for the
    /// batch and the channels must be `neutral`.
    pub fn spatial<T: Copy + PartialEq>(
        self,
        list: &[T],
        rank: usize,
        neutral: T,
    ) -> Result<Vec<T>> {
        let (batch, channels, spatial) = match (self, list) {
            (Self::ChannelsLast, [batch, spatial @ .., channels])
            | (Self::ChannelsFirst, [batch, channels, spatial @ ..])
                if list.len() == rank =>
            {
                (batch, channels, spatial)
            }
            _ => {
                return Err(Error::invalid(format!(
                    "a list for the window must have {rank} entries"
                )));
            }
        };
        if *batch != neutral || *channels != neutral {
            return Err(Error::unsupported("a window cannot slide over the batch or the channels"));
        }
        Ok(spatial.to_vec())
    }

    /// As [`Layout::spatial`], for sizes, strides or dilations.
    pub fn steps(self, list: &[i64], rank: usize) -> Result<Vec<usize>> {
        let positive = |step: i64| usize::try_from(step).ok().filter(|&step| step > 0);
        let steps: Option<_> = self.spatial(list, rank, 1)?.into_iter().map(positive).collect();
        steps.ok_or_else(|| Error::invalid(format!("{list:?} must be positive")))
    }
}

#[derive(Clone, Copy)]
enum Padding {
    Valid,
    Same,
    Explicit,
}

/// The node's window over an image of these `sizes`. The attribute `rates` has its dilations.
pub(super) fn read_window(
    n: &Node<'_>,
    sizes: &[Expr],
    kernel: &[Expr],
    strides: &[i64],
    rates: &str,
) -> Result<Window> {
    let (layout, rank) = (Layout::read(n)?, sizes.len() + 2);
    if kernel.len() != sizes.len() {
        return Err(Error::invalid("the ranks of the input and the kernel do not agree"));
    }
    let strides = layout.steps(strides, rank)?;
    let dilations = layout.steps(n.get(rates)?.unwrap_or(&vec![1; rank][..]), rank)?;
    let explicit = n.get_or::<&[i64]>("explicit_paddings", &[])?.as_chunks::<2>().0;
    let modes =
        [("VALID", Padding::Valid), ("SAME", Padding::Same), ("EXPLICIT", Padding::Explicit)];
    let mut window = Window::new(sizes, kernel, strides, dilations);
    match n.choice("padding", &modes)? {
        Padding::Valid => {}
        Padding::Same => window.pad_same(),
        Padding::Explicit => {
            let pads = layout.spatial(explicit, rank, [0, 0])?.into_iter();
            (window.before, window.after) =
                pads.map(|[before, after]| (Expr::from(before), Expr::from(after))).unzip();
        }
    }
    Ok(window)
}
