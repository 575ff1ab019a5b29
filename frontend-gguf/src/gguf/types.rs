//! The types in which GGUF stores tensors.

use tensmith_ir::{DType, Error, Result};
use tensmith_ops::PackedFormat;

use crate::refusals::{EXPORT, quoted};
use crate::tensors::Encoding::{self, Blocks, Float};

/// A type that is read. A float is a block of one element.
pub(super) struct Type {
    id: u32,
    pub name: &'static str,
    pub encoding: Encoding,
    pub block_elements: usize,
    pub block_bytes: usize,
}

const fn row(id: u32, name: &'static str, encoding: Encoding, block: (usize, usize)) -> Type {
    Type { id, name, encoding, block_elements: block.0, block_bytes: block.1 }
}

const READ: &[Type] = &[
    row(0, "F32", Float(DType::F32), (1, 4)),
    row(1, "F16", Float(DType::F16), (1, 2)),
    row(30, "BF16", Float(DType::BF16), (1, 2)),
    row(8, "Q8_0", Blocks(PackedFormat::Q8_0), (32, 34)),
    row(2, "Q4_0", Blocks(PackedFormat::Q4_0), (32, 18)),
    row(3, "Q4_1", Blocks(PackedFormat::Q4_1), (32, 20)),
    row(6, "Q5_0", Blocks(PackedFormat::Q5_0), (32, 22)),
    row(7, "Q5_1", Blocks(PackedFormat::Q5_1), (32, 24)),
    row(12, "Q4_K", Blocks(PackedFormat::Q4K), (256, 144)),
    row(13, "Q5_K", Blocks(PackedFormat::Q5K), (256, 176)),
    row(14, "Q6_K", Blocks(PackedFormat::Q6K), (256, 210)),
];

#[rustfmt::skip]
const REFUSED: &[(u32, &str)] = &[
    (9, "Q8_1"), (10, "Q2_K"), (11, "Q3_K"), (15, "Q8_K"), (16, "IQ2_XXS"), (17, "IQ2_XS"),
    (18, "IQ3_XXS"), (19, "IQ1_S"), (20, "IQ4_NL"), (21, "IQ3_S"), (22, "IQ2_S"), (23, "IQ4_XS"),
    (24, "I8"), (25, "I16"), (26, "I32"), (27, "I64"), (28, "F64"), (29, "IQ1_M"),
    (31, "Q4_0_4_4"), (32, "Q4_0_4_8"), (33, "Q4_0_8_8"), (34, "TQ1_0"), (35, "TQ2_0"),
    (39, "MXFP4"), (40, "NVFP4"), (41, "Q1_0"),
];

/// The type numbered `id`, which `tensor` has.
pub(super) fn by_id(id: u32, tensor: &str) -> Result<&'static Type> {
    READ.iter().find(|ty| ty.id == id).ok_or_else(|| {
        let name = REFUSED.iter().find(|(known, _)| *known == id);
        let name = name.map_or(format!("number {id}"), |(_, name)| (*name).to_owned());
        let read: Vec<&str> = READ.iter().map(|ty| ty.name).collect();
        let (tensor, read) = (quoted(tensor), read.join(", "));
        Error::unsupported(format!(
            "the tensor {tensor} has the type {name}, which is not supported"
        ))
        .with_remedy(format!(
            "use a file that holds only {read}, such as a Q4_K_M or a Q8_0; or {EXPORT}"
        ))
    })
}
