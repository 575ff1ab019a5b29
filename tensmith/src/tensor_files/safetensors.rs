//! The `.safetensors` format.

use std::sync::Arc;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tensmith_runtime::{DType, Tensor, Value};

use super::Named;

const DTYPES: &[(Dtype, DType)] = &[
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::I8, DType::I8),
    (Dtype::U16, DType::U16),
    (Dtype::I16, DType::I16),
    (Dtype::U32, DType::U32),
    (Dtype::I32, DType::I32),
    (Dtype::U64, DType::U64),
    (Dtype::I64, DType::I64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::F8_E4M3, DType::F8E4M3FN),
    (Dtype::F8_E5M2, DType::F8E5M2),
    (Dtype::F8_E8M0, DType::F8E8M0),
];

/// The header's length is a `u64`.
const HEADER_START: usize = 8;

/// The header keeps this key for notes.
const RESERVED_NAME: &str = "__metadata__";

/// Whether JSON starts where a header would. The length before it may look like another format.
pub(super) fn has_header(bytes: &[u8]) -> bool {
    bytes.get(HEADER_START) == Some(&b'{')
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<Named, String> {
    let damaged = |cause: &dyn std::fmt::Display| {
        format!("is not a .safetensors or .npz file, or is damaged ({cause})")
    };
    let (header, metadata) = SafeTensors::read_metadata(&bytes).map_err(|e| damaged(&e))?;
    let mut entries: Vec<_> = metadata.tensors().into_iter().collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let (file, data) = (Arc::new(bytes), HEADER_START + header);
    let mut tensors = Vec::new();
    for (name, info) in entries {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(theirs, _)| *theirs == info.dtype) else {
            return Err(format!("holds `{name}` as {}, which no model takes", info.dtype));
        };
        let range = data + info.data_offsets.0..data + info.data_offsets.1;
        let tensor = Tensor::from_shared(dtype, &info.shape, file.clone(), range);
        tensors.push((name, tensor.map_err(|cause| super::unreadable(cause, damaged))?.into()));
    }
    Ok(tensors)
}

pub(super) fn encode(tensors: &Named) -> Result<Vec<u8>, String> {
    let failed = |cause| format!("cannot be written: {cause}");
    let mut views = Vec::new();
    for (name, array) in tensors {
        let Value::Tensor(tensor) = array else {
            return Err(format!(
                "cannot hold `{name}`, which is strings; write .npz, or to a folder"
            ));
        };
        if name == RESERVED_NAME {
            return Err(format!("cannot hold `{name}`, a name that it reserves; write .npz"));
        }
        let Some(&(dtype, _)) = DTYPES.iter().find(|(_, ours)| *ours == tensor.dtype()) else {
            let dtype = tensor.dtype();
            return Err(format!("cannot hold `{name}`, which is {dtype}; write to a folder"));
        };
        let view = TensorView::new(dtype, tensor.shape().to_vec(), tensor.bytes());
        views.push((name, view.map_err(failed)?));
    }
    safetensors::serialize(views, None).map_err(failed)
}
