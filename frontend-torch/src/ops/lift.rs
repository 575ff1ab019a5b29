//! Runs a row for real numbers on the parts of complex ones.
//!
//! | The operator | Its row is run |
//! |---|---|
//! | Gives views | Once, and its steps then leave the axis of the parts alone |
//! | Moves or adds elements | On the real parts, and on the imaginary ones |
//! | Multiplies and adds | On each choice of parts |
//! | Looks only at sizes or zeros | On the magnitudes |

use tensmith_frontend::is_among;
use tensmith_ir::{Builder, DType, Result, Value, symbols};
use tensmith_ops as ops;
use tensmith_ops::complex::{self, Complex, Numbers};

use super::complex::refusal;
use super::{Output, Row, Variant};
use crate::argument::{Arg, FromArg, TensorArg};
use crate::node::Node;
use crate::number::Number;
use crate::step::{self, Step};

/// Operators that treat the two parts alike, and never mix them.
const PARTWISE: &str = "_assert_tensor_metadata _index_put_impl _to_copy _unsafe_index \
    _unsafe_index_put _unsafe_view adjoint alias atleast_1d atleast_2d atleast_3d block_diag \
    broadcast_tensors broadcast_to cat channel_shuffle chunk clone col2im column_stack concat \
    concatenate constant_pad_nd contiguous copy cumsum detach diag diag_embed diagflat diagonal \
    diff dropout dsplit dstack embedding empty empty_like empty_permuted empty_strided expand \
    expand_as fft_fftshift fft_ifftshift fill flatten flip fliplr flipud full full_like gather \
    hsplit hstack im2col index index_add index_copy index_fill index_put index_select isfinite \
    isinf isnan lift_fresh lift_fresh_copy linalg_diagonal mH mT masked_fill masked_scatter \
    masked_select matrix_H mean meshgrid moveaxis movedim nan_to_num narrow neg negative new_empty \
    new_empty_strided new_full new_zeros numpy_T pad permute pixel_shuffle pixel_unshuffle \
    positive prims::broadcast_in_dim prims::clone prims::convert_element_type prims::copy_strided \
    prims::device_put prims::split_dim prims::view_of promote_types put ravel reflection_pad1d \
    reflection_pad2d reflection_pad3d repeat repeat_interleave replication_pad1d replication_pad2d \
    replication_pad3d requires_grad reshape reshape_as resize resolve_neg result_type roll rot90 \
    row_stack scalar_tensor scatter scatter_add select slice split split_with_sizes squeeze stack \
    std sum sum_to_size swapaxes swapdims sym_is_contiguous sym_numel sym_size sym_storage_offset \
    sym_stride t take take_along_dim tensor_split tile to trace transpose tril triu type_as unbind \
    unflatten unfold unsafe_chunk unsafe_split unsafe_split_with_sizes unsqueeze var view view_as \
    vsplit vstack where zero zeros zeros_like";

/// Operators whose imaginary parts are 0.
const REAL_VALUED: &str = "eye linspace new_ones ones ones_like";

/// Operators that are linear in each of their tensors but `bias`.
const PRODUCTS: &str = "bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d \
    conv_transpose3d convolution cross dot einsum ger inner kron linalg_cross linalg_matmul \
    linalg_multi_dot linalg_vecdot linear matmul mm mv outer tensordot vdot";

/// As [`PRODUCTS`], but they add `self`.
const SUMS_OF_PRODUCTS: &str = "addbmm addmm addmv addr baddbmm";

/// Operators that give the same for a number's magnitude.
const OF_MAGNITUDES: &str = "all any argwhere count_nonzero frobenius_norm linalg_matrix_norm \
    linalg_norm linalg_vector_norm logical_and logical_not logical_or logical_xor nonzero \
    nonzero_numpy norm";

#[cfg(test)]
pub(super) const LISTS: [&str; 5] =
    [PARTWISE, REAL_VALUED, PRODUCTS, SUMS_OF_PRODUCTS, OF_MAGNITUDES];

