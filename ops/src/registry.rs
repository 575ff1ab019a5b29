//! The list of named operators.

use tensmith_ir::Registry;

macro_rules! add {
    ($registry:ident: $($op:ident),* $(,)?) => {
        $($registry.declare::<crate::$op>();)*
    };
}

/// Every named operator, for reading the text form.
pub fn registry() -> Registry {
    let mut all = Registry::default();
    crate::elementwise::register(&mut all);
    add!(all: Bitcast, Cast, Pow, Select);
    add!(all: Concat, DepthToSpace, Expand, Pad, Slice, SpaceToDepth, Tile, Transpose, Trilu);
    add!(all: Eye, Fill, Iota, OneHot, Ramp);
    add!(all: ArgMax, ArgMin, LogSoftmax, Reduce, Scan, Softmax, Variance);
    add!(all: Conv, ConvTranspose, GroupedMatMul, MatMul);
    add!(all: BatchNorm, GroupNorm, LayerNorm, LpNormalize, Lrn, RmsNorm);
    add!(all: AdaptiveAveragePool, AdaptiveMaxPool, AveragePool, LpPool, MaxPool);
    add!(all: Gather, GatherElements, GatherNd, NonZero, ScatterElements, ScatterNd, TopK);
    add!(all: Dequantize, DequantizePacked, IntegerConv, IntegerMatMul, Quantize);
    add!(all: BlockGather, BlockMatMul);
    add!(all: AffineGrid, Col2Im, CropAndResize, DeformConv, GridSample, MaxRoiPool, RoiAlign);
    add!(all: CosineWindow, Dft, MelWeights, NegativeLogLikelihood, Rotary);
    add!(all: BesselI0, SearchSorted);
    add!(all: EvictRows, WriteRows);
    all
}
