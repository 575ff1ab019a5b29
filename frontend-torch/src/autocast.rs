//! The casts of `torch.autocast`, which the file shows only in the dtypes of the results.

use tensmith_ir::{Builder, DType, Result};

use crate::argument::{Arg, FromArg, TensorArg};
use crate::heap::Heap;
use crate::program::TensorMeta;

/// The operators that run in the region's low precision, on some device, or are made of such.
const LOW_PRECISION: &str = "addbmm addmm addmv addr baddbmm bilinear bmm conv1d conv2d conv3d \
    conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution einsum gru \
    gru_cell inner linalg_matmul linalg_matrix_power linalg_multi_dot linalg_vecdot linear lstm \
    lstm_cell matmul mm mv prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell \
    scaled_dot_product_attention tensordot";

/// Where autocast is on.
#[derive(Default)]
pub(crate) struct Autocast<'p> {
    /// The open regions from the outermost on: the kind of device, and whether it is on for that.
    pub regions: Vec<(&'p str, bool)>,
    /// Whether it was on around the whole export, which leaves no region in the file.
    is_ambient: bool,
}

impl<'p> Autocast<'p> {
    /// Casts the arguments of the operator `name` as autocast did, given its recorded results.
    ///
    /// Which operators run in `f32` depends on the device, but casting up to the result's dtype is
    /// right for all, with or without autocast. Casting down is not: a norm of `bf16` keeps its
    /// `f32` weights.
    pub fn cast(
        &mut self,
        b: &mut Builder,
        heap: &mut Heap<'p>,
        name: &str,
        arguments: &mut [(&'p str, Arg<'p>)],
        results: &[Option<&TensorMeta>],
    ) -> Result<()> {
        let Some(&Some(recorded)) = results.first() else { return Ok(()) };
        let result = recorded.dtype()?;
        // An operator such as `broadcast_tensors` leaves each tensor its own dtype.
        let mut others = results.iter().flatten().filter_map(|meta| meta.dtype().ok());
        let is_mixed = others.any(|own| is_cast(own) && own != result);
        let has_dtype = arguments.iter().any(|(_, arg)| matches!(arg, Arg::DType(_)));
        if !is_cast(result) || has_dtype || is_mixed {
            return Ok(());
        }
        if result != DType::F32 {
            if !LOW_PRECISION.split(' ').any(|low| low == name) {
                return Ok(());
            }
            // Without autocast, only a mask of attention can be wider than the result.
            let others = arguments.iter().filter(|(name, _)| *name != "attn_mask");
            let tensors = others.filter_map(|(_, arg)| Vec::<TensorArg<'p>>::from_arg(arg));
            let is_shown = tensors.flatten().any(|x| differs(b, x, result));
            let region = self.regions.iter().rfind(|(kind, _)| *kind == recorded.device.kind);
            self.is_ambient |= is_shown && region.is_none();
            if !is_shown && !region.map_or(self.is_ambient, |&(_, is_on)| is_on) {
                return Ok(());
            }
        }
        arguments.iter_mut().try_for_each(|(_, arg)| cast(b, heap, arg, result))
    }
}

fn is_cast(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16 | DType::F32)
}

fn differs(b: &Builder, x: TensorArg<'_>, to: DType) -> bool {
    b.dtype(x.value).is_ok_and(|own| is_cast(own) && own != to)
}

fn cast<'p>(b: &mut Builder, heap: &mut Heap<'p>, arg: &mut Arg<'p>, to: DType) -> Result<()> {
    match arg {
        Arg::Tensor(x) if differs(b, *x, to) => {
            x.value = tensmith_ops::cast(b, x.value, to)?;
            x.id = heap.allocate(x.value, x.meta);
        }
        Arg::List(items) => items.iter_mut().try_for_each(|item| cast(b, heap, item, to))?,
        _ => {}
    }
    Ok(())
}
