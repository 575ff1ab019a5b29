//! Moving square blocks of an image into its channels, and back.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op, word_enum};

use crate::check::{dims_of_rank, divided, positive};

word_enum! {
    /// How a block's elements are arranged along the deep axis.
    pub enum BlockOrder {
        /// `[row, column, channel]`: TensorFlow's order, and ONNX's `DCR`.
        ChannelLast = "channel_last",
        /// `[channel, row, column]`: PyTorch's pixel shuffle, and ONNX's `CRD`.
        ChannelFirst = "channel_first",
    }
}

op! {
    /// Turns `[n, c * block * block, h, w]` into `[n, c, h * block, w * block]`.
    pub struct DepthToSpace = "depth_to_space" {
        /// The side of a block.
        block: usize,
        /// The order of the input's channels.
        order: BlockOrder,
    }
}

impl Op for DepthToSpace {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let (dims, block) = (dims_of_rank(b, "the image", x, 4)?, Expr::from(self.block));
        positive(b, "the block size", &[block])?;
        let channels = divided(b, "the number of channels", dims[1], block * block)?;
        Ok(vec![b.compute_unchecked(
            &[dims[0], channels, dims[2] * block, dims[3] * block],
            |k, i| {
                let place = i[2] % block * block + i[3] % block;
                let deep = match self.order {
                    BlockOrder::ChannelLast => place * channels + i[1],
                    BlockOrder::ChannelFirst => i[1] * block * block + place,
                };
                k.load(x, &[i[0], deep, i[2] / block, i[3] / block])
            },
        )?])
    }
}

op! {
    /// The inverse of [`DepthToSpace`].
    pub struct SpaceToDepth = "space_to_depth" {
        /// The side of a block.
        block: usize,
        /// The order of the result's channels.
        order: BlockOrder,
    }
}

impl Op for SpaceToDepth {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let (dims, block) = (dims_of_rank(b, "the image", x, 4)?, Expr::from(self.block));
        positive(b, "the block size", &[block])?;
        let height = divided(b, "the height", dims[2], block)?;
        let width = divided(b, "the width", dims[3], block)?;
        let area = block * block;
        Ok(vec![b.compute_unchecked(&[dims[0], dims[1] * area, height, width], |k, i| {
            let (channel, place) = match self.order {
                BlockOrder::ChannelLast => (i[1] % dims[1], i[1] / dims[1]),
                BlockOrder::ChannelFirst => (i[1] / area, i[1] % area),
            };
            k.load(x, &[i[0], channel, i[2] * block + place / block, i[3] * block + place % block])
        })?])
    }
}