/// The arguments that hold elements, and not indices, masks or sizes.
const ELEMENTS: &str =
    "a append fill_value input other prepend s self source src tensors value values weight";

pub(super) fn build<'p>(
    b: &mut Builder,
    n: &Node<'_, 'p>,
    row: &Row,
    variant: Variant,
) -> Result<Vec<Output<'p>>> {
    let lifted = Lifted { n, row, variant };
    match (n.name, n.peek("tensors"), n.peek("reduce")) {
        (_, _, Arg::Text("multiply")) => Err(refusal()),
        ("dropout", ..) if n.get("train")? => Err(refusal()),
        ("einsum", Arg::List(operands), _) if operands.len() == 1 => lifted.partwise(b),
        (name, ..) if is_among(name, PARTWISE) || is_among(name, REAL_VALUED) => lifted.partwise(b),
        (name, ..) if is_among(name, PRODUCTS) => lifted.product(b, "bias"),
        (name, ..) if is_among(name, SUMS_OF_PRODUCTS) => lifted.product(b, "self"),
        (name, ..) if is_among(name, OF_MAGNITUDES) && !n.gives_complex() => {
            lifted.run(b, &mut |b, _, arg| match *arg {
                Arg::Tensor(x) if x.is_complex() => {
                    Ok(holding(x, complex::map_to_real(b, [x.numbers()], |[z]| z.abs())?))
                }
                _ => Ok(arg.clone()),
            })
        }
        _ => Err(refusal()),
    }
}

/// A stand-in for `x` with other elements. A view that is taken of it is one of `x`.
fn holding(x: TensorArg<'_>, value: Value) -> Arg<'_> {
    Arg::Tensor(TensorArg { value, ..x })
}

/// The real part of a tensor or a number for 0, and the imaginary one for 1.
fn part_of<'p>(b: &mut Builder, arg: &Arg<'p>, part: usize) -> Result<Arg<'p>> {
    Ok(match *arg {
        Arg::Tensor(x) => holding(x, x.numbers().part(b, part)?),
        Arg::Complex(parts) => Arg::Number(Number::Float(parts[part])),
        Arg::Number(_) if part == 1 => Arg::Number(Number::Int(0.into())),
        _ => arg.clone(),
    })
}

struct Lifted<'n, 'a, 'p> {
    n: &'n Node<'a, 'p>,
    row: &'n Row,
    variant: Variant,
}

/// Gives what a row is to see of a named argument, or of an item in such a list.
type Change<'c, 'p> = &'c mut dyn FnMut(&mut Builder, &str, &Arg<'p>) -> Result<Arg<'p>>;

