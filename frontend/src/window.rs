//! **Unstable.** The window of a convolution or a pool, as an importer reads it off a node.

use tensmith_ir::Expr;
use tensmith_ops::{Slide, same_padding};

/// A window that slides over an image. Each list has one entry for each spatial axis.
#[derive(Clone, Debug)]
pub struct Window {
    /// The image's dims.
    pub sizes: Vec<Expr>,
    /// The kernel's dims.
    pub kernel: Vec<Expr>,
    /// The distance between windows.
    pub strides: Vec<usize>,
    /// The distance between a window's taps.
    pub dilations: Vec<usize>,
    /// The pads before the image.
    pub before: Vec<Expr>,
    /// The pads after it.
    pub after: Vec<Expr>,
}

impl Window {
    /// A window with no pads. The lists must be equally long.
    pub fn new(
        sizes: &[Expr],
        kernel: &[Expr],
        strides: Vec<usize>,
        dilations: Vec<usize>,
    ) -> Self {
        let (sizes, kernel, none) = (sizes.to_vec(), kernel.to_vec(), vec![0.into(); sizes.len()]);
        Self { sizes, kernel, strides, dilations, before: none.clone(), after: none }
    }

    /// Sets the pads to those of [`same_padding`].
    pub fn pad_same(&mut self) {
        let pads = |Slide { size, kernel, stride, dilation, .. }| {
            same_padding(size, kernel, stride, dilation)
        };
        (self.before, self.after) = self.slides().map(pads).unzip();
    }

    /// The window along one spatial axis.
    pub fn slide(&self, axis: usize) -> Slide {
        Slide {
            size: self.sizes[axis],
            kernel: self.kernel[axis],
            stride: self.strides[axis].into(),
            dilation: self.dilations[axis].into(),
            before: self.before[axis],
            after: self.after[axis],
        }
    }

    /// The window along each spatial axis.
    pub fn slides(&self) -> impl Iterator<Item = Slide> {
        (0..self.sizes.len()).map(|axis| self.slide(axis))
    }
}
