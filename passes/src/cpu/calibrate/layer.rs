//! One layer that could multiply bytes.

use tensmith_ir::{Node, Value};

/// Why a layer stays in floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// It lies in a branch or a loop, from which no range is reported.
    InControlFlow,
    /// Its sum could pass 32 bits.
    LongSum,
    /// Bytes would not be faster on the target.
    NoFaster,
}

/// A convolution or a matrix product with constant `f32` weights.
pub struct Layer<'f> {
    pub(super) node: &'f Node,
    /// The axis of the weights that runs over the output's channels.
    pub(super) channel_axis: usize,
    /// What keeps it in floats, if anything does.
    pub obstacle: Option<Obstacle>,
}

impl Layer<'_> {
    /// The node of the model that it came from.
    pub fn source(&self) -> &str {
        self.node.source()
    }

    pub(super) fn input(&self) -> Value {
        self.node.inputs()[0]
    }

    pub(super) fn weights(&self) -> Value {
        self.node.inputs()[1]
    }
}