impl<'p> Lifted<'_, '_, 'p> {
    fn run(&self, b: &mut Builder, change: Change<'_, 'p>) -> Result<Vec<Output<'p>>> {
        let node = self.n.with_arguments(|name, arg| match arg {
            Arg::List(items) => {
                items.iter().map(|item| change(b, name, item)).collect::<Result<_>>().map(Arg::List)
            }
            _ => change(b, name, arg),
        })?;
        let outputs = self.row.build(b, &node, self.variant)?;
        node.finish().map(|_| outputs)
    }

    fn run_on_part(&self, b: &mut Builder, part: usize) -> Result<Vec<Output<'p>>> {
        self.run(b, &mut |b, name, arg| match arg {
            _ if is_among(name, ELEMENTS) => part_of(b, arg, part),
            _ if arg.is_complex() => Ok(Arg::Opaque("complex")),
            _ => Ok(arg.clone()),
        })
    }

    fn partwise(&self, b: &mut Builder) -> Result<Vec<Output<'p>>> {
        let (name, gives_complex) = (self.n.name, self.n.gives_complex());
        let converts = matches!(name, "to" | "type_as");
        let mut imaginary = None;
        let mut outputs = self.run_on_part(b, 0)?;
        for (position, output) in outputs.iter_mut().enumerate() {
            let mut both_parts = |b: &mut Builder, output: &Output<'p>| {
                let real = elements(b, output)?;
                if is_among(name, REAL_VALUED) {
                    return Numbers::Real(real).parts(b);
                }
                let all = imaginary.get_or_insert_with(|| self.run_on_part(b, 1));
                Ok([real, elements(b, &all.as_ref().map_err(Clone::clone)?[position])?])
            };
            match *output {
                Output::Existing(_) => {}
                Output::View(of, ref mut steps)
                    if !converts || of.is_complex() == gives_complex =>
                {
                    if of.is_complex() {
                        steps.iter_mut().for_each(keep_parts);
                        steps.extend(
                            is_among(name, "adjoint mH matrix_H").then_some(Step::Conjugate),
                        );
                    }
                }
                Output::CopyIf(_, of, is_copy) if of.is_complex() && gives_complex => {
                    let parts = both_parts(b, output)?;
                    *output = Output::CopyIf(complex::join(b, parts)?, of, is_copy);
                }
                _ if gives_complex => {
                    let parts = both_parts(b, output)?;
                    *output = Output::Fresh(complex::join(b, parts)?);
                }
                _ => {
                    let parts = both_parts(b, output)?;
                    *output = Output::Fresh(real_result(b, name, parts)?);
                }
            }
        }
        Ok(outputs)
    }

    /// `addend` names the argument that is added, and not multiplied.
    fn product(&self, b: &mut Builder, addend: &str) -> Result<Vec<Output<'p>>> {
        let arguments = self.n.arguments().filter(|(name, _)| *name != addend && *name != "out");
        let lists = arguments.filter_map(|(_, arg)| Vec::<Numbers>::from_arg(arg));
        let mut factors: Vec<Numbers> = lists.flatten().collect();
        if let ("vdot" | "linalg_vecdot", Some(first)) = (self.n.name, factors.first_mut()) {
            *first = first.conjugate(b)?;
        }
        let product = complex::multilinear(b, &factors, |b, parts, added| {
            let mut parts = parts.iter().copied();
            let outputs = self.run(b, &mut |b, name, arg| match (arg, added) {
                (_, Some(part)) if name == addend => part_of(b, arg, part),
                (&Arg::Tensor(x), None) if name == addend => {
                    Ok(holding(x, ops::fill(b, b.dtype(x.value)?, 0.0, &x.numbers().dims(b)?)?))
                }
                (&Arg::Tensor(x), _) => Ok(holding(x, parts.next().unwrap_or(x.value))),
                _ => Ok(arg.clone()),
            })?;
            elements(b, &outputs[0])
        })?;
        Ok(vec![Output::Fresh(product)])
    }
}

fn elements(b: &mut Builder, output: &Output<'_>) -> Result<Value> {
    match output {
        Output::Fresh(value) | Output::CopyIf(value, ..) => Ok(*value),
        Output::View(of, steps) => step::read(b, of.value, steps),
        Output::Existing(_) => Err(refusal()),
    }
}

/// What is real although the arguments are complex, from the results for their parts.
fn real_result(b: &mut Builder, name: &str, parts: [Value; 2]) -> Result<Value> {
    match name {
        "var" => b.op(ops::Add, &parts),
        "std" => complex::map_to_real(b, parts.map(Numbers::Real), |[x, y]| {
            Complex::new(x.re, y.re).abs()
        }),
        "isfinite" => b.op(ops::And, &parts),
        _ if b.dtype(parts[0])? == DType::Bool => b.op(ops::Or, &parts),
        _ => Ok(parts[0]),
    }
}

/// Makes a step from a tensor into one from its pairs.
fn keep_parts(step: &mut Step) {
    match step {
        Step::Reshape(dims) | Step::Expand(dims) => dims.push(2.into()),
        Step::Indexed { dims, index } => {
            index.push(symbols::axis(dims.len()).into());
            dims.push(2.into());
        }
        Step::Permute(order) => order.push(order.len()),
        Step::Slice { .. } | Step::Bitcast(_) | Step::Conjugate | Step::Negate => {}
    }
}
