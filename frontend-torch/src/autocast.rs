//! The casts of `torch.autocast`, which the file shows only in the dtypes of the results.

use tensmith_ir::{Builder, DType, Result};

use crate::argument::Arg;

/// The operators that run in the region's low precision, on some device, or are made of such.
const LOW_PRECISION: &str = "addbmm addmm addmv addr baddbmm bilinear bmm conv1d conv2d conv3d \
    conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution einsum gru \
    gru_cell inner linalg_matmul linalg_matrix_power linalg_multi_dot linalg_vecdot linear lstm \
    lstm_cell matmul mm mv prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell \
    scaled_dot_product_attention tensordot";

/// Casts an argument of the operator `name` as autocast did, given the dtype of its result.
///
/// Which operators run in `f32` depends on the device, but casting up to the result's dtype is
/// right for all. Casting down is not: a norm of `bf16` keeps its `f32` weights.
pub(crate) fn cast(b: &mut Builder, name: &str, arg: &mut Arg<'_>, result: DType) -> Result<()> {
    let is_cast = |dtype: DType| matches!(dtype, DType::F16 | DType::BF16 | DType::F32);
    let applies = result == DType::F32 || LOW_PRECISION.split(' ').any(|low| low == name);
    match arg {
        Arg::Tensor(x) if applies && is_cast(result) && is_cast(b.dtype(x.value)?) => {
            x.value = tensmith_ops::cast(b, x.value, result)?;
        }
        Arg::List(items) => items.iter_mut().try_for_each(|item| cast(b, name, item, result))?,
        _ => {}
    }
    Ok(())
}
